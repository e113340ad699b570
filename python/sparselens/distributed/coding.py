"""The lasso and OMP, a block of rows to a task."""

from typing import Any
from uuid import uuid4

import dask.array as da
import distributed
import numpy as np
from dask.delayed import delayed
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from sparselens._arrays import Array
from sparselens._notes import collecting_notes
from sparselens.coding import PreparedDictionary
from sparselens.coding.prepared import require_shapes
from sparselens.coding.sensing import Sensing
from sparselens.distributed.rows import as_blocks


def lasso(
    signals: Any, dictionary: ArrayLike, alpha: float | None = None, **options: Any
) -> da.Array:
    """The codes of `sparselens.lasso`, as a Dask array whose ``compute()`` gives a ``csr_array``.

    `signals`, and a `mask` of their shape, are Dask or Zarr arrays chunked in any way, or paths of
    Zarr stores. The options are those of `sparselens.lasso`, but `n_threads` is 1 by default,
    because Dask already runs a task on each core.
    """
    return _coded("lasso", signals, dictionary, alpha=alpha, **options)


def omp(
    signals: Any, dictionary: ArrayLike, n_nonzero: int | None = None, **options: Any
) -> da.Array:
    """The codes of `sparselens.omp`. The arguments and the result are as for `lasso`."""
    return _coded("omp", signals, dictionary, n_nonzero=n_nonzero, **options)


def _coded(
    solver: str,
    signals: Any,
    dictionary: ArrayLike,
    *,
    sensing: Sensing = None,
    mask: Any = None,
    n_threads: int | None = None,
    **options: Any,
) -> da.Array:
    rows, prepared = as_blocks(signals, "signals"), PreparedDictionary(dictionary, sensing)
    options["n_threads"] = 1 if n_threads is None else n_threads
    seen = None if mask is None else as_blocks(mask, "mask")
    require_shapes(prepared, rows.shape, None if seen is None else seen.shape)
    if seen is not None:
        mask = da.broadcast_to(seen, rows.shape).rechunk(rows.chunks)
    # No signals, so that a bad argument fails here, and not once for each block.
    meta = getattr(prepared, solver)(np.empty((0, rows.shape[1]), rows.dtype), **options).codes
    return da.map_blocks(
        _code_block,
        rows,
        mask,
        # One key, so that each worker gets the dictionary once, and builds one Gram matrix.
        delayed((prepared, solver, options), traverse=False),
        name=f"{solver}-{uuid4().hex}",
        chunks=(rows.chunks[0], meta.shape[1:]),
        meta=meta,
    )


def _code_block(
    signals: Array,
    mask: Array | None,
    problem: tuple[PreparedDictionary, str, dict[str, Any]],
    block_info: Any,
) -> csr_array:
    prepared, solver, options = problem
    first_row = block_info[0]["array-location"][0][0]
    with collecting_notes() as notes:
        found = getattr(prepared, solver)(signals, mask=mask, first_row=first_row, **options)
    for warning in notes:
        distributed.warn(str(warning), type(warning))
    return found.codes
