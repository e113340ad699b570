"""A dictionary that is ready for the kernels, and the way of signals to and from them."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import (
    Array,
    Floats,
    as_count,
    as_matrix,
    as_number,
    as_real,
    as_rows,
    float_type,
)
from sparselens._notes import note
from sparselens._runtime import thread_count
from sparselens.coding.results import ConvergenceWarning, LassoResult, OmpResult, QuantisedResult
from sparselens.coding.sensing import Sensing, measure_atoms

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RULES = ("correlation", "forward")
_VALUES_AT_ONCE = 1 << 20
"""Signals that need a copy, for their type or layout, are copied and coded in parts this large."""


class PreparedDictionary:
    """A dictionary prepared for repeated coding, so that calls share one Gram matrix.

    Use it in place of `sparselens.lasso`, `sparselens.omp` and `sparselens.recover_quantised` when
    many batches are coded with the same atoms. The Gram matrix is built once enough signals have
    been coded to repay its cost, and never if it would exceed 1 GB.

    Parameters
    ----------
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    sensing : array_like, sparse matrix or LinearOperator, optional
        The sensing matrix A, of shape (n_measurements, n_features). Measurements y are then
        modelled as ``c @ D @ A.T``. By default the signals are observed directly.
    copy : bool, default True
        Keep a copy of the atoms. If False, `dictionary` must not change while this is in use.
    n_threads : int, optional
        Number of threads that apply a dense `sensing` to the atoms. By default, every core that the
        process may use. Each method has its own `n_threads`.

    Attributes
    ----------
    shape : tuple of int
        (n_atoms, n_features), or with `sensing`, (n_atoms, n_measurements).

    Examples
    --------
    >>> import sparselens as sl
    >>> atoms = sl.dct_dictionary(8, 256)
    >>> prepared = sl.PreparedDictionary(atoms)
    >>> for batch in (atoms[:3], atoms[10:12]):
    ...     print(prepared.omp(batch, n_nonzero=1).codes.indices)
    [0 1 2]
    [10 11]
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        sensing: Sensing = None,
        *,
        copy: bool = True,
        n_threads: int | None = None,
    ) -> None:
        atoms = as_rows(dictionary, "dictionary")
        self._dtype = atoms.dtype
        self._sensing_shape = None
        if sensing is not None:
            atoms, self._sensing_shape = measure_atoms(atoms, sensing, n_threads)
        self._atoms = atoms.copy() if copy and sensing is None else atoms
        self._kernels: dict[np.dtype[Any], _native.Prepared32] = {}
        self._kernel(atoms.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_atoms, n_features), or with `sensing`, (n_atoms, n_measurements)."""
        return self._atoms.shape

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernels": {}}

    def lasso(
        self,
        signals: ArrayLike,
        alpha: float | None = None,
        *,
        max_error: float | None = None,
        weights: ArrayLike | None = None,
        positive: bool = False,
        mask: ArrayLike | None = None,
        l2: float = 0.0,
        tol: float = 1e-4,
        first_row: int = 0,
        n_threads: int | None = None,
    ) -> LassoResult:
        """Find sparse codes in this dictionary by the lasso.

        For each signal x, it finds the code c that minimises
        ``0.5*||x - c D||^2 + alpha*sum(weights*|c|) + 0.5*l2*||c||^2``.

        Parameters
        ----------
        signals : array_like, shape (n_signals, n_features) or (n_features,)
            One signal per row. If the dictionary was prepared with `sensing`, each row holds the
            n_measurements measurements of a signal instead.
        alpha : float, optional
            Weight of the l1 penalty, not scaled by n_features. Give exactly one of `alpha` and
            `max_error`.
        max_error : float, optional
            Target for the Euclidean norm of each residual. Each signal then gets its own alpha, the
            one that leaves a residual of this norm.
        weights : array_like, shape (n_atoms,), optional
            One weight per atom in the l1 penalty, by default all 1. A weight of 0 leaves an atom
            unpenalised, and infinity excludes it.
        positive : bool, default False
            Constrain the codes to be non-negative.
        mask : array_like of bool, optional
            True where a value was observed, in the shape of `signals` or of one signal. The other
            values are ignored, even if they are NaN. By default every value is observed.
        l2 : float, default 0.0
            Weight of the ridge term. A positive value gives the elastic net.
        tol : float, default 1e-4
            A signal has converged when ``gap <= tol * objective``. The solver is exact up to
            rounding whatever `tol` is; float32 signals that miss it are solved again in float64.
        first_row : int, default 0
            The row number that error messages give the first signal, for when `signals` is one part
            of a larger array.
        n_threads : int, optional
            Number of threads. By default, every core that the process may use.

        Returns
        -------
        LassoResult
            ``codes`` is a sparse array of shape (n_signals, n_atoms). ``gap`` and ``alpha`` hold
            each signal's duality gap and penalty weight, and ``converged`` says whether every
            signal met its targets.

        Raises
        ------
        ValueError
            If shapes disagree, or a value is complex, not finite or out of range.

        Warns
        -----
        ConvergenceWarning
            If a signal does not reach `tol` or `max_error`.

        Examples
        --------
        >>> import numpy as np
        >>> import sparselens as sl
        >>> prepared = sl.PreparedDictionary(np.eye(3))
        >>> prepared.lasso([3.0, -0.5, -2.0], alpha=1.0).codes.toarray().round(3)
        array([[ 2.,  0., -1.]])
        """
        alpha, max_error = as_number(alpha, "alpha"), as_number(max_error, "max_error")
        factors = None if weights is None else as_real(weights, "weights").astype(np.float64)
        if factors is not None and factors.shape != (len(self._atoms),):
            raise ValueError(
                f"weights has shape {factors.shape} but there are {len(self._atoms)} atoms"
            )
        threads = thread_count(n_threads)
        codes, missed, (gap, alphas) = self._code(
            signals,
            mask,
            first_row,
            lambda kernel, *part: kernel.lasso(
                *part, bool(positive), alpha, max_error, factors, l2, tol, threads
            ),
        )
        _warn("lasso", "tol" if max_error is None else "max_error, or tol,", missed, len(gap))
        if alpha is not None:
            alphas = np.broadcast_to(float(alpha), len(gap))
        return LassoResult(codes, gap, not missed, alphas)

    def omp(
        self,
        signals: ArrayLike,
        n_nonzero: int | None = None,
        *,
        max_error: float | None = None,
        positive: bool = False,
        mask: ArrayLike | None = None,
        rule: str = "correlation",
        first_row: int = 0,
        n_threads: int | None = None,
    ) -> OmpResult:
        """Find sparse codes in this dictionary by orthogonal matching pursuit.

        A signal stops at `n_nonzero` atoms, at a residual of norm `max_error`, or when no atom
        lowers the residual, whichever comes first.

        Parameters
        ----------
        signals : array_like, shape (n_signals, n_features) or (n_features,)
            One signal per row. If the dictionary was prepared with `sensing`, each row holds the
            n_measurements measurements of a signal instead.
        n_nonzero : int, optional
            Largest number of atoms per signal. Give `n_nonzero`, `max_error` or both.
        max_error : float, optional
            Stop adding atoms once the Euclidean norm of the residual is at most this.
        positive : bool, default False
            Constrain the codes to be non-negative. A refit may then drop an atom.
        mask : array_like of bool, optional
            True where a value was observed, in the shape of `signals` or of one signal. The other
            values are ignored, even if they are NaN. By default every value is observed.
        rule : {"correlation", "forward"}, default "correlation"
            How the next atom is chosen: the one most correlated with the residual, as in
            scikit-learn, or the one that lowers the residual most, as in SPAMS.
        first_row : int, default 0
            The row number that error messages give the first signal, for when `signals` is one part
            of a larger array.
        n_threads : int, optional
            Number of threads. By default, every core that the process may use.

        Returns
        -------
        OmpResult
            ``codes`` is a sparse array of shape (n_signals, n_atoms). ``error`` holds the norm of
            each residual, and ``converged`` says whether every signal met `max_error`.

        Raises
        ------
        ValueError
            If shapes disagree, or a value is complex, not finite or out of range.

        Warns
        -----
        ConvergenceWarning
            If a signal does not reach `max_error`, and `n_nonzero` was not given.

        Examples
        --------
        >>> import numpy as np
        >>> import sparselens as sl
        >>> prepared = sl.PreparedDictionary(np.eye(3))
        >>> prepared.omp([3.0, -0.5, -2.0], n_nonzero=2).codes.toarray().round(3)
        array([[ 3.,  0., -2.]])
        """
        if rule not in _RULES:
            raise ValueError(f"rule must be {' or '.join(map(repr, _RULES))}; got {rule!r}")
        max_error = as_number(max_error, "max_error")
        count = None if n_nonzero is None else as_count(n_nonzero, "n_nonzero")
        threads = thread_count(n_threads)
        codes, missed, (error,) = self._code(
            signals,
            mask,
            first_row,
            lambda kernel, *part: kernel.omp(
                *part, bool(positive), count, max_error, rule == "forward", threads
            ),
        )
        # With a count as well, stopping short of the error is what was asked for.
        _warn("omp", "max_error", missed if count is None else 0, len(error))
        return OmpResult(codes, error, not missed)

    def recover_quantised(
        self, lower: ArrayLike, upper: ArrayLike, n_nonzero: int, *, n_threads: int | None = None
    ) -> QuantisedResult:
        """Find sparse codes from measurements that are only known to lie in intervals.

        Parameters
        ----------
        lower : array_like, shape (n_signals, n_measurements) or (n_measurements,)
            The lower end of each measurement's interval, as `quantise` returns it. It is ``-inf``
            for a measurement that saturated at the bottom of the range.
        upper : array_like, in the shape of `lower`
            The upper end of each interval, which is ``inf`` for a measurement that saturated at the
            top. An interval with two infinite ends marks a missing measurement.
        n_nonzero : int
            Largest number of atoms per signal.
        n_threads : int, optional
            Number of threads. By default, every core that the process may use.

        Returns
        -------
        QuantisedResult
            ``codes`` is a sparse array of shape (n_signals, n_atoms). Signs alone say nothing of a
            signal's scale, so one-bit measurements give codes of unit norm.

        Raises
        ------
        ValueError
            If shapes disagree, or `lower` and `upper` do not form intervals.

        Examples
        --------
        >>> import numpy as np
        >>> import sparselens as sl
        >>> sensing = np.random.default_rng(0).standard_normal((100, 16))
        >>> prepared = sl.PreparedDictionary(np.eye(16), sensing)
        >>> lower, upper = sl.quantise(2 * sensing[:, 5], bits=3)
        >>> codes = prepared.recover_quantised(lower, upper, 1).codes
        >>> codes.indices.tolist(), codes.data.round(1).tolist()
        ([5], [2.0])
        """
        low, high = self._signals(lower, "lower"), self._signals(upper, "upper")
        require_shapes(self, low.shape, name="lower")
        given = float_type(low, high)
        dtype = np.promote_types(given, self._atoms.dtype)
        csr = self._kernel(dtype).recover_quantised(
            as_rows(low, "lower", dtype),
            as_rows(high, "upper", dtype),
            as_count(n_nonzero, "n_nonzero"),
            thread_count(n_threads),
        )
        return QuantisedResult(self._as_csr(*csr, given))

    def _kernel(self, dtype: np.dtype[Any]) -> _native.Prepared32:
        if dtype not in self._kernels:
            kind = _native.Prepared32 if dtype == np.float32 else _native.Prepared64
            self._kernels[dtype] = kind(self._atoms.astype(dtype, copy=False))
        return self._kernels[dtype]

    def _signals(self, signals: ArrayLike, name: str) -> Array:
        rows = as_matrix(signals, name)
        return rows.reshape(0, self._atoms.shape[1]) if rows.shape == (1, 0) else rows

    def _code(
        self,
        signals: ArrayLike,
        mask: ArrayLike | None,
        first_row: int,
        solve: Callable[..., tuple[Any, ...]],
    ) -> tuple["csr_array", int, list[Floats]]:
        """The codes, the failures, and the arrays of one value a signal, that `solve` returns."""
        rows = self._signals(signals, "signals")
        masks = None if mask is None else _as_mask(mask)
        require_shapes(self, rows.shape, None if masks is None else masks.shape)
        masks = None if masks is None else np.broadcast_to(masks, rows.shape)
        given = float_type(rows)
        dtype = np.promote_types(given, self._atoms.dtype)
        ready = rows.dtype == dtype and rows.flags.c_contiguous and masks is None
        step = max(1, len(rows) if ready else _VALUES_AT_ONCE // rows.shape[1])

        def solve_part(first: int) -> tuple[Any, ...]:
            part = slice(first, first + step)
            seen = None if masks is None else np.ascontiguousarray(masks[part], bool)
            return solve(
                self._kernel(dtype), as_rows(rows[part], "signals", dtype), seen, first_row + first
            )

        csr, missed, *columns = solve_part(0)
        arrays = [*csr, *columns]
        for first in range(step, len(rows), step):
            (values, indices, indptr), failures, *columns = solve_part(first)
            parts = [values, indices, indptr[1:] + arrays[2][-1], *columns]
            arrays = [_extended(array, part) for array, part in zip(arrays, parts, strict=True)]
            missed += failures
        return self._as_csr(arrays[0], arrays[1], arrays[2], given), missed, arrays[3:]

    def _as_csr(self, values: Floats, indices: Array, indptr: Array, given: type) -> "csr_array":
        # SciPy's constructor would check the arrays, which takes longer than coding a few signals.
        codes = copy.copy(_no_codes(len(indptr) - 1, len(self._atoms)))
        # With 64-bit offsets, SciPy would widen every index too.
        index_type = np.int32 if len(values) < 2**31 else np.int64
        codes.indptr, codes.indices = (
            indptr.astype(index_type),
            indices.astype(index_type, copy=False),
        )
        codes.data = values.astype(np.promote_types(given, self._dtype), copy=False)
        return codes


@lru_cache(maxsize=8)
def _no_codes(rows: int, columns: int) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((rows, columns))


def require_shapes(
    prepared: PreparedDictionary,
    signals: tuple[int, ...],
    mask: tuple[int, ...] | None = None,
    name: str = "signals",
) -> None:
    """Of the whole input. The kernels see only a part at a time, so could not name its shape."""
    if signals[1] != prepared.shape[1]:
        other = f"dictionary has shape {prepared.shape}, but they need the same number of columns"
        if sensing := prepared._sensing_shape:
            other = f"sensing has shape {sensing}, but a signal needs one value per row of sensing"
        raise ValueError(f"{name} has shape {signals} and {other}: signals and atoms are rows")
    if mask not in (None, signals, signals[1:], (1, signals[1])):
        raise ValueError(f"mask has shape {mask} but signals has shape {signals}")


def _as_mask(mask: ArrayLike) -> Array:
    values = as_real(mask, "mask")
    if values.dtype != bool and np.count_nonzero(values) != np.count_nonzero(values == 1):
        raise ValueError("mask must hold only true and false, or 1 and 0")
    return values


def _extended(array: Array, more: Array) -> Array:
    """Append in place, which for a large array remaps its pages rather than copying them."""
    array = np.require(array, requirements="O")
    length = len(array)
    array.resize(length + len(more), refcheck=False)
    array[length:] = more
    return array


def _warn(solver: str, target: str, missed: int, count: int) -> None:
    if missed:
        message = f"{solver} did not reach {target} for {missed} of {count} signals"
        note(ConvergenceWarning(message), stacklevel=3)
