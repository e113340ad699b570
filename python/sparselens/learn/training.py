"""What the learners share: their result, their starting point and the loop over their steps."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparselens import _native
from sparselens._arrays import Array, Floats, as_count, as_rows
from sparselens._model import Model

_STATE = ("atoms", "code_gram", "code_signal", "idle")
_RECORD = np.dtype(
    [
        ("objective", "<f8"),
        ("error", "<f8"),
        ("nonzeros", "<f8"),
        ("unused", "<i8"),
        ("replaced", "<i8"),
    ]
)


@dataclass(frozen=True, eq=False)
class LearnedDictionary(Model):
    """The result of `ksvd`, `learn_dictionary` or `dlis`.

    Give it to the same learner as `init` to resume exactly where it stopped. `sparselens.save`
    writes it to a file.

    Attributes
    ----------
    dictionary : ndarray, shape (n_atoms, n_features)
        One atom of unit norm per row.
    history : structured ndarray, shape (n_steps,)
        One record per step. The fields ``objective``, ``error`` (the squared norm of the residual)
        and ``nonzeros`` (the number of atoms in a code) are means over the step's signals. The
        fields ``unused`` and ``replaced`` count atoms.
    about : dict
        The name of the learner, its settings, and what the result is for.
    state : dict of ndarray
        What the learner needs in order to resume. If it is empty, `init` only gives the starting
        atoms.

    Examples
    --------
    Two passes followed by three more give the same atoms as five.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> signals = np.random.default_rng(0).standard_normal((200, 8))
    >>> model = sl.ksvd(signals, 12, 2, n_iter=2)
    >>> model = sl.ksvd(signals, 12, 2, n_iter=3, init=model)
    >>> model.dictionary.shape, len(model.history)
    ((12, 8), 5)
    >>> np.allclose(model.dictionary, sl.ksvd(signals, 12, 2, n_iter=5).dictionary)
    True
    """

    KIND = "dictionary"

    dictionary: Floats
    history: Array
    about: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Floats] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.dictionary.ndim != 2 or self.dictionary.size == 0:
            raise ValueError(f"dictionary must be a matrix; it has shape {self.dictionary.shape}")


Init = ArrayLike | LearnedDictionary | None
Callback = Callable[[int, Callable[[], Any]], None]
"""Called after each step with the steps done so far, and a function that returns the result."""


def starting_state(init: Init, learner: str) -> tuple[_native.LearnerState, Array]:
    """The kernel's state for `init`, and the history that leads up to it."""
    if isinstance(init, LearnedDictionary):
        if init.state and init.about.get("learner") == learner:
            arrays = (init.state[name] for name in _STATE)
            return _native.LearnerState(len(init.history), *arrays), init.history
        init = init.dictionary
    atoms = None if init is None else as_rows(init, "init", np.float64)
    return _native.LearnerState(0, atoms, None, None, None), np.zeros(0, _RECORD)


def steps_left(total: int, earlier: LearnedDictionary | None) -> int:
    """A model without its state only gives the starting atoms."""
    return max(0, total - (len(earlier.history) if earlier and earlier.state else 0))


def run_steps(
    learner: _native.Learner | _native.FilterLearner32,
    steps: Iterable[dict[str, float]],
    history: Array,
    about: dict[str, Any],
    dtype: DTypeLike,
    callback: Callback | None,
    kind: type[LearnedDictionary] = LearnedDictionary,
) -> Any:
    """Record the report of each of `steps`, which advance `learner`."""
    records = history.tolist()

    def snapshot() -> LearnedDictionary:
        state = dict(zip(_STATE, learner.state(), strict=True))
        return kind(state["atoms"].astype(dtype), np.array(records, _RECORD), about, state)

    for report in steps:
        records.append(tuple(report[name] for name in _RECORD.names or ()))
        if callback:
            callback(len(records), snapshot)
    return snapshot()


def steps_of(method: str, defaults: Mapping[str, int], n_iter: int | None) -> int:
    """The length of a run of one of the methods that have models."""
    if method not in defaults:
        raise ValueError(f"only the methods {' and '.join(defaults)} have models; got {method!r}")
    return defaults[method] if n_iter is None else as_count(n_iter, "n_iter", 1)
