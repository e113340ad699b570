import io
import pickle

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from reference.quality import psnr, with_noise
from reference.reconstruct import correlate_directly, improve
from skimage import data, restoration
from sparselens.apps.restoration import denoise as denoising
from sparselens.io.models import shipped_file

SIGMA = 25 / 255


@pytest.fixture(scope="module")
def truth(photo):
    return photo[70:261, 150:355]


@pytest.fixture(scope="module")
def colour():
    return data.astronaut()[30:222, 130:322] / 255


@pytest.mark.parametrize("sigma", [5 / 255, SIGMA, 60 / 255])
def test_it_beats_the_classic_method_and_non_local_means(truth, sigma):
    noisy = with_noise(truth, sigma)
    default, classic = (psnr(truth, sl.denoise(noisy, sigma, method=m)) for m in (None, "ksvd"))
    means = psnr(truth, restoration.denoise_nl_means(noisy, 5, 6, 0.6 * sigma, sigma=sigma))
    assert default > classic + 0.3
    assert classic > means - 0.3
    assert sl.estimate_noise(noisy) == pytest.approx(sigma, rel=0.06)
    assert psnr(truth, sl.denoise(noisy)) > default - 0.1


@pytest.mark.parametrize("sigma", [1e-9, 1e-4, 1e-3, 4e-3])
def test_faint_noise_does_no_harm(truth, sigma):
    noisy = with_noise(truth, sigma)
    assert np.std(sl.denoise(noisy, sigma) - truth) < 1.02 * sigma + 1e-7


def test_clean_pictures_are_left_nearly_alone(truth):
    for picture in (truth, data.shepp_logan_phantom(), np.full((20, 20), 0.3)):
        assert np.std(sl.denoise(picture) - picture) < 0.005


def test_black_bars_do_not_hide_the_noise(truth):
    boxed = np.pad(with_noise(truth, 0.05).clip(0, 1), [(150, 150), (0, 0)])
    assert sl.estimate_noise(boxed) == pytest.approx(0.05, rel=0.12)


def test_clipped_noise_leaves_no_bias(truth):
    dark = np.clip(1.4 * truth - 0.1, 0.01, 0.99)
    saved = np.round(with_noise(dark, SIGMA).clip(0, 1) * 255).astype(np.uint8)
    result = sl.denoise(saved, SIGMA)
    lifted, left = (np.mean((x - dark)[dark < 0.03]) for x in (saved / 255, result))
    assert abs(left) < lifted / 2
    assert psnr(dark, result) > psnr(dark, sl.denoise(with_noise(dark, SIGMA), SIGMA)) - 0.7


def test_colour_beats_each_channel_alone(colour):
    noisy = with_noise(colour, SIGMA)
    alone = np.dstack([sl.denoise(noisy[..., c], SIGMA) for c in range(3)])
    assert psnr(colour, sl.denoise(noisy)) > psnr(colour, alone) + 1.2


def test_the_coarse_colour_noise_of_a_jpeg_is_removed(colour):
    file = io.BytesIO()
    Image.fromarray((with_noise(colour, 0.07).clip(0, 1) * 255).astype(np.uint8)).save(
        file, "JPEG", quality=92
    )
    noisy = np.asarray(Image.open(file))
    assert psnr(colour, sl.denoise(noisy)) > psnr(colour, noisy / 255) + 5


