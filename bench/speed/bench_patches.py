"""8x8 patches at a stride of 1, in and out of a 440x440 picture."""

from functools import partial

import numpy as np
import pytest
import sparselens as sl
from common import held_out_objects
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose


def numpy_round_trip(image):
    side = len(image) - 7
    patches = sliding_window_view(image, (8, 8)).copy()
    sums = np.zeros_like(image)
    for i, j in np.ndindex(8, 8):
        sums[i : i + side, j : j + side] += patches[:, :, i, j]
    covers = np.convolve(np.ones(side), np.ones(8))
    return sums / np.outer(covers, covers)


@pytest.mark.parametrize("runner", ["sparselens", "NumPy"])
def bench_round_trip(race, data, threads, runner):
    image = held_out_objects(data)[0]
    ours = partial(sl.map_patches, np.asarray, image, 8, n_threads=threads)
    call = ours if runner == "sparselens" else partial(numpy_round_trip, image)
    assert_allclose(race("patches, out and back", runner, call, rounds=5), image)
