"""Simulate a plenoptic sensor image, and recover the object from one."""

from functools import lru_cache
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image, to_blocks
from sparselens._runtime import thread_count
from sparselens.apps.methods import Method, ModelSource, choose_method
from sparselens.inverse.covariance import Covariance
from sparselens.inverse.exposure import measure_exposure
from sparselens.inverse.lenslet import LensletInverse, LensletStep
from sparselens.io.cameras import read_camera
from sparselens.optics import Camera, Response

CameraSource = Camera | Response | str | PathLike[str] | None

_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
"""Orthonormal, so noise stays white, and it moves nearly all the detail into the first plane."""


def simulate(
    image: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    snr: float | None = None,
    seed: int = 0,
) -> Floats:
    """The rectified sensor image of `image`, cropped centrally to whole lenslets.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
    camera : Camera, Response or path of a camera file, optional
        By default, the reference camera.
    matrix : array_like, shape (pixels, samples), optional
        In place of a camera, the response of one block on its own superpixel.
    snr : float, optional
        The RMS of the clean sensor image over the standard deviation of white noise, in dB.
        Without it there is no noise.
    """
    response = response_of(camera, matrix)
    scene = crop_to_blocks(as_image(image, "image"), response.block_size)
    planes = np.moveaxis(np.atleast_3d(scene), 2, 0)
    sensor = np.stack([response.forward(plane) for plane in planes], axis=2)
    if snr is not None:
        sensor += np.random.default_rng(seed).normal(0, _deviation(sensor, snr), sensor.shape)
    return sensor.reshape(sensor.shape[: scene.ndim]).astype(scene.dtype, copy=False)


def reconstruct(
    sensor: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    model: ModelSource = None,
    method: str | None = None,
    snr: float | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Recover the object, unclipped, from a rectified sensor image.

    Parameters
    ----------
    sensor : array_like, shape (height, width) or (height, width, channels)
        A whole number of superpixels each way. Three channels are taken as RGB.
    camera, matrix
        As for `simulate`.
    model : SparsePrior, LearnedDictionary or path of a model file, optional
        By default, the shipped model of the method.
    method : {"default", "dlis", "wiener", "least-squares"}, optional
        By default, the method of `model`.
    snr : float, optional
        In dB. By default it is measured.
    """
    response = response_of(camera, matrix)
    chosen = choose_method(method, model, response)
    image, threads = as_image(sensor, "sensor"), thread_count(n_threads)
    size = response.superpixel_size
    if image.shape[0] % size or image.shape[1] % size:
        raise ValueError(
            f"the sensor image is {image.shape[0]} pixels high and {image.shape[1]} wide, which is "
            f"not a whole number of this camera's superpixels of {size}x{size}"
        )
    noise = None if snr is None else _deviation(image, snr)

    def solve(plane: Floats) -> Floats:
        return _solve_plane(plane, response, chosen, noise, threads)

    if image.ndim == 2:
        return solve(image).astype(image.dtype, copy=False)
    if image.shape[2] != 3:
        return np.stack([solve(plane) for plane in np.moveaxis(image, 2, 0)], 2, dtype=image.dtype)
    mixing = _OPPONENT.astype(image.dtype)
    planes = [solve(np.einsum("ijc,c->ij", image, mix)) for mix in mixing]
    return np.stack([sum(w * p for w, p in zip(mix, planes, strict=True)) for mix in mixing.T], 2)


def one_value_a_lenslet(sensor: Floats) -> Floats:
    """What ray optics gives for the reference camera: each superpixel's total, over its block."""
    response = Camera.reference().response()
    totals = to_blocks(sensor, response.superpixel_size).sum(axis=2) / response.blocks.sum()
    return np.kron(totals, np.ones((response.block_size, response.block_size)))


def response_of(camera: CameraSource, matrix: ArrayLike | None) -> Response:
    if matrix is not None:
        if camera is not None:
            raise ValueError("give a camera or a matrix, not both")
        return Response.from_matrix(matrix)
    if isinstance(camera, Response):
        return camera
    if camera is None:
        return Camera.reference().response()
    return (camera if isinstance(camera, Camera) else read_camera(camera)).response()


def crop_to_blocks(image: Floats, size: int) -> Floats:
    height, width = image.shape[:2]
    if min(height, width) < size:
        raise ValueError(
            f"the image is {height} samples high and {width} wide, "
            f"which is less than one lenslet of {size}x{size}"
        )
    return crop_centre(image, height - height % size, width - width % size)


def crop_centre(image: Floats, height: int, width: int) -> Floats:
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def _deviation(sensor: Floats, snr: float) -> float:
    if not snr > -100:
        raise ValueError(f"snr must be a number of dB above -100; got {snr}")
    return float(np.sqrt(np.mean(np.square(sensor, dtype=np.float64))) * 10 ** (-snr / 20))


def _solve_plane(
    plane: Floats, response: Response, method: Method, noise: float | None, threads: int
) -> Floats:
    plane = np.ascontiguousarray(plane, np.float32)
    size = response.superpixel_size
    grid = (plane.shape[0] // size, plane.shape[1] // size)
    exposure = measure_exposure(plane, response.system, noise, threads)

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
    filters = response.filters(level, covariance, dark_outside=dark_outside, thin=thin)
    return LensletInverse(filters, response.system.noise_at(level))
