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
    """Quantise values, and return the two ends of the bin that holds each one.

    The two outer bins extend to infinity, and a value on an edge belongs to the bin above it.
    Values that an analogue-to-digital converter has already rounded to the middles of its bins give
    those bins back, if `limit` or `edges` is the converter's.

    Parameters
    ----------
    values : array_like
        Finite values, in any shape.
    bits : int, optional
        From 1 to 24. It gives ``2**bits`` equal bins from ``-limit`` to ``limit``, so one bit keeps
        only the sign. Give exactly one of `bits` and `edges`.
    limit : float, optional
        The end of the range that `bits` divides. By default, the largest magnitude in `values`. It
        is ignored with `edges`.
    edges : array_like, shape (n_bins - 1,), optional
        The finite, strictly increasing boundaries between the bins of any other quantiser.

    Returns
    -------
    lower : ndarray
        The lower end of each value's bin, in the shape of `values`.
    upper : ndarray
        The upper end of each value's bin. `recover_quantised` takes both.

    Examples
    --------
    >>> import sparselens as sl
    >>> lower, upper = sl.quantise([-0.9, 0.1, 0.5], bits=2, limit=1.0)
    >>> lower.tolist(), upper.tolist()
    ([-inf, 0.0, 0.5], [-0.5, 0.5, inf])
    """
    array = as_real(values, "values")
    require_finite(np.atleast_1d(array), "values")
    if (bits is None) == (edges is None):
        raise ValueError("give exactly one of bits and edges")
    if bits is not None:
        as_count(bits, "bits", 1, _MOST_BITS)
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
