import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from imagecodecs import PNG, png_decode, png_encode
from PIL.PngImagePlugin import PngImageFile

from sparselens.imageops.orientation import upright
from sparselens.io.facts import OF_VALUES, facts_of, fields_of
from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture, check_size, split_alpha
from sparselens.io.spacing import density, from_density
from sparselens.io.stacks import Result

_OWN = "sparselens:"
_KEPT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"tEXt")
_HEADER_SIZE, _BIT_DEPTH = 33, 24


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    # Pillow reads the header, but would drop 16-bit colour to 8 bits.
    header = PngImageFile(file)
    check_size(header.height, header.width, len(header.getbands()))
    if header.n_frames > 1:
        raise Refused(f"it is an animation of {header.n_frames} frames; save it as a TIFF stack")
    info = dict(header.info)
    orientation = header.getexif().get(0x0112, 1) if "exif" in info else 1
    indices = upright(np.asarray(header), orientation) if header.mode == "P" else None
    file.seek(0)
    pixels = upright(png_decode(data := file.read()), orientation)
    stored, alpha = split_alpha(pixels) if pixels.shape[2:] in ((2,), (4,)) else (pixels, None)
    if indices is None and data[_BIT_DEPTH] < 8:
        indices = stored // (255 // (2 ** data[_BIT_DEPTH] - 1))
    facts = {name: json.loads(info[_OWN + name]) for name in OF_VALUES if _OWN + name in info}
    kept = [chunk.hex() for chunk in _chunks(data) if chunk[:4] in _KEPT]
    kept = [chunk for chunk in kept if _OWN.encode().hex() not in chunk]
    unit, pixels_in = ("in", info["dpi"]) if "dpi" in info else ("", info.get("aspect", (0, 0)))
    return [
        Picture(
            stored,
            alpha,
            profile=info.get("icc_profile"),
            tags={"png": kept} if kept else {},
            spacing=from_density(pixels_in, unit, orientation),
            indices=indices,
            **fields_of(facts, OF_VALUES),
        )
    ]


def write(path: Path, results: list[Result]) -> None:
    like, pixels = results[0].like, np.ascontiguousarray(results[0].values.whole())
    # The low bits are noise, so searching for matches or filters would only cost time.
    data = png_encode(pixels, level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.SUB)
    chunks = [bytes.fromhex(chunk) for chunk in like.tags.get("png", [])]
    if like.profile:
        chunks.append(b"iCCPprofile\0\0" + zlib.compress(like.profile))
    for number, unit in enumerate(("", "m")):
        if (found := density(like.spacing, unit)) and 1 <= min(found) <= max(found) < 2**31:
            chunks.append(b"pHYs" + struct.pack(">IIB", *map(round, found), number))
    for name, fact in facts_of(like, OF_VALUES).items():
        chunks.append(f"tEXt{_OWN}{name}\0{json.dumps(fact)}".encode())
    with writing(path) as file:
        file.write(data[:_HEADER_SIZE])
        for chunk in chunks:
            file.write(struct.pack(">I", len(chunk) - 4) + chunk)
            file.write(struct.pack(">I", zlib.crc32(chunk)))
        file.write(memoryview(data)[_HEADER_SIZE:])


def _chunks(data: bytes) -> Iterator[bytes]:
    """The name and the body of each chunk that comes before the pixels."""
    start = _HEADER_SIZE
    while start < len(data) and data[start + 4 : start + 8] != b"IDAT":
        end = start + 8 + int.from_bytes(data[start : start + 4])
        yield data[start + 4 : end]
        start = end + 4
