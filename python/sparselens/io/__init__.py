"""Files: pictures, cameras and models. Every output is written whole or not at all."""

from sparselens.io.cameras import read_camera
from sparselens.io.images import read_image, write_image
from sparselens.io.models import load, save

__all__ = ["load", "read_camera", "read_image", "save", "write_image"]
