"""Hyperstacks and series, read back with the programs that their users have."""

import tracemalloc
from pathlib import Path
from uuid import UUID

import numpy as np
import ome_types
import pytest
import sparselens as sl
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data
from sparselens.io import read_image, read_picture, read_series, write_image

SCENE = data.camera()[100:148, 200:256]
VOXEL = {"PhysicalSizeX": 0.13, "PhysicalSizeY": 0.26, "PhysicalSizeZ": 300.0}
VOXEL |= {"PhysicalSizeZUnit": "nm", "TimeIncrement": 0.5}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planes(*shape, seed=0):
    """Each has a brightness of its own, and noise."""
    rng = np.random.default_rng(seed)
    gains = rng.uniform(2, 14, (*shape, 1, 1))
    return rng.normal(100 + gains * SCENE, 20).astype(np.uint16)


def write_imagej(name, stack, axes, **more):
    metadata = {"axes": axes, "unit": "\\u00B5m", "spacing": 0.3, "finterval": 2.5, **more}
    tifffile.imwrite(name, stack, imagej=True, resolution=(8, 4), metadata=metadata)


def write_positions(name, stacks, axes="ZCYX"):
    with tifffile.TiffWriter(name, ome=True) as tiff:
        for number, stack in enumerate(stacks):
            names = {"Channel": {"Name": ["DAPI", "GFP <µ>"]}} if "C" in axes else {}
            metadata = {"axes": axes, "Name": f"well {number}", **VOXEL, **names}
            tiff.write(stack, photometric="minisblack", metadata=metadata)


def write_two_files(stack):
    """An OME-TIFF with a file for each time."""
    links = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="3">'
        f'<UUID FileName="t{t}.ome.tif">{UUID(int=t).urn}</UUID></TiffData>'
        for t in range(2)
    )
    for t in range(2):
        document = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="{UUID(int=t).urn}"><Image ID="Image:0">'
            '<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="56" SizeY="48" '
            f'SizeZ="3" SizeC="1" SizeT="2"><Channel ID="Channel:0:0"/>{links}</Pixels>'
            "</Image></OME>"
        )
        options = {"photometric": "minisblack", "metadata": None, "ome": False}
        tifffile.imwrite(f"t{t}.ome.tif", stack[t], description=document, **options)


def series_in(name):
    with tifffile.TiffFile(name) as tiff:
        return [(series.axes, series.asarray()) for series in tiff.series]


def test_every_position_is_processed_and_written(run):
    stacks = [planes(3, 2), planes(2, 2, seed=1)[..., :40], planes(3, 2, seed=2)]
    write_positions("a.ome.tif", stacks)
    run("denoise a.ome.tif -o b.ome.tif")
    for stack, (axes, result) in zip(stacks, series_in("b.ome.tif"), strict=True):
        assert (axes, result.shape, result.dtype) == ("ZCYX", stack.shape, np.uint16)
        assert_allclose(result[1, 1], 65535 * sl.denoise(stack[1, 1]), atol=0.6)
    images = ome_types.from_tiff("b.ome.tif", validate=True).images
    assert [image.name for image in images] == ["well 0", "well 1", "well 2"]
    assert [channel.name for channel in images[2].pixels.channels] == ["DAPI", "GFP <µ>"]
    assert run("compare a.ome.tif b.ome.tif").count("Peak 4095") == 3
    assert "3 series need .tif" in run("denoise a.ome.tif -o b.npy", 1)
    assert "one series, but this has 3" in run("compress a.ome.tif -o b.splz", 1)
    with pytest.raises(ValueError, match=r"a\.ome\.tif: it has 3 series"):
        read_image("a.ome.tif")
    assert read_picture("a.ome.tif", series=1).shape == (48, 40, 2, 2)


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize(
    "shapes", [[(48, 56), (24, 28), (48, 56)], [(20, 30, 3)] * 3, [(20, 30), (20, 30, 3)]]
)
def test_pages_of_any_kind_all_survive_in_their_order(run, rng, shapes, metadata):
    pages = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    for page in pages:
        tifffile.imwrite("a.tif", page, append=True, metadata=metadata)
    run("denoise a.tif -o b.tif --sigma 0")
    with tifffile.TiffFile("b.tif") as tiff:
        for page, written in zip(pages, tiff.pages, strict=True):
            assert_array_equal(written.asarray(), page, strict=True)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped", "pages", "zlib"])
