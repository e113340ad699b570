"""Plenoptic cameras and their wave-optics response."""

from sparselens.optics.calibration import Calibration
from sparselens.optics.camera import Camera
from sparselens.optics.fit import Fit
from sparselens.optics.parts import Aberration, Filters, Lenslets, MainLens, Objective, Sensor
from sparselens.optics.response import Response

__all__ = [
    "Aberration",
    "Calibration",
    "Camera",
    "Filters",
    "Fit",
    "Lenslets",
    "MainLens",
    "Objective",
    "Response",
    "Sensor",
]
