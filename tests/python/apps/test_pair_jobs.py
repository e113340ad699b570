from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.quality import psnr
from skimage import data
from sparselens.apps.paired import upscale as upscaling
from sparselens.apps.restoration import demosaic as mosaics
from sparselens.inverse.operators.mosaic import band_at, first_estimate
from sparselens.io import read_image, read_picture, write_image

COLOUR = data.astronaut()[40:184, 150:294] / np.float32(255)


def reduced(image, scale):
    return np.dstack(
        [upscaling.zoomed(p, 1 / scale) for p in np.atleast_3d(image).transpose(2, 0, 1)]
    )


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_methods_of_upscale_rank_as_expected(scale):
    default, yang, convolutional, bicubic = (
        psnr(COLOUR, sl.upscale(reduced(COLOUR, scale), scale, method=m))
        for m in ("default", "yang", "convolutional", "bicubic")
    )
    assert default > yang > bicubic + 0.6
    assert convolutional > bicubic + 0.6


def test_upscale_has_no_seams_and_takes_any_shape(photo, monkeypatch, rng):
    whole = sl.upscale(photo[100:150, :300], 3)
    monkeypatch.setattr(upscaling, "_TILE", 64)
    assert_allclose(sl.upscale(photo[100:150, :300], 3), whole, atol=2e-3)
    for shape in [(1, 1), (2, 5, 3), (3, 2, 6)]:
        assert sl.upscale(rng.random(shape), 2).shape == (2 * shape[0], 2 * shape[1], *shape[2:])
    assert_allclose(sl.upscale(np.full((9, 9), 0.4), 4), 0.4, atol=1e-5)


def test_a_model_for_a_new_scale_and_alpha_that_grows_with_it(run, photo):
    write_image("pictures/a.png", photo[80:200, 160:320])
    like = sl.io.Picture(np.empty(0, np.uint8), np.full((28, 28), 51, np.uint8))
    write_image("a.png", reduced(COLOUR[:140, :140], 5), like=like)
    assert "no model for scale 5: the shipped ones are for 2, 3 and 4" in run(
        "upscale a.png --scale 5 -o b.png", 1
    )
    run("train upscale pictures --scale 5 --atoms 16 -o five.npz")
    run("upscale a.png --scale 5 --model five.npz -o b.png")
    bicubic = sl.upscale(read_image("a.png"), 5, method="bicubic")
    assert psnr(COLOUR[:140, :140], read_image("b.png")) > psnr(COLOUR[:140, :140], bicubic) + 0.3
    assert_array_equal(read_picture("b.png").alpha, np.full((140, 140), 51))
    assert "for scale 5, not 2" in run("upscale a.png --scale 2 --model five.npz -o b.png", 1)
    assert "for upscale, not enhance" in run("enhance a.png --model five.npz -o b.png", 1)
    run("show atoms five.npz -o atoms.png")


@pytest.mark.parametrize("size", [4, 5])
def test_demosaic_beats_differences_from_the_mean(run, size, monkeypatch):
    filters = np.exp(-(((np.linspace(0, 1, size**2)[:, None] - [0.9, 0.5, 0.1]) / 0.3) ** 2))
    cube = COLOUR[:61, :] @ (filters / filters.sum(axis=1, keepdims=True)).T
    bands = band_at(cube.shape, size)[..., None]
    np.save("mosaic.npy", np.take_along_axis(cube, bands, 2)[..., 0])
    monkeypatch.setattr(mosaics, "_TILE", 64)
    run(f"demosaic mosaic.npy --size {size} --wavelengths 460:640 -o cube.hdr")
    result = read_picture("cube.hdr")
    assert psnr(cube, result.stored) > psnr(cube, first_estimate(np.load("mosaic.npy"), size)) + 3
    assert_array_equal(*(np.take_along_axis(x, bands, 2) for x in (result.stored, cube)))
    assert result.wavelengths[[0, -1]].tolist() == [460, 640]


def test_demosaic_refuses_a_cube():
    with pytest.raises(ValueError, match=r"one channel.*\(144, 144, 3\)"):
        sl.demosaic(COLOUR)


@pytest.mark.parametrize("gain", [0.15, 1.7])
def test_enhance_corrects_either_kind_of_shot(gain):
    truth = data.coffee()[::2, ::2] / 255
    shot = np.clip(gain * truth, 0, 1)
    result = sl.enhance(shot)
    assert psnr(truth, result) > psnr(truth, shot) + 1
    assert sl.enhance(shot[..., 1]).shape == shot.shape[:2]
    assert np.isfinite(sl.enhance(np.zeros((3, 3)))).all()


def test_enhance_learns_from_pairs_matched_by_name(run):
    for name, picture in [("a", data.coffee()), ("b", data.chelsea()), ("c", data.rocket())]:
        write_image(f"good/{name}.png", picture[::3, ::3])
        write_image(f"poor/{name}.tif", (picture[::3, ::3] / 255) ** 2 / 3)
    run("train enhance poor good -o model.npz")
    run("enhance poor -o out --model model.npz")
    assert psnr(read_image("good/b.png"), read_image("out/b.tif")) > 23
    write_image("poor/c.tif", COLOUR)
    assert "c.tif has shape (144, 144, 3), but good/c.png" in run(
        "train enhance poor good -o m.npz", 1
    )
    Path("poor/c.tif").unlink()
    assert "poor has 2 pictures, but good has 3" in run("train enhance poor good -o m.npz", 1)


def test_enhance_leaves_a_good_exposure_alone():
    good = data.astronaut()[::4, ::4] / 255
    assert np.abs(sl.enhance(good) - good).max() < 1e-6
    assert np.abs(sl.enhance(good / 8) - good).max() < 1e-6
    assert sl.enhance(good**3 / 8).mean() > 0.35
