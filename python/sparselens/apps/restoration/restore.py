"""`restore`: the picture behind any linear operator."""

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
)
from sparselens._runtime import thread_count
from sparselens.apps.restoration.denoise import denoise
from sparselens.imageops.colour import spread_of
from sparselens.inverse.operators.wrapped import as_operator
from sparselens.inverse.solvers.half_quadratic import half_quadratic
from sparselens.inverse.solvers.wiener import wiener_estimate
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior
from sparselens.lightfield.reconstructor import reconstruct
from sparselens.optics import Response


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
    return half_quadratic(linear, noise, prior, start, spread_of(start)).astype(float_type(given))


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
