"""`simulate`, and what every plenoptic job needs to know of a camera."""

from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image, to_blocks
from sparselens._runtime import thread_count
from sparselens.io.cameras import read_camera
from sparselens.lightfield.volume.problem import layers_of, simulate_layers
from sparselens.optics import Camera, Response

CameraSource = Camera | Response | str | PathLike[str] | None


def simulate(
    image: ArrayLike,
    *,
    camera: CameraSource = None,
    matrix: ArrayLike | None = None,
    snr: float | None = None,
    photon_noise: bool = False,
    depths: ArrayLike | None = None,
    seed: int = 0,
    n_threads: int | None = None,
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
    photon_noise : bool
        Make that noise Poisson's, of the same mean variance.
    depths : array_like, optional
        In µm. `image` is then a volume, (depths, height, width). A camera with filters takes a
        cube with their bands.
    """
    scene = as_image(image, "image")
    if is_layered(camera, depths):
        optics = camera_of(camera, matrix)
        cube = np.atleast_3d(
            scene if depths is None or scene.ndim == 2 else np.moveaxis(scene, 0, 2)
        )
        stack = np.moveaxis(crop_to_blocks(cube, optics.samples_per_lenslet), 2, 0)
        sensor = simulate_layers(stack, optics, layers_of(optics, depths), thread_count(n_threads))
    else:
        response = response_of(camera, matrix)
        planes = np.moveaxis(np.atleast_3d(crop_to_blocks(scene, response.block_size)), 2, 0)
        sensor = np.stack([response.forward(plane) for plane in planes], axis=2)
        sensor = sensor.reshape(sensor.shape[: scene.ndim])
    rng = np.random.default_rng(seed)
    if snr is not None and photon_noise and sensor.mean() > 0:
        photon = deviation(sensor, snr) ** 2 / sensor.mean()
        sensor = photon * rng.poisson(np.maximum(sensor, 0) / photon)
    elif snr is not None:
        sensor = sensor + rng.normal(0, deviation(sensor, snr), sensor.shape)
    return sensor.astype(scene.dtype, copy=False)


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
    return camera if isinstance(camera, Response) else camera_of(camera).response()


def camera_of(camera: CameraSource, matrix: ArrayLike | None = None) -> Camera:
    if matrix is not None or isinstance(camera, Response):
        raise ValueError("raw frames, views and depths need a camera's optics, not only a matrix")
    if camera is None:
        return Camera.reference()
    return camera if isinstance(camera, Camera) else read_camera(camera)


def is_layered(camera: CameraSource, depths: ArrayLike | None) -> bool:
    return depths is not None or bool(
        not isinstance(camera, Response) and camera_of(camera).filters
    )


def require_superpixels(image: Floats, size: int) -> None:
    if image.shape[0] % size or image.shape[1] % size:
        raise ValueError(
            f"the sensor image is {image.shape[0]} pixels high and {image.shape[1]} wide, which is "
            f"not a whole number of this camera's superpixels of {size}x{size}; "
            "a raw frame needs its white frame"
        )


def superpixels_of(plane: Floats, size: int) -> Floats:
    require_superpixels(plane, size)
    return to_blocks(plane.astype(np.float32, copy=False), size)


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


def deviation(sensor: Floats, snr: float) -> float:
    if not snr > -100:
        raise ValueError(f"snr must be a number of dB above -100; got {snr}")
    return float(np.sqrt(np.mean(np.square(sensor, dtype=np.float64))) * 10 ** (-snr / 20))
