"""Full disks, killed processes, and input past the limits."""

import re
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import sparselens as sl
import tifffile
from PIL import Image
from scipy.io import savemat
from sparselens.apps.models import KINDS
from sparselens.codec import container
from sparselens.io import write_image

FIXTURES = Path(__file__).parents[2] / "fixtures"
HUGE = 60_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, photo, camera_file):
    monkeypatch.chdir(tmp_path)
    write_image("in.png", photo[:96, :96])
    Path("camera.toml").write_text(camera_file.read_text())


def under_limits(arguments, **limits):
    def limit():
        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)


def contents():
    return {file: file.read_bytes() for file in Path().iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        *(f"denoise in.png -o out.{kind}" for kind in ("png", "tif", "jpg", "npy", "hdr", "mat")),
        "compress in.png -o out.splz",
        "train patches in.png --iterations 1 --atoms 16 -o out.npz",
        "show history -o out.jpg",
        *(f"refocus in.png --camera camera.toml -o out.{kind}" for kind in ("npy", "tif")),
    ],
)
def test_a_full_disk_spares_the_earlier_output(run, command):
    run(command)
    # The last byte is the one that an encoder is likeliest to miss.
    room = max(file.stat().st_size for file in Path().glob("out.*")) - 1
    for file in Path().glob("out.*"):
        file.write_text("earlier")
    before = contents()
    done = under_limits(["-m", "sparselens", *command.split()], FSIZE=room)
    assert done.returncode == 1
    assert re.search(r"out\.\S+: File too large\n$", done.stderr)
    assert contents() == before


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, a hidden file is left")
@pytest.mark.parametrize("name", ["out.npy", "out.hdr", "out.tif"])
def test_a_process_killed_while_writing_leaves_nothing(name):
    write_image(name, np.ones((4, 4)))
    before = contents()
    code = f"""
import os, numpy as np
from sparselens.io.output import Picture, Result, Stream, write_results
def bands():
    yield np.zeros((500, 500), "f4")
    os.kill(os.getpid(), 9)
rows = Stream.of_rows((1000, 500), np.dtype("f4"), bands)
write_results("{name}", [Result(rows, Picture(np.empty(0, "f4")))])
"""
    assert under_limits(["-c", code]).returncode == -9
    assert contents() == before


def test_ctrl_c_ends_a_command_that_is_deaf_to_it():
    # Like a long call into LAPACK, this never returns to Python on its own.
    code = """
import hashlib, os, sys, threading, sparselens
from sparselens.cli import main
def deaf(*_, **__):
    threading.Timer(0.2, os.kill, (os.getpid(), 2)).start()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
sparselens.denoise, sys.argv[1:] = deaf, "denoise in.png -o out.png".split()
main()
"""
    assert under_limits(["-c", code], CPU=60).returncode == 130
    assert not Path("out.png").exists()


def patched(name, old, new):
    data = Path(name).read_bytes()
    assert data.count(old) == 1
    Path(name).write_bytes(data.replace(old, new))


def write_huge(name):
    """A header that promises far too much. The files that hold it all are sparse."""
    small = np.zeros((77, 91), np.uint8)
    match Path(name).suffix, Path(name).stem:
        case ".png", _:
            Image.fromarray(small).save(name)
            header = b"IHDR" + struct.pack(">II5B", HUGE, HUGE, 8, 0, 0, 0, 0)
            patched(name, Path(name).read_bytes()[12:33], header + zlib.crc32(header).to_bytes(4))
        case (".jpg" | ".bmp") as suffix, _:
            Image.fromarray(small).save(name)
            form, sides = (">HH", (77, 91)) if suffix == ".jpg" else ("<II", (91, 77))
            patched(name, struct.pack(form, *sides), struct.pack(form, HUGE, HUGE))
        case ".tif", _:
            tifffile.imwrite(name, shape=(HUGE, HUGE), dtype=np.uint8)
        case ".npy", _:
            np.lib.format.open_memmap(name, "w+", np.uint8, (HUGE, HUGE))
        case ".hdr", _:
            write_image(name, small, like=sl.io.Picture(small))
            patched(name, b"77\nsamples = 91", b"%d\nsamples = %d" % (HUGE, HUGE))
            np.memmap(Path(name).with_suffix(".img"), np.uint8, "w+", shape=HUGE**2)
        case ".mat", "old":
            savemat(name, {"cube": small})
            patched(name, struct.pack("<II", 77, 91), struct.pack("<II", HUGE, HUGE))
        case ".mat", _:
            with h5py.File(name, "w", userblock_size=512) as file:
                file.create_dataset("cube", (HUGE, HUGE), np.uint8, chunks=True)
        case ".splz", _:
            _, header, streams = container.unpack(sl.compress(small))
            Path(name).write_bytes(container.pack(replace(header, shape=(HUGE, HUGE)), streams))
        case ".npz", _:
            Path(name).write_bytes((FIXTURES / "prior-v1.npz").read_bytes())
            with zipfile.ZipFile(name, "a") as archive:
                archive.writestr("padding.npy", "")
                archive.getinfo("padding.npy").file_size = 9 << 30


PICTURES = ["a.png", "a.jpg", "a.bmp", "a.tif", "a.npy", "a.hdr", "old.mat", "new.mat"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((f"denoise {name}", "past the limit") for name in PICTURES),
        ("decompress a.splz", "past the limit"),
        ("denoise in.png --model a.npz", "at most 8 GB"),
        ("upscale wide.npy --scale 8 --method bicubic", "past the limit"),
        ("demosaic wide.npy --size 8", "past the limit"),
        ("refocus wide.npy --camera camera.toml --zoom 16 --shifts 0:5:0.01", "past the limit"),
        ("reconstruct wide.npy --camera camera.toml --depths 0:500:1", "past the limit"),
        ("reconstruct in.png --camera camera.toml --depths 0:600:1", "1 to 512 depths"),
        ("reconstruct in.png --camera camera.toml --depths=-400000", "over halfway to the lens"),
        ("simulate in.png --camera fine.toml", "from 1 to 64"),
        ("train patches in.png --atoms 1000000", "past the limit"),
        ("train plenoptic in.png --camera camera.toml --atoms 1000000", "past the limit"),
    ],
)
def test_input_past_a_limit_is_refused_with_little_memory_and_time(command, message, monkeypatch):
    for name in command.split():
        if name in (*PICTURES, "a.splz", "a.npz"):
            write_huge(name)
    np.lib.format.open_memmap("wide.npy", "w+", np.uint8, (4160, 4160))
    Path("fine.toml").write_text(Path("camera.toml").read_text().replace("= 12", "= 5000"))
    # BLAS reserves memory for each of its threads.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    arguments = ["-m", "sparselens", *command.split(), "-o", "out.tif", "--threads", "1"]
    done = under_limits(arguments, DATA=1 << 30, CPU=20)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1], done.stderr
    assert not Path("out.tif").exists()


def test_every_kind_of_model_has_a_fixture_that_opens():
    files = [file for file in FIXTURES.glob("*.npz") if "results" not in file.name]
    assert {type(sl.load(file)) for file in files} == set(KINDS)
