"""What was computed from other inputs, or damaged since, is computed again."""

from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_array_equal
from sparselens._cache import cached


@pytest.fixture
def mosaics(run, rng):
    Path("in").mkdir()
    np.save("in/good.npy", rng.random((16, 16)))
    Path("in/bad.png").touch()


@pytest.mark.parametrize("name", ["centres.txt", "centres.npy"])
def test_a_changed_file_of_wavelengths_does_not_resume(run, mosaics, name):
    write = np.savetxt if name.endswith(".txt") else np.save
    write(name, [400, 500, 600, 700])
    command = f"demosaic in --size 2 --wavelengths {name} -o out"
    run(command, 1)
    assert "Resuming: 1 of 2" in run(command, 1)
    write(name, [450, 550, 650, 750])
    assert "Resuming" not in run(command, 1)
    assert sl.io.read_picture("out/good.tif").wavelengths.tolist() == [450, 550, 650, 750]


def test_an_output_does_not_replace_the_wavelengths(run, mosaics):
    np.save("centres.npy", [400, 500, 600, 700])
    command = "demosaic in/good.npy --size 2 --wavelengths centres.npy -o centres.npy"
    assert "also an input" in run(command, 1)
    assert np.load("centres.npy").shape == (4,)


def test_a_long_typed_list_is_no_file_name(run, mosaics):
    typed = ",".join(f"{centre}.{'0' * 99}" for centre in (400, 500, 600, 700))
    run(f"demosaic in/good.npy --size 2 --wavelengths {typed} -o cube.tif")


@pytest.mark.parametrize(("name", "start"), [("a.npy", 0), ("a.npy", 1 << 16), ("a.crc", 0)])
def test_a_cache_file_with_zeroed_blocks_is_computed_again(tmp_path, monkeypatch, name, start):
    monkeypatch.setenv("SPARSELENS_CACHE", str(tmp_path))
    calls, values = [], np.ones(1 << 15)

    def fetch():
        found = cached("key", ("a",), lambda: calls.append(1) or {"a": values})
        assert_array_equal(found["a"], values)
        return len(calls)

    assert [fetch(), fetch()] == [1, 1]
    (path,) = tmp_path.glob(f"*/{name}")
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(min(4096, path.stat().st_size)))
    assert [fetch(), fetch()] == [2, 2]
