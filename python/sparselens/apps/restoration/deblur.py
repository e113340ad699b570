"""`deblur`: undo a known blur."""

from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats
from sparselens._notes import Progress
from sparselens._runtime import default_threads, thread_count
from sparselens.apps.frames import over_frames
from sparselens.apps.restoration.highlights import ClippedBlur, around_highlights, ceiling_of
from sparselens.apps.restoration.kernel import as_kernel
from sparselens.apps.restoration.unblurred import unblurred
from sparselens.imageops.colour import from_planes, spread_of, to_planes
from sparselens.imageops.resampling import fill_smoothly
from sparselens.imageops.tiles import TiledImage, Window, by_tiles
from sparselens.inverse.noise.blurred import noise_under_blur
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Blur
from sparselens.inverse.operators.linear import conjugate_gradients
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.picture import Picture
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 640, 48
_LEAST_BLUR_NOISE = 0.005
"""No kernel is exact, so measured noise counts as at least this share of the picture's spread."""
_UNSEEN = 0.001
"""A blur that changes the picture by less than this share of its spread is not undone."""
_LEAST_STEP = 0.3
"""The solver copes with a step at the border that is below this share of the spread."""
_LEAST_PASSED = 0.05
"""Lost detail is amplified no more than at a frequency that keeps this share of its power."""
_FILL_STEPS, _FILL_NOISE = 40, 1e-4


