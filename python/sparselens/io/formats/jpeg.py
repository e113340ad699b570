"""JPEG, and BMP to read."""

import json
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile

from sparselens.imageops.orientation import upright
from sparselens.io.facts import OF_VALUES, facts_of, fields_of
from sparselens.io.files import writing
from sparselens.io.picture import Picture, check_size
from sparselens.io.spacing import density, from_density
from sparselens.io.stacks import Result

_OPENING = Lock()
_OWN = b"sparselens:"


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    with _opened(path, file) as picture:
        check_size(picture.height, picture.width, len(picture.getbands()))
        mode, info = "L" if picture.mode in ("1", "L") else "RGB", picture.info
        pixels = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        orientation, comment = picture.getexif().get(0x0112, 1), info.get("comment", b"")
        facts = json.loads(comment.removeprefix(_OWN)) if comment.startswith(_OWN) else {}
        found = Picture(
            upright(pixels, orientation),
            profile=info.get("icc_profile") if picture.mode == mode else None,
            spacing=from_density(info.get("dpi", (0, 0)), "in", orientation),
            indices=np.asarray(picture) if picture.mode == "P" else None,
            **fields_of(facts, OF_VALUES),
        )
    return [found]


def _opened(path: Path, file: BinaryIO) -> Image.Image:
    """Pillow's own limit would refuse a photograph of 200 megapixels."""
    with _OPENING:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return (BmpImageFile if path.suffix.lower() == ".bmp" else JpegImageFile)(file)
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def write(path: Path, results: list[Result]) -> None:
    like, pixels = results[0].like, results[0].values.whole()
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    facts, dpi = facts_of(like, OF_VALUES), density(like.spacing, "in")
    with writing(path) as file:
        picture.save(
            file,
            "JPEG",
            quality=95,
            subsampling=0,
            icc_profile=like.profile,
            dpi=dpi if dpi and max(dpi) < 65535 else (0, 0),
            comment=_OWN + json.dumps(facts).encode() if facts else None,
        )
