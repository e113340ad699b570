"""Ten iterations of ADMM, and one stage of the shipped x3 model, beside the same in NumPy."""

import numpy as np
import pytest
import sparselens as sl
from common import pictures, unit_patches
from numpy.testing import assert_allclose
from reference.coupled import Admm, anchored
from sparselens.io.models import shipped_file
from sparselens.learn.coupled_model import unit_rows


@pytest.mark.parametrize("runner", ["Python", "NumPy"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("size", "n_atoms"), [(5, 64), (8, 256), (8, 512)])
def bench_learning(race, data, threads, size, n_atoms, dtype, runner):
    high = unit_patches(data, "train400", size, 20_000).astype(dtype)
    low = high[:, ::4].copy()
    start = low[:n_atoms], high[:n_atoms]

    def ours():
        return sl.learn_coupled(low, high, n_atoms, 0.1, n_iter=10, init=start).high

    def numpy():
        admm = Admm(low, high, *start, 0.1)
        for _ in range(10):
            admm.step()
        return admm.dh

    group = f"coupled learning {low.shape[1]}+{size**2}x{n_atoms} {dtype}"
    race(group, runner, ours if runner == "Python" else numpy, rounds=2)
    if runner == "Python":
        race.native(group, "coupled", [low, high, *start], [10], rounds=2)


@pytest.mark.parametrize("runner", ["Python", "NumPy"])
def bench_applying(race, data, threads, runner):
    model = sl.load(shipped_file("upscale3"))
    rows = sl.extract_patches(pictures(data, "set12")[9].astype(np.float32), 17, 2)
    call = model.apply if runner == "Python" else lambda rows: anchored(model, rows)
    result = race("anchored regression, x3", runner, lambda: call(rows), len(rows), rounds=5)
    if runner == "Python":
        regressors = model.regressors[0] / model.spreads[0, :, None]
        arrays = [
            rows,
            model.projection[0],
            unit_rows(model.low[0]),
            regressors,
            model.synthesis[0],
        ]
        race.native(
            "anchored regression, x3", "anchored", arrays, [model.about["n_anchors"]], len(rows)
        )
    assert_allclose(np.median(np.abs(result - model.apply(rows))), 0, atol=1e-5)
