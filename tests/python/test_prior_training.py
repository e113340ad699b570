import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from sparselens.inverse.exposure import measure_exposure
from sparselens.io.models import load_shipped

torch = pytest.importorskip("torch")


def test_the_trained_network_is_the_one_that_the_kernels_run(camera, scene):
    from sparselens.cnn.unrolled import DataStep, Unrolled

    response, truth, prior = camera.response(), scene[:, :120], load_shipped("prior")
    sensor = sl.simulate(truth, camera=camera, snr=45).astype(np.float32)
    exposure = measure_exposure(sensor, response.system, None, 0)
    filters = response.filters(exposure.level)
    noise = (sensor - response.forward(truth)).reshape(10, 16, 10, 16).swapaxes(1, 2)
    noise = np.moveaxis(noise.reshape(10, 10, -1) @ filters.projection, 2, 0)
    inputs = (torch.tensor(x[None] / exposure.contrast).float() for x in (truth[None], noise))
    network = Unrolled.from_prior(prior).eval()

    estimate = network(*inputs, DataStep(filters, 10))[0].detach().numpy()[0, 0] * exposure.contrast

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
