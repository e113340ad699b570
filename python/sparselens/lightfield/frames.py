"""What the jobs on raw frames share: their calibration, and a camera that agrees with it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import as_image
from sparselens.io.models import ModelSource, resolved
from sparselens.lightfield.grid import find_grid, require_alike
from sparselens.optics import Calibration, Camera

_MOST_MISFIT = 0.05


def calibration_of(
    white: ArrayLike | None, dark: ArrayLike | None, source: ModelSource
) -> Calibration | None:
    """None stands for a sensor image that is already rectified."""
    if white is not None and source is not None:
        raise ValueError("give a white frame or a calibration, not both")
    if white is not None:
        return find_grid(white, dark)
    calibration = resolved(source)
    if calibration is None and dark is not None:
        raise ValueError("a dark frame needs a white frame or a calibration beside it")
    if calibration is not None and not isinstance(calibration, Calibration):
        raise ValueError("the calibration must come from `calibrate`; this is a model")
    if calibration is None or dark is None:
        return calibration
    if calibration.is_rectified:
        raise ValueError("dark is for raw frames, but the calibration is for rectified ones")
    offset = as_image(dark, "dark").astype(np.float32)
    require_alike("dark", offset, "white", calibration.white)
    white = calibration.white if calibration.dark.any() else calibration.white - offset
    return replace(calibration, white=white, dark=offset)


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
