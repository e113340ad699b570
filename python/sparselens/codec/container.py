"""The bytes of a compressed picture. docs/files.md describes them."""

import struct
import zlib
from dataclasses import dataclass
from io import BytesIO
from itertools import product

import numpy as np

from sparselens._arrays import MOST_VALUES
from sparselens.imageops.tiles import Window

MAGIC, VERSION = b"SPLZ", 1
TYPES = ("uint8", "uint16", "float32", "float64", "int16", "int32", "uint32")
METHODS = ("default", "convolutional")
_TILE = (512, 1024)
_FIXED = struct.Struct("<Bfff")


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: str
    """One of TYPES: what the picture was stored as."""
    low: float
    span: float
    """The values run from `low` to ``low + span``, in units of full scale."""
    step: float
    """Of quantisation, as a share of `span`."""
    extras: bytes
    """For the caller's use."""
    method: str = METHODS[0]

    @property
    def windows(self) -> list[Window]:
        rows, columns = (
            [slice(start, min(start + size, extent)) for start in range(0, extent, size)]
            for extent, size in zip(self.shape, _TILE, strict=False)
        )
        return list(product(rows, columns))

    @property
    def channels(self) -> int:
        return (*self.shape, 1)[2]


def pack(header: Header, streams: list[bytes]) -> bytes:
    """`streams` has each plane of the first tile, then of the second, and so on."""
    parts = [header.extras, *streams]
    counts = [*(*header.shape, 0)[:3], *map(len, parts)]
    kind = TYPES.index(header.dtype) + 16 * METHODS.index(header.method)
    fixed = _FIXED.pack(kind, header.low, header.span, header.step)
    body = b"".join([MAGIC, bytes([VERSION]), fixed, *map(_varint, counts), *parts])
    return body + struct.pack("<I", zlib.crc32(body))


def unpack(data: bytes) -> tuple[int, Header, list[bytes]]:
    """The version, the header and the streams. A ValueError names what is wrong."""
    if not data.startswith(MAGIC):
        raise ValueError("not a picture that sparselens compressed")
    if len(data) > len(MAGIC) and data[len(MAGIC)] > VERSION:
        raise ValueError(
            f"it has format version {data[len(MAGIC)]}: it is damaged, or needs a newer sparselens"
        )
    if struct.pack("<I", zlib.crc32(data[:-4])) != data[-4:] or len(data) < 9 + _FIXED.size:
        raise ValueError("truncated or damaged: its checksum does not match")
    body = BytesIO(data[len(MAGIC) : -4])
    version = body.read(1)[0]
    kind, low, span, step = _FIXED.unpack(body.read(_FIXED.size))
    method, kind = divmod(kind, 16)
    height, width, channels = (_read_varint(body) for _ in range(3))
    shape = (height, width, channels) if channels else (height, width)
    if not 0 < height * width * max(channels, 1) <= MOST_VALUES:
        raise ValueError(f"its shape {shape} is empty, or past the limit of {MOST_VALUES} values")
    known = version and kind < len(TYPES) and method < len(METHODS)
    if not (known and np.isfinite(low + span) and 0 < step <= 1e4):
        raise ValueError("damaged: its header holds impossible values")
    count = -(-height // _TILE[0]) * -(-width // _TILE[1]) * max(channels, 1)
    sizes = [_read_varint(body) for _ in range(1 + count)]
    if sum(sizes) != len(body.getbuffer()) - body.tell():
        raise ValueError("damaged: its parts do not add up to its size")
    extras, *streams = map(body.read, sizes)
    return version, Header(shape, TYPES[kind], low, span, step, extras, METHODS[method]), streams


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(body: BytesIO) -> int:
    number = 0
    for shift in range(0, 42, 7):
        if not (byte := body.read(1)):
            break
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return number
    raise ValueError("damaged: a number in its header does not end")
