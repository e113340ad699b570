"""JPEG, and BMP to read."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile

from sparselens.io.files import writing
from sparselens.io.picture import Picture, Rows, check_size, upright


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    # Image.open would refuse a large photograph by a limit of its own.
    with (BmpImageFile if path.suffix.lower() == ".bmp" else JpegImageFile)(file) as picture:
        check_size(picture.height, picture.width, len(picture.getbands()))
        mode = "L" if picture.mode in ("1", "L") else "RGB"
        pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        profile = picture.info.get("icc_profile") if picture.mode == mode else None
        return Picture(upright(pixels, picture.getexif().get(0x0112, 1)), profile=profile)


def write(path: Path, rows: Rows, like: Picture) -> None:
    picture = Image.fromarray(rows.whole())
    with writing(path) as file:
        picture.save(file, "JPEG", quality=95, subsampling=0, icc_profile=like.profile)
