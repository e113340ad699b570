import shutil
from dataclasses import replace

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference import optics as reference
from sparselens._cache import cached
from sparselens.optics import Camera, Objective


def test_the_reference_camera_matches_an_independent_computation():
    response = Camera.reference().response()
    own, light = response.matrix, response.blocks.sum()
    assert own.shape == (2704, 1600)
    shares = [own[:, 20 * 40 + 20].sum(), light / 1600, own.sum() / light]
    assert_allclose(shares, [0.978, 0.980, 0.946], atol=1e-3)
    values = np.linalg.svd(own, compute_uv=False)
    assert values[0] == pytest.approx(0.803, abs=1e-3)
    expected = [0.0709, 0.0276, 0.00993, 0.00250, 0.000436]
    assert_allclose(values[[1, 9, 29, 99, 299]] / values[0], expected, rtol=5e-3)
    counts = [np.sum(values > floor * values[0]) for floor in (1e-2, 1e-3, 1e-4)]
    assert_allclose(counts, [26, 174, 680], rtol=0.01)


def test_all_nine_blocks_match_brute_force(camera):
    expected, blocks = reference.blocks(camera, per_sample=16), camera.response().blocks
    for index in np.ndindex(3, 3):
        assert np.linalg.norm(blocks[index] - expected[index]) < 5e-3 * np.linalg.norm(
            blocks[index]
        )


def test_a_microscope_is_a_camera_far_from_its_lens(camera):
    # A slow objective has an even pupil, and a lens 30 km away is as good as telecentric.
    microscope = replace(camera, main_lens=None, objective=Objective(1, 0.03, 1.0, 200))
    distant = replace(camera, main_lens=sl.optics.MainLens(3e7, 1.8e6, 1e20))
    expected = distant.response().blocks
    assert_allclose(microscope.response().blocks, expected, atol=1e-3 * expected.max())


def test_a_fast_objective_keeps_the_light(camera):
    microscope = replace(camera, main_lens=None, objective=Objective(40, 1.2, 1.33, 200))
    assert 0.9 < microscope.response().blocks.sum() / 144 < 1


def test_forward_is_the_block_convolution_and_adjoint_its_transpose(camera, rng):
    response = camera.response()
    image, sensor = rng.random((36, 60)), rng.random((48, 80))
    assert_allclose(response.forward(image), reference.sensor_image(response.blocks, image))
    products = np.vdot(response.forward(image), sensor), np.vdot(image, response.adjoint(sensor))
    assert products[0] == pytest.approx(products[1], rel=1e-12)


def test_simulate_crops_centrally_and_adds_the_noise_asked_for(camera, photo):
    image = photo[:131, :127]
    clean = sl.simulate(image, camera=camera)
    assert_allclose(clean, camera.response().forward(image[5:125, 3:123]))
    noisy = sl.simulate(image, camera=camera, snr=30, seed=1)
    assert np.std(noisy - clean) / np.sqrt(np.mean(clean**2)) == pytest.approx(10**-1.5, rel=0.02)
    assert_array_equal(noisy, sl.simulate(image, camera=camera, snr=30, seed=1))
    assert not np.array_equal(noisy, sl.simulate(image, camera=camera, snr=30, seed=2))


def test_the_cache_is_reused_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSELENS_CACHE", str(tmp_path / "cache"))
    calls = []

    def fetch():
        def compute():
            calls.append(1)
            return {"a": np.arange(99.0)}

        assert_array_equal(cached("key", ("a",), compute)["a"], np.arange(99.0))
        return len(calls)

    assert [fetch(), fetch()] == [1, 1]
    (file,) = tmp_path.glob("cache/*/a.npy")
    file.write_bytes(file.read_bytes()[:200])
    assert [fetch(), fetch()] == [2, 2]
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file, so nothing can be stored")
    assert [fetch(), fetch()] == [3, 4]


def test_a_camera_file_as_windows_saves_it(camera, camera_file, tmp_path):
    text = camera_file.read_text().replace("\n", "\r\n").replace("= 12", "= 12.0  # µ")
    (tmp_path / "camera.toml").write_bytes(text.encode("utf-8-sig"))
    assert sl.io.read_camera(tmp_path / "camera.toml") == camera


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pitch_um", "pich_um", "lenslets.pich_um; did you mean pitch_um"),
        ("[sensor]", "[censor]", "censor; did you mean sensor"),
        ("wavelength_nm = 500", "", "missing key wavelength_nm"),
        ("wavelength_nm = 500", "wavelength_nm = 0.5", "wavelength_nm"),
        ("pixel_um = 3", "pixel_um = -3", "sensor.pixel_um"),
        ("pixel_um = 3", "pixel_um = '3'", "sensor.pixel_um"),
        ("pixel_um = 3", "pixel_um = nan", "sensor.pixel_um"),
        ("pixel_um = 3", "pixel_um = 3,5", "line 14"),
        ("pixel_um = 3", "pixel_um = 0.003", "sensor.pixel_um"),
        ("pixel_um = 3", "pixel_um = 300", "sensor.pixel_um"),
        ("= 12", "= 12.5", "samples_per_lenslet"),
        ("= 12", "= 5000", "samples_per_lenslet"),
        ("distance_mm = 500", "distance_mm = 20", "focus_distance_mm"),
        ("aperture_mm = 2.2", "aperture_mm = 2200", "aperture_mm"),
        ("0.68", "680", "lenslets.focal_length_mm"),
    ],
)
def test_a_bad_camera_file_names_the_key(camera_file, tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(camera_file.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"bad.toml: .*{message}"):
        sl.io.read_camera(tmp_path / "bad.toml")
