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
    """Recover a picture x from ``measurements = operator(x) + white noise``.

    The solver is half-quadratic splitting, which alternates a least-squares data step with a
    denoising prior. It solves for the whole picture at once, not in tiles.

    Parameters
    ----------
    measurements : array_like
        The measured values, of any shape. uint8 values are divided by 255 and uint16 values by
        65535; other types are taken as they are.
    operator : ndarray, sparse matrix, LinearOperator, Operator or object
        The linear forward model. A matrix or a SciPy ``LinearOperator`` has shape (n_measurements,
        n_values), and acts on the picture flattened in row-major order. Any other object needs the
        methods ``forward(image)`` and ``adjoint(measurements)``. It may also have
        ``fit(measurements, near, weight)``, which returns the x that minimises
        ``||measurements - forward(x)||^2 + weight * ||x - near||^2`` and replaces conjugate
        gradients in the data step. Only a subclass of `Operator` can also give a preconditioner. A
        camera's `optics.Response` is passed on to `reconstruct`, with `method` and `model`.
    shape : sequence of int
        The shape of the picture: (height, width) or (height, width, channels).
    sigma : float, optional
        The standard deviation of the noise, in the units of the measurements. For uint8 and uint16
        measurements it is a fraction of full scale. By default it is estimated by maximum
        likelihood.
    method : {"default", "ksvd", "convolutional"}, optional
        The prior: a small convolutional network, sparse coding of patches in a K-SVD dictionary, or
        convolutional sparse coding. By default, the method that `model` is for, or else "default".
    model : SparsePrior, LearnedDictionary, LearnedFilters or path, optional
        A model from `train_patches` or `learn_filters`, or its file. Without one, "ksvd" learns its
        atoms on the picture itself, and the other methods use their shipped models.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The picture, of the given `shape`. It is float32 if `measurements` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the shapes disagree, if a measurement is not finite, or if the operator fails the dot
        test, which checks that its adjoint is the transpose of its forward map.

    References
    ----------
    K. Zhang et al., "Plug-and-play image restoration with deep denoiser prior", IEEE Transactions
    on Pattern Analysis and Machine Intelligence, 2021.

    Examples
    --------
    Undo 2x2 binning, given as a sparse matrix.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from scipy import sparse
    >>> from skimage import data
    >>> truth = data.camera()[120:168, 220:268] / 255
    >>> pairs = sparse.kron(sparse.eye(24), [[0.5, 0.5]])
    >>> binning = sparse.kron(pairs, pairs, "csr")
    >>> binned = binning @ truth.ravel()
    >>> picture = sl.restore(binned, binning, truth.shape, sigma=0)
    >>> blocky = np.kron(binned.reshape(24, 24), np.ones((2, 2)))
    >>> sl.compare(truth, picture).psnr > sl.compare(truth, blocky).psnr + 1
    True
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
