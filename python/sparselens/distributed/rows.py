"""Any array of signals as a Dask array whose blocks are whole rows."""

from os import PathLike, fspath
from typing import Any

import dask.array as da
import numpy as np

from sparselens._arrays import as_matrix, as_real

BLOCK_VALUES = 1 << 24
_LEAST_ROWS = 4096
"""Fewer take longer to schedule than to code."""
_BLOCKS = 64
"""How many to cut an array in memory into."""


def as_blocks(values: Any, name: str) -> da.Array:
    """From a Dask array, a Zarr array or its path, or an array in memory. A vector is one row."""
    if isinstance(values, str | PathLike):
        values = da.from_zarr(fspath(values))
    elif not hasattr(values, "chunks"):
        rows = as_matrix(values, name)
        values = da.from_array(rows, (-(-len(rows) // _BLOCKS) or 1, -1), name=False)
    elif not isinstance(values, da.Array):
        values = da.from_array(values, values.chunks or "auto", name=False)
    as_real(np.empty(0, values.dtype), name)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions; it has shape {values.shape}")
    rows = da.atleast_2d(values)
    if np.isnan(rows.shape).any():
        rows = rows.copy().compute_chunk_sizes()
    return rows.rechunk((_heights(rows.chunks[0], rows.shape[1]), -1))


def _heights(given: tuple[int, ...], features: int) -> tuple[int, ...]:
    """Small chunks are joined and large ones cut, so that each feeds as few blocks as it can."""
    most = max(1, BLOCK_VALUES // max(features, 1))
    heights, gathered = [], 0
    for height in given:
        gathered += height
        if gathered >= min(_LEAST_ROWS, most):
            parts = -(-gathered // most)
            heights += [(gathered + k) // parts for k in range(parts)]
            gathered = 0
    return (*heights, gathered) if gathered or not heights else tuple(heights)
