import errno
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import sparselens as sl
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from sparselens.io import read_image, read_picture, write_image

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (3, 3), (3, 4, 3)])
@pytest.mark.parametrize("suffix", [".png", ".PNG", ".tif", ".npy"])
def test_sixteen_bits_survive(tmp_path, rng, shape, suffix):
    counts = rng.integers(0, 65536, shape).astype(np.uint16)
    write_image(tmp_path / f"a{suffix}", counts)
    assert_array_equal(np.round(read_image(tmp_path / f"a{suffix}") * 65535), counts)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 2), (5, 7, 4), (5, 7, 9)])
@pytest.mark.parametrize("suffix", [".tiff", ".npy"])
def test_floats_are_not_clipped(tmp_path, rng, shape, suffix):
    image = rng.normal(0, 3, shape).astype(np.float32)
    write_image(tmp_path / f"a{suffix}", image)
    assert_array_equal(read_image(tmp_path / f"a{suffix}"), image, strict=True)


def test_a_png_records_a_full_scale_above_one(tmp_path):
    write_image(tmp_path / "a.png", [[0, 1.5, 3]], full_scale=3.0)
    assert_allclose(read_image(tmp_path / "a.png"), [[0, 1.5, 3]], atol=1e-4)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pictures_read_as_a_viewer_shows_them(tmp_path, rng, mode, suffix):
    picture = Image.fromarray(rng.integers(0, 256, (6, 9, 3), np.uint8)).convert(mode)
    picture.save(tmp_path / f"a{suffix}")
    expected = np.asarray(picture.convert("L" if mode in ("1", "L", "LA") else "RGB")) / 255
    assert_allclose(read_image(tmp_path / f"a{suffix}"), expected, atol=1 / 256)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_orientation_is_applied(tmp_path, rng, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rng.integers(0, 256, (6, 9), np.uint8)).save(tmp_path / f"a{suffix}", exif=exif)
    with Image.open(tmp_path / f"a{suffix}") as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture)) / 255
    assert_allclose(read_image(tmp_path / f"a{suffix}"), expected, atol=1e-6)


def test_tiff_layouts(tmp_path, rng):
    counts, path = rng.integers(0, 65536, (3, 6, 9), np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, counts, photometric="rgb", planarconfig="separate", byteorder=">")
    assert_allclose(read_image(path), np.moveaxis(counts, 0, 2) / 65535, atol=1e-7)
    tifffile.imwrite(path, counts[0], photometric="miniswhite", compression="lzw")
    assert_allclose(read_image(path), 1 - counts[0] / 65535, atol=1e-7)
    tifffile.imwrite(path, counts, photometric="minisblack")
    assert_array_equal(read_picture(path).stored, np.moveaxis(counts, 0, 2))
    write_image(tmp_path / "b.tif", read_image(path), like=read_picture(path))
    assert_array_equal(tifffile.imread(tmp_path / "b.tif"), counts, strict=True)
    tifffile.imwrite(path, np.zeros((2, 5, 6, 9), np.uint8), photometric="minisblack")
    assert read_image(path).shape == (6, 9, 2, 5)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    png = bytearray(imagecodecs.png_encode(np.zeros((2, 2), np.uint8)))
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(ValueError, match="past the limit"):
        read_image(tmp_path / "a.png")


def test_a_full_disk_leaves_the_earlier_output(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.npy").write_bytes(b"earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.npy"):
        write_image(tmp_path / "a.npy", np.ones((2, 2)))
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("a.npy", b"earlier")
    ]


def test_models_of_format_1_open_whole(camera, scene):
    dictionary, prior = (sl.load(FIXTURES / f"{kind}-v1.npz") for kind in ("dictionary", "prior"))
    assert dictionary.dictionary.shape == (8, 144)
    assert dictionary.about["seed"] == 7
    assert len(dictionary.history) == 3
    sensing, signals = camera.response().matrix, scene.reshape(-1, 144)
    assert len(sl.dlis(signals, sensing, 8, n_iter=1, init=dictionary).history) == 4
    with np.load(FIXTURES / "results-v1.npz") as results:
        for kind, model in [("dictionary", dictionary), ("prior", prior)]:
            result = sl.reconstruct(results["sensor"], camera=camera, model=model)
            assert_allclose(result, results[kind], atol=3e-3)


def test_shipped_models_are_small_and_credit_their_data():
    folder = Path(sl.__file__).parent / "models"
    assert 1e6 < sum(file.stat().st_size for file in folder.rglob("*.npz")) < 20e6
    for file in folder.glob("*.npz"):
        assert "et al." in sl.load(file).about["credit"]


def test_foreign_damaged_and_newer_models_are_refused(tmp_path):
    with np.load(FIXTURES / "dictionary-v1.npz") as stored:
        parts = dict(stored)
    path = tmp_path / "model.npz"
    for arrays, message in [
        ({"dictionary": np.eye(3)}, "another program"),
        (parts | {"format_version": 99}, "version 99; upgrade"),
        (parts | {"dictionary": np.array([print], object)}, "damaged"),
        (parts | {"dictionary": np.full((2, 2), np.nan)}, "NaN"),
        (parts | {"history": np.ones(3)}, "damaged"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match=f"model.npz: .*{message}"):
            sl.load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="truncated"):
        sl.load(path)
