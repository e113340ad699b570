"""The solvers as functions. `PreparedDictionary` has them as methods, for repeated calls."""

from numpy.typing import ArrayLike

from sparselens.coding.prepared import PreparedDictionary
from sparselens.coding.results import LassoResult, OmpResult, QuantisedResult
from sparselens.coding.sensing import Sensing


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
    return PreparedDictionary(dictionary, sensing, copy=False, n_threads=n_threads).lasso(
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


def omp(
    signals: ArrayLike,
    dictionary: ArrayLike,
    n_nonzero: int | None = None,
    *,
    max_error: float | None = None,
    sensing: Sensing = None,
    positive: bool = False,
    mask: ArrayLike | None = None,
    rule: str = "correlation",
    n_threads: int | None = None,
) -> OmpResult:
    """Orthogonal matching pursuit: add atoms one at a time, refitting all the codes each time.

    It stops at `n_nonzero` atoms, at a residual of norm `max_error`, or at the least-squares fit,
    whichever comes first. Atoms are compared as if they had unit norm, after `sensing` and `mask`.
    With `positive`, each refit is non-negative, and may drop an atom. The other arguments are those
    of `lasso`.

    Parameters
    ----------
    rule : {"correlation", "forward"}
        Add the atom most correlated with the residual, as scikit-learn does, or the one that
        lowers the residual most, as SPAMS does.
    """
    prepared = PreparedDictionary(dictionary, sensing, copy=False, n_threads=n_threads)
    return prepared.omp(
        signals,
        n_nonzero,
        max_error=max_error,
        positive=positive,
        mask=mask,
        rule=rule,
        n_threads=n_threads,
    )


def recover_quantised(
    lower: ArrayLike,
    upper: ArrayLike,
    dictionary: ArrayLike,
    n_nonzero: int,
    *,
    sensing: Sensing = None,
    n_threads: int | None = None,
) -> QuantisedResult:
    """Sparse codes from measurements that are only known to lie in intervals.

    It seeks the codes of at most `n_nonzero` atoms that make the intervals most probable, under
    Gaussian noise whose size it estimates.

    Parameters
    ----------
    lower, upper : array_like, shape (n_signals, n_measurements)
        As from `quantise`. An infinite end marks a saturated value, and two mark a missing one.
        Signs alone say nothing of a signal's scale, so they give codes of unit norm.
    """
    prepared = PreparedDictionary(dictionary, sensing, copy=False, n_threads=n_threads)
    return prepared.recover_quantised(lower, upper, n_nonzero, n_threads=n_threads)
