"""Measure the noise in a picture."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Array, Floats
from sparselens.coding import dct_dictionary
from sparselens.imageops.colour import to_planes

_PATCH, _MOST_VALUES, _ENOUGH = 8, 1 << 21, 200
_SPECTRUM, _PICTURE_MARGIN, _STOPPED = 256, 4, 0.05
_FLAT_SHARE = 0.08


def measure_noise(image: Array, split: Callable[[Array], Floats] = to_planes) -> Floats:
    """The noise's standard deviation in each plane that `split` makes of a picture's channels.

    As in Ponomarenko et al. (2007), patches are chosen by their low frequencies and measured by
    their high ones, so that the choice does not bias the measure.
    """
    side = min(_PATCH, *image.shape[:2])
    if side < 2:
        return np.zeros(image.shape[2])
    patches = _sample(image, side, max(_ENOUGH, _MOST_VALUES // (side**2 * image.shape[2])))
    # Clipped values hold less noise than the rest.
    fill = patches.reshape(len(patches), -1)
    clipped = ((fill == fill.min()) | (fill == fill.max())).any(axis=1)
    if np.count_nonzero(~clipped) >= _ENOUGH:
        patches = patches[~clipped]
    planes = split(patches)
    rows = planes.reshape(len(planes), -1, side**2)
    energies = ((rows - rows[..., :1]) @ dct_dictionary(side, side**2).T.astype(np.float32)) ** 2
    order = np.add.outer(np.arange(side), np.arange(side)).ravel()
    low, high = (order > 0) & (order < side), order >= side
    coarse, fine = (energies @ (band / band.sum()).astype(np.float32) for band in (low, high))
    return np.array([_flattest(*plane) for plane in zip(coarse, fine, strict=True)])


def noise_under_blur(image: Array, kernel: Floats) -> float:
    """The most noise in any band of frequencies, measured where the kernel leaves no picture.

    JPEG's errors, and those of the kernel, lie at low frequencies, which `measure_noise` misses.
    And that can take texture for noise, which the weakest frequencies would then show too.
    """
    from scipy import fft, ndimage

    side, white = min(_SPECTRUM, *image.shape[:2]), float(measure_noise(image)[0])
    if side < max(32, *kernel.shape):
        return white
    window = np.outer(*[np.hanning(side + 2)[1:-1]] * 2).astype(np.float32)
    planes = to_planes(_sample(image, side, 12))[:3]
    planes = (planes - planes.mean(axis=(2, 3), keepdims=True)) * window
    powers = np.mean(np.abs(fft.fft2(planes)) ** 2, axis=1) / np.sum(window**2)
    frequency = np.hypot(*np.meshgrid(*[fft.fftfreq(side)] * 2)).clip(1 / side)
    passed = np.abs(fft.fft2(kernel, (side, side))) ** 2
    # The window spreads each frequency over its neighbours.
    picture = passed * frequency**-2.4
    for axis in (0, 1):
        picture = ndimage.convolve1d(picture, [0.17, 0.66, 0.17], axis, mode="wrap")
    strong = (passed > 0.1) & (frequency > 2 / side) & (frequency < 0.1)
    faintest = picture <= np.percentile(picture, 5)
    variances = [min(white**2, 1.2 * powers[0][faintest].mean())]
    for power in powers if strong.any() else ():
        spare = power - _PICTURE_MARGIN * np.median(power[strong] / picture[strong]) * picture
        for low in np.arange(0.05, 0.45, 0.05):
            ring = (low <= frequency) & (frequency < low + 0.05)
            weakest = np.argsort(picture[ring])[: max(16, np.count_nonzero(ring) // 8)]
            if np.median(passed[ring][weakest]) < _STOPPED:
                variances.append(np.median(spare[ring][weakest]) * (1 - 2 / len(weakest) ** 0.5))
    return float(np.sqrt(max(variances)))


def _sample(image: Array, side: int, most: int) -> Array:
    """(count, side, side, channels): patches from all over the picture."""
    windows = sliding_window_view(image, (side, side), (0, 1))
    places = windows.shape[0] * windows.shape[1]
    count = min(-(-places // 8), most)
    chosen = np.sort(np.random.default_rng(0).choice(places, count, replace=False))
    return np.moveaxis(windows[np.divmod(chosen, windows.shape[1])], 1, -1)


def _flattest(coarse: Floats, fine: Floats) -> float:
    varied = coarse > 0
    coarse, fine, every = coarse[varied], fine[varied], len(varied)
    if not len(coarse):
        return 0.0
    count = max(int(_FLAT_SHARE * len(coarse)), min(len(coarse), 16))
    flattest = np.argsort(coarse)[:count]
    variance = float(fine[flattest].mean())
    if 2 * len(coarse) < every and coarse[flattest].mean() > 2 * variance:
        return 0.0
    return variance**0.5
