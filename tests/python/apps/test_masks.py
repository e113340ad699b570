import io

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from reference.quality import psnr
from skimage import data
from sparselens.apps.restoration.mask import observed_in

SIDE = 128
ROWS, COLUMNS = np.indices((SIDE, SIDE))
CHANCE = np.random.default_rng(0).random((SIDE, SIDE))


def drawn(draw, fine=1):
    """How much of each pixel the marks cover, from 0 to 255."""
    picture = Image.new("L", (fine * SIDE, fine * SIDE))
    draw(ImageDraw.Draw(picture))
    return np.array(picture.resize((SIDE, SIDE), Image.Resampling.BOX))


def painted(cover, paper, ink):
    return np.uint8(np.round(paper + cover[..., None] / 255 * np.subtract(ink, paper)))


def as_jpeg(picture, quality):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


BRUSH = drawn(lambda d: d.line([40, 50, 300, 200, 120, 470, 490, 400], 255, 22), 4)
WORDS = "\n".join(["Sparse coding of light"] * 7)
MARKS = {
    "brush": BRUSH > 0,
    "scratches": drawn(lambda d: d.line([0, 9, 127, 40, 20, 127, 90, 0], 255)) > 0,
    "blob": np.hypot(ROWS - 60, COLUMNS - 70) < 45,
    "box": (ROWS // 20 == 2) & (COLUMNS // 30 == 1),
    "dust": np.hypot(ROWS % 26 - 9, (COLUMNS + ROWS // 26 * 7) % 26 - 9) < 3,
    "dead columns": np.isin(COLUMNS, [30, 90]),
    "hot pixels": CHANCE < 0.001,
    "words": drawn(lambda d: d.text((0, 0), WORDS, 255, ImageFont.load_default(16))) > 0,
}
SAMPLES = {
    **{f"random {share}": share > CHANCE for share in (0.01, 0.1, 0.3, 0.49)},
    **{f"grid {step}": (ROWS % step == 0) & (COLUMNS % step == 0) for step in (2, 8)},
    **{f"rows {step}": ROWS % step == 0 for step in (3, 16)},
    "random columns": CHANCE[0, COLUMNS] < 0.15,
    "bands": ROWS % 16 < 4,
    "mesh": (ROWS % 12 == 0) | (COLUMNS % 12 == 0),
    "diagonals": (ROWS + COLUMNS) % 10 == 0,
    "blocks": CHANCE[ROWS // 8, COLUMNS // 8] < 0.3,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_white_samples_are_good_however_few(name):
    for mask in (SAMPLES[name], SAMPLES[name] * 1.0, SAMPLES[name] * np.uint8(255)):
        assert_array_equal(observed_in(mask, None), SAMPLES[name])
    assert_array_equal(observed_in(as_jpeg(mask, 75), None), SAMPLES[name])


@pytest.mark.parametrize("name", MARKS)
@pytest.mark.parametrize("white", [True, 1.0, np.uint8(1), np.uint8(255), np.uint16(65535)])
def test_a_few_white_marks_need_the_option(name, white):
    marks = MARKS[name]
    with pytest.raises(ValueError, match="--holes white or --holes black"):
        observed_in(marks * white, None)
    assert_array_equal(observed_in(marks * white, "white"), ~marks)
    assert_array_equal(observed_in(marks * white, "black"), marks)
    assert_array_equal(observed_in(~marks * white, None), ~marks)


@pytest.mark.parametrize("ink", [(255, 255, 0), (255, 0, 0), (255, 200, 200), (128, 128, 128)])
def test_marks_of_any_colour_are_holes_to_their_faintest_edge(ink):
    assert_array_equal(observed_in(painted(BRUSH, 255, ink), None, colour=True), BRUSH == 0)
    assert_array_equal(observed_in(painted(BRUSH, 0, ink), "white", colour=True), BRUSH == 0)
    with pytest.raises(ValueError, match="--holes"):
        observed_in(painted(BRUSH, 0, ink), None, colour=True)


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize(
    ("paper", "ink", "holes"),
    [(255, (0, 0, 0), None), (255, (255, 255, 0), None), (0, (255, 0, 0), "white")],
)
def test_the_ripples_of_a_jpeg_are_not_holes(quality, paper, ink, holes):
    observed = observed_in(as_jpeg(painted(BRUSH, paper, ink), quality), holes, colour=True)
    assert not observed[BRUSH > 32].any()
    assert np.mean(~observed) < 1.6 * np.mean(BRUSH > 0)


def test_every_label_counts():
    labels = np.uint8(MARKS["dust"] * (1 + ROWS // 26))
    assert_array_equal(observed_in(labels, "white"), labels == 0)
    assert_array_equal(observed_in(50 * labels, "white"), labels == 0)
    fields = np.uint8(~MARKS["box"] * (1 + COLUMNS // 20))
    assert_array_equal(observed_in(fields, None), fields > 0)


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("opacity", [BRUSH, BRUSH // 2])
def test_marks_on_a_transparent_layer_are_holes(ink, opacity):
    layer, is_white = np.uint8((opacity[..., None] > 0) * ink), min(ink) == 255
    if is_white:
        with pytest.raises(ValueError, match="--holes"):
            observed_in(layer, None, alpha=opacity, colour=True)
    found = observed_in(layer, "white" if is_white else None, alpha=opacity, colour=True)
    assert_array_equal(found, opacity == 0)


@pytest.mark.parametrize("opacity", [255 - BRUSH, np.uint8(255 * SAMPLES["random 0.1"])])
def test_what_is_erased_is_a_hole(opacity):
    for sheet in (data.astronaut()[:SIDE, :SIDE], np.full((SIDE, SIDE, 3), 255, np.uint8)):
        assert_array_equal(observed_in(sheet, None, alpha=opacity, colour=True), opacity == 255)


def test_a_mask_that_is_both_painted_and_erased_needs_the_option():
    sheet = np.uint8(255 * ~MARKS["box"])
    with pytest.raises(ValueError, match="transparent parts: give --holes"):
        observed_in(sheet, None, alpha=255 - BRUSH)
    assert_array_equal(observed_in(sheet, "black", alpha=255 - BRUSH), (sheet > 0) & (BRUSH == 0))


def test_a_blank_mask_changes_nothing(photo):
    truth, white = photo[:16, :16], np.full((16, 16, 3), 255, np.uint8)
    assert_array_equal(sl.inpaint(truth, white), truth)
    assert_array_equal(sl.inpaint(truth, 0 * white, holes="white"), truth)


@pytest.mark.parametrize(
    ("mask", "holes", "message"),
    [
        (BRUSH, "red", 'holes must be "black" or "white"'),
        (np.ones((SIDE, SIDE)), "white", "nothing as observed: it must be black"),
        (data.chelsea()[:SIDE, :SIDE], None, "neither black nor white"),
        (painted(255 * MARKS["box"], (0, 0, 255), (255, 0, 0)), None, "must be on black"),
        (np.full((SIDE, SIDE), np.nan), None, "mask has NaN"),
    ],
)
def test_what_is_no_mask_is_refused(mask, holes, message):
    with pytest.raises(ValueError, match=message):
        sl.inpaint(np.zeros((SIDE, SIDE)), mask, holes=holes)


def test_inpaint_tells_coloured_marks_from_a_mask_for_each_channel():
    truth, cover = data.astronaut()[80:128, 200:248] / 255, BRUSH[:48, :48]
    damaged = np.where(cover[..., None], np.nan, truth)
    result = sl.inpaint(damaged, painted(cover, 255, (255, 255, 0)))
    assert psnr(truth, result) > 30
    assert_array_equal(sl.inpaint(damaged, cover, holes="white"), result)
    bayer = (ROWS % 2 + COLUMNS % 2)[:48, :48, None] == np.arange(3)
    assert_array_equal(sl.inpaint(truth, bayer * np.uint8(255)), sl.inpaint(truth, bayer))
