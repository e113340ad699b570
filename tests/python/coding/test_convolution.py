from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference.quality import psnr, with_noise
from scipy import ndimage, signal
from skimage import data, restoration
from sparselens.coding.convolutional import BOUNDARIES, SOLVERS
from sparselens.io import read_image, write_image
from sparselens.io.models import shipped_file

FIXTURES = Path(__file__).parents[2] / "fixtures"


def synthesise(maps, filters, boundary):
    """With filters as (count, height, width, channels)."""
    if boundary == "masked":
        return sum(
            signal.convolve(m[..., None], f, "full")[
                len(f) - 1 : len(m), f.shape[1] - 1 : m.shape[1]
            ]
            for m, f in zip(maps, filters, strict=True)
        )
    spectra = np.fft.fft2(filters, maps.shape[1:], (1, 2)) * np.fft.fft2(maps)[..., None]
    return np.fft.ifft2(spectra.sum(axis=0), axes=(0, 1)).real


def correlate(residual, filters, boundary):
    if boundary == "masked":
        residual = np.pad(residual, [(filters.shape[1] - 1, 0), (filters.shape[2] - 1, 0), (0, 0)])
    spectra = np.fft.fft2(filters, residual.shape[:2], (1, 2)).conj()
    return np.fft.ifft2(np.sum(spectra * np.fft.fft2(residual, axes=(0, 1)), axis=3)).real


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("seed", range(4))
def test_the_gap_is_true_and_small(solver, boundary, seed):
    rng = np.random.default_rng(seed)
    shape = [(23, 31, 1), (13, 17, 3), (5, 9, 2), (101, 97, 1)][seed]
    filters = rng.standard_normal((5, *[(3, 5), (4, 2), (5, 9), (3, 3)][seed], shape[2])) / 3
    filters[1], filters[2] = 0, -filters[0]
    image, mask = rng.standard_normal(shape), rng.random(shape) < (0.7 if seed % 2 else 1)
    options = {"mask": mask, "boundary": boundary, "solver": solver}

    result = sl.conv_lasso(np.where(mask, image, np.nan), filters, 1.0, **options)

    model = synthesise(result.maps, filters, boundary)
    residual = mask * (image - model)
    objective = np.sum(residual**2) / 2 + np.abs(result.maps).sum()
    dual = residual / max(1, np.abs(correlate(residual, filters, boundary)).max())
    assert_allclose(result.approximation, model, atol=1e-10)
    assert result.objective == pytest.approx(objective)
    assert result.gap == pytest.approx(objective - np.sum(dual * image - dual**2 / 2), abs=1e-8)
    assert result.converged
    assert result.gap <= 1e-3 * objective
    assert result.maps[[0, 3]].any()


@pytest.fixture(scope="module")
def detail(photo):
    return sl.split_frequencies(photo[60:260, 150:361].astype(np.float32))[1]


@pytest.fixture(scope="module")
def filters():
    return sl.load(shipped_file("filters")).filters


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_photograph_in_float32_at_any_scale_and_thread_count(detail, filters, boundary):
    one, many = (
        sl.conv_lasso(detail, filters, 0.1, boundary=boundary, n_threads=n) for n in (1, 5)
    )
    assert one.maps.dtype == np.float32
    assert_array_equal(one.maps, many.maps)
    assert 0 < np.mean(one.maps != 0) < 0.01
    for gain in (1e-9, 1e9):
        scaled = sl.conv_lasso(gain * detail, filters, 0.1 * gain, boundary=boundary)
        assert scaled.objective / gain**2 == pytest.approx(one.objective, rel=1e-3)


def test_grey_filters_code_each_channel_alone(detail, filters):
    image = np.dstack([detail[:30, :40], detail[90:120, :40]])
    maps = sl.conv_lasso(image, filters, 0.05).maps
    assert_array_equal(maps[..., 1], sl.conv_lasso(image[..., 1], filters, 0.05).maps)


@pytest.mark.parametrize("solver", SOLVERS)
def test_nothing_to_code_and_too_few_iterations(detail, filters, solver):
    for image, mask in [(np.zeros((9, 9)), None), (np.ones((9, 9)), np.zeros((9, 9), bool))]:
        assert not sl.conv_lasso(image, filters, 0.1, mask=mask, solver=solver).maps.any()
    with pytest.warns(sl.ConvergenceWarning):
        assert not sl.conv_lasso(detail[:40], filters, 0.02, solver=solver, max_iter=2).converged


