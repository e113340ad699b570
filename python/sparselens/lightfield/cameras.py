"""The ways in which callers give a camera, and the sensor images that fit one."""

from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, to_blocks
from sparselens.io.cameras import read_camera
from sparselens.optics import Camera, Response

CameraSource = Camera | Response | str | PathLike[str] | None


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


def deviation(sensor: Floats, snr: float) -> float:
    if not snr > -100:
        raise ValueError(f"snr must be a number of dB above -100; got {snr}")
    return float(np.sqrt(np.mean(np.square(sensor, dtype=np.float64))) * 10 ** (-snr / 20))
