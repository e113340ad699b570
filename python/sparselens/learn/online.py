"""Online learning of a dictionary for the lasso."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import as_count, as_rows, is_stream
from sparselens._runtime import thread_count
from sparselens.learn.training import Callback, Init, LearnedDictionary, run_steps, starting_state

DEFAULT_STEPS = 500


def learn_dictionary(
    signals: ArrayLike | Iterable[ArrayLike],
    n_atoms: int,
    alpha: float,
    *,
    n_iter: int | None = None,
    batch_size: int | None = None,
    positive: bool = False,
    init: Init = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> LearnedDictionary:
    """Learn a dictionary for the lasso, online, from one mini-batch at a time.

    It lowers the mean of ``0.5*||x - c D||^2 + alpha*||c||_1`` over the codes c and a dictionary D
    of unit-norm atoms. Each step codes a mini-batch, blends it into running statistics, and makes
    one pass of coordinate descent over the atoms. Unused and duplicate atoms are replaced.

    Parameters
    ----------
    signals : array_like of shape (n_signals, n_features), or an iterable of such batches
        The training signals, one per row. From an array, each step draws `batch_size` rows at
        random. From an iterable, each step takes the whole of the next batch, so the signals need
        not fit in memory; the starting atoms then come from the first batch.
    n_atoms : int
        Number of atoms to learn.
    alpha : float
        Weight of the l1 penalty on the codes, not scaled by n_features.
    n_iter : int, optional
        Number of mini-batches to run in this call. By default 500 for an array, and every batch of
        an iterable.
    batch_size : int, optional
        Number of signals per mini-batch drawn from an array. By default ``2 * n_atoms``, and at
        least 512.
    positive : bool, default False
        Constrain the codes to be non-negative.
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
    Mairal, Bach, Ponce and Sapiro, "Online learning for matrix factorization and sparse coding",
    Journal of Machine Learning Research, 2010.

    Examples
    --------
    Each signal is a multiple of one of six atoms, and all six are found, up to sign.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> true = sl.dct_dictionary((16,), 16)[:6]
    >>> signals = true[rng.integers(6, size=500)] * rng.normal(size=(500, 1))
    >>> model = sl.learn_dictionary(signals, n_atoms=6, alpha=0.1, n_iter=50)
    >>> abs(true @ model.dictionary.T).max(axis=1).round(2)
    array([1., 1., 1., 1., 1., 1.])
    """
    threads, about = thread_count(n_threads), settings_of(alpha, batch_size, positive, seed)
    limit = None if n_iter is None else as_count(n_iter, "n_iter")
    source: Any = signals
    stream = (as_rows(batch, "signals") for batch in source) if is_stream(signals) else None
    rows = next(filter(len, stream), None) if stream else as_rows(source, "signals")
    if rows is None:
        raise ValueError("signals is empty: the stream has no rows")

    state, history = starting_state(init, "online")
    learner = _native.make_online(
        rows,
        as_count(n_atoms, "n_atoms"),
        alpha,
        about["batch_size"],
        about["positive"],
        about["seed"],
        state,
        threads,
    )
    if stream:
        batches = islice(chain([rows], filter(len, stream)), limit)
        reports = (
            learner.step_on(batch.astype(rows.dtype, copy=False), threads) for batch in batches
        )
    else:
        reports = (learner.step(threads) for _ in range(DEFAULT_STEPS if limit is None else limit))
    return run_steps(learner, reports, history, about, rows.dtype, callback)


def settings_of(alpha: float, batch_size: int | None, positive: bool, seed: int) -> dict[str, Any]:
    return {
        "learner": "online",
        "alpha": float(alpha),
        "batch_size": None if batch_size is None else as_count(batch_size, "batch_size"),
        "positive": bool(positive),
        "seed": as_count(seed, "seed"),
    }
