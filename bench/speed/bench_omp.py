"""Each peer runs beside our call with its own rule, and must reach the same error."""

from functools import partial

import numpy as np
import pytest
import sparselens as sl
from common import SIZES, patch_dictionary, spams_omp, unit_patches
from reference.omp import batched
from sklearn.decomposition import sparse_encode

RUNNERS = [
    ("forward", "Python"),
    ("forward", "SPAMS"),
    ("correlation", "Python"),
    ("correlation", "scikit-learn"),
    ("correlation", "NumPy"),
]


@pytest.mark.parametrize(("rule", "runner"), RUNNERS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("size", "n_atoms", "n_nonzero"), SIZES)
def bench_patches(race, data, threads, size, n_atoms, n_nonzero, dtype, rule, runner):
    count = 8_000_000 // n_atoms // {"scikit-learn": 20, "NumPy": 4}.get(runner, 1)
    signals = unit_patches(data, "bsd68", size, count).astype(dtype)
    problem = signals, patch_dictionary(data, size, n_atoms).astype(dtype)
    calls = {
        "Python": lambda: sl.omp(*problem, n_nonzero, rule=rule, n_threads=threads).codes,
        "SPAMS": lambda: spams_omp(*problem, n_nonzero, threads).T,
        "scikit-learn": partial(
            sparse_encode, *problem, algorithm="omp", n_nonzero_coefs=n_nonzero, n_jobs=threads
        ),
        "NumPy": partial(batched, *problem, n_nonzero),
    }
    group = f"OMP {size**2}x{n_atoms} {dtype}, {rule}"
    codes = race(group, runner, calls[runner], len(signals), 1 if runner == "scikit-learn" else 3)
    if runner == "Python":
        race.native(group, "omp", problem, [n_nonzero, int(rule == "forward")], len(signals))
    error = np.linalg.norm(signals - codes @ problem[1], axis=1).mean()
    assert error == pytest.approx(sl.omp(*problem, n_nonzero, rule=rule).error.mean(), rel=1e-3)


@pytest.mark.parametrize("runner", ["Python", "SPAMS"])
@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("count", [1, 10, 100])
@pytest.mark.parametrize(("size", "n_atoms", "n_nonzero"), SIZES)
def bench_few_signals(race, data, threads, size, n_atoms, n_nonzero, count, prepared, runner):
    signals, atoms = unit_patches(data, "bsd68", size, count), patch_dictionary(data, size, n_atoms)
    if runner == "SPAMS":
        call = partial(spams_omp, signals, atoms, n_nonzero, threads)
    else:
        solve = sl.PreparedDictionary(atoms).omp if prepared else partial(sl.omp, dictionary=atoms)
        call = partial(solve, signals, n_nonzero=n_nonzero, rule="forward", n_threads=threads)
    group = f"OMP {size**2}x{n_atoms}, a {'prepared call' if prepared else 'call'} with {count}"
    race(group, runner, call, rounds=40)
    if runner == "Python" and not prepared:
        race.native(group, "omp", [signals, atoms], [n_nonzero, 1], rounds=40)
