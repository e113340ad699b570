"""A picture or a cube as a file holds it, with all that an output should keep."""

import mmap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import MOST_VALUES, Array, Floats, as_real, full_scale_of, require_image
from sparselens.io.files import Refused
from sparselens.io.tags import rescaled, without_bands


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture or a cube as its file stores it, with the metadata that an output should keep.

    `read_picture` returns one, and `write_image` takes one as `like`. Its method ``values()``
    returns the floats that `read_image` would.

    Attributes
    ----------
    stored : ndarray, shape (height, width) or (height, width, channels)
        The values in the file's own type, upright and without alpha. NPY and ENVI files are
        memory-mapped, not read.
    alpha : ndarray, shape (height, width), optional
        The opacity of each pixel. None, the default, if there is no alpha channel.
    wavelengths : ndarray, shape (channels,), optional
        The wavelength of each band, in the file's units. None, the default, if they are unknown.
    no_data : float, optional
        The stored value that marks missing data. None, the default, if there is no such value.
    full_scale : float, default 1.0
        The value that 255 stands for in uint8 data, and 65535 in uint16 data.
    profile : bytes, optional
        The ICC colour profile. None, the default, if there is none.
    tags : mapping
        Metadata that only one format can hold, such as map coordinates, as plain lists and text
        under the name of that format. Empty by default.
    shape : tuple of int
        The shape of `stored`.

    Examples
    --------
    Write a cube with its wavelengths, and read both back.

    >>> import numpy as np
    >>> from sparselens.io import Picture, read_picture, write_image
    >>> cube = Picture(np.full((4, 6, 3), 65535, np.uint16), wavelengths=np.array([450, 550, 650]))
    >>> write_image("cube.hdr", cube.values(), like=cube)
    >>> again = read_picture("cube.hdr")
    >>> again.stored.dtype.name, again.wavelengths.tolist(), float(again.values().max())
    ('uint16', [450.0, 550.0, 650.0], 1.0)
    """

    stored: Array
    alpha: Array | None = None
    wavelengths: Floats | None = None
    no_data: float | None = None
    full_scale: float = 1.0
    profile: bytes | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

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

    def rows(self, rows: slice) -> Floats:
        """A few rows in the file's own units, as float32 with NaN for no-data."""
        stored = as_real(self.stored[rows], "the cube")
        values = stored.astype(np.float32, order="C")
        values[np.isinf(values)] = np.nan
        if self.no_data is not None:
            values[stored == self.no_data] = np.nan
        if isinstance(self.stored, np.memmap) and self.stored.mode == "r":
            # Pages that have been read would otherwise count as this process's memory.
            self.stored._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        return values

    def spectra(self) -> Floats:
        """The spectra of rows from all over the cube."""
        step = 1 + self.stored.size // 2**22
        parts = [self.rows(slice(row, row + 1))[0] for row in range(0, len(self.stored), step)]
        return np.concatenate(parts)

    def with_margin(self, rows: slice) -> tuple[Floats, slice]:
        """These rows with one more each way, and where they lie in the result."""
        top = max(rows.start - 1, 0)
        return self.rows(slice(top, rows.stop + 1)), slice(rows.start - top, rows.stop - top)

    def _missing(self) -> Array:
        return (self.stored == self.no_data) | np.isnan(self.stored)

    def for_grid(self, scale: float) -> "Picture":
        """What holds for an output with `scale` times the pixels each way."""
        return self if scale == 1 else replace(self, tags=rescaled(self.tags, scale))

    def as_floats(self) -> "Picture":
        """What holds for an output that this one's type could not hold."""
        return replace(self, stored=np.empty(0, np.float32), full_scale=1.0)

    def for_display(self) -> "Picture":
        """What holds for an output between 0 and 1, whatever the units of this one."""
        has_full_scale = full_scale_of(self.stored.dtype) > 1
        return replace(self, full_scale=1.0) if has_full_scale else self.as_floats()

    def for_bands(self, wavelengths: Floats | None) -> "Picture":
        """What holds for an output with other bands."""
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


def as_cube(
    source: ArrayLike | Picture, name: str, wavelengths: ArrayLike | None = None
) -> Picture:
    """Checked, as (height, width, bands). `wavelengths` replace its own."""
    picture = source if isinstance(source, Picture) else Picture(np.asanyarray(source))
    require_image(picture.stored, name)
    as_real(picture.stored[:1, :1], name)
    stored = np.atleast_3d(picture.stored)
    given = picture.wavelengths if wavelengths is None else wavelengths
    centres = None if given is None else as_real(given, "wavelengths").astype(float)
    if centres is not None and centres.shape != stored.shape[2:]:
        raise ValueError(f"{name} has {stored.shape[2]} bands, but {centres.size} wavelengths")
    return replace(picture, stored=stored, wavelengths=centres)


def check_size(*shape: int) -> None:
    if prod(shape) > MOST_VALUES:
        raise Refused(
            f"it has {' x '.join(map(str, shape))} values, past the limit of {MOST_VALUES}"
        )


def split_alpha(pixels: Array) -> tuple[Array, Array]:
    return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1], pixels[..., -1]
