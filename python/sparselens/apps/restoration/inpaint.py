"""`inpaint`: fill the missing parts of a picture."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, row_bands
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.frames import over_frames
from sparselens.apps.restoration.mask import is_painted, observed_in
from sparselens.imageops.colour import spread_of
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Mask
from sparselens.inverse.solvers.half_quadratic import half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.picture import Picture
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 640, 48
_FLAT, _WEAK_CORRELATION = 7, 0.4


@over_frames
def inpaint(
    image: ArrayLike | Picture,
    mask: ArrayLike,
    *,
    holes: str | None = None,
    sigma: float = 0.0,
    method: str | None = None,
    model: ModelSource = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Fill in the missing pixels of a picture.

    Edges are continued across holes, but texture is not invented, so a large hole is filled
    smoothly.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        Where `mask` is false it may hold anything, even NaN. uint8 values are divided by 255 and
        uint16 values by 65535; other types are taken as they are. Where `mask` is true, the masked
        values of a masked array, and NaN, are NaN in the result. A `Picture` may be a stack.
    mask : array_like, shape (height, width) or that of image
        True, or white, where a value was observed, and false, or black, where it is to be filled
        in. A pixel that a mark covers only in part is filled too. Labels above zero count as white.
        In an RGB mask, coloured marks count as black on white, and as white on black; booleans with
        three channels are a mask for each.
    holes : {"black", "white"}, optional
        The shade that marks the holes; "white" is the convention of OpenCV and scikit-image. By
        default black, but it must be given if the white is only a few strokes or blobs.
    sigma : float, default 0.0
        The standard deviation of the noise in the observed values, as a fraction of full scale.
        With 0 they stay as they are; otherwise they are denoised too.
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
        The completed picture, in the shape of `image`. It is float32 if `image` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the mask has the wrong shape, marks nothing as observed or needs `holes`, if an observed
        value is not finite, or if `model` is for another job or method.

    Examples
    --------
    Recover a picture from half of its pixels.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> whole = data.camera()[100:164, 200:264] / 255
    >>> mask = np.random.default_rng(0).random(whole.shape) < 0.5
    >>> filled = sl.inpaint(np.where(mask, whole, np.nan), mask)
    >>> sl.compare(whole, filled).psnr > 28, np.array_equal(filled[mask], whole[mask])
    (True, True)
    """
    observed = _as_mask(mask, holes, np.shape(image))
    tiled = TiledImage(image, ~observed)
    tiled.check_sigma(sigma)
    prior = load_prior(method, model, thread_count(n_threads))
    spread, ground = spread_of(tiled.sample()), _ground_of(tiled, observed)
    least, most = (end(tiled.stored, axis=(0, 1)) / tiled.top for end in (np.min, np.max))

    def work(window: Window) -> Floats:
        start = tiled[window]
        if sigma == 0 and observed[window].all():
            return start
        operator = Mask(np.broadcast_to(observed[window], start.shape))
        if ground is not None:
            start = _faded(start, observed[window], ground)
        found = half_quadratic(operator, WhiteNoise(start, sigma), prior, start, spread)
        # The prior overshoots at hard edges, and leaves faint ripples where all is flat.
        return np.where(_is_flat(start), start, found.clip(least, most))

    result = tiled.by_tiles(work, _TILE, _MARGIN, progress)
    if sigma == 0:
        given, filled = np.atleast_3d(np.asarray(image)), np.atleast_3d(result)
        for rows in row_bands(filled.shape):
            kept = observed[rows] & ~np.isnan(filled[rows])
            np.divide(given[rows], tiled.top, out=filled[rows], where=kept)
    return result


def _ground_of(tiled: TiledImage, observed: Array) -> Floats | None:
    """The level of each channel, if most of the picture is a plain ground, as of stars or print."""
    places = np.flatnonzero(observed.any(axis=2))
    rows, columns = np.divmod(places[:: 1 + len(places) // 4096], tiled.shape[1])
    sample = np.divide(tiled.stored[rows, columns], tiled.top, dtype=np.float32)
    ground = np.median(sample, axis=0)
    is_plain = np.abs(sample - ground) < 0.4 * sample.std(axis=0)
    return ground if is_plain.mean() > 0.7 else None


def _faded(filled: Floats, observed: Array, ground: Floats) -> Floats:
    """Back to the ground, where a hole is deeper than the things on that ground are wide.

    A smooth fill would spread one star on the rim over the whole hole.
    """
    from scipy.ndimage import distance_transform_edt

    seen, rises = np.max(observed, axis=2), filled - ground
    known, lags = rises * observed, [2**power for power in range(7)]
    if not known.any():
        return filled

    def overlap(x: Array, lag: int) -> float:
        return float(np.sum(x[lag:] * x[:-lag]) + np.sum(x[:, lag:] * x[:, :-lag]))

    variance = np.sum(known**2) / seen.sum()
    # A lag that the mask never shows says nothing, and counts as a perfect correlation.
    alike = [(overlap(known, lag) / variance + 1) / (overlap(seen, lag) + 1) for lag in lags]
    kept = np.clip(np.minimum.accumulate(alike) / _WEAK_CORRELATION, 0, 1)
    share = np.interp(distance_transform_edt(~seen), [0, *lags], [1, *kept])
    return filled - rises * (1 - share[..., None]).astype(np.float32)


def _is_flat(image: Floats) -> Array:
    from scipy.ndimage import maximum_filter, minimum_filter

    highs, lows = (end(image, _FLAT, axes=(0, 1)) for end in (maximum_filter, minimum_filter))
    return highs - lows <= 1e-5 * np.ptp(image, axis=(0, 1))


def _as_mask(mask: ArrayLike, holes: str | None, shape: tuple[int, ...]) -> Array:
    values = as_real(mask, "mask")
    colour = is_painted(values) or (values.shape[2:] == (3,) and shape[2:] != (3,))
    fits = values.shape in (shape, shape[:2], (*shape[:2], 3 if colour else 1))
    if not fits or values.size == 0:
        raise ValueError(f"the mask has shape {values.shape}, but the image has shape {shape}")
    return np.atleast_3d(observed_in(values, holes, colour=colour))
