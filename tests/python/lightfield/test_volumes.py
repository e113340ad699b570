from dataclasses import replace

import numpy as np
import pytest
import sparselens as sl
import tifffile
from numpy.testing import assert_allclose
from reference.captures import beads, depth_errors, filaments
from reference.quality import psnr
from scipy import ndimage
from skimage import data
from sparselens.lightfield.volume.system import Layout, LightFieldSystem
from sparselens.optics import Camera, Filters, Lenslets, Objective, Sensor
from sparselens.optics.psf import Layer, cached_psf, point_images

MICROSCOPE = Camera(593, 8, Lenslets(100, 2.5), Sensor(9), objective=Objective(60, 1.2, 1.35, 200))
DEPTHS = np.arange(-3.0, 4)
AS_FILE = """wavelength_nm = 593
samples_per_lenslet = 8
lenslets = {pitch_um = 100, focal_length_mm = 2.5}
sensor = {pixel_um = 9}
[objective]
magnification = 60
numerical_aperture = 1.2
immersion_index = 1.35
tube_lens_mm = 200
"""


@pytest.mark.parametrize("optics", ["camera", "microscope"])
def test_in_focus_it_is_the_flat_response(camera, optics):
    camera = replace(camera if optics == "camera" else MICROSCOPE, samples_per_lenslet=8)
    side = camera.pixels_per_lenslet
    light = point_images(camera, Layer(), 8, side)[:, :, 1:-1, :, 1:-1]
    blocks = light.transpose(2, 4, 3, 5, 0, 1).reshape(3, 3, side**2, 64)
    assert np.linalg.norm(blocks - camera.response().blocks) < 0.04 * np.linalg.norm(blocks)


@pytest.mark.parametrize("depth", [-4, 3])
def test_out_of_focus_it_keeps_the_energy_and_follows_the_rays(depth):
    light = point_images(MICROSCOPE, Layer(depth), 1, 11)[0, 0]
    lenslets = np.arange(len(light)) - len(light) // 2
    assert light.sum() == pytest.approx(0.99, abs=0.015)
    # A ray at the angle t lands M * depth * tan(t) from the axis; energy follows solid angle.
    for share in (0.3, 0.6):
        cosine = 1 - share * (1 - np.sqrt(1 - (1.2 / 1.35) ** 2))
        radius = 60 * abs(depth) * np.sqrt(1 / cosine**2 - 1) / 100
        inside = np.clip(radius + 0.5 - np.hypot.outer(lenslets, lenslets), 0, 1)
        assert np.sum(inside * light.sum(axis=(1, 3))) / light.sum() == pytest.approx(
            share, abs=0.07
        )
    # Beyond the focus, the light has crossed before the array, so it leans outward.
    pixels = np.arange(11) - 5
    assert np.sign(np.einsum("aibj,b,j->", light, lenslets, pixels)) == np.sign(depth)


@pytest.mark.parametrize("grid", [(3, 5), (6, 19), (2, 70)])
def test_the_operator_is_the_sum_of_its_taps_and_has_its_adjoint(rng, grid):
    system = LightFieldSystem(Layout(MICROSCOPE, (Layer(0), Layer(2)), (4, 4), 11), grid, 2)
    (operator,) = system.subsets
    volume, views = rng.random(system.shape, np.float32), rng.random((121, *grid), np.float32)
    assert np.vdot(operator.forward(volume), views) == pytest.approx(
        np.vdot(volume, operator.adjoint(views)), rel=1e-4
    )
    point, expected, taps = 0 * volume, 0 * views, cached_psf(MICROSCOPE, Layer(2), 4, 11)
    system.layers(point)[1][11, 1, 2] = 16
    own = (taps.sample == 11) & (taps.down >= -1) & (taps.down < grid[0] - 1)
    own &= (taps.across >= -2) & (taps.across < grid[1] - 2)
    expected[taps.pixel[own], 1 + taps.down[own], 2 + taps.across[own]] = taps.weight[own]
    assert_allclose(operator.forward(point), expected, atol=1e-6 * expected.max())


