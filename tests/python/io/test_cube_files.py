from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from sparselens.io import read_picture, write_image
from spectral.io import envi

CUBE = np.arange(6 * 7 * 5, dtype=np.uint16).reshape(6, 7, 5) * 300
MAP = ["UTM", "1", "1", "440720", "3751320", "60", "60", "11", "North"]
HEADER = """ENVI
samples = 7
lines = 6
bands = 5
header offset = 3
data type = 12
interleave = {interleave}
byte order = {order}
map info = {{UTM, 1, 1, 440720, 3751320, 60, 60, 11, North}}
wavelength units = Micrometers
wavelength = {{0.4, 0.5,
 0.6, 0.7, 0.85}}
data ignore value = 600
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_envi(interleave="bil", order=0, data="a.raw", header="a.hdr"):
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave.lower()]
    Path(data).write_bytes(b"abc" + CUBE.transpose(axes).astype("<>"[order] + "u2").tobytes())
    Path(header).write_text(HEADER.format(interleave=interleave, order=order))


@pytest.mark.parametrize("interleave", ["bsq", "Bil", "BIP"])
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(
    "names", [("a.raw", "a.hdr"), ("a", "a.hdr"), ("a.img", "a.img.hdr"), ("A.DAT", "A.HDR")]
)
def test_envi_in_every_form_is_the_same_cube(interleave, order, names):
    write_envi(interleave, order, *names)
    for name in names:
        picture = read_picture(name)
        assert_array_equal(picture.stored, CUBE)
        assert_array_equal(picture.wavelengths, [0.4, 0.5, 0.6, 0.7, 0.85])


def test_a_header_as_windows_saves_it():
    write_envi()
    text = Path("a.hdr").read_text().replace("samples", "Samples").replace("\n", "\r\n")
    Path("a.hdr").write_bytes(b"\xef\xbb\xbf" + text.encode() + b"description = {in \xb5m}")
    assert_array_equal(read_picture("a.hdr").stored, CUBE)


def test_envi_keeps_type_wavelengths_map_and_no_data(run):
    write_envi()
    run("denoise a.raw -o b.hdr --sigma 0.01")
    written = envi.open("b.hdr")
    assert written.metadata["map info"] == MAP
    assert written.bands.centers == [0.4, 0.5, 0.6, 0.7, 0.85]
    assert written.bands.band_unit == "Micrometers"
    assert_array_equal(written.open_memmap() == 600, CUBE == 600)
    assert_allclose(written.open_memmap(), CUBE, atol=2500)
    written.fid.close()
    assert "a.hdr would be the header of a.raw too" in run("denoise a.raw -o a.img", 1)


@pytest.mark.parametrize("suffix", [".tif", ".mat", ".img"])
def test_wavelengths_and_no_data_reach_other_formats(suffix):
    write_envi()
    picture = read_picture("a.hdr")
    write_image(f"b{suffix}", picture.values(), like=picture)
    copy = read_picture(f"b{suffix}")
    assert_array_equal(copy.wavelengths, picture.wavelengths)
    assert_allclose(np.ma.filled(copy.values(), np.nan), picture.values().filled(np.nan))


def test_a_larger_grid_keeps_its_place_on_the_map():
    write_envi()
    assert read_picture("a.hdr").for_grid(3).tags["envi"]["map info"][1:7] == [
        *MAP[1:5],
        "20",
        "20",
    ]
    scale = (33550, 12, 3, (60.0, 60.0, 0.0), True)
    tifffile.imwrite("a.tif", CUBE[..., 0], extratags=[scale, (34737, 2, 0, "WGS 84|", True)])
    write_image("b.tif", CUBE[..., 0], like=read_picture("a.tif").for_grid(2))
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.pages.first.tags.valueof(33550) == (30, 30, 0)
        assert tiff.pages.first.tags.valueof(34737) == "WGS 84|"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lines = 6", "lines = 7", "shorter than its header says: 423 bytes of 493"),
        ("lines = 6", "lines = 999999999999", "shorter than its header says"),
        ("lines = 6", "", "whole number for 'lines'"),
        ("= bil", "= lib", "'interleave' must be one of"),
        ("type = 12", "type = 77", "'data type'"),
        ("0.4, ", "", "4 wavelengths for 5 bands"),
        ("ENVI", "#?RADIANCE", "ENVI header"),
    ],
)
def test_a_faulty_header_is_named(old, new, message):
    write_envi()
    Path("a.hdr").write_text(Path("a.hdr").read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"a.hdr: .*{message}"):
        read_picture("a.hdr")


def test_half_an_envi_pair_is_named():
    write_envi(data="other.raw")
    with pytest.raises(ValueError, match="no ENVI data file"):
        read_picture("a.hdr")


def test_text_cannot_add_a_field_to_a_header():
    like = read_picture(write_envi() or "a.hdr")
    like.tags["envi"]["description"] = "}\nlines = 1\nx = {"
    write_image("b.hdr", CUBE, like=like)
    assert read_picture("b.hdr").stored.shape == CUBE.shape


def test_mat_gives_its_only_cube_or_lists_them(run):
    savemat("one.mat", {"cube": CUBE, "labels": np.ones((6, 7)), "note": "text"})
    assert_array_equal(read_picture("one.mat").stored, CUBE)
    savemat("two.mat", {"fine": CUBE, "coarse": CUBE[..., :2]})
    assert "fine (6, 7, 5), coarse (6, 7, 2); choose one with --variable" in run(
        "denoise two.mat -o b.mat", 1
    )
    run("denoise two.mat -o b.mat --variable fine --sigma 0")
    assert_array_equal(loadmat("b.mat")["fine"], CUBE, strict=True)


def test_mat_as_bands_by_pixels_and_of_version_7_3():
    savemat("a.mat", {"Y": CUBE.reshape(42, 5, order="F").T, "nRow": 6, "nCol": 7})
    assert_array_equal(read_picture("a.mat").stored, CUBE)
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file.create_dataset("cube", data=CUBE.T).attrs["MATLAB_class"] = np.bytes_("uint16")
    with open("b.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(read_picture("b.mat").stored, CUBE)
