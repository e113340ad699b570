"""Sparse codes of signals. Signals and atoms are rows: ``signals ~= codes @ dictionary``."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import Array, Floats, as_real, as_rows, float_type, require_finite
from sparselens._runtime import thread_count

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sensing = Any
"""A (measurements, features) matrix: dense, sparse or a ``LinearOperator``."""


class ConvergenceWarning(UserWarning):
    """A solver could not certify some of its results."""


@dataclass(frozen=True)
class LassoResult:
    codes: "csr_array"
    """(n_signals, n_atoms)."""
    gap: Floats
    """Each signal's duality gap: a bound on its objective's excess over the minimum."""
    converged: bool
    """Whether every signal met `tol`, and `max_error` if that was given."""
    alpha: Floats
    """Each signal's alpha. With `max_error`, it is infinite where zero codes meet the target."""


class PreparedDictionary:
    """A dictionary, seen through `sensing` if given, whose calls share one Gram matrix.

    Its methods take the other arguments of the functions of the same names.
    """

    def __init__(
        self, dictionary: ArrayLike, sensing: Sensing = None, *, n_threads: int | None = None
    ) -> None:
        atoms = as_rows(dictionary, "dictionary")
        self._dtype = atoms.dtype
        self._sensing_shape = None
        if sensing is not None:
            atoms, self._sensing_shape = _measure_atoms(atoms, sensing, n_threads)
        self._atoms = atoms
        self._kernels: dict[np.dtype[Any], Any] = {}
        self._kernel(atoms.dtype)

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
        n_threads: int | None = None,
    ) -> LassoResult:
        rows, mask, dtype = self._signals(signals, mask)
        if weights is not None:
            weights = as_real(weights, "weights").astype(np.float64)
            if weights.shape != (len(self._atoms),):
                raise ValueError(
                    f"weights has shape {weights.shape} but there are {len(self._atoms)} atoms"
                )
        csr, gap, alphas, missed = self._kernel(rows.dtype).lasso(
            rows, alpha, max_error, weights, bool(positive), mask, l2, tol, thread_count(n_threads)
        )
        if missed:
            target = "tol" if max_error is None else "max_error, or tol,"
            message = f"lasso did not reach {target} for {missed} of {len(rows)} signals"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if alpha is not None:
            alphas = np.broadcast_to(float(alpha), len(rows))
        return LassoResult(self._codes(csr, dtype), gap, not missed, alphas)

    def _kernel(self, dtype: np.dtype[Any]) -> Any:
        if dtype not in self._kernels:
            kind = _native.Prepared32 if dtype == np.float32 else _native.Prepared64
            self._kernels[dtype] = kind(self._atoms.astype(dtype, copy=False))
        return self._kernels[dtype]

    def _signals(
        self, signals: ArrayLike, mask: ArrayLike | None
    ) -> tuple[Floats, Array | None, np.dtype[Any]]:
        """The signals and their mask as the kernel takes them, and the type of their codes."""
        values = as_real(signals, "signals")
        given = float_type(values)
        if values.shape == (0,):
            values = values.reshape(0, self._atoms.shape[1])
        rows = as_rows(values, "signals", np.promote_types(given, self._atoms.dtype))
        if self._sensing_shape and rows.shape[1] != self._sensing_shape[0]:
            raise ValueError(
                f"signals has shape {rows.shape} and sensing has shape {self._sensing_shape}: "
                "each row of signals must hold one value for each row of sensing"
            )
        if mask is not None:
            mask = as_real(mask, "mask")
            if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
                raise ValueError("mask must hold only true and false, or 1 and 0")
            if mask.shape not in (rows.shape, rows.shape[1:], (1, rows.shape[1])):
                raise ValueError(f"mask has shape {mask.shape} but signals has shape {rows.shape}")
            mask = np.ascontiguousarray(np.broadcast_to(mask, rows.shape), bool)
        return rows, mask, np.promote_types(given, self._dtype)

    def _codes(self, csr: tuple[Floats, Array, Array], dtype: np.dtype[Any]) -> "csr_array":
        from scipy.sparse import csr_array

        values, indices, indptr = csr
        # With 64-bit offsets, SciPy would widen every index too.
        if len(values) <= np.iinfo(np.int32).max:
            indptr = indptr.astype(np.int32)
        shape = (len(indptr) - 1, len(self._atoms))
        return csr_array((values.astype(dtype, copy=False), indices, indptr), shape=shape)


