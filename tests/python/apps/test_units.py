"""One picture gives one result, whatever its units and its black level."""

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.quality import with_noise
from skimage import data

BYTES = data.astronaut()[80:128, 200:248]
NOISY = np.uint8(with_noise(1.5 * BYTES - 60.0, 20).clip(0, 255))
MASK = np.random.default_rng(0).random((48, 48)) < 0.5
UNITS = {
    "12 bits": (np.uint16, 16, 0, 65535),
    "tiny floats": (np.float32, 1e-6 / 255, 0, 1),
    "black level": (np.uint16, 1, 2000, 65535),
    "signed counts": (np.int16, 4, -300, 1),
}
"""The type, the gain, the black level, and what the jobs divide that type by."""


def upscaling(method):
    def job(image):
        if method == "srcnn":
            pytest.importorskip("torch")
        return sl.upscale(image[:24, :24], 2, method=method)

    return job


JOBS = {
    "denoise": (NOISY, sl.denoise),
    "inpaint": (BYTES, lambda x: sl.inpaint(x, MASK)),
    "inpaint stars": (data.hubble_deep_field()[:48, :48, 0], lambda x: sl.inpaint(x, MASK)),
    "demosaic": (np.where(np.arange(48) % 2, *BYTES.T[:2]), lambda x: sl.demosaic(x, 2)),
    **{
        f"upscale {method}": (BYTES, upscaling(method))
        for method in ("default", "yang", "convolutional", "srcnn", "bicubic")
    },
}


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_one_result_in_any_units(name, units):
    (picture, job), (dtype, gain, black, top) = JOBS[name], UNITS[units]
    result = job((picture * float(gain) + black).astype(dtype))
    levels = (result * top - black) / gain - 255 * job(picture)
    # The greedy coder of this prior stops early, so even rounding sends it to other codes.
    assert np.std(levels) < 2 if "convolutional" in name else np.abs(levels).max() < 0.25


@pytest.mark.parametrize("options", [{"n_atoms": 8}, {"method": "srcnn", "n_iter": 10}])
def test_training_gives_one_model_in_any_units(options):
    if "method" in options:
        pytest.importorskip("torch")
    small = data.camera()[120:144, 220:244]
    plain, *others = (
        255 * sl.upscale(small, 2, model=sl.train_upscale([picture], 2, **options))
        for picture in (BYTES, BYTES * 1e-6 / 255, BYTES * np.uint16(16) + 2000)
    )
    for other in others:
        assert np.std(other - plain) < 0.25


@pytest.mark.parametrize("black", [0, 100])
@pytest.mark.parametrize("means", [(0.3, 2, 50), (0.05, 5, 50), (0.3,), (3, 8)])
def test_photon_counts_are_not_taken_for_clipping(rng, means, black):
    counts = rng.poisson(np.repeat(means, 64), (96, 64 * len(means)))
    result = 255 * sl.denoise(np.uint8(counts + black)) - black
    found, given = (x.reshape(96, -1, 64)[..., 8:-8].mean(axis=(0, 2)) for x in (result, counts))
    assert_allclose(found, given, rtol=0.02, atol=0.03)


def test_noise_that_a_sensor_clipped_leaves_no_bias(rng):
    truth = np.tile(np.repeat([140.0, 2000, 4055], 48), (64, 1))
    result = 65535 * sl.denoise(np.uint16(rng.normal(truth, 100).clip(100, 4095) + 0.5))
    # Clipping moves the two ends by 23 counts.
    assert_allclose(result[:, 8:40].mean(), 140, atol=6)
    assert_allclose(result[:, -40:-8].mean(), 4055, atol=6)
