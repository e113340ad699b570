"""Files: pictures, cameras and models. Every output is written whole or not at all."""

from sparselens.io.images import read_image, read_picture, read_series
from sparselens.io.output import write_image
from sparselens.io.picture import Picture
from sparselens.io.settings import read_camera

__all__ = ["Picture", "read_camera", "read_image", "read_picture", "read_series", "write_image"]
