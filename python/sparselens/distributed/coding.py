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
    """Find sparse codes by the lasso, for signals in a Dask or Zarr array.

    Each task runs `sparselens.lasso` on a block of rows. The tasks run on the current
    ``distributed.Client``, or on this machine's threads if there is none.

    Parameters
    ----------
    signals : Dask array, Zarr array, path or array_like, shape (n_signals, n_features)
        One signal per row, chunked in any way. A path names a Zarr store, which every worker must
        be able to read.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    alpha : float, optional
        Weight of the l1 penalty, not scaled by n_features. Give exactly one of `alpha` and
        `max_error`.
    **options : dict
        Any of the keyword arguments that follow.

    Other Parameters
    ----------------
    max_error : float, optional
        Target for the Euclidean norm of each residual. Each signal then gets its own alpha, the one
        that leaves a residual of this norm.
    sensing : array_like, sparse matrix or LinearOperator, optional
        The sensing matrix A, of shape (n_measurements, n_features). Measurements y are then
        modelled as ``c @ D @ A.T``. By default the signals are observed directly.
    weights : array_like, shape (n_atoms,), optional
        One weight per atom in the l1 penalty, by default all 1. A weight of 0 leaves an atom
        unpenalised, and infinity excludes it.
    positive : bool, default False
        Constrain the codes to be non-negative.
    mask : Dask array, Zarr array, path or array_like of bool, optional
        True where a value was observed, in the shape of `signals` or of one signal. The other
        values are ignored, even if they are NaN. By default every value is observed.
    l2 : float, default 0.0
        Weight of the ridge term. A positive value gives the elastic net.
    tol : float, default 1e-4
        A signal has converged when ``gap <= tol * objective``. The solver is exact up to rounding
        whatever `tol` is; float32 signals that miss it are solved again in float64.
    n_threads : int, optional
        Number of threads per task. The default is 1, because Dask already runs a task on each core.

    Returns
    -------
    dask.array.Array, shape (n_signals, n_atoms)
        The codes, not yet computed, in blocks of whole rows. Its ``compute()`` returns a
        ``scipy.sparse.csr_array``.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> from sparselens import distributed
    >>> signals = da.from_array(np.array([[3.0, -0.5, -2.0], [0.0, 4.0, 1.5]]), chunks=1)
    >>> distributed.lasso(signals, np.eye(3), alpha=1.0).compute().toarray().round(3)
    array([[ 2. ,  0. , -1. ],
           [ 0. ,  3. ,  0.5]])
    """
    return _coded("lasso", signals, dictionary, alpha=alpha, **options)


def omp(
    signals: Any, dictionary: ArrayLike, n_nonzero: int | None = None, **options: Any
) -> da.Array:
    """Find sparse codes by orthogonal matching pursuit, for signals in a Dask or Zarr array.

    Each task runs `sparselens.omp` on a block of rows. The tasks run on the current
    ``distributed.Client``, or on this machine's threads if there is none.

    Parameters
    ----------
    signals : Dask array, Zarr array, path or array_like, shape (n_signals, n_features)
        One signal per row, chunked in any way. A path names a Zarr store, which every worker must
        be able to read.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    n_nonzero : int, optional
        Largest number of atoms per signal. Give `n_nonzero`, `max_error` or both.
    **options : dict
        Any of the keyword arguments that follow.

    Other Parameters
    ----------------
    max_error : float, optional
        Stop adding atoms once the Euclidean norm of the residual is at most this.
    sensing : array_like, sparse matrix or LinearOperator, optional
        The sensing matrix A, of shape (n_measurements, n_features). Measurements y are then
        modelled as ``c @ D @ A.T``. By default the signals are observed directly.
    positive : bool, default False
        Constrain the codes to be non-negative. A refit may then drop an atom.
    mask : Dask array, Zarr array, path or array_like of bool, optional
        True where a value was observed, in the shape of `signals` or of one signal. The other
        values are ignored, even if they are NaN. By default every value is observed.
    rule : {"correlation", "forward"}, default "correlation"
        How the next atom is chosen: the one most correlated with the residual, as in scikit-learn,
        or the one that lowers the residual most, as in SPAMS.
    n_threads : int, optional
        Number of threads per task. The default is 1, because Dask already runs a task on each core.

    Returns
    -------
    dask.array.Array, shape (n_signals, n_atoms)
        The codes, not yet computed, in blocks of whole rows. Its ``compute()`` returns a
        ``scipy.sparse.csr_array``.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> from sparselens import distributed
    >>> signals = da.from_array(np.array([[3.0, -0.5, -2.0], [0.0, 4.0, 1.5]]), chunks=1)
    >>> distributed.omp(signals, np.eye(3), n_nonzero=1).compute().toarray().round(3)
    array([[3., 0., 0.],
           [0., 4., 0.]])
    """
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
