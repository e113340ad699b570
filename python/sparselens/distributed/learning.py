"""Online learning, where the workers code each batch and send back only its statistics."""

from typing import Any
from uuid import uuid4

import numpy as np
from dask.delayed import delayed

from sparselens import _native
from sparselens._arrays import Array, Floats, as_count, as_rows, float_type, require_finite
from sparselens._runtime import thread_count
from sparselens.distributed.rows import BLOCK_VALUES, as_blocks
from sparselens.learn.online import DEFAULT_STEPS, settings_of
from sparselens.learn.training import Callback, Init, LearnedDictionary, run_steps, starting_state

_LEAST_SHARE, _MOST_PARTS, _SUMMED_AT_ONCE = 4096, 256, 8
"""A task codes at least this many signals of a batch, in one of at most so many parts."""


def learn_dictionary(
    signals: Any,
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
    """Learn a dictionary for the lasso, online, from signals in a Dask or Zarr array.

    It takes the same steps as `sparselens.learn_dictionary`. The workers code each mini-batch and
    send back only its statistics. The rows that the run will draw are read once, and stay in the
    workers' memory.

    Parameters
    ----------
    signals : Dask array, Zarr array, path or array_like, shape (n_signals, n_features)
        One signal per row, chunked in any way. A path names a Zarr store, which every worker must
        be able to read.
    n_atoms : int
        Number of atoms to learn.
    alpha : float
        Weight of the l1 penalty on the codes, not scaled by n_features.
    n_iter : int, optional
        Number of mini-batches to run in this call, by default 500.
    batch_size : int, optional
        Number of signals per mini-batch. By default ``2 * n_atoms``, and at least 512. A batch is
        shared among the workers in parts of about 4096 signals or more, so only a large batch gains
        from a cluster.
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
        Number of threads for the update of the atoms, which runs in the calling process. By
        default, every core that it may use.

    Returns
    -------
    LearnedDictionary
        ``dictionary`` has shape (n_atoms, n_features), with one atom of unit norm per row, and
        ``history`` has one record per step.

    Examples
    --------
    The atoms are those that one machine would learn.

    >>> import dask.array as da
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from sparselens import distributed
    >>> signals = np.random.default_rng(0).standard_normal((1000, 8))
    >>> model = distributed.learn_dictionary(da.from_array(signals), 12, alpha=0.5, n_iter=3)
    >>> alone = sl.learn_dictionary(signals, 12, alpha=0.5, n_iter=3)
    >>> np.allclose(model.dictionary, alone.dictionary, atol=1e-6)
    True
    """
    source, threads = _Signals(signals, alpha, bool(positive)), thread_count(n_threads)
    steps = DEFAULT_STEPS if n_iter is None else as_count(n_iter, "n_iter")
    about = settings_of(alpha, batch_size, positive, seed)
    state, history = starting_state(init, "online")
    is_single = source.dtype == np.float32
    learner = (_native.make_remote_online32 if is_single else _native.make_remote_online64)(
        source.blocks.shape,
        source.fetch,
        source.means,
        as_count(n_atoms, "n_atoms"),
        alpha,
        about["batch_size"],
        about["positive"],
        about["seed"],
        state,
        threads,
    )
    if steps:
        drawn = np.zeros(source.blocks.shape[0], bool)
        for step in range(steps):
            drawn[batch := learner.batch_rows(len(history) + step)] = True
        source.hold(np.flatnonzero(drawn), len(batch))
    reports = (learner.step(threads) for _ in range(steps))
    return run_steps(learner, reports, history, about, source.dtype, callback)


class _Signals:
    """What the kernel asks of signals that it does not hold."""

    def __init__(self, signals: Any, alpha: float, positive: bool) -> None:
        self.blocks, self.penalty = as_blocks(signals, "signals"), (alpha, positive)
        self.dtype = float_type(np.empty(0, self.blocks.dtype))
        self.blocks = self.blocks.map_blocks(_checked, dtype=self.dtype)
        self.held: Array | None = None

    def hold(self, rows: Array, batch_size: int) -> None:
        """Keep only these rows, in the workers' memory. Dask makes them again if they are lost."""
        parts = min(max(1, batch_size // _LEAST_SHARE), _MOST_PARTS)
        height = min(-(-len(rows) // parts), max(1, BLOCK_VALUES // self.blocks.shape[1]))
        kept = self.blocks if len(rows) == len(self.blocks) else self.blocks[rows]
        self.blocks, self.held = kept.rechunk((height, -1)).persist(), rows

    def fetch(self, rows: Array) -> Floats:
        places, order = np.unique(self._places(rows), return_inverse=True)
        return self.blocks[places].compute()[order]

    def means(self, rows: Array, atoms: Floats) -> Any:
        places, edges = np.sort(self._places(rows)), np.cumsum([0, *self.blocks.chunks[0]])
        shares = np.split(places, np.searchsorted(places, edges[1:-1]))
        shared = delayed(atoms, name=f"atoms-{uuid4().hex}")
        sums = [
            delayed(_sums)(block, share - top, shared, *self.penalty)
            for block, share, top in zip(self.blocks.to_delayed().flat, shares, edges, strict=False)
            if len(share)
        ]
        while len(sums) > 1:
            groups = range(0, len(sums), _SUMMED_AT_ONCE)
            sums = [delayed(_added)(*sums[k : k + _SUMMED_AT_ONCE]) for k in groups]
        return tuple(total / len(rows) for total in sums[0].compute())

    def _places(self, rows: Array) -> Array:
        return rows if self.held is None else np.searchsorted(self.held, rows)


def _checked(block: Array, block_info: Any) -> Floats:
    rows = as_rows(block, "signals")
    require_finite(rows, "signals", block_info[0]["array-location"][0][0])
    return rows


def _sums(block: Floats, rows: Array, atoms: Floats, alpha: float, positive: bool) -> list[Any]:
    means = _native.batch_means(as_rows(block[rows], "signals"), atoms, alpha, positive, 1)
    return [mean * len(rows) for mean in means]


def _added(*parts: list[Any]) -> list[Any]:
    return [sum(terms) for terms in zip(*parts, strict=True)]
