"""On a picture of 440x440: its 8x8 patches, out and back, and the stages of the prior."""

from functools import partial

import numpy as np
import pytest
import sparselens as sl
from common import held_out_objects
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from reference.quality import with_noise
from sparselens.io.models import shipped_file
from twin import prior_kernel


def numpy_round_trip(image):
    side = len(image) - 7
    patches = sliding_window_view(image, (8, 8)).copy()
    sums = np.zeros_like(image)
    for i, j in np.ndindex(8, 8):
        sums[i : i + side, j : j + side] += patches[:, :, i, j]
    covers = np.convolve(np.ones(side), np.ones(8))
    return sums / np.outer(covers, covers)


@pytest.mark.parametrize("runner", ["Python", "NumPy"])
def bench_round_trip(race, data, threads, runner):
    image = held_out_objects(data)[0]
    ours = partial(sl.map_patches, np.asarray, image, 8, n_threads=threads)
    call = ours if runner == "Python" else partial(numpy_round_trip, image)
    assert_allclose(race("patches, out and back", runner, call, rounds=5), image)
    if runner == "Python":
        race.native("patches, out and back", "patches", [image], [], rounds=5)


@pytest.mark.parametrize("runner", ["Python", "NumPy"])
def bench_prior(race, data, threads, runner):
    noisy = with_noise(held_out_objects(data)[0], 0.1).astype(np.float32) / np.float32(0.1)
    prior, group = sl.load(shipped_file("prior")), "the prior's stages"
    kernel = prior.kernel if runner == "Python" else prior_kernel(prior)

    def stages():
        estimate, zeros, run = noisy.copy(), 0 * noisy, kernel.start(1, *noisy.shape)
        for _ in range(kernel.stages):
            run.improve(estimate, zeros, zeros, threads)

    race(group, runner, stages, rounds=10)
    if runner == "Python":
        weights = prior.embedding, prior.analysis, prior.thresholds, prior.synthesis, prior.readout
        race.native(group, "prior", [noisy, *weights], prior.thresholds.shape[:3], rounds=10)