@pytest.mark.parametrize(
    ("image", "taps", "options", "message"),
    [
        (np.ones((4, 9)), np.ones((2, 5, 3)), {}, r"\(5, 3\), larger than the image's \(4, 9\)"),
        (np.ones((9, 9, 3)), np.ones((2, 3, 3, 2)), {}, r"\(2, 3, 3, 2\).*\(9, 9, 3\)"),
        (np.ones((9, 9)), np.ones((2, 3, 3)), {"mask": np.ones((9, 8))}, r"\(9, 8\).*\(9, 9\)"),
        (np.full((9, 9), np.nan), np.ones((2, 3, 3)), {}, "image has NaN"),
        (np.ones((9, 9)), np.ones((2, 3, 3)), {"boundary": "wrap"}, "masked, periodic"),
        (np.ones((900, 900)), np.ones((999, 1, 1)), {"solver": "admm"}, "GB, past its limit"),
    ],
)
def test_bad_input_is_named(image, taps, options, message):
    with pytest.raises(ValueError, match=message):
        sl.conv_lasso(image, taps, 0.1, **options)


def test_learning_finds_planted_filters(rng):
    planted = np.pad(rng.standard_normal((3, 4, 4)), [(0, 0), (1, 1), (1, 1)]) / 4
    maps = rng.standard_normal((6, 3, 70, 70)) * (rng.random((6, 3, 70, 70)) < 0.004) * 3
    images = [synthesise(one, planted[..., None], "masked")[..., 0] for one in maps]
    found = sl.learn_filters(images, 8, 6, 0.3, n_iter=60).filters
    assert_allclose(np.linalg.norm(found, axis=(1, 2)), 1)
    for one in planted:
        assert max(np.abs(signal.correlate(one, f)).max() for f in found) > 0.93 * np.linalg.norm(
            one
        )


def test_learning_resumes_and_takes_colour_and_mixed_sizes(tmp_path):
    images = [
        sl.split_frequencies(x / 255)[1] for x in (data.astronaut()[:150], data.coffee()[:40, :30])
    ]
    whole = sl.learn_filters(images, 6, (4, 5), 0.1, n_iter=6, n_threads=1)
    sl.save(sl.learn_filters(images, 6, (4, 5), 0.1, n_iter=2), tmp_path / "part.npz")
    resumed = sl.learn_filters(
        images, 6, (4, 5), 0.1, n_iter=4, init=sl.load(tmp_path / "part.npz")
    )
    assert whole.filters.shape == (6, 4, 5, 3)
    assert_array_equal(resumed.filters, whole.filters)
    assert np.isfinite(sl.learn_filters([np.zeros((9, 9))], 4, 3, 0.1, n_iter=9).filters).all()


def test_the_applications(run, photo, rng):
    truth, kernel = photo[90:186, 190:286], np.full((5, 5), 0.04)
    write_image("pictures/a.png", photo[200:])
    run("train filters pictures -o own.npz --filters 24 --size 6 --iterations 12")
    run("show atoms own.npz -o atoms.png")
    mask = rng.random(truth.shape) < 0.5
    blurred = with_noise(ndimage.convolve(truth, kernel), 0.008)
    for name, array in {"truth": truth, "mask": mask, "blurred": blurred, "kernel": kernel}.items():
        np.save(f"{name}.npy", array)
    run("inpaint truth.npy --mask mask.npy --method convolutional -o a.npy")
    assert psnr(truth, np.load("a.npy")) > psnr(truth, restoration.inpaint_biharmonic(truth, ~mask))
    run("deblur blurred.npy --kernel kernel.npy --model own.npz -o a.npy")
    assert psnr(truth, np.load("a.npy")) > psnr(truth, blurred) + 3.5
    run("compress truth.npy --bpp 1 --method convolutional -o a.splz")
    run("decompress a.splz -o a.npy")
    assert Path("a.splz").stat().st_size <= 96 * 96 / 8
    assert psnr(truth, np.load("a.npy")) > 27


def test_stored_files_of_version_1_open():
    assert sl.load(FIXTURES / "filters-v1.npz").filters.shape == (2, 3, 4)
    image = sl.decompress((FIXTURES / "maps-v1.splz").read_bytes())
    assert psnr(read_image(FIXTURES / "maps-v1.png"), image) > 70


def test_fuse_keeps_the_detail_of_every_exposure(run):
    texture = data.gravel()[:96, :192] / 255
    light = np.where(np.arange(192) < 96, 0.04, 1.0) * (0.4 + texture)
    for name, gain in [("short", 0.5), ("middle", 2.5), ("long", 13)]:
        write_image(f"shots/{name}.png", np.clip(gain * light, 0, 1))
    run("fuse shots -o fused.png")
    for half in (np.s_[:, :80], np.s_[:, 112:]):
        fused, wanted = (
            sl.split_frequencies(x[half])[1] for x in (read_image("fused.png"), texture)
        )
        assert np.corrcoef(fused.ravel(), wanted.ravel())[0, 1] > 0.95
        assert fused.std() > 0.45 * wanted.std()
    write_image("shots/other.png", texture[:50])
    assert "(96, 192), but shots/other.png has shape (50, 192)" in run("fuse shots -o f.png", 1)


def test_fusing_copies_returns_the_picture(photo):
    assert psnr(photo[:200], sl.fuse([photo[:200]] * 2)) > 38
