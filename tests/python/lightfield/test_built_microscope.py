"""Volumes from a microscope that differs from its drawing, by a simulator that is not ours."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
import tifffile
from reference.captures import beads, white_frame
from reference.instruments import Built, Errors, exposed, specimen
from reference.quality import focal_share, lattice, snr_at_best_scale
from sparselens.io.volumes import read_volume, write_volume
from sparselens.lightfield.volume.likelihood import Likelihood, Views
from sparselens.optics import Camera, Lenslets, Objective, Sensor

SCOPE = Camera(
    520, 6, Lenslets(125, 2.5), Sensor(125 / 11), objective=Objective(20, 0.5, 1.33, 200)
)
DRY = """wavelength_nm = 520
samples_per_lenslet = 6
lenslets = {pitch_um = 125, focal_length_mm = 2.5}
sensor = {pixel_um = 11.36}
[objective]
magnification = 20
numerical_aperture = 0.5
immersion_index = 1.0
tube_lens_mm = 200
"""
DEPTHS = np.arange(-24.0, 25, 6)
ERRORS = Errors(aperture=0.97, distance=1.03, spherical=0.5, crosstalk=0.4)


@pytest.fixture(scope="module")
def capture():
    """A frame with haze, and its volume, which goes on beside the frame and beyond the depths."""
    rng, depths = np.random.default_rng(1), np.arange(-36.0, 37, 6)
    whole = specimen("nuclei", (len(depths), 180, 180), (6, *[SCOPE.sample_um] * 2), rng)
    whole = np.maximum(whole, whole[::-1, ::-1, ::-1].swapaxes(1, 2))
    light, haze = Built(SCOPE, ERRORS, cells=9).rectified(
        np.array([whole, 0 * whole + 1]), depths, 3
    )
    frame = light / light.mean() + 0.3 * haze / haze.mean()
    return exposed(frame, 500, rng), whole[2:-2, 18:-18, 18:-18]


def test_the_volume_has_no_lattice_and_beats_richardson_lucy(capture):
    frame, truth = capture
    passes, options = [], {"camera": SCOPE, "depths": DEPTHS}
    volume = sl.reconstruct(frame, progress=lambda *counts: passes.append(counts), **options)
    standard = sl.reconstruct(frame, method="richardson-lucy", **options)
    assert volume.shape == truth.shape
    assert snr_at_best_scale(truth, volume) > max(6, snr_at_best_scale(truth, standard) + 2)
    assert lattice(volume, 6) < 2 * lattice(truth, 6)
    assert 0.75 < focal_share(volume, DEPTHS) < 1.4
    assert np.median(volume) < 0.2 * volume.mean(), "the haze must be left out"
    assert passes[-1] == (len(passes), len(passes))


def test_the_aberration_is_found_in_one_frame(capture):
    fitted = sl.calibrate(camera=SCOPE, sample=capture[0]).fit.camera
    assert fitted.aberration.spherical_waves == pytest.approx(ERRORS.spherical, abs=0.25)


def test_without_depths_it_says_where_the_light_is(rng, monkeypatch):
    # Rays show that it is deep, which spares it the models of each depth.
    monkeypatch.setattr("sparselens.lightfield.flat.depth_map._model", None)
    volume = beads((2, 120, 120), 25, rng)[0]
    frame = sl.simulate(volume, camera=SCOPE, depths=[30, 50], snr=25, photon_noise=True)
    with pytest.warns(sl.CaptureWarning, match="--depths") as notes:
        picture = sl.reconstruct(frame, camera=SCOPE)
    first, last = map(float, re.search(r"--depths=(.+?):(.+?):", str(notes[0].message)).groups())
    assert 10 <= first <= 30
    assert 50 <= last <= 75
    assert snr_at_best_scale(volume.sum(axis=0), picture) > 4


def test_beads_keep_their_light_and_need_no_fit(rng, monkeypatch):
    volume = beads((len(DEPTHS), 120, 120), 25, rng)[0]
    frame = sl.simulate(volume, camera=SCOPE, depths=DEPTHS, snr=20, photon_noise=True)
    monkeypatch.setattr("sparselens.lightfield.stack.fit_to_stack", None)
    found = sl.reconstruct(frame, camera=SCOPE, depths=DEPTHS)
    assert found.sum() == pytest.approx(volume.sum(), rel=0.05)
    assert snr_at_best_scale(volume, found) > 6


def test_small_nuclei_gain_from_a_finer_grid(rng, monkeypatch):
    volume = specimen("nuclei", (len(DEPTHS), 120, 120), (5, 1.6, 1.6), rng)
    frame = sl.simulate(volume, camera=SCOPE, depths=DEPTHS, snr=25, photon_noise=True)
    found = sl.reconstruct(frame, camera=SCOPE, depths=DEPTHS)
    monkeypatch.setattr("sparselens.lightfield.volume.recover._ROUGH", np.inf)
    coarse = sl.reconstruct(frame, camera=SCOPE, depths=DEPTHS)
    assert snr_at_best_scale(volume, found) > snr_at_best_scale(volume, coarse) + 0.5


def test_few_photons_do_not_pass_for_an_error_of_the_model(rng):
    white = np.ones((49, 1, 1), np.float32)
    misfits = []
    for _ in range(40):
        counts = np.float32(rng.poisson(1.0, (49, 20, 20)))
        likelihood = Likelihood(Views(counts, np.ones_like(counts), white, white, 1, 0, 1, True))
        likelihood.expected[:] = 1
        misfits.append(likelihood.misfit())
    assert np.mean([one.distrust > 0.1 for one in misfits]) <= 0.1
    likelihood.expected[:] = 1.3
    assert likelihood.misfit().distrust > 0.9


def test_depth_is_measured_in_the_specimen(run, rng):
    Path("dry.toml").write_text(DRY)
    Path("water.toml").write_text(DRY + "sample_index = 1.33")
    plane = beads((1, 120, 120), 9, rng)[0]
    (frame,) = Built(sl.io.read_camera("water.toml"), Errors(), cells=11).rectified(
        plane[None], [50]
    )
    np.save("frame.npy", exposed(frame / frame.mean(), 300, rng))
    for job in ("reconstruct", "refocus"):
        assert "sample_index" in run(
            f"{job} frame.npy --camera dry.toml --depths=20:70:5 -o v.tif", 1
        )
    run("reconstruct frame.npy --camera water.toml --depths=20:70:5 -o v.tif")
    assert 20 + 5 * tifffile.imread("v.tif").max(axis=(1, 2)).argmax() == 50

    run("show volume v.tif -o v.png")
    assert np.ptp(sl.io.read_image("v.png")[..., :3], axis=2).max() > 0.5
    assert "3 planes" in run("show volume v.tif --depths=0:2:1 -o v.png", 1)
    assert "a volume is" in run("show volume frame.npy -o v.png", 1)


@pytest.mark.parametrize("kind", ["empty", "noise", "even"])
def test_a_frame_that_says_nothing_keeps_the_drawing(rng, kind):
    even = sl.simulate(np.ones((1, 120, 120)), camera=SCOPE, depths=[0], snr=30)[44:-44, 44:-44]
    frame = {"empty": 0 * even, "noise": rng.normal(0, 1, even.shape), "even": even}[kind]
    assert sl.calibrate(camera=SCOPE, sample=frame).fit.camera == SCOPE
    volume = sl.reconstruct(frame, camera=SCOPE, depths=DEPTHS)
    assert np.isfinite(volume).all()
    assert volume.min() >= 0


@pytest.mark.parametrize("depths", [[-4, -2, 0], [8, 6, 4, 2], [5]])
def test_a_stack_keeps_its_depths(tmp_path, depths):
    write_volume(tmp_path / "v.tif", np.ones((len(depths), 5, 6)), (2, 0.5), np.array(depths))
    volume = read_volume(tmp_path / "v.tif")
    assert (volume.depths_um.tolist(), volume.side_um) == (depths, 0.5)


def test_refocusing_keeps_small_bright_objects(rng):
    volume, places = beads((2, 144, 144), 4, rng)
    frame = sl.simulate(volume, camera=SCOPE, depths=[-20, 25], snr=25, photon_noise=True)
    found = sl.refocus(frame, camera=SCOPE, zoom=6)
    assert (found.sharp > 0.7 * found.stack.max(axis=0))[*places.T[1:]].all()


def test_the_spots_of_a_deep_point_are_not_hot_pixels(rng):
    volume = np.zeros((1, 120, 120))
    volume[0, *rng.integers(40, 80, (2, 3))] = 1
    frame = sl.simulate(volume, camera=SCOPE, depths=[100], snr=30, photon_noise=True)
    found = sl.reconstruct(frame, camera=SCOPE, depths=[90, 100, 110])
    assert found.sum() == pytest.approx(volume.sum(), rel=0.05)


def test_each_refusal_names_the_option_at_fault(rng):
    with pytest.raises(ValueError, match="snr is for a flat picture"):
        sl.reconstruct(np.ones((44, 44)), camera=SCOPE, depths=DEPTHS, snr=30)
    with pytest.raises(ValueError, match="with depths, the frame must be grey"):
        sl.reconstruct(np.ones((44, 44, 3)), camera=SCOPE, depths=DEPTHS)
    white = white_frame((120, 120), 11, 0, False, rng)[0]
    with pytest.raises(ValueError, match="depths are in µm, and so need a camera"):
        sl.refocus(white, white=white, depths=DEPTHS)
    with pytest.raises(ValueError, match=r"objective\.sample_index must be from 1 to 3"):
        replace(SCOPE, objective=replace(SCOPE.objective, sample_index=13.3))
