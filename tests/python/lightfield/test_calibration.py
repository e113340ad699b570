import json
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.captures import raw_frame, white_frame
from reference.quality import psnr, with_noise
from sparselens.io import read_image, write_image
from sparselens.lightfield.noise import noise_law

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("hexagonal", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_grid_is_found(hexagonal, seed):
    rng = np.random.default_rng(seed)
    pitch, degrees = rng.uniform(7, 40), rng.uniform(-12, 12)
    fill = [0.45, 0.5, 0.12][seed % 3]
    frame, nearest = white_frame((430, 520), pitch, degrees, hexagonal, rng, fill=fill)
    frame.flat[rng.integers(frame.size, size=20)] = 30
    grid = sl.calibrate(frame)
    assert np.sqrt(np.mean(np.sum((grid.centres - nearest(grid.centres)) ** 2, axis=1))) < 0.02
    assert (grid.pitch, grid.rotation) == pytest.approx((pitch, degrees), abs=0.01)
    assert grid.hexagonal == hexagonal
    assert len(grid.centres) > 0.75 * frame.size / pitch**2
    if fill > 0.4:
        assert_allclose(sl.views(0.5 * frame, calibration=grid, count=3)[1, 1], 0.5, atol=0.08)


@pytest.mark.parametrize("kind", ["noise", "flat", "photograph", "stripes", "tiny"])
def test_a_frame_without_a_grid_is_refused(rng, photo, kind):
    stripes = np.tile(np.sin(np.arange(200) / 2), (200, 1)) + 2
    frames = {"noise": rng.random((200, 200)), "flat": np.ones((99, 99)), "photograph": photo}
    with pytest.raises(ValueError, match="no grid"):
        sl.calibrate((frames | {"stripes": stripes, "tiny": np.ones((3, 3))})[kind])


@pytest.fixture(scope="module")
def camera_file(camera_file):
    """With pixels that put its superpixels exactly 17 apart."""
    path = camera_file.with_name("seventeen.toml")
    path.write_text(camera_file.read_text().replace("pixel_um = 3", "pixel_um = 2.8837"))
    return path


@pytest.fixture(scope="module")
def camera(camera_file):
    return sl.io.read_camera(camera_file)


@pytest.fixture
def frames(camera, scene):
    lit = sl.simulate(np.ones((144, 168)), camera=camera)[16:-16, 16:-16]
    sensor = sl.simulate(scene, camera=camera, snr=50, photon_noise=True)
    return raw_frame(sensor, 16) * 0.9 + 0.02, raw_frame(lit, 16) * 0.9 + 0.02


def test_a_raw_frame_gives_the_picture(run, frames, scene, camera, camera_file):
    for name, frame in zip(("raw", "white", "dark"), (*frames, 0 * frames[0] + 0.02), strict=True):
        write_image(f"{name}.png", frame)
    grid = json.loads(run("calibrate white.png --dark dark.png -o grid.npz --json"))
    assert grid["pitch"] == pytest.approx(17, abs=0.01)
    assert_allclose(grid["centres"][0], [10.5, 13.5], atol=0.05)
    assert read_image("grid.grid.png").std() > 0.05
    run(f"reconstruct raw.png --calibration grid.npz --camera {camera_file} -o a.npy")
    run(f"reconstruct raw.png --white white.png --dark dark.png --camera {camera_file} -o b.png")
    one_value = scene.reshape(10, 12, 12, 12).mean(axis=(1, 3)).repeat(12, 0).repeat(12, 1)
    assert psnr(scene, np.load("a.npy")) > psnr(scene, one_value) + 6
    assert_allclose(read_image("b.png"), np.load("a.npy").clip(0), atol=1e-3)
    assert "17.00 pixels, but the camera's is 53.77" in run(
        "reconstruct raw.png --white white.png -o c.png", 1
    )
    write_image("cut.png", frames[0][1:])
    assert "(177, 212), but the white frame (178, 212)" in run(
        "views cut.png --white white.png -o c.png", 1
    )


def test_frames_in_different_units_are_refused(frames, camera):
    raw, white = ((frame * 40_000).astype(np.uint16) for frame in frames)
    with pytest.raises(ValueError, match="give the frames the same type"):
        sl.reconstruct(raw.astype(np.float32), camera=camera, white=white)
    with pytest.raises(ValueError, match="dark frame reaches 800"):
        sl.calibrate(white, np.full(white.shape, 800.0))


def test_bad_pixels_are_left_out(frames, scene, camera, rng):
    raw, white = (frame - 0.02 for frame in frames)
    clean = psnr(scene, sl.reconstruct(raw, camera=camera, white=white))
    hot, dead = rng.integers(raw.size, size=(2, 25))
    raw.flat[hot], raw.flat[dead], white.flat[dead] = 3, 0, 0
    assert psnr(scene, sl.reconstruct(raw, camera=camera, white=white)) > clean - 1


@pytest.mark.parametrize(
    ("dark", "note"),
    [
        (0.1, r"brighter than the data.*by 7\d%"),
        (0.03, r"by [23]\d%"),
        (None, "no dark frame.*0.02"),
    ],
)
def test_a_wrong_or_absent_dark_frame_is_fitted_and_reported(frames, scene, camera, dark, note):
    raw, white = frames
    right = sl.reconstruct(raw, camera=camera, white=white, dark=0 * raw + 0.02)
    with pytest.warns(sl.CaptureWarning, match=note):
        result = sl.reconstruct(raw, camera=camera, white=white, dark=dark and 0 * raw + dark)
    assert psnr(scene, result) > psnr(scene, right) - 1.5


def test_a_scene_out_of_focus_comes_back_smooth_and_not_wild(frames, scene, camera):
    sensor = sl.simulate(scene[None], camera=camera, depths=[-200_000], snr=50)
    result = sl.reconstruct(raw_frame(sensor, 16), camera=camera, white=frames[1] - 0.02)
    assert np.std(result - scene) < 0.8 * scene.std()


def test_the_noise_law_is_measured(rng):
    clean = rng.random((30, 30, 1)) * np.linspace(0, 1, 100)
    in_the_dark = 0.002 * rng.poisson(clean * (rng.random((30, 30, 1)) < 0.3) / 0.002)
    assert noise_law(in_the_dark, clean >= 0)[0] == pytest.approx(0.002, rel=0.3)
    noisy = with_noise(0.002 * rng.poisson(clean / 0.002), 0.01)
    assert noise_law(noisy, np.ones(clean.shape, bool)) == pytest.approx((0.002, 1e-4), rel=0.45)


def test_a_calibration_of_format_1_opens_whole():
    grid = sl.load(FIXTURES / "calibration-v1.npz")
    assert (grid.pitch, grid.rotation) == pytest.approx((7.3, 2), abs=0.05)
    assert grid.white.shape == grid.dark.shape == (48, 52)
