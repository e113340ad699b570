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
    """Find sparse codes by the lasso, which is least squares with an l1 penalty.

    For each signal x, an active-set method finds the code c that minimises
    ``0.5*||x - c D||^2 + alpha*sum(weights*|c|) + 0.5*l2*||c||^2``. The codes are float32 if the
    signals and the dictionary both are, and float64 otherwise.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features) or (n_features,)
        One signal per row. With `sensing`, each row holds the n_measurements measurements of a
        signal instead.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    alpha : float, optional
        Weight of the l1 penalty, not scaled by n_features. Give exactly one of `alpha` and
        `max_error`.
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
    mask : array_like of bool, optional
        True where a value was observed, in the shape of `signals` or of one signal. The other
        values are ignored, even if they are NaN. By default every value is observed.
    l2 : float, default 0.0
        Weight of the ridge term. A positive value gives the elastic net.
    tol : float, default 1e-4
        A signal has converged when ``gap <= tol * objective``. The solver is exact up to rounding
        whatever `tol` is; float32 signals that miss it are solved again in float64.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    LassoResult
        ``codes`` is a sparse array of shape (n_signals, n_atoms). ``gap`` and ``alpha`` hold each
        signal's duality gap and penalty weight, and ``converged`` says whether every signal met its
        targets.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is complex, not finite or out of range.

    Warns
    -----
    ConvergenceWarning
        If a signal does not reach `tol` or `max_error`.

    References
    ----------
    Tibshirani, "Regression shrinkage and selection via the lasso", Journal of the Royal Statistical
    Society B, 1996.

    Examples
    --------
    With orthonormal atoms, the lasso shrinks each coefficient towards zero by `alpha`.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> found = sl.lasso([[3.0, -0.5, -2.0]], np.eye(3), alpha=1.0)
    >>> found.codes.toarray().round(3)
    array([[ 2.,  0., -1.]])
    >>> found.converged
    True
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
    """Find sparse codes by orthogonal matching pursuit (OMP).

    Atoms are added one at a time, and after each the coefficients of all the chosen atoms are
    refitted by least squares. A signal stops at `n_nonzero` atoms, at a residual of norm
    `max_error`, or when no atom lowers the residual, whichever comes first. Atoms are compared as
    if they had unit norm, after `sensing` and `mask` have been applied.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features) or (n_features,)
        One signal per row. With `sensing`, each row holds the n_measurements measurements of a
        signal instead.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    n_nonzero : int, optional
        Largest number of atoms per signal. Give `n_nonzero`, `max_error` or both.
    max_error : float, optional
        Stop adding atoms once the Euclidean norm of the residual is at most this.
    sensing : array_like, sparse matrix or LinearOperator, optional
        The sensing matrix A, of shape (n_measurements, n_features). Measurements y are then
        modelled as ``c @ D @ A.T``. By default the signals are observed directly.
    positive : bool, default False
        Constrain the codes to be non-negative. A refit may then drop an atom.
    mask : array_like of bool, optional
        True where a value was observed, in the shape of `signals` or of one signal. The other
        values are ignored, even if they are NaN. By default every value is observed.
    rule : {"correlation", "forward"}, default "correlation"
        How the next atom is chosen: the one most correlated with the residual, as in scikit-learn,
        or the one that lowers the residual most, as in SPAMS.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    OmpResult
        ``codes`` is a sparse array of shape (n_signals, n_atoms). ``error`` holds the norm of each
        residual, and ``converged`` says whether every signal met `max_error`.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is complex, not finite or out of range.

    Warns
    -----
    ConvergenceWarning
        If a signal does not reach `max_error`, and `n_nonzero` was not given.

    References
    ----------
    Pati, Rezaiifar and Krishnaprasad, "Orthogonal matching pursuit: recursive function
    approximation with applications to wavelet decomposition", Asilomar Conference, 1993.

    Examples
    --------
    Recover the two atoms of which a signal is made.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> atoms = np.random.default_rng(0).standard_normal((100, 64))
    >>> codes = sl.omp(2 * atoms[7] - 3 * atoms[40], atoms, n_nonzero=2).codes
    >>> codes.indices.tolist(), codes.data.round(3).tolist()
    ([7, 40], [2.0, -3.0])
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
    """Find sparse codes from measurements that are only known to lie in intervals.

    It seeks the codes of at most `n_nonzero` atoms that make the intervals most probable, under
    Gaussian noise whose level it estimates.

    Parameters
    ----------
    lower : array_like, shape (n_signals, n_measurements) or (n_measurements,)
        The lower end of each measurement's interval, as `quantise` returns it. It is ``-inf`` for a
        measurement that saturated at the bottom of the range.
    upper : array_like, in the shape of `lower`
        The upper end of each interval, which is ``inf`` for a measurement that saturated at the
        top. An interval with two infinite ends marks a missing measurement.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    n_nonzero : int
        Largest number of atoms per signal.
    sensing : array_like, sparse matrix or LinearOperator, optional
        The sensing matrix A, of shape (n_measurements, n_features). Measurements y are then
        modelled as ``c @ D @ A.T``. By default the signals are observed directly.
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
    Recover a signal of two atoms from 200 measurements of 3 bits each.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> atoms = sl.dct_dictionary((32,), 32)
    >>> sensing = np.random.default_rng(0).standard_normal((200, 32))
    >>> lower, upper = sl.quantise(sensing @ (2 * atoms[3] - atoms[10]), bits=3)
    >>> codes = sl.recover_quantised(lower, upper, atoms, 2, sensing=sensing).codes
    >>> codes.indices.tolist(), codes.data.round(1).tolist()
    ([3, 10], [2.0, -1.0])
    """
    prepared = PreparedDictionary(dictionary, sensing, copy=False, n_threads=n_threads)
    return prepared.recover_quantised(lower, upper, n_nonzero, n_threads=n_threads)
