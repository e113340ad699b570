"""Each peer must reach our mean objective. Times include the Gram matrix."""

from functools import cache

import numpy as np
import pytest
import sparselens as sl
from common import SIZES, patch_dictionary, pictures, spams_lasso, unit_patches
from reference.lasso import admm, objective
from sklearn.decomposition import sparse_encode
from sparselens.imageops.sampling import sample_blocks
from sparselens.io.models import shipped_file

SLOW_SHARE = {"scikit-learn": 40, "NumPy": 40}
"""These peers code one signal in so many."""


def run_lasso(race, group, runner, signals, dictionary, alpha, threads):
    signals = signals[: len(signals) // SLOW_SHARE.get(runner, 1)]
    exact = signals.astype(float), dictionary.astype(float)
    least = objective(*exact, sl.lasso(*exact, alpha).codes, alpha).mean()
    calls = {
        "Python": lambda: sl.lasso(signals, dictionary, alpha, n_threads=threads).codes,
        "SPAMS": lambda: spams_lasso(signals, dictionary, alpha, threads).T,
        "scikit-learn": lambda: sparse_encode(signals, dictionary, alpha=alpha, n_jobs=threads),
        "NumPy": lambda: admm(signals, dictionary, alpha, least * (1 + 1e-4)),
    }
    codes = race(group, runner, calls[runner], len(signals), 2 if runner in SLOW_SHARE else 3)
    if runner == "Python":
        race.native(group, "lasso", [signals, dictionary], [alpha], len(signals))
    assert objective(*exact, codes.astype(float), alpha).mean() <= least * (1 + 1e-3)


@pytest.mark.parametrize("runner", ["Python", "SPAMS", "scikit-learn", "NumPy"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("size", "n_atoms"), [size[:2] for size in SIZES])
def bench_patches(race, data, threads, size, n_atoms, dtype, runner):
    signals = unit_patches(data, "bsd68", size, 4_000_000 // n_atoms).astype(dtype)
    dictionary = patch_dictionary(data, size, n_atoms).astype(dtype)
    group = f"lasso {size**2}x{n_atoms} {dtype}"
    run_lasso(race, group, runner, signals, dictionary, 0.1, threads)


@pytest.mark.parametrize("runner", ["Python", "SPAMS"])
@pytest.mark.parametrize("count", [1, 10, 100])
@pytest.mark.parametrize(("size", "n_atoms"), [size[:2] for size in SIZES])
def bench_few_signals(race, data, threads, size, n_atoms, count, runner):
    signals, dictionary = (
        unit_patches(data, "bsd68", size, count),
        patch_dictionary(data, size, n_atoms),
    )
    group = f"lasso {size**2}x{n_atoms}, a call with {count}"
    if runner == "Python":
        race(group, runner, lambda: sl.lasso(signals, dictionary, 0.1), rounds=30)
        race.native(group, "lasso", [signals, dictionary], [0.1], rounds=30)
    else:
        race(group, runner, lambda: spams_lasso(signals, dictionary, 0.1, threads), rounds=30)


@cache
def through_the_camera(data, snr):
    """Measurements and atoms, in the 500 strongest directions that are blind to the mean."""
    matrix = sl.optics.Camera.reference().response().matrix
    flat = matrix.sum(axis=1) / np.linalg.norm(matrix.sum(axis=1))
    _, values, vectors = np.linalg.svd(matrix - np.outer(flat, flat @ matrix), full_matrices=False)
    measure = vectors[:500].T * values[:500]
    blocks = sample_blocks(pictures(data, "bsd68"), 40, seed=1)[:2000]
    noise = np.sqrt(np.mean((blocks @ matrix.T) ** 2)) * 10 ** (-snr / 20)
    measured = blocks @ measure + np.random.default_rng(0).normal(0, noise, (len(blocks), 500))
    return measured, sl.load(shipped_file("dlis")).dictionary @ measure, 6 * noise**2


@pytest.mark.parametrize("runner", ["Python", "SPAMS"])
@pytest.mark.parametrize("snr", [40, 60])
def bench_camera(race, data, threads, snr, runner):
    run_lasso(
        race, f"lasso through the camera, {snr} dB", runner, *through_the_camera(data, snr), threads
    )
