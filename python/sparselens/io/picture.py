"""The image type: values, what their axes and units are, and all that an output should keep."""

import mmap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import MOST_VALUES, Array, Floats, as_real, full_scale_of, require_image
from sparselens.io import tags
from sparselens.io.files import Refused
from sparselens.io.streams import Key

CHANNELS = ("colour", "spectral", "independent")
_MOST_CHANNELS = 4
"""Where nothing says what they are, more channels than this are the bands of a spectrum."""
_FLOAT32_END = 3.4e38
"""Headers round the largest float in many ways."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture, a cube or a stack as its file stores it, with its axes, units and metadata.

    `read_picture` returns one, the imaging jobs take one in place of an array, and `write_image`
    takes one as `like`. Its method ``values()`` returns the floats that `read_image` would.

    Attributes
    ----------
    stored : ndarray, shape (height, width, ...)
        The values in the file's own type, upright and without alpha. Height and width come first,
        and channels last. NPY and ENVI files are memory-mapped, not read.
    alpha : ndarray, optional
        The opacity of each pixel, in the shape of `stored` without its channels. None, the
        default, if there is no alpha channel.
    wavelengths : ndarray, shape (channels,), optional
        The wavelength of each band, in the file's units. None, the default, if they are unknown.
    no_data : float, optional
        The stored value that marks missing data. None, the default, if there is no such value.
    full_scale : float, default 1.0
        How far above `zero` the value is that white stands for in a PNG or a JPEG.
    profile : bytes, optional
        The ICC colour profile. None, the default, if there is none.
    tags : mapping
        Metadata that only one format can hold, such as map coordinates, as plain lists and text
        under the name of that format. Empty by default.
    axes : str
        A letter for each axis of `stored`: Y and X, then any of T (time), Z (depth), I (pages of
        no stated meaning) and C (channels). By default "YX" or "YXC".
    layout : str
        The same letters in the order that the file has them, such as "TZCYX". By default, `axes`.
    channels : {"colour", "spectral", "independent"}
        What the last axis holds: red, green and blue; the bands of a spectrum; or pictures that a
        job must not mix. By default three channels are colour, and more than four are spectral.
    spacing : mapping of str to (float, str)
        The step along each axis that has one, and its unit, as in ``{"X": (0.1, "µm")}``.
    zero : float, default 0.0
        The value that black stands for in a PNG or a JPEG.
    divisor : float, optional
        What ``values()`` divides the stored counts by. By default 255 for uint8, 65535 for uint16
        and 1 for other types.
    peak : float, optional
        The largest count that the instrument can give, if the file states it.
    gains, offsets : ndarray, shape (1,) or (channels,), optional
        A physical value is ``stored * gains + offsets``. They are kept, and not applied.
    mask : ndarray of bool, shape (height, width), optional
        False where the file's own mask says that there is no data.
    good_bands : ndarray of bool, shape (channels,), optional
        False for each band that the file marks as bad, and that counts as no-data.
    indices : ndarray, optional
        If `stored` holds the colours of a palette, the index of each pixel in it.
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
    axes: str = ""
    layout: str = ""
    channels: str = ""
    spacing: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    zero: float = 0.0
    divisor: float | None = None
    peak: float | None = None
    gains: Floats | None = None
    offsets: Floats | None = None
    mask: Array | None = None
    good_bands: Array | None = None
    indices: Array | None = None

    def __post_init__(self) -> None:
        if len(self.axes) != len(self.shape):
            object.__setattr__(self, "axes", "YXC"[: len(self.shape)])
        if sorted(self.layout) != sorted(self.axes):
            object.__setattr__(self, "layout", self.axes)
        if not self.channels:
            is_spectral = self.wavelengths is not None or self.bands > _MOST_CHANNELS
            kind = "spectral" if is_spectral else "colour" if self.bands == 3 else "independent"
            object.__setattr__(self, "channels", kind if self.bands > 1 else "independent")
        if self.channels not in CHANNELS:
            raise ValueError(f"channels must be one of {', '.join(CHANNELS)}; got {self.channels}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def bands(self) -> int:
        return self.shape[self.axes.index("C")] if "C" in self.axes else 1

    @property
    def top(self) -> float:
        """The stored count that stands for full scale."""
        return self.divisor or full_scale_of(self.stored.dtype)

    @property
    def is_rescaled(self) -> bool:
        """Whether the stored counts are only a way to fit the values into a PNG or a JPEG."""
        return (self.zero, self.full_scale) != (0, 1)

    @property
    def count_scale(self) -> float:
        """A value of 1 in `values`, in the units that the file's user thinks in."""
        return 1 if self.is_rescaled else self.top

    def values(self) -> Floats:
        """Floats with full scale 1. If the file marks any as no-data, a masked array."""
        check_size(*self.shape)
        values = self.stored.astype(np.result_type(self.stored.dtype, np.float32).type, order="C")
        if self.top != self.full_scale:
            values /= self.top / self.full_scale
        if self.zero:
            values += self.zero
        return self._masking(values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """So it serves wherever an array does."""
        return np.asarray(np.ma.filled(self.values(), np.nan), dtype)

    def masked(self) -> Array:
        """The stored values with no-data masked, or floats where their type hides their scale."""
        check_size(*self.shape)
        return self.values() if self.is_rescaled or self.divisor else self._masking(self.stored)

    def peak_for(self, largest: float) -> float:
        """The peak for a job that needs one, in the scale of `values`, which reach `largest`.

        Integers get the least 2**n - 1 that holds them, with n at least 8, unless the file states
        a peak. Floats get 1, unless that does not hold them or would leave them all black.
        """
        counts = round(largest * self.top)
        if self.is_rescaled or not (self.stored.dtype.kind in "iu" or self.divisor):
            return 1.0 if 1 / 255 <= largest <= 1 or largest <= 0 else largest
        if self.peak and counts <= self.peak:
            return self.peak / self.top
        return (2 ** max(max(counts, 0).bit_length(), 8) - 1) / self.top

    def rows(self, rows: slice) -> Floats:
        """A few rows in the file's own units, as float32 with NaN for no-data."""
        stored = as_real(self.stored[rows], "the cube")
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32, order="C")
        if self.is_rescaled:
            values = values * np.float32(self.full_scale / self.top) + np.float32(self.zero)
        if not self.has_one_unit:
            values *= 1 if self.gains is None else self.gains
            values += 0 if self.offsets is None else self.offsets
        values[np.isinf(values)] = np.nan
        if (missing := self._missing(stored, rows)) is not None:
            values[missing] = np.nan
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

    @property
    def has_one_unit(self) -> bool:
        """Whether a count means the same in every band. If not, `rows` gives physical values."""
        return all(own is None or not np.ptp(own) for own in (self.gains, self.offsets))

    def frame(self, key: Key) -> "Picture":
        """The picture at these places along its first axes after height and width."""
        whole, rest = (slice(None), slice(None)), self.axes[2 + len(key) :]
        frame = replace(
            self,
            stored=self.stored[(*whole, *key)],
            alpha=None if self.alpha is None else self.alpha[(*whole, *key)[: self.alpha.ndim]],
            axes="YXC" if len(rest) == 1 else "YX" + rest,
            layout="",
        )
        if rest:
            return frame
        is_good = self.good_bands is None or self.good_bands[key[-1:]].all()
        mask = self.mask if is_good else np.zeros(self.shape[:2], bool)
        return replace(frame, channels="", mask=mask, good_bands=None, wavelengths=None)

    def loaded(self) -> "Picture":
        """With its values out of the file, unless they are memory-mapped."""
        if not isinstance(self.stored, np.ndarray):
            check_size(*self.shape)
        alpha = None if self.alpha is None else np.asarray(self.alpha)
        return replace(self, stored=np.asanyarray(self.stored), alpha=alpha)

    def for_grid(self, scale: int) -> "Picture":
        """What holds for an output with `scale` times the pixels each way."""
        if scale == 1:
            return self
        spacing = {a: (s / scale if a in "YX" else s, u) for a, (s, u) in self.spacing.items()}
        shape = (*(n * scale for n in self.shape[:2]), *self.shape[2:])
        mask = None if self.mask is None else self.mask.repeat(scale, 0).repeat(scale, 1)
        moved = tags.rescaled(self.tags, scale)
        return replace(
            self, stored=_blank(shape, self.stored.dtype), tags=moved, spacing=spacing, mask=mask
        )

    def for_shape(self, shape: tuple[int, ...]) -> "Picture":
        """What holds for an output of this shape, which may be enlarged or have other bands."""
        if 0 in self.shape:
            # It only names the axes of a result that is yet to be made.
            channels = self.channels if self.axes.endswith("C") else ""
            return replace(self, stored=_blank(shape, self.stored.dtype), channels=channels)
        like, scale = self, shape[0] // self.shape[0]
        if scale > 1 and shape[:2] == tuple(scale * n for n in self.shape[:2]):
            like = like.for_grid(scale)
        if like.shape[:2] != shape[:2]:
            like = replace(like, mask=None)
        if like.shape[2:] != shape[2:]:
            fits = (
                self.wavelengths is not None and self.wavelengths.shape == (shape[2:] or (1,))[-1:]
            )
            like = like.for_bands(self.wavelengths if fits else None)
            # A job adds, drops or changes only the last axis.
            shared = min(len(shape), len(self.shape)) - (len(shape) == len(self.shape))
            is_related = self.shape[2:shared] == shape[2:shared]
            axes = (self.axes + "C")[: len(shape)] if is_related else ""
            layout = "".join(
                axis for axis in self.layout + "C" * ("C" not in self.axes) if axis in axes
            )
            like = replace(
                like, stored=_blank(shape, self.stored.dtype), axes=axes, layout=layout, channels=""
            )
        return (
            like if like.shape == shape else replace(like, stored=_blank(shape, self.stored.dtype))
        )

    def for_bands(self, wavelengths: Floats | None) -> "Picture":
        """What holds for an output with other bands."""
        like = self if self.has_one_unit else self.as_floats().without_units()
        return replace(
            like,
            wavelengths=wavelengths,
            profile=None,
            tags=tags.for_bands(like.tags, self.shape[-1] if self.axes[2:] else 1, wavelengths),
            gains=None if like.gains is None else like.gains[:1],
            offsets=None if like.offsets is None else like.offsets[:1],
            good_bands=None,
        )

    def without_units(self) -> "Picture":
        """What holds for an output that does not measure what this one does."""
        plain = replace(self, full_scale=1.0, zero=0.0, gains=None, offsets=None)
        return replace(plain, tags=tags.without_units(self.tags))

    def of_type(self, dtype: Any) -> "Picture":
        """What holds for an output of another type, which has none of this one's values."""
        return replace(self, stored=_blank(self.shape, dtype), divisor=None, peak=None)

    def shown_up_to(self, white: float) -> "Picture":
        """What holds for a PNG or a JPEG whose levels span the values from 0 to `white`."""
        like = self.of_type(np.uint8 if self.stored.dtype == np.uint8 else np.uint16)
        return replace(like, full_scale=white, zero=0.0, peak=65535)

    def as_floats(self) -> "Picture":
        """What holds for an output that this one's type could not hold."""
        return replace(self.of_type(np.float32), full_scale=1.0, zero=0.0)

    def _masking(self, values: Array) -> Array:
        missing = self._missing(self.stored, slice(None))
        return values if missing is None else np.ma.MaskedArray(values, missing)

    def _missing(self, stored: Array, rows: slice) -> Array | None:
        """Of these rows. None if the file has no way to mark any."""
        if self.no_data is None and self.mask is None and self.good_bands is None:
            return None
        missing = np.isnan(stored) | np.ma.getmask(stored)
        if self.no_data is not None:
            is_end = abs(self.no_data) >= _FLOAT32_END
            missing |= np.abs(stored) >= _FLOAT32_END if is_end else stored == self.no_data
        if self.mask is not None:
            missing |= ~np.expand_dims(self.mask[rows], tuple(range(2, stored.ndim)))
        return missing if self.good_bands is None else missing | ~self.good_bands


