from types import SimpleNamespace

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from reference.quality import psnr, with_noise
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator
from skimage import data, restoration
from sparselens.apps.restoration import deblur, inpaint
from sparselens.inverse.operators.basic import Blur

BOX = np.full((7, 7), 1 / 49)
STREAK = np.triu(np.ones((6, 9)), 2) * np.tril(np.ones((6, 9)), 3)


@pytest.fixture(scope="module")
def truth(photo):
    return photo[90:210, 170:301]


@pytest.mark.parametrize("method", ["default", "ksvd"])
def test_scattered_pixels_are_filled_and_the_rest_kept(truth, rng, method):
    mask = rng.random(truth.shape) < 0.5
    result = sl.inpaint(np.where(mask, truth, np.nan), mask, method=method)
    assert_array_equal(result[mask], truth[mask])
    smooth = psnr(truth, restoration.inpaint_biharmonic(truth, ~mask))
    assert psnr(truth, result) > smooth + (1.5 if method == "default" else 0)
    assert_array_equal(sl.inpaint(truth * mask, mask * np.uint8(255), method=method), result)


def test_an_edge_is_carried_across_a_large_hole():
    rows, columns = np.indices((96, 96))
    edge = np.clip((rows + 0.5 * columns - 72) / 2, -0.3, 0.3) + 0.5
    mask = np.hypot(rows - 48, columns - 48) > 13
    smooth = restoration.inpaint_biharmonic(edge, ~mask)
    assert psnr(edge, sl.inpaint(edge, mask)) > psnr(edge, smooth) + 3


def test_each_channel_may_have_its_own_mask_and_noise(rng):
    colour = data.astronaut()[80:176, 180:276] / 255
    mask, noisy = rng.random(colour.shape) < 0.4, with_noise(colour, 0.04)
    assert psnr(colour, sl.inpaint(colour, mask)) > 32
    assert (
        psnr(colour, sl.inpaint(noisy, mask, sigma=0.04))
        > psnr(colour, sl.inpaint(noisy, mask)) + 2
    )


@pytest.mark.parametrize("kernel", [BOX, STREAK, np.ones((1, 4)), np.ones((1, 1))])
def test_blur_is_scipys_convolution_and_has_its_adjoint(rng, kernel):
    operator = Blur(kernel, (15, 17, 2), 1)
    image, other = rng.random(operator.shape), rng.random((15, 17, 2))
    assert_allclose(
        operator.forward(image), ndimage.convolve(image, kernel[..., None])[operator.frame], 1e-4
    )
    assert np.vdot(operator.forward(image), other) == pytest.approx(
        np.vdot(image, operator.adjoint(other))
    )


@pytest.mark.parametrize("kernel", [BOX, STREAK])
@pytest.mark.parametrize("borders", ["reflect", "wrap", "constant", "scene"])
def test_deblurring_assumes_nothing_of_the_borders(photo, truth, kernel, borders):
    unit = kernel / kernel.sum()
    if borders == "scene":
        blurred = ndimage.convolve(photo, unit)[90:210, 170:301]
    else:
        blurred = ndimage.convolve(truth, unit, mode=borders)
    noisy = with_noise(blurred, 2 / 255)
    wiener = restoration.wiener(
        with_noise(ndimage.convolve(truth, BOX, mode="wrap"), 2 / 255), BOX, 0.002
    )
    assert psnr(truth, sl.deblur(noisy, kernel)) > psnr(truth, wiener) + 1


def test_mildly_blurred_texture_is_not_made_worse():
    truth, kernel = data.grass()[:64, :64] / 255, np.outer(*[[0.107, 0.786, 0.107]] * 2)
    blurred = ndimage.convolve(truth, kernel)
    assert psnr(truth, sl.deblur(blurred, kernel)) > psnr(truth, blurred)
    assert psnr(truth, sl.deblur(blurred, kernel, 0.002)) > 45


def test_the_errors_of_a_jpeg_do_not_ring(tmp_path):
    truth, kernel = data.astronaut()[30:222, 130:322] / 255, np.eye(11) / 11
    blurred = (ndimage.convolve(truth, kernel[..., None]) * 255 + 0.5).astype(np.uint8)
    Image.fromarray(blurred).save(tmp_path / "a.jpg", quality=85)
    saved = sl.io.read_image(tmp_path / "a.jpg")
    assert psnr(truth, sl.deblur(saved, kernel)) > psnr(truth, saved) + 4


