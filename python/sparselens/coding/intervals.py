"""Quantised values as the intervals that they stand for."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, as_real, float_type, require_finite

_MOST_BITS = 24


def quantise(
    values: ArrayLike,
    bits: int | None = None,
    *,
    limit: float | None = None,
    edges: ArrayLike | None = None,
) -> tuple[Floats, Floats]:
    """The ``(lower, upper)`` ends of the bin that holds each value. The outer bins are open.

    Give `bits` for ``2**bits`` equal bins from `-limit` to `limit`, which is by default the largest
    magnitude; one bit keeps only the sign. Or give the rising `edges` between any other bins.
    A value on an edge is in the bin above it. Values that a converter has already rounded to the
    middles of its bins give those bins back, if `limit` or `edges` is the converter's.
    """
    array = as_real(values, "values")
    require_finite(np.atleast_1d(array), "values")
    if (bits is None) == (edges is None):
        raise ValueError("give exactly one of bits and edges")
    if bits is not None:
        if not 1 <= as_count(bits, "bits") <= _MOST_BITS:
            raise ValueError(f"bits must be from 1 to {_MOST_BITS}; got {bits}")
        if limit is None:
            limit = max(float(array.max(initial=0)), -float(array.min(initial=0))) or 1.0
        if not 0 < limit < np.inf:
            raise ValueError(f"limit must be positive and finite; got {limit}")
        edges = np.linspace(-1, 1, 2**bits + 1)[1:-1] * limit
    inner = as_real(np.atleast_1d(edges), "edges").astype(float_type(array))  # type: ignore[arg-type]
    if inner.ndim != 1 or not np.isfinite(inner).all() or np.any(np.diff(inner) <= 0):
        raise ValueError("edges must be a list of finite, rising numbers")
    ends = np.pad(inner, 1, constant_values=(-np.inf, np.inf))
    bins = np.searchsorted(inner, array, side="right")
    return ends[bins], ends[bins + 1]
