"""Any array of signals as a Dask array whose blocks are whole rows."""

from contextlib import suppress
from os import PathLike, fspath
from socket import gethostname
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.storage import LocalStore, StorePath

from sparselens._arrays import as_matrix, as_real

BLOCK_VALUES = 1 << 24
_LEAST_ROWS = 4096
"""Fewer take longer to schedule than to code."""
_BLOCKS = 64
"""How many to cut an array in memory into."""


def as_blocks(values: Any, name: str) -> da.Array:
    """From a Dask array, a Zarr array or its path, or an array in memory. A vector is one row."""
    if isinstance(values, str | PathLike | zarr.Array):
        stored = _Stored(values, name)
        values = da.from_array(stored, stored.chunks, name=False, meta=np.empty(0, stored.dtype))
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


class _Stored:
    """A Zarr array that each task opens again. One that a worker cannot see would read as zeros."""

    def __init__(self, source: Any, name: str) -> None:
        self.name = name
        self.place = source.store_path if isinstance(source, zarr.Array) else fspath(source)
        array = self._opened()
        if isinstance(array.store, LocalStore):
            self.place = StorePath(
                LocalStore(array.store.root.resolve(), read_only=True), array.path
            )
        self.shape, self.ndim = array.shape, array.ndim
        self.dtype, self.chunks = array.dtype, array.chunks

    def __getitem__(self, window: Any) -> Any:
        return self._opened()[window]

    def _opened(self) -> Any:
        # Zarr's own error would not survive the way back from a worker.
        with suppress(FileNotFoundError):
            return zarr.open_array(self.place, mode="r")
        raise FileNotFoundError(
            f"{self.name}: {gethostname()} sees no Zarr array at {self.place}; "
            "every worker must be able to read it"
        )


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
