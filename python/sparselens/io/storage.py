"""The one rule for outputs: a result keeps its input's units.

Where a format cannot hold them, the values are scaled and the file records the scale. Only what
lies beyond the range of the input's own type is clipped.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats, full_scale_of
from sparselens.imageops.resampling import resized
from sparselens.io.files import FilePath
from sparselens.io.picture import Picture
from sparselens.io.stacks import Result, range_of
from sparselens.io.streams import Stream

FOR_VIEWING, WITH_ALPHA = ("png", "jpeg"), ("png", "tiff")

_RINGING, _MEAN_RINGING = 0.5, 0.01
"""How far a result may ring beyond a picture from 0 to 1, at the most and on average."""
_BLOCK, _MOST_BLOCK_ROWS = 16, 16
_BIAS, _RELATIVE_BIAS, _ERRORS, _BIASED_SHARE = 0.06, 0.05, 1.5, 0.03
"""Rounding biases a block if it moves its mean by more than each of: that many counts, that share
of its height above the darkest block, and that many standard errors. It matters in this share."""


class Biased(Exception):
    """Rounding to whole counts would bias the dim areas of a result."""


def to_store(path: FilePath, name: str, result: Result, unrounded: bool = False) -> Result:
    """In the type to store, with any alpha as a last channel, and with what its file should say."""
    values, source = result.values, result.like
    like = source.for_shape(values.shape)
    _check_axes(path, name, like)
    # What one stored count is, in the units of the values.
    unit = 1 if result.in_counts else 1 / like.count_scale
    low, high = _limits(like)
    if name in FOR_VIEWING:
        stored, unit, high = _for_viewing(
            name, values := Stream.of(values.whole()), like, source, unit
        )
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
            if may_bias and _is_biased(exact, counts, partial(_counts_at, source, like, place)):
                raise Biased
            if no_data is not None:
                # A real value must not turn into the one that stands for none.
                clash = (counts == no_data) & ~(hidden if is_hiding else missing)
                counts[clash] += 1 if no_data < high else -1
        if no_data is not None:
            counts = np.where(missing, _held(no_data, dtype), counts)
        return counts.astype(dtype, copy=False)

    converted = values.map(convert, dtype=dtype)
    if like.alpha is None or name not in WITH_ALPHA:
        return Result(converted, replace(stored, alpha=None))
    return Result(_with_alpha(converted, like.alpha, source.top, stored), stored)


def _check_axes(path: FilePath, name: str, like: Picture) -> None:
    sizes = " x ".join(f"{like.shape[like.axes.index(axis)]} ({axis})" for axis in like.layout)
    if name in FOR_VIEWING and like.axes in ("YX", "YXC") and like.bands not in (1, 3):
        raise ValueError(f"{path}: {like.bands} channels need .tif, .npy, .hdr or .mat")
    if (name in FOR_VIEWING and like.axes not in ("YX", "YXC")) or (
        name == "envi" and like.axes[3:]
    ):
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
    is_unmarked = no_data is None and (
        like.no_data is not None or mask is not like.mask or good_bands is not like.good_bands
    )
    kept = replace(like, mask=mask, good_bands=good_bands, no_data=no_data)
    if name == "npy" or like.is_rescaled or own.kind == "b":
        return kept.as_floats().of_type(floats)
    if own.kind in "iu" and (unrounded or is_unmarked):
        kept = replace(kept, no_data=None if no_data is None else np.nan)
        counts = kept.of_type(np.promote_types(own, np.float32))
        return replace(counts, divisor=like.top if like.top > 1 else None, peak=like.peak)
    lacking = {"envi": "be", "mat": "e"}.get(name, "")
    if own.char in lacking:
        own = np.dtype(np.float32 if own.kind == "f" else np.int16)
    return replace(kept.of_type(own), divisor=like.divisor, peak=like.peak)


def _for_viewing(
    name: str, values: Stream, like: Picture, source: Picture, unit: float
) -> tuple[Picture, float, float]:
    """What the file should say, the value of one of its levels, and the highest level."""
    own = like.stored.dtype.newbyteorder("=")
    dtype = np.dtype(np.uint8 if name == "jpeg" or own == np.uint8 else np.uint16)
    white = full_scale_of(dtype)
    stored = replace(like.of_type(dtype), no_data=None, mask=None, good_bands=None)
    if full_scale_of(own) > 1 and not like.is_rescaled:
        most = _limits(like)[1]
        if name == "png" or most == white:
            return replace(stored, full_scale=white / like.top), unit, most
        # Twelve bits of sixteen would be black in eight.
        largest = max(float(np.max(block)) for _, block in values.parts()) / unit
        peak = source.peak_for(range_of(source)[1]) * source.top
        counts = min(max(peak, np.nan_to_num(largest)), most)
        return replace(stored, full_scale=counts / like.top), unit * counts / white, white
    zero, span = _range_to_show(values, source)
    return replace(stored, zero=zero, full_scale=span), span / white, white


def _range_to_show(values: Stream, source: Picture) -> tuple[float, float]:
    """The value for black, and how far above it white is."""
    blocks = [block for _, block in values.parts()]
    low, high = (float(np.nan_to_num(f([f(block) for block in blocks]))) for f in (np.min, np.max))
    if source.is_rescaled:
        slack = 1e-6 * source.full_scale
        if source.zero - slack <= low and high <= source.zero + source.full_scale + slack:
            return source.zero, source.full_scale
    elif 1 / 255 <= high <= 1 + _RINGING and low >= -_RINGING:
        # Floats have full scale 1, so a picture that had that range keeps it.
        beyond = sum(float(np.abs(block - np.clip(block, 0, 1)).sum()) for block in blocks)
        least, most = range_of(source) if beyond else (0, 1)
        if least >= 0 and most <= 1 and beyond <= _MEAN_RINGING * prod(values.shape):
            return 0.0, 1.0
    zero = min(low, 0.0)
    return zero, (high - zero) or 1.0


def _hidden(like: Picture, place: tuple[slice, ...]) -> Array:
    if like.mask is not None:
        return ~np.expand_dims(like.mask[place[:2]], tuple(range(2, len(place))))
    assert like.good_bands is not None
    return ~like.good_bands[place[2:]]


def _held(value: float, dtype: np.dtype[Any]) -> float:
    return (
        float(np.clip(value, np.finfo(dtype).min, np.finfo(dtype).max))
        if dtype.kind == "f"
        else value
    )


def _is_biased(exact: Floats, rounded: Floats, given: Callable[[], Array | None]) -> bool:
    """Noise of half a count would make rounding fair. A smoother result has none to do that."""
    rows, columns = (min(_BLOCK, n) for n in exact.shape[:2])
    down, across = len(exact) // rows, exact.shape[1] // columns

    def blocks(values: Array) -> Floats:
        cut = values[: down * rows, : across * columns].reshape(down, rows, across, columns, -1)
        return cut[:: 1 + down // _MOST_BLOCK_ROWS].astype(float)

    means, moved = (blocks(one).mean(axis=(1, 3)) for one in (exact, rounded))
    least = np.maximum(_BIAS, _RELATIVE_BIAS * (means - np.fmin.reduce(means, (0, 1))))
    biased = np.abs(moved - means) > least
    if biased.mean() > _BIASED_SHARE and (counts := given()) is not None:
        # Only what the input measured can be lost, and its noise limits that.
        measured, noise = blocks(counts).mean(axis=(1, 3)), blocks(counts).std(axis=(1, 3))
        loss = np.abs(moved - measured) - np.abs(means - measured)
        biased &= loss > np.maximum(_BIAS, _ERRORS * noise / np.sqrt(rows * columns))
    return bool(biased.mean() > _BIASED_SHARE)


def _counts_at(source: Picture, like: Picture, place: tuple[slice, ...]) -> Array | None:
    """The input's, on the output's grid. None if the output has other bands, or is cropped."""
    scale = like.shape[0] // max(source.shape[0], 1)
    if (*(scale * n for n in source.shape[:2]), *source.shape[2:]) != like.shape:
        return None
    rows, columns = (np.arange(span.start, span.stop) // scale for span in place[:2])
    return source.stored[(slice(None), slice(None), *place[2:])][rows][:, columns]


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
