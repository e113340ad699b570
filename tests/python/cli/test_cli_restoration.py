import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import sparselens as sl
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms
from reference.quality import psnr, with_noise
from scipy import ndimage
from skimage import data
from sparselens.io import read_image, read_picture, write_image

TRUTH = data.astronaut()[80:170, 180:277] / 255


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3])
def test_depth_and_alpha_are_kept(run, rng, suffix, dtype, channels):
    top, truth = np.iinfo(dtype).max, TRUTH[..., :channels]
    noisy = np.dstack([with_noise(truth, 0.05).clip(0, 1), rng.random(TRUTH.shape[:2])])
    noisy = (noisy * top).round().astype(dtype)
    if suffix == ".png":
        imagecodecs.imwrite("a.png", noisy)
    else:
        kind = "rgb" if channels == 3 else "minisblack"
        tifffile.imwrite("a.TIF", noisy, photometric=kind, extrasamples=["unassalpha"])
    run(f"denoise a{suffix} -o b{suffix}")
    run(f"compress b{suffix} -o b.splz")
    run(f"decompress b.splz -o c{suffix}")
    for name, least in [("b", 31), ("c", 29)]:
        result = (imagecodecs.imread if suffix == ".png" else tifffile.imread)(name + suffix)
        assert_array_equal(result[..., -1], noisy[..., -1], strict=True)
        assert psnr(truth, result[..., :-1] / top) > least


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_a_phones_photograph_comes_out_upright_with_its_profile(run, suffix):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    turned = Image.fromarray((np.rot90(TRUTH) * 255).astype(np.uint8))
    turned.save("a.jpg", quality=98, exif=exif, icc_profile=profile)
    run(f"denoise a.jpg -o b{suffix}")
    with Image.open(f"b{suffix}") as result:
        assert psnr(TRUTH, np.asarray(result) / 255) > 35
        assert result.info["icc_profile"] == profile


def test_counts_in_floats_survive_a_png(run):
    np.save("a.npy", 4000 * TRUTH)
    run("denoise a.npy -o b.png --sigma 0")
    assert psnr(TRUTH, read_image("b.png") / 4000) > 90


@pytest.mark.parametrize("source", ["a.tif", "a.hdr", "a.png"])
def test_results_between_0_and_1_fill_the_range_of_their_input(run, source):
    write_image(source, (4000 * TRUTH).astype(np.int16), like=sl.io.Picture(np.empty(0, np.int16)))
    write_image("other.tif", 2000 * TRUTH)
    for command in (f"enhance {source}", f"fuse {source} other.tif"):
        run(f"{command} -o out{Path(source).suffix}")
        result = read_picture(f"out{Path(source).suffix}")
        assert 3000 < result.values().max() <= 4095
        assert len(np.unique(result.stored)) > 1000


def test_masks_and_kernels_as_paint_programs_save_them(run, rng):
    mask, kernel = rng.random(TRUTH.shape[:2]) < 0.6, np.eye(5, dtype=np.uint8) * 255
    write_image("in/a.png", TRUTH * mask[..., None])
    Path("masks").mkdir()
    results = []
    for mode in ("1", "RGB", "RGBA"):
        Image.fromarray(mask).convert(mode).save("masks/a.tif")
        run("inpaint in --mask masks -o out")
        results.append(read_image("out/a.png"))
        assert_array_equal(results[-1], results[0])
    assert psnr(TRUTH, results[0]) > 33
    Image.fromarray(kernel).convert("RGB").save("kernel.png")
    write_image("blurred.png", ndimage.convolve(TRUTH, np.eye(5)[..., None] / 5))
    run("deblur blurred.png --kernel kernel.png -o sharp.png")
    assert psnr(TRUTH, read_image("sharp.png")) > 35


def test_folders_go_through_every_command_past_a_bad_file(run):
    write_image("in/a.jpg", TRUTH)
    write_image("in/b.tif", TRUTH[..., 0])
    Path("in/bad.png").write_bytes(b"\x89PNG")
    assert run("compress in -o packed --bpp 2", 1).splitlines()[-1].startswith("error: in/bad.png")
    assert Path("packed/a.splz").stat().st_size <= 2 * 90 * 97 / 8
    Path("packed/cut.splz").write_bytes(Path("packed/a.splz").read_bytes()[:-9])
    assert "cut.splz: truncated" in run("decompress packed -o out", 1)
    scores = [json.loads(line) for line in run("compare in out --json").splitlines()]
    assert [score["file"] for score in scores] == ["out/a.png", "out/b.tif"]
    assert min(score["psnr"] for score in scores) > 34
    assert read_picture("out/a.png").stored.dtype == np.uint8


def test_a_prior_from_ones_own_pictures(run, photo):
    write_image("pictures/a.png", photo[:256])
    np.save("noisy.npy", with_noise(TRUTH, 0.08))
    run("train patches pictures -o prior.npz --iterations 2")
    run("train patches pictures -o prior.npz --iterations 4 --resume")
    assert len(sl.load("prior.npz").history) == 4
    run("denoise noisy.npy -o clean.npy --model prior.npz")
    assert psnr(TRUTH, np.load("clean.npy")) > 29


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inpaint a.png --mask small.png", "a.png: the mask has shape (9, 9)"),
        ("inpaint a.png --mask clear.png", "clear.png: the mask marks nothing"),
        ("inpaint a.png --mask out.png", "out.png"),
        ("deblur small.png --kernel a.png", "larger than the image"),
        ("deblur a.png --kernel absent.npy", "absent.npy: No such file"),
        ("denoise a.png --sigma 25", "fraction of full scale"),
        ("denoise cube.npy", "5 channels need"),
        ("decompress a.png", "a.png: not a picture that sparselens compressed"),
        ("compress a.png", "name it .splz"),
        ("denoise gaps.npy --sigma 0", "cannot hold NaN"),
    ],
)
def test_bad_input_gets_one_line_and_spares_the_output(run, command, message):
    write_image("a.png", TRUTH)
    write_image("small.png", np.ones((9, 9)))
    np.save("gaps.npy", [[np.nan, 2000]])
    np.save("cube.npy", np.ones((9, 9, 5)))
    Image.new("RGBA", (97, 90)).save("clear.png")
    Path("out.png").write_text("earlier")
    (line,) = run(f"{command} -o out.png", 1).splitlines()
    assert message in line
    assert Path("out.png").read_text() == "earlier"


def test_resuming_keeps_the_credit(run, photo):
    write_image("a.png", photo[:64, :64])
    run("train patches a.png --atoms 16 --iterations 2 --credit Me -o m.npz")
    run("train patches a.png --iterations 3 --resume -o m.npz")
    assert (sl.load("m.npz").about["credit"], len(sl.load("m.npz").history)) == ("Me", 3)
