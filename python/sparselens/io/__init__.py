"""Files: pictures, cameras and models. Every output is written whole or not at all."""

from sparselens.io.cameras import read_camera
from sparselens.io.images import read_image, read_picture, write_image
from sparselens.io.models import load, save
from sparselens.io.picture import Picture

__all__ = ["Picture", "load", "read_camera", "read_image", "read_picture", "save", "write_image"]
