"""Plenoptic cameras and their wave-optics response."""

from sparselens.optics.calibration import Calibration
from sparselens.optics.camera import (
    Aberration,
    Camera,
    Filters,
    Lenslets,
    MainLens,
    Objective,
    Sensor,
)
from sparselens.optics.fit import Fit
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
