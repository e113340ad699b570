"""`denoise`: the solver for the identity, where one round is all that it takes."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.apps.frames import over_frames
from sparselens.imageops.colour import to_planes
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.clipping import clipped_ends, unclipped
from sparselens.inverse.noise.estimation import measure_noise
from sparselens.io.models import ModelSource
from sparselens.io.picture import Picture
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 1024, 32
_PASSES = 2
_SMOOTHED = 0.7
"""Cameras and JPEG smooth the colour planes, which hides their noise in blotches. If it measures
below this share of the brightness's noise, it is taken to equal that."""


@over_frames
def denoise(
    image: ArrayLike | Picture,
    sigma: float | None = None,
    *,
    method: str | None = None,
    model: ModelSource = None,
    passes: int | None = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Remove white noise from a grey or colour picture, or from a spectral cube.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        uint8 values are divided by 255 and uint16 values by 65535; other types are taken as they
        are. Masked values and NaN are missing data, and are NaN in the result. A `Picture` may be a
        stack, whose frames are processed one at a time.
    sigma : float, optional
        The standard deviation of the noise, as a fraction of full scale: 25 grey levels out of 255
        are 0.098. By default it is measured, for each colour plane or band.
    method : {"default", "ksvd", "convolutional"}, optional
        The prior: a small convolutional network, sparse coding of patches in a K-SVD dictionary, or
        convolutional sparse coding. By default, the method that `model` is for, or else "default".
    model : SparsePrior, LearnedDictionary, LearnedFilters or path, optional
        A model from `train_patches` or `learn_filters`, or its file. Without one, "ksvd" learns its
        atoms on the picture itself, and the other methods use their shipped models.
    passes : int, optional
        The result is the mean of this many passes, each on a differently shifted and rotated copy
        of the picture. By default 2, or 1 if `method` is given as "ksvd" or "convolutional".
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
        The denoised picture, in the shape of `image`. It is float32 if `image` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the picture is infinite, if `sigma` is negative or is above both 1 and the picture's
        range, or if `model` is for another job or method.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> clean = data.camera()[100:196, 200:296] / 255
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    >>> denoised = sl.denoise(noisy, sigma=0.1)
    >>> sl.compare(clean, denoised).psnr > sl.compare(clean, noisy).psnr + 6
    True
    """
    tiled = TiledImage(image)
    tiled.check_sigma(sigma)
    prior = load_prior(method, model, thread_count(n_threads), stride=1)
    usual = _PASSES if method in (None, "default") else 1
    turns = range(usual if passes is None else as_count(passes, "passes", 1))
    gains = (
        _band_gains(tiled) if sigma is None and channels == "spectral" else np.ones(1, np.float32)
    )
    sigmas = _noise_of_planes(tiled, gains) if sigma is None else np.full(tiled.shape[2], sigma)
    overall = float(np.sqrt(np.mean(sigmas**2)))
    if overall == 0:
        return tiled.unchanged()
    ends = clipped_ends(tiled.stored, overall * tiled.top)

    def work(window: Window) -> Floats:
        noisy = tiled[window]
        noisy /= gains
        clean = prior.adapted_to(noisy, sigmas[0]).denoise(noisy, sigmas, turns)
        # The network brightens by about 1/200 of the noise, which matters beside a few photons.
        clean += (noisy - clean).mean(axis=0).mean(axis=0)
        clean *= gains
        for end, sign in ends:
            clean = unclipped(clean, overall, end / tiled.top, sign)
        return clean

    return tiled.by_tiles(work, _TILE, _MARGIN, progress)


def estimate_noise(image: ArrayLike) -> float:
    """Estimate the standard deviation of the white noise in a picture.

    The noise is measured in the high frequencies of the flattest patches. A picture with fine
    texture everywhere therefore reads as slightly noisy.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        A picture or a cube. uint8 values are divided by 255 and uint16 values by 65535; other types
        are taken as they are.

    Returns
    -------
    float
        The standard deviation, as a fraction of full scale. For several channels it is the RMS of
        the estimates for their colour planes.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> clean = data.camera()[:256, :256] / 255
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.05, clean.shape)
    >>> round(sl.estimate_noise(noisy), 2)
    0.05
    """
    tiled = TiledImage(image)
    return float(np.sqrt(np.mean(_noise_of_planes(tiled, np.ones(1, np.float32)) ** 2)))


def _band_gains(tiled: TiledImage) -> Floats:
    """A cube's bands differ in their noise, which mixing them would spread. These make it even."""
    sigmas = measure_noise(tiled.for_noise(), lambda x: np.moveaxis(x, -1, 0).astype(np.float32))
    return np.maximum(sigmas / (np.sqrt(np.mean(sigmas**2)) or 1), 1e-3).astype(np.float32)


def _noise_of_planes(tiled: TiledImage, gains: Floats) -> Floats:
    sigmas = measure_noise(tiled.for_noise(), lambda x: to_planes(x / gains)) / tiled.top
    if gains.size == 1 and tiled.shape[2] == 3:
        sigmas[sigmas < _SMOOTHED * sigmas[0]] = sigmas[0]
    return sigmas
