"""The range of values that the levels of a PNG or a JPEG stand for."""

from dataclasses import replace
from math import prod

import numpy as np

from sparselens._arrays import full_scale_of
from sparselens.io.picture import Picture
from sparselens.io.stacks import range_of
from sparselens.io.streams import Stream

_RINGING, _MEAN_RINGING = 0.5, 0.01
"""How far a result may ring beyond a picture from 0 to 1, at the most and on average."""


def for_viewing(
    name: str, values: Stream, like: Picture, source: Picture, unit: float, most: float
) -> tuple[Picture, float, float]:
    """What the file should say, the value of one of its levels, and the highest level.

    `unit` is the value of one of the input's counts, and `most` the highest of those.
    """
    own = like.stored.dtype.newbyteorder("=")
    dtype = np.dtype(np.uint8 if name == "jpeg" or own == np.uint8 else np.uint16)
    white = full_scale_of(dtype)
    stored = replace(like.of_type(dtype), no_data=None, mask=None, good_bands=None)
    if full_scale_of(own) > 1 and not like.is_rescaled:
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
    blocks = [block for _, block in values.in_bands().parts()]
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
