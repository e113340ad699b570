import io

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose
from PIL import Image
from reference.quality import psnr, with_noise
from scipy import ndimage, signal, special
from skimage import data
from sparselens.apps.restoration.kernel import as_kernel
from sparselens.apps.restoration.unblurred import unblurred


def radii(side, offset=0.0):
    return np.hypot(*(np.indices((side, side)) - (side - 1) / 2 - offset))


def gaussian(sigma, side=None, offset=0.0):
    kernel = np.exp(-((radii(side or 2 * int(np.ceil(3 * sigma)) + 1, offset) / sigma) ** 2) / 2)
    return kernel / kernel.sum()


def middle(image, side=80):
    top, left = ((n - side) // 2 for n in image.shape[:2])
    return image[top : top + side, left : left + side]


def as_bytes(image):
    return np.round(255 * np.clip(image, 0, 1)).astype(np.uint8)


def blur(scene, kernel):
    return middle(ndimage.convolve(scene, kernel / kernel.sum()))


def gain(truth, blurred, kernel, part=...):
    """In decibels, of an 8-bit picture."""
    sharp = np.clip(sl.deblur(blurred, kernel, n_threads=1), 0, 1)
    return psnr(truth[part], sharp[part]) - psnr(truth[part], blurred[part] / 255)


DISK = (radii(9) <= 4) * 1.0
PATH = np.pad(np.eye(9) + np.eye(9, k=1) / 2, ((0, 3), (4, 0)))
RIM = np.pad(np.zeros((68, 68), bool), 6, constant_values=True)


@pytest.fixture(scope="module")
def scene(photo):
    return photo[80:220, 160:300]


@pytest.mark.parametrize(
    "kernel",
    [gaussian(1), gaussian(3), gaussian(6), gaussian(2, 12), np.ones((4, 4)), DISK, np.eye(21)],
)
def test_a_crop_gains_at_its_borders_too(scene, kernel):
    assert gain(middle(scene), as_bytes(blur(scene, kernel)), kernel, RIM) > 1


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
def test_every_border_mode_gains_at_the_borders(scene, mode):
    truth, kernel = middle(scene), gaussian(1)
    assert gain(truth, as_bytes(ndimage.convolve(truth, kernel, mode=mode)), kernel, RIM) > 3


def test_even_kernels_of_other_programs_convert_as_the_manual_says(scene, rng):
    kernel = rng.dirichlet(np.full(24, 5)).reshape(4, 6)
    for blurred, converted in [
        (signal.convolve2d(scene, kernel, "same"), np.pad(kernel, (1, 0))),
        (ndimage.correlate(scene, kernel), np.pad(kernel[::-1, ::-1], (1, 0))),
    ]:
        assert gain(middle(scene), as_bytes(middle(blurred)), converted) > 6


def bead(rng, black=100, offset=0.0):
    spot = gaussian(2, 17, offset)
    return rng.normal(black + np.pad(1900 * spot / spot.max(), ((9, 80), (60, 25))), 5)


@pytest.mark.parametrize(
    "measure",
    [
        lambda rng: bead(rng).round().astype(np.uint16),
        lambda rng: bead(rng, offset=0.4) * 1e-6,
        lambda rng: bead(rng, black=0),
        lambda rng: bead(rng, black=0).clip(0),
        lambda rng: 100 + 1900 * gaussian(2, 15) / gaussian(2, 15).max(),
        lambda rng: 255 - as_bytes(gaussian(2, 21) / gaussian(2, 21).max()),
    ],
    ids=["counts", "between pixels", "level taken off", "and clipped", "tight", "on white"],
)
def test_a_measured_kernel_does_as_well_as_the_clean_one(scene, measure, rng):
    truth, blurred = middle(scene), as_bytes(with_noise(blur(scene, gaussian(2)), 1 / 255))
    assert gain(truth, blurred, measure(rng)) > gain(truth, blurred, gaussian(2)) - 0.3


DOWN, ACROSS = np.indices((41, 41))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda spot: spot + ACROSS,
        lambda spot: (spot + ACROSS - 120).clip(0),
        lambda spot: spot + 40 * np.exp(-((ACROSS - 5) ** 2 + (DOWN - 30) ** 2) / 300),
        lambda spot: spot + 40 * np.exp(-(radii(41) ** 2) / 300),
        lambda spot: ndimage.shift(spot, (1.5, -2.5), order=1),
        lambda spot: ndimage.rotate(spot, 10, reshape=False),
        lambda spot: 1400 - spot + ACROSS,
    ],
    ids=["tilt", "clipped tilt", "haze", "vignette", "shifted", "rotated", "on uneven paper"],
)
def test_an_uneven_background_is_removed(scene, spoil, rng):
    truth, blurred = middle(scene), as_bytes(with_noise(blur(scene, gaussian(2)), 1 / 255))
    measured = spoil(rng.normal(100 + 1000 * gaussian(2, 41) / gaussian(2, 41).max(), 4)).round()
    assert gain(truth, blurred, measured) > gain(truth, blurred, gaussian(2)) - 0.3