def test_a_stack_that_is_cut_short_is_refused(run, kind, share):
    stack = planes(10)
    if kind == "pages":
        for plane in stack:
            tifffile.imwrite("a.tif", plane, append=True, metadata=None)
    else:
        compression = "zlib" if kind == "zlib" else None
        dialect = {"imagej": kind == "imagej", "ome": kind == "ome"}
        tifffile.imwrite("a.tif", stack, compression=compression, **dialect)
    whole = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(whole[: int(share * len(whole))])
    message = run("denoise a.tif -o b.tif --sigma 0", 1)
    assert "a.tif: truncated" in message
    assert [file.name for file in Path().iterdir()] == ["a.tif"]


def test_an_ome_tiff_of_several_files_is_whole_or_refused(run, cluster):
    write_two_files(stack := planes(2, 3))
    for option in ("", f"--scheduler {cluster.address}"):
        run(f"denoise t1.ome.tif -o b.ome.tif --sigma 0 {option}")
        assert_array_equal(tifffile.imread("b.ome.tif"), stack, strict=True)
        assert ome_types.from_tiff("b.ome.tif", validate=True).images[0].pixels.size_t == 2
        Path("b.ome.tif").unlink()
    assert "t0.ome.tif is also an input" in run("denoise t1.ome.tif -o t0.ome.tif", 1)
    Path("t0.ome.tif").unlink()
    assert "part of it is in t0.ome.tif" in run("denoise t1.ome.tif -o b.ome.tif", 1)
    assert not Path("b.ome.tif").exists()


