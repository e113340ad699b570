"""`denoise`: the solver for the identity, where one round is all that it takes."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import MOST_COLOURS, Floats, as_count
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.imageops.colour import to_planes
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.estimation import is_clipped, measure_noise, unclipped
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 1024, 32
_PASSES = 2
_SMOOTHED = 0.7
"""Cameras and JPEG smooth the colour planes, which hides their noise in blotches. If it measures
below this share of the brightness's noise, it is taken to equal that."""


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    method: str | None = None,
    model: ModelSource = None,
    passes: int | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Remove noise from a grey or colour picture, or from a cube.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        uint8 and uint16 are divided by their largest value. Masked values, and NaN in a cube of
        over four bands, are no-data, and NaN in the result.
    sigma : float, optional
        The standard deviation of white noise, as a fraction of full scale. By default the noise is
        measured.
    method : {"default", "ksvd", "convolutional"}, optional
        Without a model, "ksvd" learns its atoms on the picture itself.
    model : SparsePrior, LearnedDictionary or path of a model file, optional
    passes : int, optional
        The result is the mean of this many, each shifted and turned. By default 2, or 1 for others.
    progress : callable, optional
        Called with the tiles done and the tiles in all.
    """
    tiled = TiledImage(image)
    tiled.check_sigma(sigma)
    prior = load_prior(method, model, thread_count(n_threads), stride=1)
    usual = _PASSES if method in (None, "default") else 1
    turns = range(usual if passes is None else as_count(passes, "passes", 1))
    gains = _band_gains(tiled) if sigma is None else np.ones(1, np.float32)
    sigmas = _noise_of_planes(tiled, gains) if sigma is None else np.full(tiled.shape[2], sigma)
    overall = float(np.sqrt(np.mean(sigmas**2)))
    clipped = overall > 0 and is_clipped(tiled.stored, tiled.top, overall * tiled.top)

    def work(window: Window) -> Floats:
        noisy = tiled[window]
        if overall == 0:
            return noisy
        noisy /= gains
        clean = gains * prior.adapted_to(noisy, sigmas[0]).denoise(noisy, sigmas, turns)
        return unclipped(clean, overall) if clipped else clean

    return tiled.by_tiles(work, _TILE, _MARGIN, progress)


def estimate_noise(image: ArrayLike) -> float:
    """The standard deviation of a picture's white noise, as a fraction of full scale."""
    tiled = TiledImage(image)
    return float(np.sqrt(np.mean(_noise_of_planes(tiled, np.ones(1, np.float32)) ** 2)))


def _band_gains(tiled: TiledImage) -> Floats:
    """A cube's bands differ in their noise, which mixing them would spread. These make it even."""
    if tiled.shape[2] <= MOST_COLOURS:
        return np.ones(1, np.float32)
    sigmas = measure_noise(tiled.stored, lambda x: np.moveaxis(x, -1, 0).astype(np.float32))
    return np.maximum(sigmas / (np.sqrt(np.mean(sigmas**2)) or 1), 1e-3).astype(np.float32)


def _noise_of_planes(tiled: TiledImage, gains: Floats) -> Floats:
    sigmas = measure_noise(tiled.stored, lambda x: to_planes(x / gains)) / tiled.top
    if tiled.shape[2] == 3:
        sigmas[sigmas < _SMOOTHED * sigmas[0]] = sigmas[0]
    return sigmas
