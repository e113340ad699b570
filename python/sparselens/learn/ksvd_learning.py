"""K-SVD: a dictionary for codes with a fixed number of atoms."""

from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import as_count, as_rows
from sparselens._runtime import thread_count
from sparselens.learn.training import Callback, Init, LearnedDictionary, run_steps, starting_state


def ksvd(
    signals: ArrayLike,
    n_atoms: int,
    n_nonzero: int,
    *,
    n_iter: int = 40,
    max_error: float | None = None,
    incoherence: float = 0.0,
    init: Init = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> LearnedDictionary:
    """Learn a dictionary by K-SVD, for codes with a fixed number of atoms.

    It lowers ``||X - C D||^2 + incoherence * ||X||^2 * m`` over the codes C and the dictionary D,
    where m is the mean absolute cosine between two atoms. Each step codes all the signals by `omp`
    with the forward rule, and then refits each atom together with its coefficients. Unused and
    duplicate atoms are replaced. If `incoherence` is 0, an atom that does the work of two is also
    split, and replaces one that is hardly needed.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features)
        The training signals X, one per row.
    n_atoms : int
        Number of atoms to learn.
    n_nonzero : int
        Largest number of atoms per signal.
    n_iter : int, default 40
        Number of passes over the signals to run in this call.
    max_error : float, optional
        If given, a signal takes no more atoms once the norm of its residual is at most this.
    incoherence : float, default 0.0
        Weight of the penalty on atoms that resemble each other.
    init : array_like of shape (n_atoms, n_features), or LearnedDictionary, optional
        The starting atoms, or an earlier result of this learner, from which it resumes exactly. By
        default the starting atoms are drawn from the signals.
    seed : int, default 0
        Seed of the random choices. One seed gives one result at any number of threads.
    callback : callable, optional
        Called as ``callback(steps_done, snapshot)`` after each step. ``snapshot()`` returns the
        result so far, for example to save a checkpoint.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    LearnedDictionary
        ``dictionary`` has shape (n_atoms, n_features), with one atom of unit norm per row, and
        ``history`` has one record per step.

    References
    ----------
    Aharon, Elad and Bruckstein, "K-SVD: an algorithm for designing overcomplete dictionaries for
    sparse representation", IEEE Transactions on Signal Processing, 2006.

    Examples
    --------
    Each signal is a multiple of one of six atoms, and K-SVD finds them all, up to sign.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> true = sl.dct_dictionary((16,), 16)[:6]
    >>> signals = true[rng.integers(6, size=500)] * rng.normal(size=(500, 1))
    >>> model = sl.ksvd(signals, n_atoms=6, n_nonzero=1, n_iter=10)
    >>> abs(true @ model.dictionary.T).max(axis=1).round(2)
    array([1., 1., 1., 1., 1., 1.])
    """
    rows, threads = as_rows(signals, "signals"), thread_count(n_threads)
    steps = range(as_count(n_iter, "n_iter"))
    n_nonzero, seed = as_count(n_nonzero, "n_nonzero"), as_count(seed, "seed")
    state, history = starting_state(init, "ksvd")
    learner = _native.make_ksvd(
        rows, as_count(n_atoms, "n_atoms"), n_nonzero, incoherence, seed, max_error, state, threads
    )
    about = {
        "learner": "ksvd",
        "n_nonzero": n_nonzero,
        "max_error": None if max_error is None else float(max_error),
        "incoherence": float(incoherence),
        "seed": seed,
    }
    reports = (learner.step(threads) for _ in steps)
    return run_steps(learner, reports, history, about, rows.dtype, callback)
