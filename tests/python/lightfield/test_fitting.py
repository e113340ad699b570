"""Pictures from cameras that differ from their drawings, made by a simulator that is not ours."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.instruments import Built, Errors, exposed, uneven_gain
from reference.quality import psnr
from scipy import ndimage
from sparselens.io import read_image, write_image
from sparselens.optics import Aberration, Filters

FIXTURES = Path(__file__).parents[2] / "fixtures"
ERRORS = Errors(aperture=1.03, distance=0.98, defocus=0.1, spherical=-0.1, crosstalk=0.35)
INNER = np.s_[12:-12, 12:-12]


def one_value(picture):
    rows, columns = (n // 12 for n in picture.shape)
    return picture.reshape(rows, 12, columns, 12).mean(axis=(1, 3)).repeat(12, 0).repeat(12, 1)


def gain(truth, picture):
    """In dB, over the true mean of each lenslet."""
    return psnr(truth[INNER], picture[INNER]) - psnr(truth[INNER], one_value(truth)[INNER])


@pytest.fixture(scope="module")
def scenes(photo):
    """Each has a margin of two lenslets, which the frame does not show. The last is white."""
    return np.array([photo[60:288, 140:368], photo[250:478, 180:408], np.ones((228, 228))])


@pytest.fixture(scope="module")
def truths(scenes):
    return scenes[:2, 24:-24, 24:-24]


@pytest.fixture(scope="module")
def light(camera, scenes):
    frames = Built(camera, ERRORS).raw(scenes[:, None])
    return frames * uneven_gain(frames.shape[1:], np.random.default_rng(0)) / frames.max()


def test_a_raw_frame_is_fitted_and_more_light_is_never_worse(camera, light, truths, rng):
    white, gains = exposed(light[2], 3e6, rng), []
    for electrons in (3e3, 3e4, 3e6):
        picture = sl.reconstruct(exposed(light[0], electrons, rng), camera=camera, white=white)
        gains.append(gain(truths[0], picture))
    assert gains[0] < gains[1] < gains[2]
    assert gains[1] > 4


def test_calibrate_saves_the_fit_for_later_frames(
    run, camera_file, light, truths, rng, monkeypatch
):
    for name, frame in zip(("first", "later", "white"), light, strict=True):
        write_image(f"{name}.png", 0.9 * exposed(frame, 1e6, rng))
    assert "--sample" in run(f"calibrate white.png --camera {camera_file} -o fit.npz")
    command = f"calibrate white.png --camera {camera_file} --sample first.png -o fit.npz"
    facts = json.loads(run(f"{command} --json"))
    drawn, fitted = facts["drawn"], facts["fitted"]
    disc = np.prod([fitted[key] / drawn[key] for key in ("aperture_mm", "distance_mm")])
    assert disc == pytest.approx(ERRORS.aperture * ERRORS.distance, abs=0.01)
    assert fitted["defocus_waves"] == pytest.approx(ERRORS.defocus, abs=0.05)
    assert facts["unexplained"] < 0.01
    assert "drawn    fitted" in run(command)
    assert read_image("fit.grid.png").std() > 0.05

    monkeypatch.setattr("sparselens.lightfield.picture.fit_to_picture", None)
    run("reconstruct later.png --calibration fit.npz -o later.npy")
    assert gain(truths[1], np.load("later.npy")) > 2


@pytest.mark.parametrize(
    "error",
    [
        lambda x: ndimage.shift(x, 0.1, mode="nearest"),
        lambda x: x + 0.02 * x.max(),
        lambda x: ndimage.gaussian_filter(x, 0.35),
    ],
    ids=["shifted", "lifted", "blurred"],
)
def test_a_small_error_of_a_rectified_sensor_costs_little(camera, truths, error):
    sensor = sl.simulate(truths[0], camera=camera, snr=60)
    right, found = (sl.reconstruct(x, camera=camera) for x in (sensor, error(sensor)))
    assert psnr(truths[0], found) > psnr(truths[0], right) - 4


@pytest.mark.parametrize("seed", range(4))
def test_a_frame_that_the_drawing_explains_is_not_fitted(camera, photo, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    top, left = rng.integers(300, size=2)
    picture = photo[top : top + 180, left : left + 204]
    sensor = sl.simulate(picture, camera=camera, snr=rng.uniform(25, 65), seed=seed)
    monkeypatch.setattr("sparselens.lightfield.instrument.fit_white", None)
    assert gain(picture, sl.reconstruct(sensor, camera=camera)) > 0


@pytest.mark.parametrize("snr", [15, 40])
def test_neither_a_bright_sky_nor_noise_passes_for_a_fault(camera, truths, snr, monkeypatch):
    picture = np.linspace(0.9, 0.05, 180)[:, None] + 0.05 * truths[0]
    sensor = sl.simulate(picture, camera=camera, snr=snr)
    monkeypatch.setattr("sparselens.lightfield.instrument.fit_white", None)
    assert psnr(picture, sl.reconstruct(sensor, camera=camera)) > 30


@pytest.mark.parametrize("kind", ["empty", "even", "noise", "dim"])
def test_a_frame_that_says_nothing_keeps_the_drawing(camera, truths, rng, kind):
    frame = {
        "empty": np.zeros((160, 160)),
        "even": sl.simulate(np.ones((120, 120)), camera=camera, snr=40),
        "noise": rng.normal(0, 1, (160, 160)),
        "dim": sl.simulate(truths[0], camera=camera, snr=-5),
    }[kind]
    assert sl.calibrate(camera=camera, sample=frame).fit.camera == camera
    assert np.isfinite(sl.reconstruct(frame, camera=camera)).all()


@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_a_camera_file_that_no_small_change_fits_is_refused(camera, truths, factor):
    sensor = sl.simulate(truths[0], camera=camera.opened(factor), snr=50)
    with pytest.raises(ValueError, match=r"aperture_mm = [\d.]+ where the file has 2\.2") as error:
        sl.reconstruct(sensor, camera=camera)
    assert int(re.search(r"(\d+)% as wide", str(error.value))[1]) == pytest.approx(
        100 * factor, abs=3
    )


@pytest.mark.parametrize("snr", [10, 20, 30])
def test_noise_does_not_hide_a_wrong_aperture(camera, truths, snr):
    built = camera.opened(1.03)
    sensor = sl.simulate(truths[0], camera=built, snr=snr)
    right, fitted = (psnr(truths[0], sl.reconstruct(sensor, camera=c)) for c in (built, camera))
    assert fitted > right - 1


def test_frames_that_are_off_their_grid_or_saturated_are_refused(camera, light, truths, rng):
    sensor = sl.simulate(truths[0], camera=camera, snr=50)
    with pytest.raises(ValueError, match="begins at the corner of a superpixel"):
        sl.reconstruct(np.roll(sensor, (5, 4), (0, 1)), camera=camera)
    raw, _, white = exposed(light, 1e5, rng)
    with pytest.raises(ValueError, match="Has the sensor moved"), pytest.warns(sl.CaptureWarning):
        sl.reconstruct(np.roll(raw, (6, 5), (0, 1)), camera=camera, white=white)
    with pytest.raises(ValueError, match="of the white frame's pixels are saturated"):
        sl.reconstruct(raw, camera=camera, white=np.minimum(1.2 * white, 1))


def test_bad_pixels_of_a_rectified_frame_are_left_out(camera, truths, rng):
    sensor = sl.simulate(truths[0], camera=camera, snr=45)
    clean = psnr(truths[0], sl.reconstruct(sensor, camera=camera))
    hot = sensor.copy()
    hot.flat[rng.integers(hot.size, size=10)] = 1.5 * hot.max()
    for frame in (hot, np.minimum(sensor, np.percentile(sensor, 98))):
        assert psnr(truths[0], sl.reconstruct(frame, camera=camera)) > clean - 1.5


def test_neither_a_dark_file_nor_another_instrument_fixes_the_optics(
    run, camera, camera_file, truths, rng
):
    built = camera.opened(1.05)
    sensor = sl.simulate(truths[0], camera=built, snr=45)
    right = psnr(truths[0], sl.reconstruct(sensor, camera=built))
    write_image("in/a_dark.npy", rng.normal(0.01, 0.001, sensor.shape))
    write_image("in/b.npy", sensor)
    run(f"reconstruct in --camera {camera_file} -o out")
    assert psnr(truths[0], np.load("out/b.npy")) > right - 1
    other = sl.simulate(truths[1], camera=camera.opened(0.92), snr=45)
    for sample in (np.load("in/a_dark.npy"), other):
        calibration = sl.calibrate(camera=camera, sample=sample)
        assert psnr(truths[0], sl.reconstruct(sensor, calibration=calibration)) > right - 1


def test_a_stated_aberration_is_the_one_that_is_built(camera, scenes):
    stated = replace(
        camera,
        sensor=replace(camera.sensor, distance_mm=0.7),
        aberration=Aberration(defocus_waves=0.15, spherical_waves=-0.2),
    )
    errors = Errors(distance=0.7 / 0.68, defocus=0.15, spherical=-0.2)
    (built,) = Built(camera, errors).rectified(scenes[:1, None])
    with_keys, without = (
        np.std(sl.simulate(scenes[:1], camera=one, depths=[0]) - built) for one in (stated, camera)
    )
    assert with_keys < 0.25 * without


def test_each_region_of_a_deep_scene_is_in_focus(camera, rng):
    texture = ndimage.gaussian_filter(rng.standard_normal((288, 336)), 4)
    picture, is_near = 0.5 + 0.15 * texture / texture.std(), np.arange(336) < 168
    depths = [camera.depth_of(blur) for blur in (-0.7, 0.6)]
    layers = np.array([[picture * is_near, picture * ~is_near]])
    (frame,) = Built(camera, Errors(), cells=9).rectified(layers, depths, margin=2)
    found, truth = sl.reconstruct(exposed(frame, 3e4, rng), camera=camera), picture[24:-24, 24:-24]
    for half in (np.s_[:, :120], np.s_[:, -120:]):
        assert gain(truth[half], found[half]) > 2


def test_a_cube_is_fitted_too(camera, truths):
    drawn = replace(camera, filters=Filters((470, 540, 620)))
    cube = np.dstack([truths[0], truths[0] ** 2, 1 - truths[0] / 2])
    right, wrong = (
        sl.reconstruct(sl.simulate(cube, camera=one, snr=40), camera=drawn)
        for one in (drawn, drawn.opened(1.04))
    )
    assert psnr(cube[INNER], wrong[INNER]) > psnr(cube[INNER], right[INNER]) - 1


def test_a_fitted_calibration_of_format_1_opens_whole(camera):
    calibration = sl.load(FIXTURES / "fitted-calibration-v1.npz")
    assert calibration.is_rectified
    assert calibration.fit.drawn == camera
    assert calibration.fit.camera.main_lens.aperture_mm == pytest.approx(2.2 * 1.03, rel=0.02)
    assert_allclose(calibration.fit.measured, calibration.fit.model, atol=0.05)