def test_tiles_leave_no_seams(truth, monkeypatch):
    noisy, calls = with_noise(np.tile(truth[:188, :204], (2, 2)), SIGMA), []
    whole = sl.denoise(noisy, SIGMA)
    monkeypatch.setattr(denoising, "_TILE", 128)
    tiled = sl.denoise(noisy, SIGMA, progress=lambda *counts: calls.append(counts))
    assert calls[-1] == (9, 9)
    assert np.abs(tiled - whole).max() < 0.02
    assert np.std(tiled - whole) < 5e-4


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3, 3), (7, 5), (9, 9, 1), (13, 11, 7)])
@pytest.mark.parametrize("method", ["default", "ksvd"])
def test_any_shape(rng, shape, method):
    noisy = rng.normal(0.5, 0.1, shape).astype(np.float32)
    for sigma in (None, 0.1):
        result = sl.denoise(noisy, sigma, method=method)
        assert (result.shape, result.dtype) == (shape, np.float32)
        assert result.std() <= noisy.std() + 1e-6


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (4096, 300), (1e12, 0)])
def test_units_do_not_matter(truth, gain, offset):
    noisy = with_noise(truth, SIGMA)
    assert_allclose(
        (sl.denoise(gain * noisy + offset) - offset) / gain, sl.denoise(noisy), atol=2e-3
    )


def test_threads_do_not_matter_and_the_input_is_kept(colour):
    noisy = np.asfortranarray(with_noise(colour, SIGMA), np.float32)
    noisy.flags.writeable = False
    assert_array_equal(sl.denoise(noisy, n_threads=1), sl.denoise(noisy, n_threads=3))


def test_no_data_stays_no_data_and_does_not_spread(truth):
    cube = truth[:64, :64, None] * np.linspace(0.5, 1, 8)
    noisy = with_noise(cube, 0.05)
    noisy[10:20, 30:50] = noisy[..., 3] = np.nan
    result = sl.denoise(noisy, 0.05)
    assert_array_equal(np.isnan(result), np.isnan(noisy))
    assert np.nanstd(result - cube) < 0.025


def test_the_quiet_bands_of_a_cube_do_not_take_noise_from_the_others(truth, rng):
    sigmas = np.geomspace(0.002, 0.1, 12)
    cube = truth[:80, :80, None] * 10 * sigmas
    result = sl.denoise(rng.normal(cube, sigmas))
    assert np.all(np.std(result - cube, axis=(0, 1)) < 0.5 * sigmas)


def test_a_users_dictionary_is_a_prior(photo, truth):
    model = sl.train_patches([photo[260:]], n_iter=5)
    noisy = with_noise(truth, SIGMA)
    assert psnr(truth, sl.denoise(noisy, model=model)) > psnr(truth, noisy) + 7
    with pytest.raises(ValueError, match="for the method ksvd, not default"):
        sl.denoise(noisy, model=model, method="default")


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((9, 9)), {"sigma": 25}, "fraction of full scale.*0.0980"),
        (np.ones((9, 9)), {"sigma": -1}, "sigma"),
        (np.ones((9, 9)), {"sigma": np.nan}, "sigma"),
        (np.ones((9, 9)), {"method": "magic"}, "magic.*ksvd"),
        (np.ones((9, 9)), {"passes": 0}, "passes"),
        (np.ones((9, 9)), {"model": sl.load(shipped_file("dlis"))}, "another job"),
        (np.full((9, 9), np.nan), {}, "NaN"),
        (np.full((9, 9, 9), np.nan), {}, "no observed"),
        (np.ones((9, 9), complex), {}, "complex"),
        (np.ones(9), {}, r"\(9,\)"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        sl.denoise(image, **options)


@pytest.mark.parametrize("features", [16, 48, 80, 144])
def test_a_prior_of_any_width_is_its_reference(rng, features):
    def weights(*shape):
        return (rng.standard_normal(shape) / shape[-2] ** 0.5 / 3).astype(np.float32)

    taps = (1, 2, 3, 3, features, features)
    prior = sl.SparsePrior(
        weights(1, 1, 49, features),
        weights(*taps),
        weights(1, 1, 2, features),
        weights(*taps),
        weights(1, 1, features, 16),
    )
    planes = rng.standard_normal((3, 27, 61), np.float32)
    expected = planes.copy()
    improve(prior, 0, 0, 0, expected, correlate_directly)
    prior.kernel.start(0, 27, 61).improve(*planes, 2)
    assert np.abs(planes - expected).max() < 1e-4
    assert np.array_equal(pickle.loads(pickle.dumps(prior)).analysis, prior.analysis)
