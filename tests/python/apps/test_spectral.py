import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sparselens._arrays import row_bands
from sparselens.apps.paired import spectral as spectra
from sparselens.io import Picture, read_image, read_picture, write_image
from sparselens.io.settings import wavelengths_from

CENTRES = np.linspace(400, 700, 21)


def scene_of(colours):
    """Counts of spectra with a peak that moves, which no linear map follows."""
    red, green, blue = np.moveaxis(colours / 255, 2, 0)[..., None]
    peak = np.exp(-(((CENTRES - 430 - 240 * green) / 35) ** 2))
    noise = np.random.default_rng(0).normal(0, 2, peak.shape)
    return 3000 * (0.2 + red * peak + 0.2 * blue * CENTRES / 700) + noise


TRAINING, CUBE = scene_of(data.astronaut()[::4, ::4]), scene_of(data.astronaut()[2:200:4, 2::4])


@pytest.fixture(scope="module")
def model():
    return sl.train_spectral(TRAINING, every=4, wavelengths=CENTRES)


def test_both_methods_beat_regression_and_keep_the_measured_bands(model):
    few, seen = (np.c_[x[..., ::4].reshape(-1, 6), np.ones(x.size // 21)] for x in (CUBE, TRAINING))
    linear = np.std(few @ np.linalg.lstsq(seen, TRAINING.reshape(-1, 21))[0] - CUBE.reshape(-1, 21))
    default, sparse = (sl.spectral(CUBE[..., ::4], model, method=m) for m in spectra.METHODS)
    assert np.std(default - CUBE) < 0.7 * linear
    assert np.std(sparse - CUBE) < linear
    assert_allclose(default[..., ::4], CUBE[..., ::4], rtol=1e-7)


def test_streaming_does_not_change_the_result(model, monkeypatch):
    whole = sl.spectral(CUBE[..., ::4], model)
    monkeypatch.setattr(spectra, "row_bands", partial(row_bands, values=6000))
    assert_array_equal(sl.spectral(CUBE[..., ::4], model), whole)


def test_bad_bands_and_pixels_in_training_spoil_nothing(model):
    spoilt = TRAINING.copy()
    spoilt[..., 1], spoilt[..., 2], spoilt[5:9, :, 7], spoilt[40:44] = np.nan, 7, np.nan, -9999
    result = sl.spectral(CUBE[..., ::4], sl.train_spectral(Picture(spoilt, no_data=-9999), every=4))
    assert np.isnan(result[..., 1]).all()
    assert_allclose(result[..., 2], 7, atol=0.01)
    clean = sl.spectral(CUBE[..., ::4], model)
    assert np.std((result - CUBE)[..., 3:]) < 1.3 * np.std((clean - CUBE)[..., 3:])


@pytest.mark.parametrize("lost", [np.nan, 0])
def test_a_missing_or_dead_band_spoils_no_other(model, lost):
    few = CUBE[..., ::4].copy()
    few[..., 5], few[9, 9] = lost, np.nan
    result = sl.spectral(few, model)
    assert np.isnan(result[9, 9]).all()
    assert np.isnan(result[..., :20]).sum() == 20
    assert np.nanstd((result - CUBE)[..., :16]) < 0.15 * CUBE.std()


def test_a_sensors_responses(rng):
    samples = np.linspace(400, 1000, 601)
    curves = np.exp(-(((samples - np.linspace(420, 680, 9)[:, None]) / 25) ** 2))
    with pytest.warns(UserWarning, match="400 to 1000 nm were assumed"):
        model = sl.train_spectral([TRAINING], responses=curves, wavelengths=CENTRES / 1000)
    few = sl.spectral(CUBE, model, reduce=True)
    assert_allclose(few, CUBE @ (curves[:, :301:15].T / curves[:, :301:15].sum(axis=1)), 1e-5)
    assert np.std(sl.spectral(few, model) - CUBE) < 0.03 * CUBE.std()
    with pytest.raises(ValueError, match=r"\(9, 601\).*21 bands"):
        sl.train_spectral(TRAINING, responses=curves)


def test_what_does_not_fit_names_both_sides(model):
    few = CUBE[..., ::4]
    for cube, options, message in [
        (CUBE, {}, "has 21 bands, but the model maps 6 bands to 21"),
        (few, {"wavelengths": CENTRES[::4] + 50}, "450 nm in the cube, and at 400 nm in the model"),
        (few, {"wavelengths": CENTRES}, "6 bands, but 21 wavelengths"),
        (few / 4000, {}, "same units"),
    ]:
        with pytest.raises(ValueError, match=message):
            sl.spectral(cube, model, **options)
    with pytest.raises(ValueError, match="cube 0 has 21 bands, but cube 1 has 6"):
        sl.train_spectral([CUBE, few], every=2)


@pytest.mark.parametrize("suffix", [".hdr", ".mat", ".tif", ".npy"])
def test_raw_counts_go_through_every_format(run, suffix):
    for band in range(21):
        write_image(f"bands/{band}.png", TRAINING[..., band].astype(np.uint16))
    run("train spectral bands --every 4 --wavelengths 400:700 -o model.npz")
    counts = CUBE.astype(np.uint16)
    np.save("full.npy", counts)
    run(f"spectral full.npy --model model.npz --reduce -o few{suffix}")
    run(f"spectral few{suffix} --model model.npz -o many{suffix}")
    many = read_picture(f"many{suffix}")
    assert np.std(many.stored - CUBE) < 0.1 * CUBE.std()
    if suffix != ".npy":
        assert many.stored.dtype == np.uint16
        assert_allclose(many.wavelengths, CENTRES)
    score = json.loads(run(f"compare full.npy many{suffix} --json --plot spectra.png"))
    peak = 2 ** int(counts.max()).bit_length() - 1
    assert score["peak"] == peak
    error = np.mean((np.clip(many.stored, 0, peak) - counts.astype(float)) ** 2)
    assert score["psnr"] == pytest.approx(10 * np.log10(peak**2 / error))
    assert 0 < score["sam"] < 3
    assert read_image("spectra.png").std() > 0.05


@pytest.mark.parametrize("suffix", [".png", ".hdr"])
def test_few_bands_that_outgrow_the_cubes_type_are_not_clipped(run, suffix):
    responses = 1 + 30 * np.eye(3, 21)
    np.save("responses.npy", responses)
    write_image("full.tif", CUBE.astype(np.uint16), like=Picture(np.empty(0, np.uint16)))
    run("train spectral full.tif --responses responses.npy -o model.npz")
    run(f"spectral full.tif --model model.npz --reduce -o few{suffix}")
    assert_allclose(read_image(f"few{suffix}"), CUBE.astype(np.uint16) @ responses.T, 1e-4)


def test_the_spectral_angle():
    ones = np.ones((11, 11, 1))
    assert sl.compare(ones * [1, 0, 0], ones * [0.3, 0.3, 0]).sam == pytest.approx(45)


@pytest.mark.parametrize(
    "text", ["400:700", "400:700:150", "400,550, 700", "\ufeff400\r\n550\r\n700\r\n"]
)
def test_wavelengths_as_users_give_them(tmp_path, text):
    Path(tmp_path, "w.txt").write_text(text, "utf-8")
    for given in (str(tmp_path / "w.txt"), text.lstrip("\ufeff")):
        assert wavelengths_from(given)(3).tolist() == [400, 550, 700]
