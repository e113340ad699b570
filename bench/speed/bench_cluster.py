"""Two worker processes of one thread, beside one. The client and the scheduler share the cores."""

import os

import numpy as np
import pytest
import zarr
from common import patch_dictionary, unit_patches
from distributed import Client
from inputs import collage, save_png
from reference.cluster import loopback_cluster
from report import AS_COMMAND
from sparselens import distributed


@pytest.fixture(scope="module", params=[1, 2])
def cluster(request):
    with loopback_cluster(request.param, nanny=True) as cluster:
        cluster.is_peer = request.param == 1
        yield cluster


@pytest.mark.parametrize("job", ["lasso", "learn_dictionary"])
def bench_arrays(race, data, cluster, tmp_path, job):
    signals = np.tile(unit_patches(data, "bsd68", 11, 40_000), (25, 1))
    stored = zarr.create_array(tmp_path / "signals.zarr", data=signals, chunks=(25_000, 64))
    os.sync()
    atoms = patch_dictionary(data, 11, 500)
    calls = {
        "lasso": lambda: distributed.lasso(stored, atoms, 0.1).compute(),
        "learn_dictionary": lambda: distributed.learn_dictionary(
            stored, 500, 0.1, n_iter=8, batch_size=200_000, init=atoms
        ),
    }
    with Client(cluster.address):
        distributed.lasso(stored, atoms, 0.1)[:50_000].compute()
        race(
            f"two workers: {job}",
            "one worker" if cluster.is_peer else "Python",
            calls[job],
            rounds=1,
        )


def bench_folder(race, data, cluster, tmp_path):
    photo, rng = collage(data, 720), np.random.default_rng(0)
    for number in range(80):
        save_png(tmp_path / "in" / f"{number}.png", rng.normal(photo, 0.05))
    command = f"sparselens denoise in -o out --scheduler {cluster.address}".split()
    runner = f"one worker{AS_COMMAND}" if cluster.is_peer else "command"
    race.process("two workers: denoise a folder", runner, command, tmp_path)
