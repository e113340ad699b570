"""The convolutional method: a plane as its low frequencies, and sparse maps of frozen filters."""

import lzma

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens.coding import split_frequencies
from sparselens.coding.convolutional import rough_codes
from sparselens.imageops.resampling import doubled, halved

_ALPHA, _LOW_STEP = 0.55, 0.25
"""As multiples of the step."""
_PACKING = [{"id": lzma.FILTER_LZMA1, "dict_size": 1 << 12, "lc": 0, "lp": 0, "pb": 0}]


class MapEncoder:
    """Its stream is the length of the low frequencies' stream, that, and the packed codes."""

    def __init__(self, codec: _native.Codec, filters: Floats, plane: Floats) -> None:
        self.codec, self.filters, self.plane = codec, filters, plane
        self.small = np.ascontiguousarray(halved(halved(split_frequencies(plane, 1.0)[0])))
        self.low = codec.encoder(self.small)

    def encode(self, step: float, worth: float, search: bool, /) -> Array:
        low = self.low.encode(_LOW_STEP * step, worth, search)
        high = self.plane - _low_frequencies(self.codec, low, self.plane.shape, step)
        codes = rough_codes(high, self.filters, _ALPHA * step, 0.7, 1).codes.tocoo()
        levels = np.clip(np.rint(codes.data / step), -(2**30), 2**30).astype(np.int64)
        places, kinds, levels = (part[levels != 0] for part in (codes.row, codes.col, levels))
        numbers = [np.diff(places, prepend=0), kinds, 2 * np.abs(levels) - 1 - (levels > 0)]
        # Bytes of like meaning go together, and those that are always zero cost next to nothing.
        table = np.array(numbers, "<u4")[..., None].view(np.uint8).swapaxes(1, 2)
        packed = (
            lzma.compress(table.tobytes(), lzma.FORMAT_RAW, filters=_PACKING) if table.size else b""
        )
        return np.frombuffer(len(low).to_bytes(3, "little") + bytes(low) + packed, np.uint8)


def decode_maps(
    codec: _native.Codec, filters: Floats, stream: bytes, shape: tuple[int, ...], step: float
) -> Floats:
    end = 3 + int.from_bytes(stream[:3], "little")
    plane = _low_frequencies(codec, np.frombuffer(stream[3:end], np.uint8), shape, step)
    count, height, width = filters.shape
    rows, columns = max(shape[0], height) + height - 1, max(shape[1], width) + width - 1
    try:
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_PACKING)
        table = np.frombuffer(unpacker.decompress(stream[end:], 96 * rows * columns), np.uint8)
    except lzma.LZMAError as error:
        raise ValueError(str(error)) from None
    gaps, kinds, levels = (
        table.reshape(3, 4, -1).swapaxes(1, 2).copy().view("<u4")[..., 0].astype(int)
    )
    places = np.cumsum(gaps)
    if np.any(kinds >= count) or np.any(places >= rows * columns):
        raise ValueError("a code lies outside its maps")
    values = step * (levels // 2 + 1) * (1 - 2 * (levels % 2))
    sums, stride = np.zeros((rows + height, columns + width)), columns + width
    corners = places // columns * stride + places % columns
    for y, x in np.ndindex(height, width):
        np.add.at(sums.ravel(), corners + y * stride + x, values * filters[kinds, y, x])
    return plane + sums[height - 1 :, width - 1 :][: shape[0], : shape[1]]


def _low_frequencies(
    codec: _native.Codec, stream: Array, shape: tuple[int, ...], step: float
) -> Floats:
    half, quarter = (tuple(-(-n // factor) for n in shape) for factor in (2, 4))
    small = codec.decode(stream, quarter[0], quarter[1], _LOW_STEP * step)
    return doubled(doubled(small, half), shape)
