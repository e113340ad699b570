"""The default method at 60 dB, once its filters are in the cache."""

import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest
import sparselens as sl
from common import bm3d_call, held_out_objects
from numpy.testing import assert_allclose
from reference import reconstruct as reference
from sparselens.io.models import load_shipped

NUMPY = {
    "NumPy, direct": reference.correlate_directly,
    "NumPy, Winograd": reference.correlate_by_winograd,
}


@cache
def sensor_of(data, lenslets):
    scene = np.pad(held_out_objects(data)[0], (0, 40 * lenslets), "symmetric")
    return sl.simulate(scene[: 40 * lenslets, : 40 * lenslets].astype(np.float32), snr=60)


@pytest.mark.parametrize("runner", ["sparselens", *NUMPY])
@pytest.mark.parametrize("lenslets", [4, 11, 35])
def bench_function(race, data, threads, lenslets, runner):
    sensor = sensor_of(data, lenslets)
    call = partial(sl.reconstruct, sensor, n_threads=threads)
    expected = call()
    if runner in NUMPY:
        response = sl.optics.Camera.reference().response()
        call = partial(
            reference.reconstruct, sensor, response, load_shipped("prior"), NUMPY[runner]
        )
    result = race(
        f"sl.reconstruct, {lenslets}x{lenslets} lenslets", runner, call, rounds=110 // lenslets
    )
    assert_allclose(result, expected, atol=5e-3)


@pytest.mark.parametrize("runner", ["sparselens", "one bm3d call"])
def bench_command(race, data, threads, tmp_path, runner):
    if runner == "sparselens":
        sl.io.write_image(tmp_path / "sensor.png", sensor_of(data, 11))
        arguments = f"-m sparselens reconstruct sensor.png -o out.png --threads {threads}".split()
        call = partial(subprocess.run, [sys.executable, *arguments], cwd=tmp_path, check=True)
    else:
        noisy = np.random.default_rng(0).normal(held_out_objects(data)[0], 0.1)
        call = bm3d_call(noisy, 0.1, threads)
    race(
        "the reconstruct command, 440x440", runner, call, rounds=5 if runner == "sparselens" else 1
    )
