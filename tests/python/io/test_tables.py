"""Matrices, wavelengths and filter responses, as people type them and spreadsheets save them."""

from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from sparselens.cli.commands.train_pairs import _by_number
from sparselens.io.settings import read_responses, wavelengths_from
from sparselens.io.tables import is_table, read_numbers

MATRIX = [[0.5, 1030.5, -2], [0.25, 4, 1e-6], [0.125, 8, 9]]
PLAIN = "0.5,1030.5,-2\n0.25,4,1e-6\n0.125,8,9\n"
LINES = PLAIN.splitlines()
CENTRES = np.linspace(400, 700, 13)
CURVES = np.exp(-(((CENTRES - np.c_[[450, 550, 650]]) / 60) ** 2))


def saved(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    return str(folder / "table.csv")


def labelled(header, labels):
    return header + "".join(f"{one},{line}\n" for one, line in zip(labels, LINES, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " , ").replace("\n", ",,\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", " ").replace(".", ","),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("1030", "1.030"),
        PLAIN.replace("1030.5", '"1,030.5"').replace("0.25", "25%"),
        "Bead of 0.1 µm,,\nGain,2,\n,,\nleft,middle,right\n" + PLAIN + "\nSource: our lab\n",
        "# by hand\n" + PLAIN.replace("\n", "  # 1, 2\n\n"),
        "".join(f",,{line}\n" for line in LINES),
        "0,1,2\n" + PLAIN,
        "a,b,c,remark\n" + PLAIN.replace("\n", ",checked\n"),
        labelled(",0,1,2\n", "012"),
        labelled("", "123"),
        labelled("Index,a,b,c\n", "567"),
        labelled("Wavelength (nm),a,b,c\n", [400, 410, 425]),
        labelled("", ["red", "green", "filter 3"]),
    ],
)
def test_a_matrix_in_any_dress(tmp_path, text, encoding):
    assert_array_equal(read_numbers(saved(tmp_path, text, encoding)), MATRIX)


@pytest.mark.parametrize(
    ("text", "matrix"),
    [
        ("1,1\n1,1", np.ones((2, 2))),
        ("1,2,1", [[1, 2, 1]]),
        ("0.25\n0.5\n0.25", [[0.25], [0.5], [0.25]]),
        ("1,2,3\n4,5,6\n7,8,9", np.arange(1, 10).reshape(3, 3)),
        ("TRUE,FALSE\nFALSE,TRUE", np.eye(2)),
        ("255,255,0\n0,255,255", [[255, 255, 0], [0, 255, 255]]),
    ],
)
def test_small_kernels_and_masks(tmp_path, text, matrix):
    assert_array_equal(read_numbers(saved(tmp_path, text)), matrix)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("only,words\n", "no table of numbers"),
        (PLAIN.replace("0.5,", "O.5,"), "line 1 has 'O.5'"),
        ("n/a,1,2\n0.25,4,3\n0.5,8,9", "line 1 has 'n/a'"),
        (",1.5,2\n0.25,4,3\n0.5,8,9", "line 1 has ''"),
        (PLAIN.replace("0.25", "#N/A"), "line 2 has '#N/A'"),
        (PLAIN.replace(",4,", ",,"), "line 2 has ''"),
        (PLAIN.replace(",9", ",nan"), "line 3 has 'nan'"),
        (PLAIN.replace(",9", ""), "line 3 has 2 numbers, but others have 3"),
        (PLAIN + "a,b,c\n" + PLAIN, "line 4 has 'a'"),
        (PLAIN.replace("1030.5", "1,030.5"), "line 1 seems to group thousands"),
        ("1,030;2\n3;4\n", "line 1 has 1,030, whose mark"),
        ("1.030;2\n3;4\n", "line 1 has 1.030, whose mark"),
        ("0,25\n0,5\n0,25\n", "0,25 may be one number or two"),
        ("1,5,5\n2,5,5\n3,5,5\n", "may be an index"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_numbers(saved(tmp_path, text))


def test_other_formats_are_read_as_pictures(tmp_path):
    np.save(tmp_path / "matrix.npy", MATRIX)
    assert_array_equal(read_numbers(tmp_path / "matrix.npy"), MATRIX)
    assert [is_table(name) for name in ("a.CSV", "a.txt", "a.npy")] == [True, True, False]
    with pytest.raises(ValueError, match="save the sheet as CSV"):
        read_numbers("kernel.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "Camera 2, at 10:30\n\nWavelength (nm)\n950.5\n990\n1030.5\n",
        "Wellenlänge\n950,5\n990\n1030,5\n",
        '950.5\n990\n"1,030.5"\n',
        "950.5\n990\n1,030.5\n",
        "950.5 nm\n990 nm\n1030.5 nm\n",
        "band,fwhm,wavelength\n1,5,950.5\n2,5,990\n3,6,1030.5\n",
        "1\t950.5\n2\t990\n3\t1030.5\n",
        "{950.5, 990,\n 1030.5}",
        "950.5; 990; 1,030.5",
    ],
)
def test_a_file_of_wavelengths(tmp_path, text):
    assert wavelengths_from(saved(tmp_path, text))(3).tolist() == [950.5, 990, 1030.5]


