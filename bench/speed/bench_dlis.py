"""One iteration at the paper's size: 1600 atoms of 40x40, and 6400 blocks. Setup is not timed."""

from functools import partial

import pytest
import sparselens as sl
from common import spams_lasso, training_blocks
from reference.dlis import Learner
from sparselens import _native
from sparselens.io.models import shipped_file


@pytest.mark.parametrize("runner", ["Python", "SPAMS with NumPy"])
@pytest.mark.parametrize("snr", [40, 55])
def bench_iteration(race, data, threads, snr, runner):
    blocks, matrix = training_blocks(data, 40), sl.optics.Camera.reference().response().matrix
    atoms = sl.load(shipped_file("dlis")).dictionary.astype(float)
    if runner == "Python":
        start = _native.LearnerState(0, atoms, None, None, None)
        learner = _native.make_dlis(
            blocks, matrix, 1600, 1e-3, snr, None, 6400, 0, False, 2, start, threads
        )
        step = partial(learner.step, threads)
    else:
        peer = Learner(
            blocks, matrix, atoms, lambda *problem: spams_lasso(*problem, threads).T, snr=snr
        )
        step = partial(peer.step, 6400)
    race(group := f"DLIS iteration, {snr} dB", runner, step, rounds=2)
    if runner == "Python":
        race.native(group, "dlis", [blocks, matrix, atoms], [snr], rounds=2)