def lasso(
    signals: ArrayLike,
    dictionary: ArrayLike,
    alpha: float | None = None,
    *,
    max_error: float | None = None,
    sensing: Sensing = None,
    weights: ArrayLike | None = None,
    positive: bool = False,
    mask: ArrayLike | None = None,
    l2: float = 0.0,
    tol: float = 1e-4,
    n_threads: int | None = None,
) -> LassoResult:
    """Minimise ``0.5*||x - c D||^2 + alpha*sum(weights*|c|) + 0.5*l2*||c||^2`` for each signal x.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features) or (n_features,)
        With `sensing`, their measurements: (n_signals, n_measurements).
    dictionary : array_like, shape (n_atoms, n_features)
        D. Its atoms need not have unit norm.
    alpha : float
        Weight of the penalty, not scaled by n_features.
    max_error : float
        In place of `alpha`: give each signal the alpha that leaves a residual of this norm.
    sensing : dense or sparse matrix or LinearOperator, shape (n_measurements, n_features)
        A, which makes the residual ``y - c D A.T``.
    weights : array_like, shape (n_atoms,)
        0 leaves an atom unpenalised, and infinity excludes it.
    positive : bool
        Keep every code at or above zero.
    mask : array_like of bool, in the shape of the signals or of one signal
        True where a value was observed. The others are ignored, even if NaN.
    l2 : float
        Weight of the elastic net's ridge term.
    tol : float
        A signal has converged at ``gap <= tol * objective``. The solver is exact up to rounding
        whatever `tol` is; float32 signals that miss it are solved again in float64.
    n_threads : int, optional
        By default, every core that the process may use.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is complex, not finite or out of range.
    """
    return PreparedDictionary(dictionary, sensing, n_threads=n_threads).lasso(
        signals,
        alpha,
        max_error=max_error,
        weights=weights,
        positive=positive,
        mask=mask,
        l2=l2,
        tol=tol,
        n_threads=n_threads,
    )


def dense_sensing(sensing: Sensing) -> Floats:
    """A sensing matrix of any kind as an array of float64."""
    if hasattr(sensing, "matmat"):
        sensing = sensing.matmat(np.eye(sensing.shape[1]))
    return as_rows(sensing, "sensing", np.float64)


def _measure_atoms(
    atoms: Floats, sensing: Sensing, n_threads: int | None
) -> tuple[Floats, tuple[int, int]]:
    """What `sensing` measures of each atom, in float64: a camera's atoms are nearly parallel."""
    is_dense = not hasattr(sensing, "matmat") and not hasattr(sensing, "toarray")
    if is_dense:
        sensing = as_rows(sensing, "sensing", np.float64)
        require_finite(sensing, "sensing")
    if sensing.shape[1] != atoms.shape[1]:
        raise ValueError(
            f"dictionary has shape {atoms.shape} and sensing has shape {sensing.shape}, but "
            "sensing must be (measurements, features), and atoms are rows"
        )
    require_finite(atoms, "dictionary")
    atoms = atoms.astype(np.float64, copy=False)
    if is_dense:
        return _native.row_products(atoms, sensing, thread_count(n_threads)), sensing.shape
    measured = as_real(sensing @ atoms.T, "sensing")
    require_finite(measured, "sensing")
    return as_rows(measured.T, "sensing", np.float64), sensing.shape