def test_tiles_leave_no_seams(photo, rng, monkeypatch):
    truth = photo[100:200]
    blurred, mask = with_noise(ndimage.convolve(truth, BOX), 0.01), rng.random(truth.shape) < 0.6
    jobs = [lambda: sl.deblur(blurred, BOX), lambda: sl.inpaint(truth, mask)]
    whole = [job() for job in jobs]
    for app in (deblur, inpaint):
        monkeypatch.setattr(app, "_TILE", 200)
    for job, expected in zip(jobs, whole, strict=True):
        errors = [np.sqrt(np.mean((x - truth) ** 2, axis=0)) for x in (job(), expected)]
        assert errors[0].mean() < 1.03 * errors[1].mean()
        assert np.all(errors[0] < 1.5 * errors[1] + 0.003)


def binning(shape):
    pairs = [sparse.kron(sparse.eye(n // 2), [[0.5, 0.5]]) for n in shape]
    return sparse.kron(*pairs, format="csr")


@pytest.mark.parametrize("sigma", [None, 0.01])
@pytest.mark.parametrize("gain", [1, 1e4])
def test_a_users_operator_in_any_form(truth, sigma, gain):
    truth = truth[:64, 40:104]
    matrix = gain * binning(truth.shape)
    measured = with_noise(matrix @ truth.ravel(), 0.01 * gain)
    own = SimpleNamespace(
        forward=lambda x: (matrix @ x.ravel()).reshape(32, 32),
        adjoint=lambda y: (matrix.T @ y.ravel()).reshape(64, 64),
    )
    linear = LinearOperator(matrix.shape, matrix.dot, matrix.T.dot)
    results = [
        sl.restore(y, operator, truth.shape, sigma=sigma and sigma * gain)
        for y, operator in [(measured, matrix), (measured, linear), (measured.reshape(32, 32), own)]
    ]
    cubic = ndimage.zoom(measured.reshape(32, 32) / gain, 2, mode="reflect", grid_mode=True)
    assert psnr(truth, results[0]) > psnr(truth, cubic) + 0.5
    assert_allclose(results[1], results[0], atol=1e-3)
    assert_allclose(results[2], results[0], atol=1e-3)


def test_random_projections_with_unknown_noise(truth, rng):
    truth = truth[20:68, 50:98]
    matrix = rng.standard_normal((truth.size // 3, truth.size), np.float32) / 28
    measured = with_noise(matrix @ truth.ravel(), 0.02)
    told, guessed = (
        psnr(truth, sl.restore(measured, matrix, (48, 48), sigma=s)) for s in (0.02, None)
    )
    assert told > 27
    assert guessed > told - 1.5


def test_an_operator_may_bring_its_own_step(truth, rng):
    mask, weights = rng.random(truth.shape) < 0.5, []

    def fit(measurements, near, weight):
        weights.append(weight)
        return near + mask * (measurements - near) / (1 + weight)

    operator = SimpleNamespace(forward=mask.__mul__, adjoint=mask.__mul__, fit=fit)
    result = sl.restore(mask * truth, operator, truth.shape, sigma=0)
    assert weights
    assert psnr(truth, result) > psnr(truth, sl.inpaint(truth, mask)) - 0.4


def test_the_identity_denoises_and_a_camera_reconstructs(truth, scene, camera):
    noisy = with_noise(truth, 0.1)
    assert_array_equal(
        sl.restore(noisy.ravel(), sparse.eye(noisy.size), noisy.shape), sl.denoise(noisy)
    )
    sensor = sl.simulate(scene, camera=camera, snr=50)
    expected = sl.reconstruct(sensor, camera=camera)
    assert_array_equal(sl.restore(sensor, camera.response(), scene.shape), expected)


ONES = np.ones((8, 8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.inpaint(ONES, np.ones((8, 7))), r"mask has shape \(8, 7\).*\(8, 8\)"),
        (lambda: sl.inpaint(ONES, 0 * ONES), "nothing as observed"),
        (lambda: sl.inpaint(ONES * np.nan, ONES), "NaN"),
        (lambda: sl.deblur(ONES, np.ones((9, 3))), r"\(9, 3\), larger.*\(8, 8\)"),
        (lambda: sl.deblur(ONES, [[1, -1]]), "positive sum"),
        (lambda: sl.deblur(ONES, [[np.nan]]), "kernel has NaN"),
        (lambda: sl.deblur(ONES, np.ones((3, 3, 2))), "kernel must have shape"),
        (lambda: sl.restore(np.ones(5), np.ones((5, 63)), (8, 8)), r"\(5, 63\).*\(5, 64\)"),
        (lambda: sl.restore(np.ones(5), np.zeros((5, 64)), (8, 8)), "gives zeros"),
        (lambda: sl.restore(np.ones(5), np.ones((5, 64), complex), (8, 8)), "complex"),
        (lambda: sl.restore(ONES, "blur", (8, 8)), "must be a matrix"),
        (lambda: sl.restore(ONES, LinearOperator((64, 64), np.sin), (8, 8)), "no adjoint"),
        (
            lambda: sl.restore(ONES, LinearOperator((64, 64), np.cumsum, np.cumsum), (8, 8)),
            "dot test",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