def as_picture(source: ArrayLike | Picture, name: str, channels: str | None = None) -> Picture:
    """Checked. `channels` replaces what it says of its last axis."""
    if not isinstance(source, Picture):
        source = Picture(source if np.ma.isMaskedArray(source) else as_real(source, name))
    if len(source.axes) < len(source.shape):
        raise ValueError(
            f"{name} has shape {source.shape}, and does not say what its axes are; give (height, "
            "width) or (height, width, channels), or a stack in an ImageJ TIFF or an OME-TIFF"
        )
    if len(source.shape) < 2 or 0 in source.shape:
        require_image(source.stored, name)
    picture = replace(source, channels=channels) if channels else source
    if picture.channels == "colour" and picture.shape[2:] and picture.shape[-1] != 3:
        raise ValueError(f"colour needs three channels, but {name} has {picture.shape[-1]}")
    return picture


def as_cube(
    source: ArrayLike | Picture, name: str, wavelengths: ArrayLike | None = None
) -> Picture:
    """Checked, as (height, width, bands). `wavelengths` replace its own."""
    picture = (source if isinstance(source, Picture) else Picture(np.asanyarray(source))).loaded()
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


def _blank(shape: tuple[int, ...], dtype: Any) -> Array:
    return np.broadcast_to(np.zeros((), dtype), shape)
