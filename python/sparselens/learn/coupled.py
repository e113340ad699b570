"""Coupled dictionaries by ADMM."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import Array, Floats, as_count, as_matrix, as_rows, float_type
from sparselens._model import Model
from sparselens._runtime import thread_count
from sparselens.learn.training import Callback

_RECORD = np.dtype([(name, "<f8") for name in ("objective", "primal", "dual", "nonzeros")])


@dataclass(frozen=True, eq=False)
class CoupledDictionary(Model):
    """The result of `learn_coupled`: two dictionaries whose atoms correspond row by row.

    Give it to `learn_coupled` as `init`, with the same signals, to resume where it stopped.
    `sparselens.save` writes it to a file.

    Attributes
    ----------
    low : ndarray, shape (n_atoms, n_low_features)
        The atoms of the low-quality signals, one per row, each of norm at most 1.
    high : ndarray, shape (n_atoms, n_high_features)
        The atoms of the high-quality signals, one per row, each of norm at most 1.
    history : structured ndarray, shape (n_steps,)
        One record per iteration, of means over the signals: the ``objective``, ADMM's ``primal``
        and ``dual`` residuals as RMS norms, and ``nonzeros``, the number of atoms in a code.
    about : dict
        The name of the learner and its settings.
    state : dict of ndarray
        What is needed to resume: the atoms in float64, and four numbers for each pair of a signal
        and an atom. ``sparselens.save(..., compact=True)`` leaves it out.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> high = np.random.default_rng(0).standard_normal((200, 8))
    >>> low = high[:, ::2] + high[:, 1::2]
    >>> pair = sl.learn_coupled(low, high, 12, alpha=0.1, n_iter=5)
    >>> pair = sl.learn_coupled(low, high, 12, alpha=0.1, n_iter=5, init=pair)
    >>> pair.low.shape, pair.high.shape, len(pair.history)
    ((12, 4), (12, 8), 10)
    """

    KIND = "coupled dictionary"

    low: Floats
    high: Floats
    history: Array
    about: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Floats] = field(default_factory=dict, repr=False)


def learn_coupled(
    low: ArrayLike,
    high: ArrayLike,
    n_atoms: int,
    alpha: float,
    *,
    n_iter: int = 60,
    penalties: tuple[float, float, float] = (0.4, 0.4, 0.8),
    init: CoupledDictionary | tuple[ArrayLike, ArrayLike] | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> CoupledDictionary:
    """Learn two dictionaries in which two versions of each signal share one sparse code.

    It lowers ``0.5*||low - C Dl||^2 + 0.5*||high - C Dh||^2 + 2*alpha*||C||_1`` over the codes C
    and the dictionaries Dl and Dh, whose atoms have a norm of at most 1. Each version has its own
    codes, penalised by `alpha`, and the alternating direction method of multipliers (ADMM) draws
    the two together (Fotiadou, Tsagkatakis and Tsakalides, 2016). It holds four numbers for each
    pair of a signal and an atom, so learn on a sample of a large data set.

    Parameters
    ----------
    low : array_like, shape (n_signals, n_low_features)
        The low-quality version of each signal, such as a low-resolution patch, one per row.
    high : array_like, shape (n_signals, n_high_features)
        The high-quality version of the same signals, in the same order.
    n_atoms : int
        Number of atoms in each dictionary.
    alpha : float
        Weight of the l1 penalty on the codes of each version.
    n_iter : int, default 60
        Number of ADMM iterations to run in this call.
    penalties : tuple of three floats, default (0.4, 0.4, 0.8)
        The positive weights of the augmented Lagrangian's three constraints: that the high codes
        equal their sparse copy, that the low codes equal theirs, and that the high and low codes
        are equal.
    init : CoupledDictionary or tuple of two array_like, optional
        An earlier result for the same signals, from which it resumes, or the starting (low, high)
        atoms. By default the atoms start as random pairs of signals.
    seed : int, default 0
        Seed of the random choices. One seed gives one result at any number of threads.
    callback : callable, optional
        Called as ``callback(steps_done, snapshot)`` after each step. ``snapshot()`` returns the
        result so far, for example to save a checkpoint.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    CoupledDictionary
        The atoms ``low`` and ``high``, one per row, and a ``history`` with one record per
        iteration.

    Examples
    --------
    Here each low signal is every other sample of a high one. Codes found from the low signals
    alone then predict the high ones.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> high = rng.normal(size=(300, 4)) @ sl.dct_dictionary((16,), 16)[:4]
    >>> low = high[:, ::2]
    >>> pair = sl.learn_coupled(low, high, n_atoms=8, alpha=0.02)
    >>> predicted = sl.lasso(low, pair.low, alpha=0.02).codes @ pair.high
    >>> bool(np.linalg.norm(predicted - high) < 0.2 * np.linalg.norm(high))
    True
    """
    views = as_matrix(low, "low"), as_matrix(high, "high")
    dtype, threads = float_type(*views), thread_count(n_threads)
    poor, good = as_rows(views[0], "low", dtype), as_rows(views[1], "high", dtype)
    start: Any = (None, None, None)
    records: list[Any] = []
    if isinstance(init, CoupledDictionary) and init.state:
        start = (init.state["low"], init.state["high"], init.state["variables"].astype(dtype))
        records = init.history.tolist()
    elif init is not None:
        pair = (init.low, init.high) if isinstance(init, CoupledDictionary) else init
        start = (*(as_rows(atoms, "init", np.float64) for atoms in pair), None)
    counts = as_count(n_atoms, "n_atoms"), as_count(seed, "seed")
    learner = _native.make_coupled(poor, good, counts[0], alpha, penalties, counts[1], start)
    about = {"learner": "coupled", "alpha": float(alpha), "seed": counts[1]}

    def snapshot() -> CoupledDictionary:
        state = dict(zip(("low", "high", "variables"), learner.state(), strict=True))
        atoms: tuple[Any, Any] = state["low"].astype(dtype), state["high"].astype(dtype)
        return CoupledDictionary(*atoms, np.array(records, _RECORD), about, state)

    for _ in range(as_count(n_iter, "n_iter")):
        records.append(learner.step(threads))
        if callback:
            callback(len(records), snapshot)
    return snapshot()
