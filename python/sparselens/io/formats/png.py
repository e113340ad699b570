import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from imagecodecs import PNG, png_decode, png_encode
from PIL.PngImagePlugin import PngImageFile

from sparselens.imageops.orientation import upright
from sparselens.io.files import writing
from sparselens.io.picture import Picture, Rows, check_size, split_alpha

_FULL_SCALE_KEY = "sparselens:full_scale"
_HEADER_SIZE = 33


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    # Pillow reads the header, but would drop 16-bit colour to 8 bits.
    header = PngImageFile(file)
    check_size(header.height, header.width, len(header.getbands()))
    orientation = header.getexif().get(0x0112, 1) if "exif" in header.info else 1
    file.seek(0)
    pixels = upright(png_decode(file.read()), orientation)
    stored, alpha = split_alpha(pixels) if pixels.shape[2:] in ((2,), (4,)) else (pixels, None)
    full_scale = float(header.info.get(_FULL_SCALE_KEY, 1))
    return Picture(stored, alpha, full_scale=full_scale, profile=header.info.get("icc_profile"))


def write(path: Path, rows: Rows, like: Picture) -> None:
    # The low bits are noise, so searching for matches or filters would only cost time.
    data = png_encode(
        rows.whole(like.alpha), level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.SUB
    )
    chunks = []
    if like.profile:
        chunks.append(b"iCCPprofile\0\0" + zlib.compress(like.profile))
    if like.full_scale != 1:
        chunks.append(f"tEXt{_FULL_SCALE_KEY}\0{like.full_scale!r}".encode())
    with writing(path) as file:
        file.write(data[:_HEADER_SIZE])
        for chunk in chunks:
            file.write(struct.pack(">I", len(chunk) - 4) + chunk)
            file.write(struct.pack(">I", zlib.crc32(chunk)))
        file.write(memoryview(data)[_HEADER_SIZE:])
