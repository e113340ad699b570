import hashlib
import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from reference.quality import psnr
from skimage import data
from sparselens.apps.compress import decompress_picture
from sparselens.codec import container

FIXTURES = Path(__file__).parents[2] / "fixtures"
STORED = (FIXTURES / "picture-v1.splz").read_bytes()


def jpeg_2000(pixels, bpp):
    file, ratio = io.BytesIO(), 8 * pixels[0, 0].size / bpp
    options = {"irreversible": True, "no_jp2": True, "mct": int(pixels.ndim == 3)}
    Image.fromarray(pixels).save(file, "JPEG2000", quality_layers=[ratio], **options)
    return np.asarray(Image.open(file)) / 255


@pytest.mark.parametrize("bpp", [0.1, 0.5, 2])
@pytest.mark.parametrize(
    "pixels", [data.camera()[50:301, 130:363], data.astronaut()[:200, 100:330]]
)
def test_the_size_is_met_and_jpeg_2000_is_beaten(pixels, bpp):
    packed = sl.compress(pixels, bpp)
    assert 0.97 * bpp < 8 * len(packed) / (pixels.shape[0] * pixels.shape[1]) <= bpp
    truth = pixels / 255
    assert psnr(truth, sl.decompress(packed)) > psnr(truth, jpeg_2000(pixels, bpp)) + 0.3


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (33, 5, 3), (9, 9, 1), (20, 20, 6)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.int16])
def test_ample_room_returns_any_picture(rng, shape, dtype):
    stored = (rng.random(shape) * (250 if dtype == np.uint8 else 30_000)).astype(dtype)
    top = {np.uint8: 255, np.uint16: 65535}.get(dtype, 1)
    assert_allclose(sl.decompress(sl.compress(stored, 2000)) * top, stored, atol=0.6)


@pytest.mark.parametrize("seed", range(30))
def test_the_decoder_follows_the_encoder_at_ragged_edges(seed):
    top, left, height, width = np.random.default_rng(seed).integers(5, [400, 400, 75, 75])
    cut = data.camera()[top : top + height, left : left + width]
    assert psnr(cut / 255, sl.decompress(sl.compress(cut, 40))) > 60


def test_tiles_and_threads(photo):
    wide = np.tile(photo[:40], (1, 3))
    packed = sl.compress(wide, 0.4, n_threads=1)
    assert packed == sl.compress(wide, 0.4, n_threads=3)
    assert psnr(wide, sl.decompress(packed)) > 45


def test_alpha_wavelengths_and_no_data_are_exact(rng):
    stored = np.repeat(data.coins()[:60, :70, None], 5, axis=2).astype(np.int16)
    stored[5:9, 7:30] = -9999
    alpha = rng.integers(0, 65536, (60, 70), np.uint16)
    picture = sl.io.Picture(stored, alpha, np.linspace(400, 700, 5), -9999, profile=b"\0icc")
    image, like = decompress_picture(sl.compress(picture))
    assert_array_equal(np.isnan(image), stored == -9999)
    assert np.nanstd(image - stored) < 3
    assert_array_equal(like.alpha, alpha, strict=True)
    assert_array_equal(like.wavelengths, picture.wavelengths)
    assert (like.no_data, like.profile, like.stored.dtype) == (-9999, b"\0icc", np.int16)
    with pytest.raises(ValueError, match=r"allow 262 bytes.*alpha.*ask for more than"):
        sl.compress(picture, 0.5)


def test_files_of_version_1_open_as_they_did():
    model = Path(sl.__file__).parent / "models" / "frozen" / "codec-v1.npz"
    assert hashlib.sha256(model.read_bytes()).hexdigest().startswith("97bb73543c889c4a")
    image, like = decompress_picture(STORED)
    expected = sl.io.read_picture(FIXTURES / "picture-v1.png")
    # A rounding can move a code across the threshold of the deblocking.
    assert psnr(expected.values(), image) > 70
    assert_array_equal(like.alpha.astype(np.uint16) * 257, expected.alpha)


def test_any_damage_is_noticed(rng):
    for place in range(len(STORED)):
        flipped = bytearray(STORED)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in (flipped, STORED[:place], STORED + bytes(place + 1)):
            with pytest.raises(ValueError, match=r"damaged|not a picture"):
                sl.decompress(damaged)


def test_fuzzed_files_with_a_true_checksum_give_a_picture_or_a_message(rng):
    outcomes = set()
    for _ in range(600):
        body = bytearray(STORED[:-4])
        for place in rng.integers(4, rng.choice([60, len(body)]), rng.integers(1, 4)):
            body[place] = rng.integers(256)
        try:
            image = sl.decompress(body + struct.pack("<I", zlib.crc32(body)))
        except ValueError:
            outcomes.add("refused")
        else:
            assert np.isfinite(image).all()
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_a_newer_version_and_a_vast_header_are_refused():
    with pytest.raises(ValueError, match=r"version 2.*newer"):
        sl.decompress(STORED[:4] + b"\2" + STORED[5:])
    vast = replace(container.unpack(STORED)[1], shape=(10**6, 10**6))
    with pytest.raises(ValueError, match="past the limit"):
        sl.decompress(container.pack(vast, []))


@pytest.mark.parametrize("bpp", [0, -1, np.nan, 1e-5])
def test_an_impossible_size_is_refused(photo, bpp):
    with pytest.raises(ValueError, match=r"bpp must be|ask for more"):
        sl.compress(photo[:99, :99], bpp)
