"""Denoising beside bm3d, and the other jobs on pictures, which have no peer of like quality."""

from functools import partial

import numpy as np
import pytest
import sparselens as sl
from common import bm3d_call, pictures
from reference.quality import with_noise


@pytest.mark.parametrize("runner", ["sparselens", "bm3d"])
@pytest.mark.parametrize("image", [0, 9])
def bench_denoise(race, data, threads, image, runner):
    noisy = with_noise(pictures(data, "set12")[image], 25 / 255).astype(np.float32)
    group = f"denoise {len(noisy)}x{len(noisy)}"
    if runner == "bm3d":
        race(group, runner, bm3d_call(noisy, 25 / 255, threads), rounds=1)
    else:
        race(group, runner, partial(sl.denoise, noisy, 25 / 255, n_threads=threads), rounds=5)


JOBS = {
    "inpaint": lambda x: sl.inpaint(x, np.random.default_rng(0).random(x.shape) < 0.5),
    "deblur": partial(sl.deblur, kernel=np.ones((9, 9))),
    "compress": partial(sl.compress, bpp=0.5),
    "upscale": partial(sl.upscale, scale=3),
    "enhance": sl.enhance,
    "demosaic": sl.demosaic,
}


@pytest.mark.parametrize("job", JOBS)
def bench_job(race, data, threads, job):
    image = pictures(data, "set12")[9].astype(np.float32)
    race(f"{job} 512x512", "sparselens", partial(JOBS[job], image), rounds=2)
