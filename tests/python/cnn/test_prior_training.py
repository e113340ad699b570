import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.quality import with_noise
from skimage import data
from sparselens.inverse.priors.network import NetworkPrior
from sparselens.io.models import shipped_file
from sparselens.lightfield.flat.filters import filters_of
from sparselens.lightfield.flat.snr import measure_levels
from sparselens.lightfield.flat.system import system_of

torch = pytest.importorskip("torch")


def test_the_trained_network_is_the_one_that_the_kernels_run(camera, scene):
    from sparselens.cnn.unrolled import Unrolled
    from sparselens.lightfield.flat.training import LensletStep, Wiener

    response, truth, prior = camera.response(), scene[:, :120], sl.load(shipped_file("prior"))
    sensor = sl.simulate(truth, camera=camera, snr=45).astype(np.float32)
    exposure = measure_levels(sensor, system_of(response), None, 0)
    filters = filters_of(response, exposure.level)
    noise = (sensor - response.forward(truth)).reshape(10, 16, 10, 16).swapaxes(1, 2)
    noise = np.moveaxis(noise.reshape(10, 10, -1) @ filters.projection, 2, 0)
    inputs = (torch.tensor(x[None] / exposure.contrast).float() for x in (truth[None], noise))
    network = Unrolled(prior, prior.n_heads).eval()

    estimate = (
        network(LensletStep(Wiener(filters, 10), *inputs)).detach().numpy()[0, 0]
        * exposure.contrast
    )

    result = sl.reconstruct(sensor, camera=camera)
    assert np.std(estimate - result) < 0.05 * np.std(result - truth)
    for name, weights in vars(network.to_prior()).items():
        if name not in ("history", "about"):
            assert_allclose(weights, getattr(prior, name))


def test_training_from_scratch_learns_and_resumes(camera, photo):
    options = {"camera": camera, "method": "default", "n_iter": 60, "from_scratch": True}
    snapshots = {}

    def keep(done, snapshot):
        if done == 57:
            snapshots["part"] = snapshot()

    prior = sl.train_plenoptic([photo], callback=keep, **options)
    gains = prior.history["gain_db"]
    assert gains[-15:].mean() > gains[:15].mean() + 0.3
    resumed = sl.train_plenoptic([photo], resume=snapshots["part"], **options)
    assert_allclose(resumed.history["gain_db"], gains, atol=0.1)


def test_the_denoiser_is_the_one_that_the_kernels_run(photo, rng):
    from sparselens.cnn.tasks import WhiteNoiseStep
    from sparselens.cnn.unrolled import Unrolled

    prior, guide = sl.load(shipped_file("prior")), 10 * photo[100:150, 200:250].astype(np.float32)
    noisy = rng.normal(guide / 3).astype(np.float32)
    for hint in (None, guide):
        clean = NetworkPrior(prior).denoise_plane(noisy, hint)
        planes = [torch.tensor(x)[None, None] for x in (noisy, hint) if x is not None]
        expected = Unrolled(prior, 3).eval()(WhiteNoiseStep(*planes))
        assert_allclose(clean, expected.detach()[0, 0], atol=2e-3)


def test_tuning_on_ones_own_pictures_keeps_every_job(camera, scene, monkeypatch):
    monkeypatch.setattr(
        "sparselens.lightfield.flat.training.assorted_responses", lambda: [(camera.response(), 1)]
    )
    tuned = sl.train_patches([data.coffee()[::2, ::2]], method="default", n_iter=5)
    assert tuned.n_heads == 3
    assert tuned.history["gain_db"].min() > 0
    assert not np.array_equal(tuned.readout[2], sl.load(shipped_file("prior")).readout[2])
    assert np.std(sl.denoise(with_noise(scene, 0.1), model=tuned) - scene) < 0.04
