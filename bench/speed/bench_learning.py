"""The peer runs a fixed budget. We run the fewest steps that reach its result, set-up included."""

from functools import partial

import numpy as np
import pytest
import spams
import sparselens as sl
from common import SIZES, spams_omp, unit_patches
from reference.lasso import objective
from reference.omp import ksvd_pass

TARGETS = {}


def race_to_target(race, group, runner, peer, ours, loss, steps, native):
    if runner != "Python":
        TARGETS[group] = loss(race(group, runner, peer, rounds=1))
        return
    model, done = None, 0
    while model is None or loss(model.dictionary) > TARGETS[group]:
        model, done = ours(n_iter=steps, init=model), done + steps
        assert done <= 100 * steps
    race(group, runner, partial(ours, n_iter=done), rounds=2)
    job, arrays, numbers = native
    race.native(group, job, arrays, [done, *numbers], rounds=2)


@pytest.mark.parametrize("runner", ["SPAMS with NumPy", "Python"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("size", "n_atoms", "n_nonzero"), SIZES)
def bench_ksvd(race, data, threads, size, n_atoms, n_nonzero, dtype, runner):
    signals = unit_patches(data, "train400", size, 20_000).astype(dtype)
    start = signals[:n_atoms]

    def peer():
        atoms = start
        for _ in range(8):
            atoms = ksvd_pass(signals, atoms, spams_omp(signals, atoms, n_nonzero, threads).T)
        return atoms

    def ours(n_iter, init=None):
        init = start if init is None else init
        return sl.ksvd(signals, n_atoms, n_nonzero, n_iter=n_iter, init=init, n_threads=threads)

    def loss(atoms):
        # Equal to a thousandth: two runs that differ only by rounding drift that far apart.
        error = np.mean(sl.omp(signals, atoms, n_nonzero, rule="forward").error ** 2)
        return error * (0.999 if runner == "Python" else 1)

    race_to_target(
        race,
        f"K-SVD {size**2}x{n_atoms} {dtype}",
        runner,
        peer,
        ours,
        loss,
        1,
        ("ksvd", [signals, start], [n_nonzero]),
    )


@pytest.mark.parametrize("runner", ["SPAMS", "Python"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("size", "n_atoms"), [size[:2] for size in SIZES])
def bench_online(race, data, threads, size, n_atoms, dtype, runner):
    signals = unit_patches(data, "train400", size, 50_000).astype(dtype)
    held_out = unit_patches(data, "bsd68", size, 2000)
    options = {
        "lambda1": 0.1,
        "iter": 60,
        "batchsize": 512,
        "numThreads": threads,
        "verbose": False,
    }

    def peer():
        return spams.trainDL(signals.T, K=n_atoms, **options).T

    def loss(atoms):
        return objective(held_out, atoms, sl.lasso(held_out, atoms, 0.1).codes, 0.1).mean()

    ours = partial(sl.learn_dictionary, signals, n_atoms, 0.1, n_threads=threads)
    race_to_target(
        race,
        f"online learning {size**2}x{n_atoms} {dtype}",
        runner,
        peer,
        ours,
        loss,
        2,
        ("online", [signals], [n_atoms, 0.1]),
    )
