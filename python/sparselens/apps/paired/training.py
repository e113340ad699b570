"""What the jobs that are learned from pairs share."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from sparselens._arrays import Floats
from sparselens._notes import Progress
from sparselens.learn.coupled_fit import Design, Pairs, fit_stage, some_of
from sparselens.learn.coupled_model import CoupledModel

_SAMPLE_VALUES, _BATCH_VALUES = 30_000_000, 20_000_000
METHODS = {"default": CoupledModel, "sparse": CoupledModel}
"""Anchored regression, and sparse coding."""


def fit_to_pieces(
    pieces: Sequence[Callable[[], Pairs]],
    design: Design,
    view: Floats | None,
    seed: int,
    threads: int,
    progress: Progress | None = None,
) -> CoupledModel:
    """One stage, from rows that are made when they are needed and never all held.

    Each piece is of one place, and neighbours in the list are held out together.
    """
    order = np.random.default_rng(seed).permutation(len(pieces))
    probes = [pieces[index]()[0].shape for index in order[:8]]
    values = len(pieces) * np.mean([prod(shape) for shape in probes])
    # Whole pieces are cheaper to skip than rows, but the sample must come from many places.
    used = order[: max(200, int(4 * len(pieces) * _SAMPLE_VALUES / (values + 1)))]
    share = _SAMPLE_VALUES / (values + 1) * len(pieces) / len(used)
    sample = some_of((pieces[index]() for index in used), share, seed)
    if len(sample[0]) < 16:
        raise ValueError(f"there is too little to train on: {len(sample[0])} usable places")
    count = min(len(pieces), 4 * int(1 + values / _BATCH_VALUES / 4))

    def batches() -> Iterator[Pairs]:
        for done, group in enumerate(np.array_split(np.arange(len(pieces)), count)):
            yield some_of((pieces[index]() for index in group), 1, seed)
            if progress:
                progress(done + 1, count)

    return fit_stage(sample, batches(), design, view, seed, threads)


def within(progress: Progress | None, part: int, parts: int) -> Progress | None:
    """The progress of one of several equal parts of a job."""
    return progress and (lambda done, total: progress(part * total + done, parts * total))