@over_frames
def deblur(
    image: ArrayLike | Picture,
    kernel: ArrayLike,
    sigma: float | None = None,
    *,
    method: str | None = None,
    model: ModelSource = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Deconvolve a picture whose blur kernel is known.

    The scene just outside the frame is solved for too, so no boundary condition is assumed.
    Clipped highlights count as lower bounds, and lamps too bright to restore stay as they are.
    So do frames, bars and hot pixels that the kernel cannot have produced.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        uint8 values are divided by 255 and uint16 values by 65535; other types are taken as they
        are. Masked values and NaN are missing data, and are NaN in the result. A `Picture` may be a
        stack, whose frames are processed one at a time.
    kernel : array_like, shape (kernel_height, kernel_width)
        The point spread function, no larger than the picture and the same for every channel. It is
        divided by its sum and applied as ``scipy.ndimage.convolve`` applies it, so its centre is at
        index ``n // 2`` of a side of n. It may be drawn dark on white, or be a picture of one bead
        on a black level, which is then cut out and centred.
    sigma : float, optional
        The standard deviation of the noise, as a fraction of full scale. By default it is measured,
        as the part of the picture's spectrum that the kernel has not weakened.
    method : {"default", "ksvd", "convolutional"}, optional
        The prior: a small convolutional network, sparse coding of patches in a K-SVD dictionary, or
        convolutional sparse coding. By default, the method that `model` is for, or else "default".
    model : SparsePrior, LearnedDictionary, LearnedFilters or path, optional
        A model from `train_patches` or `learn_filters`, or its file. Without one, "ksvd" learns its
        atoms on the picture itself, and the other methods use their shipped models.
    channels : {"colour", "spectral", "independent"}, optional
        What the channels are. Independent ones are processed one at a time. By default a `Picture`
        says; an array's are colour if there are three, and spectral if there are more than four.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of tiles finished and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The sharpened picture, in the shape of `image`. It is float32 if `image` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the kernel is larger than the picture, has no positive sum or can be read in two ways, if
        a value is not finite, or if `model` is for another job or method.

    Examples
    --------
    Undo a horizontal motion blur of seven pixels.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from scipy import ndimage
    >>> from skimage import data
    >>> sharp = data.camera()[100:164, 200:264] / 255
    >>> kernel = np.ones((1, 7)) / 7
    >>> noise = np.random.default_rng(0).normal(0, 0.005, sharp.shape)
    >>> blurred = ndimage.convolve(sharp, kernel) + noise
    >>> restored = sl.deblur(blurred, kernel, sigma=0.005)
    >>> sl.compare(sharp, restored).psnr > sl.compare(sharp, blurred).psnr + 5
    True
    """
    tiled = TiledImage(image)
    tiled.check_sigma(sigma)
    psf, threads = as_kernel(kernel), thread_count(n_threads)
    if psf.shape[0] > tiled.shape[0] or psf.shape[1] > tiled.shape[1]:
        sides = tiled.shape[:2]
        raise ValueError(f"the kernel has shape {psf.shape}, larger than the image's {sides}")
    prior = load_prior(method, model, threads)
    given = tiled.stored
    tiled, kept, gaps = _with_gaps_filled(tiled, psf)
    spread = spread_of(tiled.sample()) or 1.0
    ceiling = ceiling_of(tiled.stored if gaps is None else tiled.stored[~gaps][:, None, None])
    # From here on, levels are shares of the spread.
    if sigma is None:
        noise = noise_under_blur(tiled.stored, psf, ceiling, gaps)
        least, most, steps = (part / tiled.top / spread for part in noise)
        level = max(most, _LEAST_BLUR_NOISE)
    else:
        least = most = level = sigma / spread
        steps = 0
    # A mild blur leaves less for the prior to make up.
    schedule = replace(FOR_BLUR, last=FOR_BLUR.last - 1.3 * min(1, float(np.linalg.norm(psf))))

    padding = _padding_value(tiled.stored, psf, spread * tiled.top)

    def work(window: Window) -> Floats:
        # In units of the picture's own, so that neither its scale nor its black level matters.
        tile, unit = tiled[window], np.float32(spread)
        mean = tile.mean(axis=(0, 1))
        beyond = None if padding is None else (padding / tiled.top - mean).astype(np.float32) / unit

        def solve(blurred: Floats, clipped: Array, unknown: Array) -> Floats:
            unknown = unknown if gaps is None else unknown | gaps[window]
            blur = ClippedBlur(psf, clipped, unknown, threads or default_threads())
            inside = [
                slice(None if cut.start else frame.start, None if cut.stop < n else frame.stop)
                for cut, frame, n in zip(window, blur.frame, tiled.shape, strict=False)
            ]
            start = _start(blur, blurred, beyond, inside)
            sharp = half_quadratic(blur, WhiteNoise(blurred, level), prior, start, 1, schedule)
            residual = (blurred - blur.forward(sharp)) * ~(clipped | unknown)
            sharp += _lost_detail(blur, residual, least, most)
            share = _evidence(blur, blurred, max(2 * steps, _UNSEEN))
            return blurred + (sharp[blur.frame] - blurred) * share

        clipped = tiled.stored[window] >= ceiling
        if gaps is not None:
            clipped &= ~gaps[window]
        return around_highlights(solve, (tile - mean) / unit, clipped, psf) * unit + mean

    result = tiled.by_tiles(work, _TILE, _MARGIN + max(psf.shape), progress)
    np.atleast_3d(result)[kept] = given[kept] / tiled.top
    return result


def _with_gaps_filled(tiled: TiledImage, kernel: Floats) -> tuple[TiledImage, Array, Array | None]:
    """The picture to solve, what came after the blur, and all that is unknown, if anything is."""
    gaps = kept = unblurred(tiled.stored, kernel, spread_of(tiled.sample()) * tiled.top)
    if tiled.no_data is not None:
        gaps, kept = kept | tiled.no_data, kept & ~tiled.no_data
    if not gaps.any() or gaps.all():
        return tiled, kept, None
    smooth, tiled = fill_smoothly(tiled.stored, ~gaps), copy(tiled)
    tiled.stored = by_tiles(
        lambda window: _continued(smooth[window], gaps[window], kernel),
        np.zeros_like(smooth),
        _TILE,
        _MARGIN,
    )
    np.copyto(tiled.stored, smooth, where=~gaps)
    return tiled, kept, gaps


def _continued(tile: Floats, gaps: Array, kernel: Floats) -> Floats:
    """Refill the gaps with as little as can be of what the kernel suppresses, and so is noise."""
    from scipy import fft

    if not gaps.any():
        return tile
    blur = Blur(kernel, tile.shape, 1)
    squares = np.add.outer(fft.fftfreq(blur.shape[0]) ** 2, fft.rfftfreq(blur.shape[1]) ** 2)
    # The power of a usual picture after the blur.
    blur.power /= np.float32(1e-3 + squares[..., None] / 0.05**2)
    free = np.pad(gaps, blur.padding, constant_values=True)
    inside = np.pad(np.ones_like(gaps), blur.padding)
    start = fill_smoothly(np.pad(tile - tile.mean(axis=(0, 1)), blur.padding), inside)

    def cost(values: Floats) -> Floats:
        return blur.precondition(values, _FILL_NOISE) * free

    change = conjugate_gradients(cost, -cost(start), _FILL_STEPS, lambda values: values, 1e-6)
    return tile + change[blur.frame]


def _padding_value(image: Array, kernel: Floats, spread: float) -> Floats | None:
    """The constant towards which all sides fade, if the picture was padded before it was blurred.

    The solver would not find so sudden a step beyond the frame, and would leave stripes.
    """
    inners, constants, fading = [], [], []
    for axis, way in product((0, 1), (1, -1)):
        rows = image.swapaxes(0, axis)[::way]
        # The kernel's weight at each distance outward from this side.
        reach = np.roll(kernel.sum(axis=1 - axis), -(kernel.shape[axis] // 2))
        outward = reach[way * np.arange(1, (len(reach) + (way < 0) + 1) // 2)]
        depth = np.count_nonzero(np.cumsum(outward[::-1]) > outward.sum() / 50)
        if outward.sum() > 0.01 and 2 * depth < len(rows):
            edge, inner, further = (rows[n * depth].mean(axis=0, dtype=float) for n in range(3))
            inners.append(inner)
            constants.append(inner + (edge - inner) / outward.sum())
            slope = max(3 * np.abs(inner - further).max(), _LEAST_STEP * spread * outward.sum())
            fading.append(np.abs(edge - inner).max() > slope)
    if sum(fading) < 2:
        return None
    value = np.median(constants, axis=0)
    allowed = np.abs(inners - value) / 2 + _LEAST_STEP * spread
    return value if np.all(np.abs(constants - value) < allowed) else None


def _start(blur: Blur, blurred: Floats, beyond: Floats | None, inside: list[slice]) -> Floats:
    """The tile and its mirror images, with any value `beyond` the part `inside` the picture."""
    start = np.pad(blurred, blur.padding, "symmetric")
    if beyond is None:
        return start
    outside = np.ones((*blur.shape[:2], 1), np.float32)
    outside[tuple(inside)] = 0
    lost = np.minimum(blur.forward(outside), 0.9)
    start = np.pad((blurred - lost * beyond) / (1 - lost), blur.padding, "symmetric")
    return start + outside * (beyond - start)


def _lost_detail(blur: Blur, residual: Floats, least: float, most: float) -> Floats:
    """The faint texture that the prior took for noise, and so left in the residual.

    What exceeds the `most` noise is sharpened. What may be noise or texture is put back as it was.
    """
    from scipy import fft, ndimage

    spectra = fft.rfft2(to_planes(np.pad(residual, blur.padding)), workers=blur.workers)
    widths = [1, *(max(9, n // 16) for n in blur.shape[:2])]
    power = ndimage.uniform_filter(np.abs(spectra) ** 2, widths, mode=["wrap", "wrap", "mirror"])
    power = np.maximum(power / residual[..., 0].size, 1e-20)
    surely, maybe = (np.maximum(1 - sigma**2 / power, 0) for sigma in (most, least))
    response, passed = blur.response[..., 0], blur.power[..., 0]
    inverse = response.conj() / np.maximum(passed, _LEAST_PASSED)
    spectra *= surely * inverse + (maybe - surely) * np.minimum(2.5 * passed, 1)
    return from_planes(fft.irfft2(spectra, blur.shape[:2], workers=blur.workers))


def _evidence(blur: Blur, blurred: Floats, error: float) -> Floats:
    """From 0 to 1: whether blurring once more would change the detail here by more than `error`.

    Elsewhere the picture is smooth, and sharpening would only bring out the steps of its rounding.
    """
    from scipy import ndimage

    change = blur.forward(np.pad(blurred, blur.padding, "reflect", reflect_type="odd")) - blurred
    sides = [2 * before + 9 for before, _ in blur.padding[:2]]
    change -= ndimage.uniform_filter(change, [*sides, 1])
    power = ndimage.uniform_filter(np.mean(change**2, axis=2), sides)
    return np.clip(power / np.float32(error**2) - 1, 0, 1)[..., None]
