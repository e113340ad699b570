"""`deblur`: undo a known blur."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_real, require_finite
from sparselens._notes import Progress
from sparselens._runtime import default_threads, thread_count
from sparselens.imageops.colour import spread_of
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.estimation import noise_under_blur
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Blur
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 640, 48
_LEAST_BLUR_NOISE = 0.005
"""No kernel is exact, so measured noise counts as at least this share of the picture's spread."""


def deblur(
    image: ArrayLike,
    kernel: ArrayLike,
    sigma: float | None = None,
    *,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Undo a known blur, whatever lay beyond the picture's borders.

    `kernel` is centred and applied as by ``scipy.ndimage.convolve``, after division by its sum. The
    other arguments are those of `denoise`.
    """
    tiled = TiledImage(image)
    tiled.check_sigma(sigma)
    psf, threads = _as_kernel(kernel, tiled.shape), thread_count(n_threads)
    prior = load_prior(method, model, threads)
    spread = spread_of(tiled.sample())
    if sigma is None:
        sigma = max(noise_under_blur(tiled.stored, psf) / tiled.top, _LEAST_BLUR_NOISE * spread)

    def work(window: Window) -> Floats:
        blurred = tiled[window]
        operator = Blur(psf, blurred.shape, threads or default_threads())
        start = np.pad(blurred, operator.padding, "symmetric")
        noise = WhiteNoise(blurred, sigma)
        return half_quadratic(operator, noise, prior, start, spread, FOR_BLUR)[operator.frame]

    return tiled.by_tiles(work, _TILE, _MARGIN + max(psf.shape), progress)


def _as_kernel(kernel: ArrayLike, shape: tuple[int, ...]) -> Floats:
    psf = np.atleast_2d(as_real(kernel, "kernel")).astype(float)
    if psf.ndim != 2 or psf.size == 0:
        raise ValueError(f"the kernel must have shape (height, width); it has {psf.shape}")
    if psf.shape[0] > shape[0] or psf.shape[1] > shape[1]:
        raise ValueError(f"the kernel has shape {psf.shape}, larger than the image's {shape[:2]}")
    require_finite(psf, "kernel")
    if not psf.sum() > 1e-3 * np.abs(psf).sum():
        raise ValueError(f"a blur kernel must have a positive sum; this one's is {psf.sum():g}")
    return psf / psf.sum()