def test_beads_are_placed_and_fiji_gets_the_voxel_size(run, rng, tmp_path):
    (tmp_path / "scope.toml").write_text(AS_FILE)
    volume, places = beads((7, 96, 96), 9, rng)
    np.save("beads.npy", volume)
    run("simulate beads.npy --camera scope.toml --depths=-3:3:1 --snr 20 --photon-noise -o s.tif")
    run("reconstruct s.tif --camera scope.toml --depths=-3:3:1 -o v.tif")
    with tifffile.TiffFile("v.tif") as tiff:
        assert (tiff.imagej_metadata["spacing"], tiff.imagej_metadata["unit"]) == (1, "um")
        assert tiff.series[0].axes == "ZYX"
        assert tiff.pages.first.resolution[0] == pytest.approx(8 * 60 / 100)
        assert not depth_errors(tiff.asarray(), places).any()
        assert tiff.asarray().sum() == pytest.approx(volume.sum(), rel=0.1)
    for options, message in [
        ("--depths=1:2 -o v.tif", "FROM:TO:STEP"),
        ("--depths=0:2:1 -o v.png", "a stack needs"),
        ("--depths=0:900:100 -o v.tif", "the limit is 80"),
        ("--depths=0:2:1 -o v.tif --method dlis", "richardson-lucy"),
    ]:
        assert message in run(f"reconstruct s.tif --camera scope.toml {options}", 1)


def test_the_prior_beats_richardson_lucy(rng):
    volume, options = filaments((7, 96, 96), rng), {"camera": MICROSCOPE, "depths": DEPTHS}
    sensor = sl.simulate(volume, snr=20, photon_noise=True, **options)
    standard = min(
        np.std(sl.reconstruct(sensor, method="richardson-lucy", iterations=n, **options) - volume)
        for n in (40, 150)
    )
    assert np.std(sl.reconstruct(sensor, **options) - volume) < standard * 10 ** (-1 / 20)


@pytest.mark.parametrize("depth", [-2, 1.5, -200_000])
def test_refocusing_finds_the_depth(camera, rng, depth):
    camera = replace(camera if abs(depth) > 9 else MICROSCOPE, samples_per_lenslet=6)
    plane = ndimage.gaussian_filter(rng.random((120, 120)), 4)
    sensor = sl.simulate((plane - plane.min())[None], camera=camera, depths=[depth])
    found = sl.refocus(sensor, camera=camera, depths=np.linspace(-1.2, 1.2, 21) * abs(depth))
    assert np.median(found.depth_map) == pytest.approx(depth, rel=0.2)
    assert np.sign(np.median(sl.refocus(sensor, camera=camera).depth_map)) == np.sign(depth)
    assert found.stack.shape == (21, 80, 80)


def test_views_and_refocus_as_commands(run, camera, camera_file, scene):
    np.save("sensor.npy", sl.simulate(np.dstack([scene] * 3), camera=camera))
    run(f"views sensor.npy --camera {camera_file} --count 5 -o views.npy")
    means = scene.reshape(10, 12, 12, 12).mean(axis=(1, 3))
    assert psnr(means[1:-1, 1:-1], np.load("views.npy")[2, 2, 1:-1, 1:-1, 0]) > 27
    run(f"refocus sensor.npy --camera {camera_file} --shifts=-1:1:1 -o s.tif --depth-map m.png")
    assert tifffile.imread("s.tif").shape == (3, 3, 40, 48)
    assert sl.io.read_image("m.png").shape == (40, 48)


def test_filters_in_the_aperture_give_a_cube(run, camera, camera_file, tmp_path):
    section = "[filters]\nwavelengths_nm = [470, 540, 620]"
    (tmp_path / "filters.toml").write_text(camera_file.read_text() + section)
    camera = replace(camera, filters=Filters((470, 540, 620)))
    cube = data.astronaut()[60:180, 160:280, ::-1] / 255
    np.save("sensor.npy", sl.simulate(cube, camera=camera, snr=40))
    run("reconstruct sensor.npy --camera filters.toml -o cube.tif")
    result = sl.io.read_picture("cube.tif")
    assert result.wavelengths.tolist() == [470, 540, 620]
    one_value = cube.reshape(10, 12, 10, 12, 3).mean(axis=(1, 3)).repeat(12, 0).repeat(12, 1)
    assert psnr(cube, result.stored) > psnr(cube, one_value) + 2
    with pytest.raises(ValueError, match="2 layers, but there are 3"):
        sl.simulate(cube[..., :2], camera=camera)
