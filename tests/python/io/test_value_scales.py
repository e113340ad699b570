"""A result keeps its input's units, whatever the formats."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import rasterio
import sparselens as sl
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat, savemat
from skimage import data
from sparselens.io import read_image, read_picture, write_image
from spectral.io import envi

SCENE = data.camera()[100:164, 200:272]
FULL = ((SCENE - SCENE.min()) / np.ptp(SCENE) * 255).round()
SPECTRA = np.exp(-(((np.arange(8) - np.c_[[1, 4, 7]]) / 3) ** 2))
CUBE = (data.astronaut()[::12, ::12] @ SPECTRA * 10 + 100).astype(np.uint16)
PLACE = {"crs": "EPSG:32611", "transform": rasterio.Affine(30, 2, 440720, 1, -30, 3751320)}
MAP = ["UTM", 1, 1, 440720, 3751320, 30, 30, 11, "North", "WGS-84"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def geotiff(name, cube, **options):
    cube = np.moveaxis(np.atleast_3d(cube), 2, 0)
    size = dict(zip(("count", "height", "width"), cube.shape, strict=True))
    file = rasterio.open(name, "w", "GTiff", dtype=cube.dtype, **size, **PLACE | options)
    file.write(cube)
    return file


def in_gdal(name):
    """Physical values, as (height, width, bands)."""
    with rasterio.open(name) as file:
        return np.moveaxis(file.read(masked=True), 0, 2) * file.scales + file.offsets


def in_spy(name):
    file = envi.open(name)
    file.fid.close()
    return np.array(file.open_memmap()), file.metadata


@pytest.mark.parametrize("target", ["b.tif", "b.img"])
@pytest.mark.parametrize("source", ["a.tif", "a.img"])
def test_gains_and_offsets_reach_gdal(run, source, target):
    gains, offsets = np.arange(1, 9) / 100, np.arange(8.0)
    with geotiff("a.tif", CUBE) as file:
        file.scales, file.offsets = gains, offsets
    scales = {"data gain values": gains.tolist(), "data offset values": offsets.tolist()}
    envi.save_image("a.hdr", CUBE, metadata=scales | {"map info": MAP})
    run(f"denoise {source} --sigma 0 -o {target}")
    for name in (source, target):
        picture = read_picture(name)
        assert_allclose(picture.stored * picture.gains + picture.offsets, CUBE * gains + offsets)
    if source[1:] == target[1:]:
        assert_allclose(in_gdal(target), CUBE * gains + offsets)


@pytest.mark.parametrize("gains", [np.full(8, 0.01), np.arange(1, 9) / 100])
def test_other_bands_get_a_scale_and_lists_of_their_own(run, gains):
    about = {"data gain values": gains.tolist(), "solar irradiance": list(range(8))}
    envi.save_image("a.hdr", CUBE, metadata=about | {"map info": MAP, "fwhm": [5] * 8})
    run("train spectral a.hdr --every 2 --atoms 4 -o m.npz")
    run("spectral a.hdr --model m.npz --reduce -o few.hdr")
    run("spectral few.hdr --model m.npz -o many.hdr")
    assert_allclose(in_gdal("few.img"), (CUBE * gains)[..., ::2], rtol=1e-6)
    assert np.abs(in_gdal("many.img") - CUBE * gains).mean() < 0.01 * (CUBE * gains).mean()
    assert {"fwhm", "solar irradiance"}.isdisjoint(in_spy("few.hdr")[1])


def test_labels_have_no_scale_and_may_come_with_a_palette(run):
    envi.save_image("a.hdr", CUBE, metadata={"reflectance scale factor": 1e4, "map info": MAP})
    labels = (1 + (CUBE[..., 0] > np.median(CUBE[..., 0]))).astype(np.uint8)
    picture = Image.fromarray(labels)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 90, 255])
    for name in ("labels.png", "labels.tif", "labels.bmp"):
        picture.save(name)
        run(f"train classify a.hdr --labels {name} -o m.npz")
        assert sl.load("m.npz").about["classes"] == [1, 2]
    run("classify a.hdr --model m.npz -o b.hdr")
    found, about = in_spy("b.hdr")
    assert "reflectance scale factor" not in about
    assert np.mean(in_gdal("b.img")[..., 0] == labels) > 0.9
    assert found.dtype == np.uint8


def test_bad_bands_are_no_data(run, rng):
    noisy = rng.normal(CUBE, 30).astype(np.float32)
    noisy[..., 3] = rng.normal(0, 1e6, CUBE.shape[:2])
    envi.save_image("a.hdr", noisy, metadata={"bbl": [1, 1, 1, 0, 1, 1, 1, 1]})
    run("denoise a.hdr -o b.hdr")
    run("denoise a.hdr -o b.tif")
    result, about = in_spy("b.hdr")
    assert about["bbl"] == [1, 1, 1, 0, 1, 1, 1, 1]
    assert_allclose(np.delete(result, 3, 2), sl.denoise(np.delete(noisy, 3, 2)), atol=0.01)
    assert np.isnan(tifffile.imread("b.tif")[..., 3]).all()


@pytest.mark.parametrize("inside", [True, False])
def test_a_geotiffs_mask_is_no_data(run, rng, inside):
    valid = np.add.outer(np.arange(64), np.arange(72)) > 50
    noisy = np.where(valid, rng.normal(1000 + 8.0 * SCENE, 100), 60000).astype(np.uint16)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), geotiff("a.tif", noisy) as file:
        file.write_mask(valid)
        file.build_overviews([2])
    run("denoise a.tif -o b.tif")
    run("upscale a.tif --scale 2 -o c.tif")
    result = in_gdal("b.tif")[..., 0]
    assert_array_equal(result.mask, ~valid)
    assert np.std(result - 8.0 * SCENE) < 70
    assert_array_equal(in_gdal("c.tif").mask[::2, ::2, 0], ~valid)
    assert in_gdal("c.tif").max() < 4000


def test_twelve_packed_bits_keep_their_counts_and_no_data(run):
    counts = (SCENE * np.uint16(16)).copy()
    counts[:5] = 4095
    geotiff("a.tif", counts, nbits=12, nodata=4095).close()
    run("denoise a.tif --sigma 0 -o b.tif")
    assert_array_equal(tifffile.imread("b.tif"), counts, strict=True)
    assert_array_equal(in_gdal("b.tif").mask[..., 0], counts == 4095)
    for name in ("a.tif", "b.tif"):
        assert_allclose(read_image(name)[5:], counts[5:] / 4095, atol=1e-6)
    assert "Peak 4095" in run("compare a.tif b.tif")


@pytest.mark.parametrize("kind", ["Point", "Area"])
@pytest.mark.parametrize("shear", [0, 2])
def test_upscale_keeps_the_bounds(run, kind, shear):
    place = rasterio.Affine(30, shear, 440720, shear, -30, 3751320)
    with geotiff("a.tif", SCENE, transform=place) as file:
        file.update_tags(AREA_OR_POINT=kind)
    run("upscale a.tif --scale 3 --method bicubic -o b.tif")
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert_allclose(
            after.transform, np.divide(before.transform, [3, 3, 1] * 3), atol=1e-6, rtol=0
        )
        assert after.crs == before.crs


def test_a_png_keeps_how_its_values_are_to_be_shown(run):
    chunks = [b"gAMA\0\1\x86\xa0", b"cICP\x09\x10\0\1"]
    whole = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    png = imagecodecs.png_encode(SCENE)
    Path("a.png").write_bytes(png[:33] + b"".join(whole) + png[33:])
    run("upscale a.png --scale 2 -o b.png")
    assert all(chunk in Path("b.png").read_bytes() for chunk in whole)


def test_matlab_classes_are_those_that_matlab_reports(run):
    savemat("a.mat", {"x": SCENE})
    # As MATLAB saves a double array of small whole numbers: the class is 6, the data bytes.
    stored = bytearray(Path("a.mat").read_bytes())
    stored[144] = 6
    Path("a.mat").write_bytes(stored)
    assert_array_equal(read_image("a.mat"), SCENE.astype(float), strict=True)
    run("denoise a.mat --sigma 0 -o b.mat")
    assert_array_equal(loadmat("b.mat")["x"], SCENE.astype(float), strict=True)
    savemat("c.mat", {"x": SCENE > 99})
    assert_array_equal(read_image("c.mat"), SCENE > 99)


@pytest.mark.parametrize("suffix", [".sli", ".bin", ".hyspex"])
def test_envi_data_is_found_and_a_strange_layout_refused(run, suffix):
    envi.save_image("a.hdr", CUBE, ext=suffix)
    assert_array_equal(read_picture("a.hdr").stored, CUBE)
    Path("a.hdr").write_text(Path("a.hdr").read_text() + "major frame offsets = {4, 0}\n")
    assert "'major frame offsets'" in run("denoise a.hdr -o b.hdr", 1)


def test_new_wavelengths_get_their_own_unit(run):
    envi.save_image(
        "a.hdr", SCENE, metadata={"wavelength": [0.5], "wavelength units": "Micrometers"}
    )
    run("demosaic a.hdr --size 2 --wavelengths 450,500,550,600 -o b.hdr")
    assert in_spy("b.hdr")[1]["wavelength units"] == "Nanometers"


def test_an_envi_output_leaves_other_data_sets_alone(run):
    envi.save_image("scene.hdr", CUBE, ext=".raw")
    np.save("a.npy", SCENE / np.float32(2))
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert "header of scene.raw too" in run("denoise a.npy -o scene.img", 1)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
    for name in ("x.img", "x.hdr"):
        envi.save_image("old.hdr", CUBE, force=True)
        Path("old.hdr").replace("x.img.hdr")
        Path("old.img").replace("x.img")
        Path("x.hdr").unlink(missing_ok=True)
        run(f"denoise a.npy --sigma 0 -o {name}")
        for path in ("x.img", "x.hdr", "x.img.hdr"):
            assert_array_equal(read_image(path), SCENE / 2)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    "values",
    [
        *(FULL / 255 * top for top in (1e-6, 1.2, 1.9, 3000)),
        FULL / 127.5 - 1,
        (FULL * 9 - 300).astype(np.int16),
        (FULL * 4095 / 255).astype(np.uint16),
    ],
)
def test_any_range_is_scaled_to_fit_and_the_scale_recorded(run, values, suffix):
    tifffile.imwrite("a.tif", values)
    run(f"denoise a.tif --sigma 0 -o b{suffix}")
    expected = read_image("a.tif")
    error = np.abs(read_image(f"b{suffix}") - expected).max() / np.ptp(expected)
    assert error < (1e-4 if suffix == ".png" else 0.05)
    if suffix == ".jpg":
        assert np.asarray(Image.open("b.jpg")).max() > 240


def test_lamps_clip_and_leave_the_picture_as_bright(run):
    scene, kernel = SCENE / 400, np.outer(*[np.hanning(9)] * 2)
    scene[[10, 30, 50], [20, 50, 10]] = 9
    blurred = np.clip(255 * ndimage.convolve(scene, kernel / kernel.sum()), 0, 255).round()
    Image.fromarray(blurred.astype(np.uint8)).save("a.png")
    np.save("k.npy", kernel)
    run("deblur a.png --kernel k.npy -o b.png")
    assert sl.deblur(read_image("a.png"), kernel).max() > 2
    result = np.asarray(Image.open("b.png"))
    assert result.max() == 255
    assert abs(np.median(result) - 255 * np.median(scene)) < 3


def test_ringing_does_not_change_the_scale_of_a_picture():
    large = sl.upscale(FULL / 255, 2)
    assert large.max() > 1
    write_image("a.png", large)
    assert_allclose(np.asarray(Image.open("a.png")) / 65535, large.clip(0, 1), atol=1e-4)


@pytest.mark.parametrize("black", [0, 100])
def test_dim_areas_are_not_rounded_away(run, rng, black):
    bright, dim = rng.normal(3000, 40, (64, 64)), rng.normal(5.3, 1.2, (64, 64))
    stack = (black + np.array([bright, dim]).round()).astype(np.uint16)
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "TYX"})
    run("denoise a.tif -o b.tif")
    result = tifffile.imread("b.tif")
    assert result.dtype == np.float32
    assert_allclose(result[0], 65535 * sl.denoise(stack[0]), atol=0.01)
    assert result[1].mean() == pytest.approx(stack[1].mean(), abs=0.05)
    assert_allclose(read_image("b.tif").mean(), read_image("a.tif").mean(), rtol=1e-3)


@pytest.mark.parametrize(("dtype", "top"), [("u2", 4095), ("f4", 1e-6), ("f8", 3000), ("i2", 1023)])
def test_part_of_the_range_gives_what_the_whole_range_does(run, dtype, top):
    def write(name, values):
        values = values / 255 * top
        tifffile.imwrite(name, (values if dtype[0] == "f" else values.round()).astype(dtype))

    shots = [(0.3 * FULL).round(), (2 * FULL).clip(0, 255)]
    for name, shot in zip("abc", [*shots, FULL], strict=True):
        write(f"{name}.tif", shot)
    shots = [shot.astype(np.uint8) for shot in shots]
    run("fuse a.tif b.tif -o f.tif")
    run("fuse a.tif b.tif -o f.png")
    run("enhance b.tif -o e.tif")
    for fused in (tifffile.imread("f.tif") / top, np.asarray(Image.open("f.png")) / 65535):
        assert np.abs(fused - sl.fuse(shots)).mean() < 1e-3
    assert np.abs(tifffile.imread("e.tif") / top - sl.enhance(shots[1])).mean() < 3e-3
    psnr = sl.compare(FULL.astype(np.uint8), shots[0]).psnr
    printed = run("compare c.tif a.tif").split()
    assert float(printed[1]) == pytest.approx(psnr, abs=0.02)
    assert printed[-2:] == ["Peak", f"{top:g}"]


def test_a_dark_picture_of_sixteen_bits_is_brightened(run):
    tifffile.imwrite("a.tif", SCENE * np.uint16(30))
    run("enhance a.tif -o b.tif")
    assert tifffile.imread("b.tif").mean() > 20000


def test_transparent_pixels_leave_no_fringe(run):
    alpha = (np.clip(9 - np.hypot(*np.indices((32, 32)) - 15.5), 0, 1) * 255).astype(np.uint8)
    Image.fromarray(np.dstack([*[(alpha > 0) * np.uint8(255)] * 3, alpha])).save("a.png")
    run("upscale a.png --scale 3 -o b.png")
    result = np.asarray(Image.open("b.png"))
    assert result[..., :3][result[..., 3] > 0].min() >= 254
    assert result[..., 3].mean() == pytest.approx(alpha.mean(), rel=0.02)


def test_filled_holes_are_visible_and_a_mask_may_be_drawn_either_way(run):
    photo, strokes = data.astronaut()[100:164, 200:264], np.zeros((64, 64), bool)
    strokes[20:24, 10:50] = True
    Image.fromarray(
        np.dstack([photo, np.full((64, 64), 255, np.uint8)]) * ~strokes[..., None]
    ).save("a.png")
    Image.fromarray(strokes).save("white.png")
    Image.fromarray(np.where(strokes[..., None], [255, 255, 0], 255).astype(np.uint8)).save(
        "yellow.png"
    )
    assert "--holes white" in run("inpaint a.png --mask white.png -o b.png", 1)
    for mask in ("white.png --holes white", "yellow.png", "a.png"):
        run(f"inpaint a.png --mask {mask} -o b.png")
        result = np.asarray(Image.open("b.png"))
        assert result[..., 3].min() == 255
        assert_allclose(result[..., :3], 255 * sl.inpaint(photo, ~strokes).clip(0, 1), atol=1)


def test_python_keeps_the_units_of_a_picture_as_the_commands_do(run):
    for name, gain in [("a.tif", 3), ("b.tif", 30)]:
        tifffile.imwrite(name, (gain * FULL).clip(0, 4095).astype(np.int16))
    first, second = read_picture("a.tif"), read_picture("b.tif")
    for command, result in [
        ("enhance a.tif", sl.enhance(first)),
        ("fuse a.tif b.tif", sl.fuse([first, second])),
    ]:
        run(f"{command} -o c.tif")
        write_image("d.tif", result, like=first)
        assert_allclose(tifffile.imread("d.tif"), tifffile.imread("c.tif"), atol=1)
    write_image("e.tif", first)
    assert_array_equal(tifffile.imread("e.tif"), first.stored, strict=True)
    assert sl.estimate_noise(first) == sl.estimate_noise(first.values())


def test_eight_bits_may_stand_beside_twelve():
    dark, bright = (0.3 * FULL).astype(np.uint8), (2 * FULL).clip(0, 255).astype(np.uint8)
    twelve = np.rint(bright * (4095 / 255)).astype(np.uint16)
    assert sl.compare(bright, twelve).psnr > 70
    assert_allclose(sl.fuse([dark, twelve]), sl.fuse([dark, bright]), atol=0.01)


def test_enhance_does_not_see_transparent_pixels(run):
    alpha = np.zeros_like(SCENE)
    alpha[20:40, 20:50] = 255
    for hidden in (0, 255):
        Image.fromarray(np.dstack([np.where(alpha, SCENE // 6, np.uint8(hidden)), alpha])).save(
            "a.png"
        )
        run(f"enhance a.png -o {hidden}.png")
    assert_array_equal(*(read_image(f"{hidden}.png")[alpha > 0] for hidden in (0, 255)))


def test_upscale_makes_no_new_classes(run):
    classes = (SCENE // 100 * 2).astype(np.uint8)
    envi.save_classification("a.hdr", classes)
    run("upscale a.hdr --scale 2 -o b.hdr")
    found, about = in_spy("b.hdr")
    assert_array_equal(found[..., 0], np.kron(classes, np.ones((2, 2))))
    assert about["file type"] == "ENVI Classification"


def test_a_fourth_band_that_is_called_alpha_can_be_processed(run, rng):
    geotiff("a.tif", rng.normal(CUBE[..., :4] / 30 + 40, 8).astype(np.uint8)).close()
    run("denoise a.tif --channels independent -o b.tif")
    expected = 255 * sl.denoise(tifffile.imread("a.tif")[..., 3])
    assert_allclose(tifffile.imread("b.tif")[..., 3], expected, atol=0.51)


def test_a_stack_goes_to_npy_as_it_would_be_read(run):
    tifffile.imwrite("a.tif", np.float32([SCENE] * 5), imagej=True, metadata={"axes": "ZYX"})
    run("denoise a.tif --sigma 0 -o a.npy")
    assert_array_equal(read_image("a.npy"), read_image("a.tif"))
