"""Measure the noise in a blurred picture, whose kernel tells noise from texture.

The blur weakened the texture, and not the noise, which came after it.
"""

from typing import NamedTuple

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.imageops.colour import to_planes
from sparselens.inverse.noise.estimation import measure_noise, sample_patches
from sparselens.inverse.noise.rounding import block_variance, jpeg_step, rounding_step

_SIDE, _SMALL_SIDE, _LEAST_SIDE, _WINDOWS = 256, 20, 12, 12
_STOPPED, _PASSED = 0.05, 0.1
"""Shares of a frequency's power that the kernel leaves."""
_PICTURE_MARGIN = 4
_DOUBT = 0.05
"""No picture's spectrum follows a model more closely than this."""


class NoiseLevels(NamedTuple):
    """Standard deviations. Under a mild blur, what lies between the first two may be texture."""

    least: float
    """Of the white noise that is certain."""
    most: float
    """Of white noise that is as strong as the worst errors."""
    steps: float
    """Of the errors of rounding and of JPEG, which in smooth areas are edges and not noise."""


def noise_under_blur(
    image: Array, kernel: Floats, ceiling: float = np.inf, unknown: Array | None = None
) -> NoiseLevels:
    """Measure the noise, away from values that reach `ceiling` and so may be clipped.

    The `unknown` values have been filled without fine detail, and count as holding no noise.
    """
    from scipy import fft

    # What is at the least value is left out of the flat patches.
    marked = image if unknown is None else np.where(unknown, image.min(), image)
    side, flattest = min(_SIDE, *image.shape[:2]), float(measure_noise(marked)[0])
    if side < max(_LEAST_SIDE, *kernel.shape):
        return NoiseLevels(0, flattest, 0)
    large = _known_patches(image, unknown, side, _WINDOWS)
    patches, known = _unclipped_patches(
        image, unknown, large, max(_SMALL_SIDE, *kernel.shape), ceiling
    )
    side, planes = patches.shape[1], to_planes(patches)[:3]
    planes = planes - planes.mean(axis=(1, 2, 3), keepdims=True)
    unit = float(np.abs(planes).max()) or 1.0
    planes /= unit
    window = np.outer(*[np.hanning(side + 2)[1:-1]] * 2).astype(np.float32)
    windowed = (planes - planes.mean(axis=(2, 3), keepdims=True)) * window
    powers = np.mean(np.abs(fft.rfft2(windowed)) ** 2, axis=1) / np.sum(window**2)
    powers /= max(np.sum(known.mean(axis=(0, 3)) * window**2) / np.sum(window**2), 0.1)
    frequency = np.hypot(*np.meshgrid(*[fft.fftfreq(side)] * 2)).clip(1 / side)
    passed = np.abs(fft.fft2(kernel, (side, side))) ** 2
    # What the kernel leaves of grain, of a usual picture, and of a smooth one.
    spectra = np.array([_windowed(passed * frequency**-slope) for slope in (0, 2.4, 4)])
    frequency, passed, spectra = (a[..., : side // 2 + 1] for a in (frequency, passed, spectra))

    independent = min(len(patches), image.shape[0] * image.shape[1] / side**2)
    least, white = _white(powers[0], spectra, independent)
    # Flat patches bound the noise under a mild blur. Photon noise may exceed theirs many times.
    least = min(least, (3 * flattest / unit) ** 2) if passed.min() < 0.5 else 0
    if not (stops := passed.min() < _STOPPED):
        white = min(white, (3 * flattest / unit) ** 2)
    if passed.min() > 0.6:
        # So slight a blur cannot tell noise from grain, so any may be noise.
        white = max(white, (flattest / unit) ** 2)
    # The rest of the finest detail is the picture's.
    finest = np.average(
        np.mean(finest_detail(planes[0]) ** 2, axis=0), weights=window[1:-1, 1:-1] ** 2
    )
    share = min(1, white / (finest + 1e-30))
    white = max(white, share**3 * _where_strongest(large[0][::3], ceiling, unit))
    rings = max(_in_rings(power, spectra[1], passed, frequency) for power in powers)

    step = rounding_step(np.where(known, patches, patches.flat[known.argmax()]))
    bend = unit * max(np.abs(np.diff(planes[0, :2], 2, axis)).max() for axis in (1, 2))
    # Edges in the scene could pass for steps or blocks, but would leave no noise beside them.
    rounding = (step / unit) ** 2 / 12
    if bend > 3.5 * step:
        rounding = min(rounding, 25 * max(white, rings))
    if bend < 7.5 * step:
        blocks = bands = block_variance(planes, 0.8) * stops
    else:
        faintest = powers[0][spectra[1] <= np.percentile(spectra[1], 5)].mean()
        blocks, bands = min(block_variance(planes, 0.3), 50 * faintest) * stops, 0
    jpeg = (jpeg_step(image, step) / unit / 2) ** 2 or blocks
    variances = least, max(white, rings, jpeg, rounding * stops), max(rounding, jpeg / 4, bands)
    return NoiseLevels(*(unit * float(np.sqrt(variance)) for variance in variances))


def _known_patches(
    image: Array, unknown: Array | None, side: int, count: int
) -> tuple[Array, Array]:
    """Patches, and which of their values are known. Those with few gaps are preferred."""
    if unknown is None:
        return sample_patches(image, side, count), np.ones((1, 1, 1, 1), bool)
    patches, gaps = (sample_patches(values, side, 4 * count) for values in (image, unknown))
    shares = gaps.mean(axis=(1, 2, 3))
    kept = np.flatnonzero(shares <= np.quantile(shares, 0.25) + 0.01)
    kept = kept[:: max(1, len(kept) // count)]
    return patches[kept], ~gaps[kept]


def _unclipped_patches(
    image: Array, unknown: Array | None, large: tuple[Array, Array], least_side: int, ceiling: float
) -> tuple[Array, Array]:
    """These patches, or smaller ones if they avoid highlights, whose rims are not blurred."""
    count, side = large[0].shape[:2]
    if np.count_nonzero(large[0] >= ceiling) > count:
        for smaller in (side // 2, side // 4, side // 8, least_side):
            if least_side <= smaller < side:
                count = min(200, _WINDOWS * (_SIDE // smaller) ** 2)
                others, known = _known_patches(image, unknown, smaller, count)
                kept = others.max(axis=(1, 2, 3)) < ceiling
                if kept.sum() >= _WINDOWS:
                    return others[kept], known if unknown is None else known[kept]
    return large


def _windowed(spectrum: Floats) -> Floats:
    """The window spreads each frequency over its neighbours."""
    for axis in (0, 1):
        spectrum = (np.roll(spectrum, 1, axis) + 4 * spectrum + np.roll(spectrum, -1, axis)) / 6
    return spectrum


def _white(power: Floats, spectra: Floats, independent: float) -> tuple[float, float]:
    """The least and the likeliest flat power that, with a mixture of `spectra`, gives `power`."""
    faint = spectra[1] <= np.percentile(spectra[1], 60)
    scale = float(power[faint].mean())
    if scale == 0:
        return 0.0, 0.0
    seen = power[faint] / scale
    parts = np.column_stack([*spectra[:, faint], np.ones_like(seen)])
    parts /= parts.mean(axis=0) + 1e-30
    expected = np.ones_like(seen)
    for _ in range(6):
        # A measured power scatters in proportion to its expected value.
        system = np.asarray(np.linalg.qr(np.column_stack([parts, seen]) / expected[:, None], "r"))
        weights, best = _non_negative_fit(system[:, :-1], system[:, -1])
        expected = parts @ weights + 1e-9
    for level in weights[-1] * np.linspace(0, 1, 21):
        misfit = _non_negative_fit(system[:, :-2], system[:, -1] - level * system[:, -2])[1]
        if misfit - best < max(16 / independent, len(seen) * _DOUBT**2):
            break
    return level * scale, weights[-1] * scale


def _non_negative_fit(matrix: Floats, target: Floats) -> tuple[Floats, float]:
    """Weights and squared error, by trying each set of a few columns.

    Importing SciPy's `nnls` would take as long as deblurring a small picture.
    """
    count = matrix.shape[1]
    chosen = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    norms = np.linalg.norm(matrix, axis=0) + 1e-30
    weights = (np.linalg.pinv(matrix / norms * chosen[:, None]) @ target).clip(0) / norms
    errors = np.sum((weights @ matrix.T - target) ** 2, axis=1)
    return weights[errors.argmin()], float(errors.min())


def finest_detail(planes: Floats) -> Floats:
    """Of (count, height, width), without its rim. White noise keeps its variance."""
    return np.diff(np.diff(planes, 2, 1), 2, 2) / 6


def _where_strongest(patches: Array, ceiling: float, unit: float) -> float:
    """That power at the brightnesses that hold most of it, since photon noise grows with them."""
    from scipy import ndimage

    planes = to_planes(patches)[0]
    planes = (planes - planes.mean()) / unit
    kept = ~ndimage.maximum_filter((patches >= ceiling).any(axis=3), (1, 5, 5))[:, 1:-1, 1:-1]
    levels = ndimage.uniform_filter(planes, (1, 5, 5))[:, 1:-1, 1:-1]
    bins = ((levels - levels.min()) * (7.99 / (np.ptp(levels) + 1e-30))).astype(int)[kept]
    sums, counts = np.bincount(bins, finest_detail(planes)[kept] ** 2), np.bincount(bins)
    return float(np.sum(sums**2 / (counts + 8)) / (sums.sum() + 1e-30))


def _in_rings(power: Floats, picture: Floats, passed: Floats, frequency: Floats) -> float:
    """The most power in any band, where the kernel leaves no picture. Not all noise is white."""
    strong = (passed > _PASSED) & (frequency > 2 * frequency.min())
    levels, known, most = power[strong] / picture[strong], frequency[strong], 0.0
    for low in np.arange(0.05, 0.45, 0.05) if strong.any() else ():
        ring = (low <= frequency) & (frequency < low + 0.05)
        order, seen, model = np.argsort(picture[ring]), power[ring], picture[ring]
        count = max(8, len(order) // 8)
        weakest, strongest = order[:count], order[-count:]
        if len(order) < count or np.median(passed[ring][weakest]) >= _STOPPED:
            continue
        # The picture's own power is taken from the nearest frequencies that show it.
        apart = np.abs(known - low - 0.025)
        level = _PICTURE_MARGIN * np.median(levels[apart <= apart.min() + 0.03])
        spare = np.median((seen - level * model)[weakest])
        # Fine patterns have more power than that, which the ring's stronger frequencies show.
        if (ratio := 2 * model[weakest].mean() / (model[strongest].mean() + 1e-30)) < 0.5:
            left = np.median(seen[weakest]) - ratio * seen[strongest].mean()
            spare = min(spare, left / (1 - ratio))
        most = max(most, spare * (1 - (2 / count) ** 0.5))
    return most
