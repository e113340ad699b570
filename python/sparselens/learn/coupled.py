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
    """Give it to `learn_coupled` as `init`, with the same signals, to go on where it stopped."""

    KIND = "coupled dictionary"

    low: Floats
    """(n_atoms, features of the poor view), with rows of norm at most 1."""
    high: Floats
    history: Array
    """One record an iteration, of means over the signals: ``objective``, the ``primal`` and
    ``dual`` residuals as RMS norms, and ``nonzeros``."""
    about: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Floats] = field(default_factory=dict, repr=False)
    """The atoms in float64, and four numbers for each signal and atom."""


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
    """Lower ``0.5*||low - C Dl||^2 + 0.5*||high - C Dh||^2 + 2*alpha*||C||_1``.

    Each view has codes of its own, penalised by `alpha`, and ADMM draws the two together
    (Fotiadou, Tsagkatakis and Tsakalides, 2016). Row i of `low` and of `high` is one signal.

    Parameters
    ----------
    penalties : (c1, c2, c3)
        Of the augmented Lagrangian: for the high codes and their sparse copy, the same for the low
        codes, and for the two views' codes.
    init : CoupledDictionary, or the starting (low, high) atoms, optional
    callback : callable, optional
        Called after each iteration with their number, and a function that returns the result.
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
