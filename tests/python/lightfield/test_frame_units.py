"""A frame gives the same result in its own units, whatever its type and its black level."""

from dataclasses import replace

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.captures import beads, raw_frame
from skimage import data
from sparselens.optics import Camera, Filters, Lenslets, Objective, Sensor

MICROSCOPE = Camera(593, 8, Lenslets(100, 2.5), Sensor(9), objective=Objective(60, 1.2, 1.35, 200))
FORMS = {
    "12 bits": (lambda counts: counts.astype(np.uint16) * 16 + 15, 16 / 65535),
    "tiny floats": (lambda counts: counts * np.float32(1e-6), 1e-6),
    "black level": (lambda counts: counts + 25.0, 1),
}
"""Other forms of 8-bit counts, and what one count then reads as. 255 becomes 4095 in 12 bits."""


def exposed(light, peak=230):
    return np.clip(np.rint(light * peak), 0, 255).astype(np.uint8)


def distance(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def raw_camera(camera):
    """Its superpixels lie exactly 17 pixels apart."""
    return replace(camera, sensor=Sensor(2.8837))


@pytest.fixture(scope="module")
def frames(raw_camera, scene):
    """A raw frame in which five pixels are saturated, and its white and dark frames."""
    lit = sl.simulate(np.ones((144, 168)), camera=raw_camera, snr=45)[16:-16, 16:-16]
    light = raw_frame(sl.simulate(scene, camera=raw_camera, snr=40, photon_noise=True), 16)
    raw = exposed(light, 255 / np.sort(light, None)[-5])
    return raw, exposed(raw_frame(lit, 16) / lit.max()), 0 * raw


@pytest.mark.parametrize("form", FORMS)
def test_raw_frames(frames, raw_camera, form):
    def results(raw, white, dark):
        grid = sl.calibrate(white, dark)
        found = sl.refocus(raw, calibration=grid, shifts=[-1, 0, 1])
        views = sl.views(raw, calibration=grid, count=17)
        picture = sl.reconstruct(raw, calibration=grid, camera=raw_camera)
        return grid.centres, views, found.stack, found.depth_map + 1, picture

    for result, expected in zip(
        results(*map(FORMS[form][0], frames)), results(*frames), strict=True
    ):
        assert distance(result, expected) < 1e-3


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("job", ["views", "refocus", "volume", "cube", "picture"])
def test_rectified_frames(camera, scene, rng, job, form):
    options, (convert, unit) = {"camera": camera}, FORMS[form]
    if job == "volume":
        scene, options = beads((3, 64, 64), 4, rng)[0], {"camera": MICROSCOPE, "depths": [-2, 0, 2]}
    elif job == "cube":
        scene = data.astronaut()[60:144, 180:264]
        options = {"camera": replace(camera, filters=Filters((450, 550, 650)))}
    light = sl.simulate(scene, snr=35, photon_noise=True, **options)
    counts = exposed(light / light.max())
    solve = {"views": sl.views, "refocus": lambda *a, **k: sl.refocus(*a, **k).stack}.get(
        job, sl.reconstruct
    )
    # A picture's black level is weighted down, not only subtracted, which changes its noise.
    # A cube's conjugate gradients stop early, where rounding still shows.
    most = {"picture": 1e-3 if form == "tiny floats" else 0.05, "cube": 0.01}.get(job, 1e-3)
    assert distance(solve(convert(counts), **options) / unit, 255 * solve(counts, **options)) < most


@pytest.mark.parametrize("photon_noise", [False, True])
def test_a_simulation_scales_with_its_object(camera, scene, photon_noise):
    options = {"camera": camera, "snr": 30, "photon_noise": photon_noise}
    counts = exposed(scene)
    expected = 255 * sl.simulate(counts, **options)
    assert_allclose(sl.simulate(counts * 1e-6, **options), expected * 1e-6, atol=1e-12)


def test_photon_noise_needs_its_level(run, camera_file, scene):
    np.save("scene.npy", scene)
    assert "needs snr" in run(
        f"simulate scene.npy --camera {camera_file} --photon-noise -o a.npy", 1
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_only_the_ratio_of_two_frames_shows_other_units(frames, unit):
    raw, white, dark = (unit * (frame + 0.5) for frame in frames)
    grid = sl.calibrate(white, dark)
    sl.views(raw, calibration=grid)
    for factor in (255, 1 / 65535):
        with pytest.raises(ValueError, match="give the frames the same type"):
            sl.views(raw * factor, calibration=grid)


def test_a_dark_frame_in_smaller_units_does_not_leave_the_black_level(frames):
    raw, white, dark = (frame + 20.0 for frame in frames)
    with pytest.warns(sl.CaptureWarning, match="in the units of the other frames"):
        found = sl.views(raw, white=white, dark=dark / 255)
    assert distance(found, sl.views(raw, white=white, dark=dark)) < 0.02