@pytest.mark.parametrize(
    ("command", "scale"),
    [
        ("denoise a.tif", 1),
        ("deblur a.tif --kernel k.csv", 1),
        ("inpaint a.tif --mask m.png", 1),
        ("upscale a.tif --scale 2", 2),
        ("enhance a.tif", 1),
        ("fuse a.tif c.tif", 1),
    ],
)
def test_a_hyperstack_keeps_its_axes_and_calibration(run, rng, command, scale):
    stack, luts = planes(2, 2, 3), [np.full((3, 256), k, np.uint8) for k in range(3)]
    write_imagej("a.tif", stack, "TZCYX", LUTs=luts, mode="composite", Info="µ\nscope")
    write_imagej("c.tif", stack // 2, "TZCYX")
    Path("k.csv").write_text("1,2,1\n2,4,2\n1,2,1\n")
    Image.fromarray(rng.random(SCENE.shape) > 0.2).save("m.png")
    run(f"{command} -o b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        result, about = tiff.asarray(), tiff.imagej_metadata
        assert (tiff.series[0].axes, result.dtype) == ("TZCYX", np.uint16)
        assert tiff.pages.first.resolution == (8 * scale, 4 * scale)
    assert result.shape == (2, 2, 3, 48 * scale, 56 * scale)
    kept = [about[key] for key in ("unit", "spacing", "finterval", "mode", "Info")]
    assert kept == ["\\u00B5m", 0.3, 2.5, "composite", "µ\nscope"]
    assert_array_equal(about["LUTs"], luts)
    if not command.startswith(("enhance", "fuse")):
        assert_allclose(result.mean(axis=(3, 4)), stack.mean(axis=(3, 4)), rtol=0.02)


def test_upscale_scales_the_pixels_of_every_format(run):
    write_positions("a.ome.tif", [planes(2, 2)], "TCYX")
    write_imagej("i.tif", planes(2), "ZYX")
    run("upscale a.ome.tif --scale 2 -o b.tif")
    pixels = ome_types.from_tiff("b.tif", validate=True).images[0].pixels
    sizes = pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z
    assert (*sizes, pixels.time_increment, pixels.size_x) == (0.065, 0.13, 300, 0.5, 112)
    run("upscale i.tif --scale 2 -o i.ome.tif")
    pixels = ome_types.from_tiff("i.ome.tif", validate=True).images[0].pixels
    assert (pixels.physical_size_x, pixels.physical_size_z, pixels.size_z) == (1 / 16, 0.3, 2)
    for source, target in [("png", "jpg"), ("jpg", "tif"), ("tif", "png")]:
        Image.fromarray(SCENE).save(f"c.{source}", dpi=(300, 150))
        run(f"upscale c.{source} --scale 2 -o d.{target}")
        with Image.open(f"d.{target}") as picture:
            assert_allclose(np.array(picture.info["dpi"], float), (600, 300), rtol=1e-3)


def test_fluorescence_channels_are_not_mixed(run, rng):
    scenes = np.array([SCENE, SCENE[::-1], SCENE[:, ::-1]]) / 255
    stack = rng.normal(200 + scenes * [[[3000]], [[300]], [[100]]], 8).astype(np.uint16)
    write_imagej("a.tif", stack, "CYX")
    run("denoise a.tif -o b.tif")
    alone = np.array([sl.denoise(plane) for plane in stack])
    assert_allclose(tifffile.imread("b.tif"), 65535 * alone, atol=0.6)
    array = np.moveaxis(stack, 0, 2)
    assert_allclose(sl.denoise(read_picture("a.tif")), np.moveaxis(alone, 0, 2), atol=1e-6)
    assert_array_equal(sl.denoise(array, channels="independent"), np.moveaxis(alone, 0, 2))
    assert_array_equal(sl.denoise(array), sl.denoise(array, channels="colour"))
    assert np.abs(sl.denoise(array) - np.moveaxis(alone, 0, 2)).max() > 1e-4
    np.save("a.npy", array)
    run("denoise a.npy -o b.npy --channels independent")
    assert_allclose(np.load("b.npy"), np.moveaxis(alone, 0, 2), atol=1e-6)


def test_a_mask_may_differ_from_frame_to_frame(run, rng):
    stack = planes(3, 2)
    masks = rng.random((3, *SCENE.shape)) > 0.3
    write_imagej("a.tif", stack * masks[:, None], "TCYX")
    write_imagej("m.tif", masks * np.uint8(255), "ZYX")
    np.save("m.npy", np.repeat(masks[:, None], 2, 1))
    for name in ("m.tif", "m.npy"):
        run(f"inpaint a.tif --mask {name} -o b.tif")
        expected = 65535 * sl.inpaint(stack[2, 1], masks[2])
        assert_allclose(tifffile.imread("b.tif")[2, 1], expected.clip(0), atol=0.6)
    write_imagej("m.tif", masks[:2] * np.uint8(255), "ZYX")
    assert "does not match" in run("inpaint a.tif --mask m.tif -o b.tif", 1)


def test_a_colour_table_leaves_counts_as_they_are(run):
    table = np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)
    stack = (planes(5) // 16).astype(np.uint8)
    for imagej in (True, False):
        tifffile.imwrite("a.tif", stack, imagej=imagej, photometric="palette", colormap=table)
        run("denoise a.tif -o b.tif --sigma 0")
        with tifffile.TiffFile("b.tif") as tiff:
            assert_array_equal(tiff.asarray(), stack, strict=True)
            assert_array_equal(tiff.pages.first.colormap, table)


def test_jobs_that_change_the_bands_repeat_over_time(run):
    write_imagej("m.tif", planes(3), "TYX")
    run("demosaic m.tif --size 2 -o cube.tif --wavelengths 450,500,550,600")
    assert series_in("cube.tif")[0][0] == "TCYX"
    cube = read_picture("cube.tif")
    assert (cube.channels, cube.spacing["T"]) == ("spectral", (2.5, "sec"))
    run("train spectral cube.tif --every 2 --atoms 4 -o s.npz")
    run("spectral cube.tif --model s.npz --reduce -o few.ome.tif")
    assert_array_equal(tifffile.imread("few.ome.tif"), tifffile.imread("cube.tif")[:, ::2])
    run("spectral few.ome.tif --model s.npz -o many.tif")
    assert ome_types.from_tiff("many.tif", validate=True).images[0].pixels.size_c == 4
    assert read_picture("many.tif").wavelengths.tolist() == [450, 500, 550, 600]


def test_the_light_field_commands_repeat_over_time(run, camera_file, scene):
    stack = (np.array([scene, scene[::-1]]) * 4000).astype(np.uint16)
    write_positions("a.ome.tif", [stack, stack[::-1]], "TYX")
    camera = f"--camera {camera_file}"
    run(f"simulate a.ome.tif {camera} -o s.ome.tif")
    sensors = series_in("s.ome.tif")
    assert [axes for axes, _ in sensors] == ["TYX"] * 2
    assert_allclose(sensors[1][1][0], sl.simulate(stack[1], camera=camera_file), atol=1e-6)
    run(f"views s.ome.tif {camera} --count 3 -o v.tif")
    run(f"refocus s.ome.tif {camera} --shifts=-1:1:1 -o r.tif")
    assert [axes for axes, _ in series_in("v.tif") + series_in("r.tif")] == ["TYX"] * 2 + [
        "TZYX"
    ] * 2
    found = sl.refocus(sensors[0][1][1], camera=camera_file, shifts=[-1, 0, 1]).stack
    assert_allclose(series_in("r.tif")[0][1][1], found, atol=1e-6)
    assert ome_types.from_tiff("r.tif", validate=True).images[1].pixels.time_increment == 0.5
    run("show volume r.tif -o r.png")
    write_imagej("t.tif", sensors[0][1], "TYX")
    assert "give one frame a file" in run(f"reconstruct t.tif {camera} -o p.tif", 1)


def test_a_stack_is_compressed_with_its_calibration_or_refused(run):
    write_imagej("a.tif", planes(4), "ZYX")
    run("compress a.tif -o a.splz")
    run("decompress a.splz -o b.tif")
    before, after = read_picture("a.tif"), read_picture("b.tif")
    assert (after.layout, after.spacing) == ("ZYX", before.spacing)
    assert sl.compare(before, after).psnr > 25
    write_imagej("a.tif", planes(2, 2), "TZYX")
    assert "cannot keep the axes TZYX" in run("compress a.tif -o c.splz", 1)
    assert "needs .tif" in run("denoise a.tif -o c.png", 1)


@pytest.mark.parametrize("as_series", [False, True])
def test_frames_are_not_held_together(run, as_series):
    peaks = []
    for count in (4, 4, 40):
        stack = np.zeros((count, 512, 512), np.uint16)
        write_positions("a.tif", stack if as_series else [stack], "YX" if as_series else "TYX")
        tracemalloc.start()
        run("denoise a.tif -o b.tif --sigma 0")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_python_writes_a_stack_back():
    write_positions("a.ome.tif", [planes(2, 2), planes(3, 2)])
    wells = read_series("a.ome.tif")
    write_image("b.ome.tif", [sl.upscale(well, 2) for well in wells], like=wells)
    write_image("c.ome.tif", wells[1].values(), like=wells[1])
    assert [one.spacing["X"] for one in read_series("b.ome.tif")] == [(0.065, "µm")] * 2
    assert [one.name for one in ome_types.from_tiff("c.ome.tif").images] == ["well 1"]
    assert_array_equal(read_picture("c.ome.tif").stored, wells[1].stored)


def test_a_frames_fluorescence_channels_are_reconstructed_apart(run, camera_file, scene):
    scenes = [scene, scene[::-1] / 10, scene[:, ::-1] / 30]
    sensors = np.float32([sl.simulate(one, camera=camera_file, snr=50) for one in scenes])
    write_imagej("a.tif", sensors, "CYX")
    run(f"reconstruct a.tif --camera {camera_file} -o b.tif")
    result = read_picture("b.tif")
    assert result.channels == "independent"
    assert_allclose(
        result.stored[..., 2], sl.reconstruct(sensors[2], camera=camera_file), atol=1e-6
    )


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_stack_too_large_for_a_classic_tiff_is_whole(run, monkeypatch, kind):
    monkeypatch.setattr("sparselens.io.formats.tiff.writing._LARGE_BYTES", 0)
    tifffile.imwrite("a.tif", stack := planes(3, 2), metadata={"axes": "TCYX"}, **{kind: True})
    run("denoise a.tif --sigma 0 -o b.tif")
    run("denoise b.tif --sigma 0 -o c.tif")
    with tifffile.TiffFile("c.tif") as tiff:
        assert (tiff.is_bigtiff, len(tiff.pages)) == ((False, 1) if kind == "imagej" else (True, 6))
        assert_array_equal(tiff.asarray(), stack, strict=True)
