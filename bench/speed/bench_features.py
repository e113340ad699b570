"""Multipath features, beside the same with SPAMS's OMP and NumPy's patches."""

from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from common import spams_omp
from numpy.lib.stride_tricks import sliding_window_view
from sparselens.apps.classification import prepared
from sparselens.io.images import images_in
from sparselens.learn import hierarchy


def numpy_patches(maps, size, stride, n_threads):
    starts = [np.unique([*range(0, n - size, stride), n - size]) for n in maps.shape[:2]]
    windows = np.moveaxis(sliding_window_view(np.atleast_3d(maps), (size, size), (0, 1)), 2, 4)
    return windows[np.ix_(*starts)].reshape(len(starts[0]) * len(starts[1]), -1)


@pytest.mark.parametrize("runner", ["sparselens", "SPAMS with NumPy"])
def bench_extraction(race, data, threads, runner, monkeypatch):
    files = [images_in(folder)[0] for folder in sorted(Path(data, "classes").iterdir())]
    images = [prepared(sl.io.read_image(file), "") for file in files]
    features = hierarchy.Hierarchy.learned(images, hierarchy.PATHS, 0, threads)
    if runner != "sparselens":
        monkeypatch.setattr(hierarchy, "extract_patches", numpy_patches)
        features.code = lambda k, rows, layer: (
            spams_omp(rows, features.dictionaries[k], layer.n_nonzero, threads).T
        )
    race(
        "multipath features, a picture",
        runner,
        lambda: list(map(features.describe, images)),
        len(images),
    )
