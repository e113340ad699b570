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
    """The steps of `sparselens.learn_dictionary`, on a Dask or Zarr array.

    The rows that the run will draw are read once, and stay on the workers. A batch is shared among
    them in parts of at least 4096 signals, so only a large `batch_size` gains from a cluster.
    `n_threads` is for the update of the atoms, which runs here.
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
