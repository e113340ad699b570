"""JPEG, and BMP to read."""

from pathlib import Path
from threading import Lock
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile

from sparselens.imageops.orientation import upright
from sparselens.io.files import writing
from sparselens.io.picture import Picture, Rows, check_size

_OPENING = Lock()


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    with _opened(path, file) as picture:
        check_size(picture.height, picture.width, len(picture.getbands()))
        mode = "L" if picture.mode in ("1", "L") else "RGB"
        pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        profile = picture.info.get("icc_profile") if picture.mode == mode else None
        return Picture(upright(pixels, picture.getexif().get(0x0112, 1)), profile=profile)


def _opened(path: Path, file: BinaryIO) -> Image.Image:
    """Pillow's own limit would refuse a photograph of 200 megapixels."""
    with _OPENING:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return (BmpImageFile if path.suffix.lower() == ".bmp" else JpegImageFile)(file)
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def write(path: Path, rows: Rows, like: Picture) -> None:
    picture = Image.fromarray(rows.whole())
    with writing(path) as file:
        picture.save(file, "JPEG", quality=95, subsampling=0, icc_profile=like.profile)
