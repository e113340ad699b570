"""Plenoptic cameras and their wave-optics response."""

from sparselens.optics.camera import Camera, Lenslets, MainLens, Objective, Sensor
from sparselens.optics.response import Response

__all__ = ["Camera", "Lenslets", "MainLens", "Objective", "Response", "Sensor"]
