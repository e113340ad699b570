"""`reconstruct`: a picture, a volume or a cube, from a rectified sensor image or a raw frame."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, as_image, check_method
from sparselens._runtime import thread_count
from sparselens.inverse.planes import channel_mixing, from_planes
from sparselens.inverse.tiles import Progress
from sparselens.io.models import ModelSource
from sparselens.lightfield.flat.covariance import Covariance
from sparselens.lightfield.flat.design import filters_of, system_of
from sparselens.lightfield.flat.exposure import measure_exposure
from sparselens.lightfield.flat.methods import Method, choose_method
from sparselens.lightfield.flat.step import LensletInverse, LensletStep
from sparselens.lightfield.frames import as_measured, calibration_of
from sparselens.lightfield.noise import fill_invalid, noise_law
from sparselens.lightfield.rectify import Capture, as_sensor, rectify
from sparselens.lightfield.simulate import (
    CameraSource,
    camera_of,
    deviation,
    is_layered,
    require_superpixels,
    response_of,
    superpixels_of,
)
from sparselens.lightfield.volume.problem import VOLUME_METHODS, LayeredProblem, layers_of
from sparselens.optics import Camera, Response

_READ_SHARES = np.array([0.1, 0.4, 1.6])
"""The variance in the dark, over that which the mean light adds. Each has filters of its own."""


def reconstruct(
    sensor: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    model: ModelSource = None,
    method: str | None = None,
    snr: float | None = None,
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    calibration: ModelSource = None,
    depths: ArrayLike | None = None,
    iterations: int | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Recover the object, unclipped.

    Parameters
    ----------
    sensor : array_like, shape (height, width) or (height, width, channels)
        A raw frame, with `white` or `calibration`; or else a whole number of superpixels each way.
        Three channels are taken as RGB.
    camera, matrix
        As for `simulate`. A camera with filters gives a cube.
    model : SparsePrior, LearnedDictionary or path of a model file, optional
        By default, the shipped model of the method.
    method : {"default", "dlis", "wiener", "least-squares"}, optional
        By default, the method of `model`. For a volume, "default" or "richardson-lucy".
    snr : float, optional
        Of a flat picture's sensor image, in dB. By default it is measured.
    white, dark, calibration : optional
        The frames that `calibrate` takes, or its result.
    depths : array_like, optional
        In µm beyond the focus. The result is then a volume, (depths, height, width).
    iterations : int, optional
        For a volume. By default 60, or 30 for "richardson-lucy".
    """
    camera = camera if matrix is None else response_of(camera, matrix)
    image, threads = as_image(sensor, "sensor"), thread_count(n_threads)
    grid, captures = calibration_of(white, dark, calibration), None
    if iterations is not None and (depths is None or as_count(iterations, "iterations") < 1):
        raise ValueError("iterations are for a volume, with depths, and must be at least 1")
    if grid is not None:
        if grid.hexagonal:
            raise ValueError(
                "the grid is hexagonal, and the model is of square lenslets; use refocus"
            )
        camera = as_measured(camera_of(camera), grid)
        captures = rectify(sensor, grid, camera.pixels_per_lenslet)

    if is_layered(camera, depths):
        optics = camera_of(camera)
        method = check_method(method, VOLUME_METHODS[: 1 if depths is None else 2])
        if image.shape[2:] not in ((), (1,)) or snr is not None:
            raise ValueError("a volume or a cube needs a grey frame, and measures its own noise")
        capture = captures[0] if captures else _as_capture(image, optics)
        problem = LayeredProblem(
            optics, layers_of(optics, depths), capture.values.shape[:2], threads
        )
        views, valid = problem.views_of(capture, grid is not None)
        if depths is None:
            result = np.moveaxis(problem.at_full_size(problem.cube(views, valid, model)), 0, 2)
        else:
            result = problem.at_full_size(
                problem.volume(views, valid, method, model, iterations, progress)
            )
        return result.astype(image.dtype, copy=False)

    response = response_of(camera, None)
    chosen, dtype = choose_method(method, model, response), image.dtype
    if captures:
        planes, response = whitened(captures, response)
        image = planes if image.ndim == 3 else planes[..., 0]
    require_superpixels(image, response.superpixel_size)
    noise = None if snr is None else deviation(image, snr)

    def solve(plane: Floats) -> Floats:
        return _solve_plane(plane, response, chosen, noise, threads, grid is not None)

    if image.ndim == 2:
        return solve(image).astype(dtype, copy=False)
    if image.shape[2] != 3:
        return np.stack([solve(plane) for plane in np.moveaxis(image, 2, 0)], 2, dtype=dtype)
    solved = [solve(np.einsum("ijc,c->ij", image, mix)) for mix in channel_mixing(3)]
    return from_planes(np.array(solved)).astype(dtype, copy=False)


def whitened(captures: list[Capture], response: Response) -> tuple[Floats, Response]:
    """The sensor image and the response, weighted so that all pixels are equally noisy."""
    flat = [capture.flattened(response.white.astype(np.float32)) for capture in captures]
    gain, base = noise_law(flat[len(flat) // 2], captures[len(flat) // 2].valid)
    photons = gain * max(float(np.mean(flat)), 0) + 1e-30
    weights = np.ones(len(response.white))
    if base < 2 * _READ_SHARES[-1] * photons:
        share = _READ_SHARES[np.argmin(np.abs(np.log(_READ_SHARES * photons / (base + 1e-30))))]
        weights = np.sqrt((1 + share) / (response.white / response.white.mean() + share))
        response = response.weighted(weights)
    planes = [
        fill_invalid(
            values * np.float32(weights),
            capture.valid,
            system_of(response),
            (photons + base) ** 0.5,
        )
        for values, capture in zip(flat, captures, strict=True)
    ]
    return np.dstack([as_sensor(plane) for plane in planes]), response


def _as_capture(image: Floats, camera: Camera) -> Capture:
    values = superpixels_of(image.reshape(image.shape[:2]), camera.pixels_per_lenslet)
    return Capture(values, values, np.ones(values.shape, bool))


def _solve_plane(
    plane: Floats,
    response: Response,
    method: Method,
    noise: float | None,
    threads: int,
    is_real: bool,
) -> Floats:
    plane = np.ascontiguousarray(plane, np.float32)
    size = response.superpixel_size
    grid = (plane.shape[0] // size, plane.shape[1] // size)
    exposure = measure_exposure(plane, system_of(response), noise, threads, is_real)

    def inverse_for(dark_outside: bool) -> LensletInverse:
        return _inverse(response, exposure.level, method.covariance, dark_outside, min(grid) == 1)

    step = LensletStep(plane, grid, exposure, inverse_for, threads)
    del plane
    method.refine(step)
    step.estimate *= exposure.contrast
    return step.estimate


@lru_cache(maxsize=8)
def _inverse(
    response: Response, level: int, covariance: Covariance, dark_outside: bool, thin: bool
) -> LensletInverse:
    filters = filters_of(response, level, covariance, dark_outside=dark_outside, thin=thin)
    return LensletInverse(filters, system_of(response).noise_at(level))