def test_a_path_drawn_black_on_white_keeps_its_place():
    assert_allclose(as_kernel(np.uint8(254 - 254 * PATH)), PATH / PATH.sum())


LOBES = np.sinc((np.arange(21) - 10.3) / 2)


@pytest.mark.parametrize(
    "kernel",
    [
        np.ones((7, 7)),
        np.ones((1, 9)),
        np.array([[1.0, 0, 0, 0, 0, 1]]),
        gaussian(3, 7),
        gaussian(2, 9)[4:5],
        gaussian(1, 31, 6),
        (radii(5) < 2.5) * 1.0,
        (radii(11) < 5.5) * (radii(11) > 2.0) * 1.0,
        (special.j1(radii(33, 0.3)) / radii(33, 0.3)) ** 2,
        1 / (1 + radii(21) ** 2),
        np.pad(1 / (1 + radii(21, 0.3) ** 2), (1, 0)),
        gaussian(1, 21) + gaussian(5, 21, 3),
        as_bytes(np.exp(-radii(21, 2) / 4)),
        PATH,
        np.outer(LOBES, LOBES),
    ],
)
def test_a_clean_kernel_stays_as_it_is(kernel):
    assert_allclose(as_kernel(kernel), kernel / kernel.sum())


def test_a_kernel_with_two_readings_is_refused_until_it_has_a_border(rng):
    marks = 0.5 + np.pad(np.kron([[0.5, -0.4]], np.ones((4, 4))), 6)
    for kernel, message in [
        (np.hstack([bead(rng), bead(rng)]), "several beads"),
        (bead(rng) + 8000 * np.pad(gaussian(2, 17), ((80, 9), (5, 80))), "several beads"),
        (marks, "bright and dark marks"),
        (np.array([[9.0, 9, 9, 0, 0, 0, 9, 9, 9]]), "two bright marks, or a dark one"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*border of zeros"):
            as_kernel(kernel)
        assert_allclose(as_kernel(np.pad(kernel, 1)), np.pad(kernel, 1) / kernel.sum())


def test_slightly_blurred_grass_is_not_taken_for_noise():
    grass = data.grass()[:100, :100] / 255
    for sigma in (0.4, 0.5, 0.7):
        assert gain(middle(grass), as_bytes(blur(grass, gaussian(sigma))), gaussian(sigma)) > 5


@pytest.mark.parametrize("kernel", [gaussian(0.5), gaussian(1), DISK, PATH])
def test_smooth_and_dark_pictures_are_not_made_worse(scene, kernel):
    y, x = np.indices(scene.shape) / len(scene)
    for smooth in (0.1 + 0.7 * x, 0.1 + 0.5 * x + 0.3 * y, scene / 25):
        assert gain(middle(smooth), as_bytes(blur(smooth, kernel)), kernel) > -0.01


@pytest.mark.parametrize("kernel", [gaussian(1), DISK, np.eye(9)])
def test_clipped_lamps_do_not_ring(scene, kernel):
    lit = 0.6 * scene
    lit[50:54, 50:54] = lit[85:88, 60:63] = lit[60:66, 85:91] = 20
    truth, blurred = middle(lit).clip(0, 1), as_bytes(with_noise(blur(lit, kernel), 1 / 255))
    assert gain(truth, blurred, kernel) > 0
    assert gain(truth, blurred, kernel, ndimage.distance_transform_edt(blurred < 255) > 10) > 3


def test_the_errors_of_a_jpeg_are_not_sharpened(scene):
    file = io.BytesIO()
    Image.fromarray(as_bytes(blur(scene, gaussian(1)))).save(file, "JPEG", quality=80)
    saved = np.asarray(Image.open(file))
    assert gain(middle(scene), saved, gaussian(1)) > 1
    assert gain(middle(scene)[3:, 5:], saved[3:, 5:], gaussian(1)) > 0


def test_the_photon_noise_of_bright_beads_is_not_sharpened(rng):
    beads = ndimage.gaussian_filter(1.0 * (rng.random((100, 100)) < 0.003), 1.2)
    beads /= beads.max()
    counts = rng.poisson(255 * blur(beads, gaussian(1))).astype(np.uint8)
    assert gain(middle(beads), counts, gaussian(1)) > 3


@pytest.mark.parametrize("kernel", [gaussian(0.5), DISK])
def test_units_and_black_level_do_not_matter(scene, kernel):
    counts = as_bytes(with_noise(blur(1.5 * scene, kernel), 1 / 255))
    expected, wide = 255 * sl.deblur(counts, kernel), counts.astype(np.uint16)
    for result in (
        sl.deblur(wide * 16, kernel) * 65535 / 16,
        sl.deblur(wide + 1000, kernel) * 65535 - 1000,
        sl.deblur(counts * 1e-6, kernel) * 1e6,
    ):
        assert_allclose(result, expected, atol=0.05)


Y, X = np.indices((80, 80))
HOT = (Y % 26 == 1) & (X % 19 == 2)
SPOILED = {
    "letterbox": ((Y < 12) | (Y > 67), 0),
    "thin frame": ((Y % 79 == 0) | (X % 79 == 0), 0),
    "corner": (X + Y < 40, 0),
    "scale bar": ((abs(Y - 65) < 6) & (abs(X - 50) < 15), 255),
    "hot pixels": (HOT, 260 + 3 * X + Y),
    "stripes of no-data": ((Y + X // 8) % 16 < 3, np.nan),
    "cut out": (radii(80) > 30, np.nan),
}


@pytest.mark.parametrize("kernel", [gaussian(1.5), DISK], ids=["Gaussian", "disk"])
@pytest.mark.parametrize("kind", SPOILED)
def test_what_was_not_blurred_stays_and_the_rest_is_sharpened(scene, kind, kernel):
    (where, value), truth = SPOILED[kind], 255 * middle(scene)[~SPOILED[kind][0]]
    counts = 1.0 * as_bytes(with_noise(blur(scene, kernel), 1 / 255))
    spoiled = np.where(where, value, counts)
    sharp, best = (sl.deblur(image, kernel, n_threads=1) for image in (spoiled, counts))
    assert_allclose(sharp[where], spoiled[where])
    assert psnr(truth, sharp[~where]) > psnr(truth, best[~where]) - 1


def test_a_letterbox_that_jpeg_made_uneven_does_not_ring(scene):
    file, boxed = io.BytesIO(), as_bytes(blur(scene, gaussian(1.5))) * (abs(Y - 40) < 28)
    Image.fromarray(boxed).save(file, "JPEG", quality=90)
    assert gain(middle(scene), np.asarray(Image.open(file)), gaussian(1.5), abs(Y - 40) < 28) > 1


def test_units_do_not_matter_around_frames_gaps_and_hot_pixels(scene):
    counts = as_bytes(with_noise(blur(scene * 0.6, gaussian(1.5)), 1 / 255))
    counts[HOT], counts[:8] = 250, 0
    gaps = abs(X - 50) < 2
    expected = 255 * sl.deblur(np.ma.array(counts, mask=gaps), gaussian(1.5), n_threads=1)
    scaled = np.where(gaps, np.nan, (counts + 1000.0) * 1e-6)
    assert_allclose(sl.deblur(scaled, gaussian(1.5), n_threads=1) * 1e6 - 1000, expected, atol=0.1)


@pytest.mark.parametrize("kernel", [gaussian(0.4), gaussian(1), np.ones((7, 7)), DISK, np.eye(9)])
def test_blurred_lines_points_and_noise_count_as_data(kernel, rng):
    for drawing in (X % 20 == 0) | (Y % 25 < 2), HOT, X % 30 < 15, rng.normal(0.5, 0.1, X.shape):
        blurred = ndimage.convolve(1.0 * drawing, kernel / kernel.sum())[..., None]
        for image in as_bytes(blurred), with_noise(blurred, 0.05):
            assert not unblurred(image, kernel / kernel.sum(), image.std()).any()
