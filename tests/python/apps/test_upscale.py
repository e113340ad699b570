"""The floors of `upscale` and `inpaint`, on the kinds of picture that break them most easily."""

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from reference.quality import psnr
from scipy.ndimage import gaussian_filter
from skimage import data
from sparselens.apps.restoration import inpaint as inpainting
from sparselens.imageops.resampling import resized

ROWS, COLUMNS = np.indices((144, 144))
DISC = gaussian_filter(1.0 * (np.hypot(ROWS - 60, COLUMNS - 80) < 40), 0.6)
KINDS = {
    "photograph": data.camera()[80:224, 170:314] / 255,
    "texture": data.gravel()[:144, :144] / 255,
    "very dark": data.camera()[80:224, 170:314] / 255 / 25,
    "gradient": 0.2 + ROWS / 300 + (COLUMNS / 300) ** 2,
    "red on green": np.dstack([DISC, 1 - DISC, 0 * DISC + 0.3]),
}


def gain_over_bicubic(truth, scale, kind):
    truth, shape = np.atleast_3d(np.round(255 * truth) / 255), (len(truth) // scale,) * 2
    small = np.dstack([resized(plane, shape, kind) for plane in np.moveaxis(truth, 2, 0)])
    small = np.uint8(255 * small.clip(0, 1) + 0.5)
    ours, bicubic = (psnr(truth, sl.upscale(small, scale, method=m)) for m in (None, "bicubic"))
    return ours - bicubic


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("name", KINDS)
def test_upscale_beats_bicubic(name, scale):
    for kind in ("BICUBIC", "BOX", "LANCZOS"):
        assert gain_over_bicubic(KINDS[name], scale, kind) > 0


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_the_aliasing_of_a_decimated_picture_is_not_sharpened(scale):
    assert gain_over_bicubic(KINDS["photograph"], scale, "NEAREST") > 0
    assert gain_over_bicubic(data.grass()[:144, :144] / 255, scale, "NEAREST") > 0


def test_a_star_on_the_rim_does_not_light_up_the_hole(rng):
    points = 1.0 * (rng.random((72, 72)) < 0.003)
    points[36, 15] = 1
    stars = 0.1 + 10 * gaussian_filter(points, 1.5)
    distance = np.hypot(ROWS - 36, COLUMNS - 36)[:72, :72]
    assert sl.inpaint(stars, distance > 20)[distance < 13].max() < 0.13


def test_inpaint_neither_overshoots_nor_ripples(rng):
    truth = 0.2 + 0.6 * (DISC[:72, 36:108] > 0.5)
    result = sl.inpaint(truth, rng.random(truth.shape) < 0.5)
    assert_allclose([result.min(), result.max()], [0.2, 0.8], atol=1e-6)
    assert_allclose(result[:10], 0.2, atol=1e-5)


def test_holes_at_the_frame_and_across_a_seam(photo, monkeypatch):
    truth, (rows, columns) = photo[120:168, 50:450], np.indices((48, 400))
    observed = (np.hypot(rows - 40, columns - 200) > 25) & (rows > 2) & (rows + columns > 25)
    whole = sl.inpaint(truth, observed)
    assert psnr(truth, whole) > psnr(truth, truth * observed) + 8
    monkeypatch.setattr(inpainting, "_TILE", 200)
    assert_allclose(sl.inpaint(truth, observed), whole, atol=0.01)
