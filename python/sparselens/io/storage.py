"""The one rule for outputs: a result keeps its input's units.

Where a format cannot hold them, the values are scaled and the file records the scale. Only what
lies beyond the range of the input's own type is clipped.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats, full_scale_of
from sparselens.imageops.resampling import resized
from sparselens.io.files import FilePath
from sparselens.io.picture import Picture
from sparselens.io.rounding import Biased, counts_at, is_biased
from sparselens.io.stacks import Result
from sparselens.io.streams import Stream
from sparselens.io.viewing import for_viewing

FOR_VIEWING, WITH_ALPHA = ("png", "jpeg"), ("png", "tiff")


def to_store(path: FilePath, name: str, result: Result, unrounded: bool = False) -> Result:
    """In the type to store, with any alpha as a last channel, and with what its file should say."""
    values, source = result.values, result.like
    like = source.for_shape(values.shape)
    _check_axes(path, name, like)
    # What one stored count is, in the units of the values.
    unit = 1 if result.in_counts else 1 / like.count_scale
    low, high = _limits(like)
    if name in FOR_VIEWING:
        values = Stream.of(values.whole())
        stored, unit, high = for_viewing(name, values, like, source, unit, high)
        low, zero = 0, stored.zero
    else:
        stored, zero = _for_measuring(name, like, values.dtype, unrounded), 0.0
        if name == "npy" or like.is_rescaled:
            unit, low, high = 1, -np.inf, np.inf
    dtype, no_data = stored.stored.dtype, stored.no_data
    may_bias = name == "tiff" and dtype.kind in "iu" and like.channels != "colour"
    # What the file's own mask hides stays as it was.
    is_hiding = stored.mask is not None or stored.good_bands is not None

    def convert(place: tuple[slice, ...], block: Floats) -> Array:
        counts = (block - zero if zero else block) * (1 / unit) if unit != 1 or zero else block
        if np.isfinite(high):
            counts = np.clip(counts, low, high)
        missing = np.isnan(counts)
        if is_hiding:
            hidden = np.broadcast_to(_hidden(stored, place), block.shape)
            counts, missing = np.where(hidden, like.stored[place], counts), missing & ~hidden
        if dtype.kind != "f":
            if no_data is None and missing.any():
                raise ValueError(f"{path}: cannot hold NaN or no-data; use .tif or .hdr")
            exact, counts = counts, np.rint(counts)
            if may_bias and is_biased(exact, counts, partial(counts_at, source, like, place)):
                raise Biased
            if no_data is not None:
                # A real value must not turn into the one that stands for none.
                clash = (counts == no_data) & ~(hidden if is_hiding else missing)
                counts[clash] += 1 if no_data < high else -1
        if no_data is not None:
            counts = np.where(missing, _held(no_data, dtype), counts)
        return counts.astype(dtype, copy=False)

    # Bias is judged on whole planes, and the rows of a file of pages do not lie together.
    if like.layout.startswith("YX") and not (may_bias and like.bands == 1):
        values = values.in_bands()
    converted = values.map(convert, dtype=dtype)
    if like.alpha is None or name not in WITH_ALPHA:
        return Result(converted, replace(stored, alpha=None))
    return Result(_with_alpha(converted, like.alpha, source.top, stored), stored)


def _check_axes(path: FilePath, name: str, like: Picture) -> None:
    sizes = " x ".join(f"{like.shape[like.axes.index(axis)]} ({axis})" for axis in like.layout)
    if name in FOR_VIEWING and like.axes in ("YX", "YXC") and like.bands not in (1, 3):
        raise ValueError(f"{path}: {like.bands} channels need .tif, .npy, .hdr or .mat")
    is_stack = like.axes[3:] if name == "envi" else like.axes not in ("YX", "YXC")
    if is_stack and name in ("envi", *FOR_VIEWING):
        raise ValueError(f"{path}: a stack of {sizes} needs .tif")


def _limits(like: Picture) -> tuple[float, float]:
    """Of the counts that its own type holds."""
    if like.stored.dtype.kind not in "iu":
        return -np.inf, np.inf
    limits = np.iinfo(like.stored.dtype)
    return limits.min, min(limits.max, like.divisor or np.inf)


def _for_measuring(name: str, like: Picture, floats: np.dtype[Any], unrounded: bool) -> Picture:
    """The input's own type, or floats where the format cannot mark what is missing in it."""
    own = like.stored.dtype.newbyteorder("=")
    mask = like.mask if name == "tiff" else None
    good_bands = like.good_bands if name == "envi" else None
    no_data = like.no_data if name in ("tiff", "envi") else None
    lost = [a for a, b in [(like.mask, mask), (like.good_bands, good_bands)] if a is not b]
    is_unmarked = no_data is None and (like.no_data is not None or not all(map(np.all, lost)))
    kept = replace(like, mask=mask, good_bands=good_bands, no_data=no_data)
    if name == "npy" or like.is_rescaled or own.kind == "b":
        return kept.as_floats().of_type(floats)
    if own.kind in "iu" and (is_unmarked or (unrounded and like.channels != "colour")):
        kept = replace(kept, no_data=None if no_data is None else np.nan)
        counts = kept.of_type(np.promote_types(own, np.float32))
        return replace(counts, divisor=like.top if like.top > 1 else None, peak=like.peak)
    lacking = {"envi": "be", "mat": "e"}.get(name, "")
    if own.char in lacking:
        own = np.dtype(np.float32 if own.kind == "f" else np.int16)
    return replace(kept.of_type(own), divisor=like.divisor, peak=like.peak)


def _hidden(like: Picture, place: tuple[slice, ...]) -> Array:
    if like.mask is not None:
        return ~np.expand_dims(like.mask[place[:2]], tuple(range(2, len(place))))
    assert like.good_bands is not None
    return ~like.good_bands[place[2:]]


def _held(value: float, dtype: np.dtype[Any]) -> float:
    """A header may round the largest float to one that is too large."""
    most = float(np.finfo(dtype).max) if dtype.kind == "f" else np.inf
    return float(np.clip(value, -most, most))


def _with_alpha(values: Stream, alpha: Array, top: float, like: Picture) -> Stream:
    """`top` is the alpha of an opaque pixel."""
    dtype, sides, has_channels = values.dtype, values.shape[:2], "C" in like.axes
    gain = like.top / (top if alpha.dtype.kind == "f" else full_scale_of(alpha.dtype))
    gain = 1 if alpha.dtype == dtype else gain

    def opacity(place: tuple[slice, ...]) -> Array:
        own = alpha[(slice(None), slice(None), *place[2 : alpha.ndim])]
        if own.shape[:2] != sides:
            planes = np.moveaxis(own.reshape(*own.shape[:2], -1), 2, 0)
            large = np.dstack([np.clip(resized(p, sides), p.min(), p.max()) for p in planes])
            own = large.reshape(*sides, *own.shape[2:])
        return own

    whole = opacity(()) if alpha.ndim == 2 else None

    def join(place: tuple[slice, ...], block: Array) -> Array:
        own = (opacity(place) if whole is None else whole)[place[:2]]
        own = (
            own
            if own.dtype == dtype and gain == 1
            else own * np.float32(gain) + 0.5 * (dtype.kind != "f")
        )
        colours = block if has_channels else block[..., None]
        return np.concatenate([colours, own[..., None].astype(dtype)], axis=-1)

    return values.map(
        join, shape=(*values.shape[: len(values.shape) - has_channels], like.bands + 1)
    )
