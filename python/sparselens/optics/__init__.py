"""Plenoptic cameras and their wave-optics response."""

from sparselens.optics.calibration import Calibration
from sparselens.optics.camera import Camera, Filters, Lenslets, MainLens, Objective, Sensor
from sparselens.optics.response import Response

__all__ = [
    "Calibration",
    "Camera",
    "Filters",
    "Lenslets",
    "MainLens",
    "Objective",
    "Response",
    "Sensor",
]
