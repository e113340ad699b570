"""A picture or a cube as a file holds it, with all that an output should keep."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from sparselens._arrays import MOST_VALUES, Array, Floats, full_scale_of
from sparselens.io.files import Refused


@dataclass(frozen=True, eq=False)
class Picture:
    stored: Array
    """Upright and without alpha, in the file's own type. NPY and ENVI files are only mapped."""
    alpha: Array | None = None
    wavelengths: Floats | None = None
    no_data: float | None = None
    """The stored value that stands for a missing one."""
    full_scale: float = 1.0
    """What the largest 8-bit or 16-bit value stands for."""
    profile: bytes | None = None
    """The ICC profile of its colours."""
    tags: Mapping[str, Any] = field(default_factory=dict)
    """What only one format can hold, under that format's name, as plain lists and text."""

    def values(self) -> Floats:
        """Floats with full scale 1. If the file names a no-data value, a masked array."""
        stored = self.stored
        check_size(*stored.shape)
        values = stored.astype(np.result_type(stored.dtype, np.float32).type, order="C")
        if (top := full_scale_of(stored.dtype)) > 1:
            values /= top / self.full_scale
        if self.no_data is None:
            return values
        return np.ma.MaskedArray(values, self._missing())

    def masked(self) -> Array:
        """The stored values with no-data masked, or floats where full scale is not 1."""
        check_size(*self.stored.shape)
        if self.full_scale != 1:
            return self.values()
        if self.no_data is None:
            return self.stored
        return np.ma.MaskedArray(self.stored, self._missing())

    def _missing(self) -> Array:
        return (self.stored == self.no_data) | np.isnan(self.stored)

    def for_grid(self, scale: float) -> "Picture":
        """What holds for an output with `scale` times the pixels each way."""
        if scale == 1 or not self.tags:
            return self
        from sparselens.io.formats import envi, tiff

        tags = {
            name: module.rescaled(self.tags[name], scale)
            for name, module in [("envi", envi), ("tiff", tiff)]
            if name in self.tags
        }
        return replace(self, tags={**self.tags, **tags})

    def as_floats(self) -> "Picture":
        """What holds for an output that this one's type could not hold."""
        return replace(self, stored=np.empty(0, np.float32), full_scale=1.0)

    def for_display(self) -> "Picture":
        """What holds for an output between 0 and 1, whatever the units of this one."""
        has_full_scale = full_scale_of(self.stored.dtype) > 1
        return replace(self, full_scale=1.0) if has_full_scale else self.as_floats()

    def for_bands(self, wavelengths: Floats | None) -> "Picture":
        """What holds for an output with other bands."""
        from sparselens.io.formats.envi import without_bands

        tags = {"envi": without_bands(self.tags["envi"])} if "envi" in self.tags else {}
        return replace(self, wavelengths=wavelengths, profile=None, tags={**self.tags, **tags})


@dataclass(frozen=True)
class Rows:
    """An array on its way to a file, in consecutive bands of rows."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bands: Iterable[Array]

    def whole(self, alpha: Array | None = None) -> Array:
        """As one array, with `alpha` as a last channel. A single channel loses its axis."""
        channels = prod(self.shape[2:])
        array = np.empty((*self.shape[:2], channels + (alpha is not None)), self.dtype)
        top = 0
        for band in self.bands:
            array[top : top + len(band), :, :channels] = np.atleast_3d(band)
            top += len(band)
        if alpha is not None:
            array[..., -1] = alpha
        return array[..., 0] if array.shape[2] == 1 else array


def check_size(*shape: int) -> None:
    if prod(shape) > MOST_VALUES:
        raise Refused(
            f"it has {' x '.join(map(str, shape))} values, past the limit of {MOST_VALUES}"
        )


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def split_alpha(pixels: Array) -> tuple[Array, Array]:
    return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1], pixels[..., -1]
