"""`restore` through any linear operator, and `inpaint` and `deblur` through their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import (
    Array,
    Floats,
    as_count,
    as_real,
    check_sigma,
    float_type,
    full_scale_of,
    require_finite,
    row_bands,
)
from sparselens._notes import Progress
from sparselens._runtime import default_threads, thread_count
from sparselens.apps.restoration.denoise import denoise
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.estimation import noise_under_blur
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Blur, Mask
from sparselens.inverse.operators.wrapped import as_operator
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.inverse.solvers.wiener import wiener_estimate
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior
from sparselens.lightfield.reconstructor import reconstruct
from sparselens.optics import Response

_TILE, _MARGIN = 640, 48
_LEARNING_NOISE = 0.1
"""The classic method learns its atoms to this share of the picture's spread."""
_LEAST_BLUR_NOISE = 0.005
"""No kernel is exact, so measured noise counts as at least this share of the picture's spread."""


def restore(
    measurements: ArrayLike,
    operator: Any,
    shape: Sequence[int],
    *,
    sigma: float | None = None,
    method: str | None = None,
    model: ModelSource = None,
    n_threads: int | None = None,
) -> Floats:
    """The picture x of this shape behind ``measurements = operator(x) + white noise``.

    Parameters
    ----------
    measurements : array_like
        Of any shape. uint8 and uint16 are divided by their largest value.
    operator : matrix, sparse matrix, LinearOperator, or object with methods
        A matrix acts on the picture flattened in row-major order. An object has ``forward(image)``
        and ``adjoint(measurements)``, and may have ``fit(measurements, near, weight)``, the
        minimiser of ``||measurements - forward(x)||^2 + weight * ||x - near||^2``, which replaces
        conjugate gradients. An adjoint that fails the dot test is refused.
    shape : (height, width) or (height, width, channels)
    sigma : float, optional
        The noise's standard deviation, in the measurements' units. By default, the likeliest.
    method, model
        As for `denoise`.
    """
    shape = tuple(as_count(n, "shape") for n in np.ravel(shape))
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"shape must be (height, width) or (height, width, channels); got {shape}")
    check_sigma(sigma)
    given = np.atleast_1d(as_real(measurements, "measurements"))
    require_finite(given, "measurements")
    values = np.divide(given, full_scale_of(given.dtype), dtype=np.float32)
    options: dict[str, Any] = {"method": method, "model": model, "n_threads": n_threads}
    if isinstance(operator, Response):
        return _through_camera(given, operator, shape, sigma, options)

    prior = load_prior(method, model, thread_count(n_threads))
    linear = as_operator(operator, shape, values.shape)
    probe = np.random.default_rng(0).standard_normal(shape, np.float32)
    if np.array_equal(linear.forward(probe).ravel(), probe.ravel()):
        return denoise(given.reshape(shape), sigma, **options)
    start, noise = wiener_estimate(linear, values, sigma)
    spread = _spread(start)
    adapted = prior.adapted_to(start, _LEARNING_NOISE * spread)
    return half_quadratic(linear, noise, adapted, start, spread).astype(float_type(given))


def inpaint(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    sigma: float = 0.0,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Fill the parts of a picture where `mask` is false. They may hold anything, even NaN.

    `mask` has the picture's shape, or its height and width. Numbers count as true above half of
    their largest. The observed values stay as they are, unless `sigma` gives their noise. The other
    arguments are those of `denoise`.
    """
    observed = _as_mask(mask, np.shape(image))
    tiled = TiledImage(image, ~observed)
    tiled.check_sigma(sigma)
    prior = load_prior(method, model, thread_count(n_threads))
    spread = _spread(tiled.sample())

    def work(window: Window) -> Floats:
        start = tiled[window]
        if sigma == 0 and observed[window].all():
            return start
        operator = Mask(np.broadcast_to(observed[window], start.shape))
        adapted = prior.adapted_to(start, max(sigma, _LEARNING_NOISE * spread))
        return half_quadratic(operator, WhiteNoise(start, sigma), adapted, start, spread)

    result = tiled.by_tiles(work, _TILE, _MARGIN, progress)
    if sigma == 0:
        given, filled = np.atleast_3d(np.ma.getdata(image)), np.atleast_3d(result)
        for rows in row_bands(filled.shape):
            kept = observed[rows] & ~np.isnan(filled[rows])
            np.divide(given[rows], tiled.top, out=filled[rows], where=kept)
    return result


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
    spread = _spread(tiled.sample())
    if sigma is None:
        sigma = max(noise_under_blur(tiled.stored, psf) / tiled.top, _LEAST_BLUR_NOISE * spread)

    def work(window: Window) -> Floats:
        blurred = tiled[window]
        operator = Blur(psf, blurred.shape, threads or default_threads())
        start = np.pad(blurred, operator.padding, "symmetric")
        adapted = prior.adapted_to(start, max(sigma, _LEARNING_NOISE * spread))
        noise = WhiteNoise(blurred, sigma)
        return half_quadratic(operator, noise, adapted, start, spread, FOR_BLUR)[operator.frame]

    return tiled.by_tiles(work, _TILE, _MARGIN + max(psf.shape), progress)


def _through_camera(
    sensor: Array,
    response: Response,
    shape: tuple[int, ...],
    sigma: float | None,
    options: dict[str, Any],
) -> Floats:
    """A camera brings a data step of its own."""
    level = np.sqrt(np.mean(np.square(sensor, dtype=float))) / full_scale_of(sensor.dtype)
    snr = None if sigma is None else 20 * np.log10((level + 1e-30) / (sigma + 1e-7 * level + 1e-30))
    image = reconstruct(sensor, camera=response, snr=snr, **options)
    if image.shape != shape:
        raise ValueError(f"this sensor image gives a picture of shape {image.shape}, not {shape}")
    return image


def _spread(image: Floats) -> float:
    return float(np.sqrt(np.mean(np.var(image, axis=(0, 1), dtype=float))))


def _as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    values = as_real(mask, "mask")
    if values.shape not in (shape, shape[:2], (*shape[:2], 1)) or values.size == 0:
        raise ValueError(f"the mask has shape {values.shape}, but the image has shape {shape}")
    require_finite(values, "mask")
    observed = np.atleast_3d(values if values.dtype == bool else values > values.max() / 2)
    if not observed.any():
        raise ValueError("the mask marks nothing as observed: it must be white, or true, there")
    return observed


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
