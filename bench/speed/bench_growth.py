"""The solvers and the learners on a usual number of signals, and on ten times as many."""

import numpy as np
import pytest
import sparselens as sl
from common import patch_dictionary, unit_patches
from inputs import SIDES, collage
from sparselens.io.models import shipped_file

CALLS = {
    "lasso": lambda x, atoms: sl.lasso(x, atoms, 0.1),
    "omp": lambda x, atoms: sl.omp(x, atoms, 8),
    "omp with a mask": lambda x, atoms: sl.omp(x, atoms, 8, mask=np.arange(x.shape[1]) % 3 > 0),
    "ksvd": lambda x, atoms: sl.ksvd(x, len(atoms), 8, n_iter=3),
    "learn_dictionary": lambda x, atoms: sl.learn_dictionary(
        x, len(atoms), 0.1, n_iter=len(x) // 500
    ),
    "learn_coupled": lambda x, atoms: sl.learn_coupled(x[:, ::4], x, 64, 0.1, n_iter=5),
    "recover_quantised": lambda x, atoms: sl.recover_quantised(*sl.quantise(x[::40], 3), atoms, 8),
}


@pytest.mark.parametrize("size", SIDES)
@pytest.mark.parametrize("name", CALLS)
def bench_signals(race, data, name, size):
    signals = np.tile(unit_patches(data, "bsd68", 8, 40_000), (1 if size == "usual" else 10, 1))
    atoms, group = patch_dictionary(data, 8, 256), f"{name}, {size}"
    race(group, "Python", lambda: CALLS[name](signals, atoms), rounds=2)
    if name == "recover_quantised":
        race.native(group, "quantised", [*sl.quantise(signals[::40], 3), atoms], [8], rounds=1)


@pytest.mark.parametrize("size", SIDES)
def bench_convolution(race, data, size):
    detail = sl.split_frequencies(collage(data, SIDES[size]).mean(axis=2))[1]
    filters = sl.load(shipped_file("filters")).filters
    race(f"conv_lasso, {size}", "Python", lambda: sl.conv_lasso(detail, filters, 0.1), rounds=1)