@pytest.mark.parametrize(
    "text", ["1,030.5", "1,130.5", "950, 1,030.5", "950,1,130", "950;1,030", "400,5, 410,5"]
)
def test_a_wavelength_never_becomes_two(tmp_path, text):
    for given in (text, saved(tmp_path, text)):
        with pytest.raises(ValueError, match=r"group|write 1030"):
            wavelengths_from(given)


def test_wavelengths_are_not_guessed_among_columns(tmp_path):
    with pytest.raises(ValueError, match="head one of them"):
        wavelengths_from(saved(tmp_path, "400 5.5\n410 5.5\n420 5.6\n"))


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("corner", [None, "", "wavelength"])
@pytest.mark.parametrize("is_by_rows", [False, True])
def test_responses_bring_their_wavelengths(tmp_path, unit, corner, is_by_rows):
    cells = np.vstack([CENTRES / unit, CURVES]).astype(str)
    if corner is not None:
        cells = np.c_[[corner, "blue", "green", "red"], cells]
    text = "\n".join(map(",".join, cells if is_by_rows else cells.T))
    curves, wavelengths = read_responses(saved(tmp_path, text), 31)
    assert_allclose(curves, CURVES)
    assert_allclose(wavelengths, CENTRES / unit)


def test_the_wavelengths_of_responses_may_come_last(tmp_path):
    text = "blue (450 nm),green (550 nm),Wavelength\n0.9,0.1,400\n0.5,0.6,500\n0.1,0.4,600\n"
    curves, wavelengths = read_responses(saved(tmp_path, text), 31)
    assert curves.tolist() == [[0.9, 0.5, 0.1], [0.1, 0.6, 0.4]]
    assert wavelengths.tolist() == [400, 500, 600]


def test_a_square_of_named_responses_is_ambiguous(tmp_path):
    with pytest.raises(ValueError, match="its 3 rows or its 3 columns"):
        read_responses(saved(tmp_path, "a,b,c\n" + PLAIN), 3)


@pytest.mark.parametrize("table", [CURVES, CURVES.T, np.c_[CENTRES, CURVES.T]])
def test_training_takes_responses_either_way(run, rng, table):
    np.save("cube.npy", rng.random((24, 24, 3)) @ CURVES)
    np.savetxt("filters.csv", table, delimiter=";", header="Our filters")
    np.savetxt("centres.txt", CENTRES, header="Wavelength", comments="")
    run("train spectral cube.npy --responses filters.csv --wavelengths centres.txt -o model.npz")
    assert_allclose(sl.load("model.npz").about["responses"], CURVES)
    error = run("train spectral cube.npy --every 2 --wavelengths centres.txt -o centres.txt", 1)
    assert "also an input" in error


def test_a_matrix_as_a_table(run, rng):
    np.save("scene.npy", rng.random((8, 8)))
    np.save("matrix.npy", matrix := rng.random((9, 4)))
    np.savetxt("matrix.csv", matrix, delimiter=",", header="a,b,c,d", comments="")
    for kind in ("npy", "csv"):
        run(f"simulate scene.npy --matrix matrix.{kind} -o from_{kind}.npy")
    assert_array_equal(np.load("from_csv.npy"), np.load("from_npy.npy"))


@pytest.mark.parametrize(
    "names",
    [
        "band_0.45um band_0.5um band_0.55um band_1um band_1.05um band_1.6um",
        "band_0,45 band_0,5 band_0,55",
        "450.25nm 450.5nm 500nm 1,030nm 1.1um",
        "1.25 1.5 1.75 2.0",
        "0.50 0.525 0.55",
        "b1 b2 b10",
        "scene.1 scene.2 scene.10",
        "scan2.1 scan2.2 scan2.9 scan2.10 scan2.11",
        "v1.2_b9_865.5 v1.2_b10_1375",
    ],
)
def test_bands_are_sorted_by_their_numbers(rng, names):
    files = [f"run 1.5/{name}.png" for name in names.split()]
    assert _by_number(rng.permutation(files).tolist()) == _by_number(files[::-1]) == files


def test_a_folder_of_bands_is_stacked_in_that_order(run, rng):
    Path("bands").mkdir()
    for level, name in enumerate(["0.45", "0.5", "0.55", "0.6"], 1):
        np.save(f"bands/band_{name}um.npy", rng.normal(level, 0.01, (24, 24)))
    run("train spectral bands --every 2 -o model.npz")
    assert_allclose(sl.load("model.npz").about["mean"], [1, 3], atol=0.01)
