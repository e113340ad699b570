"""The ways in which callers give a camera, and the sensor images that fit one."""

from dataclasses import replace
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, to_blocks
from sparselens.io.settings import read_camera
from sparselens.optics import Calibration, Camera, Response

CameraSource = Camera | Response | str | PathLike[str] | None
_MOST_MISFIT = 0.05


def optics_of(camera: CameraSource, matrix: ArrayLike | None) -> Camera | Response:
    if matrix is None:
        return camera if isinstance(camera, Response) else camera_of(camera)
    if camera is not None:
        raise ValueError("give a camera or a matrix, not both")
    return Response.from_matrix(matrix)


def response_of(camera: CameraSource, matrix: ArrayLike | None = None) -> Response:
    optics = optics_of(camera, matrix)
    return optics if isinstance(optics, Response) else optics.response()


def camera_of(camera: CameraSource) -> Camera:
    if isinstance(camera, Response):
        raise ValueError("raw frames, views and depths need a camera's optics, not only a matrix")
    if camera is None:
        return Camera.reference()
    return camera if isinstance(camera, Camera) else read_camera(camera)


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


def as_measured(camera: Camera, calibration: Calibration) -> Camera:
    """The camera with the pixels that give it the measured pitch."""
    drawn, measured = camera.pitch_in_pixels, calibration.pitch
    if abs(measured / drawn - 1) > _MOST_MISFIT:
        advice = "Is it the right camera file?"
        if camera == Camera.reference():
            advice = "That is the reference camera; give yours as camera"
        raise ValueError(
            f"the white frame's pitch is {measured:.2f} pixels, but the camera's is {drawn:.2f}; "
            f"they may differ by {_MOST_MISFIT:.0%}. {advice}"
        )
    # Rounded, so that calibrations of one camera share its cached response.
    pixel = camera.sensor.pixel_um * round(drawn / measured, 3)
    side = min(int(camera.lenslets.pitch_um / pixel + 0.1), int(measured + 0.02))
    # The grid has found the centres, so a shift that the file states for rectified frames is gone.
    sensor = replace(camera.sensor, pixel_um=pixel, superpixel_pixels=side)
    sensor = replace(sensor, shift_down_pixels=0.0, shift_right_pixels=0.0)
    return replace(camera, sensor=sensor)
