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
    """Lower the mean of ``0.5*||x - c D||^2 + alpha*||c||_1`` over codes and unit atoms.

    Each step codes a mini-batch, blends it into running statistics, and makes one pass of
    coordinate descent over the atoms (Mairal et al., 2010). Unused and twin atoms are replaced.
    `init` and `callback` are as in `dlis`.

    Parameters
    ----------
    signals : array_like of shape (n_signals, n_features), or an iterable of such batches
        From an array, each step draws `batch_size` rows at random. From a stream, each step takes
        the next batch as it is, and only that batch is held. The first gives the starting atoms.
    n_iter : int, optional
        Mini-batches to run in this call. By default 500, or the whole of a stream.
    batch_size : int, optional
        By default two signals an atom, and at least 512.
    positive : bool
        Keep the codes at or above zero.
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
