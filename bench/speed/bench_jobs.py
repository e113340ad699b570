"""Each imaging job as a function and as a command, on the usual input and on ten times that."""

import os
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sparselens as sl
from inputs import DEPTHS, SIDES, write_inputs
from report import AS_COMMAND
from twin import KERNELS, numpy_kernels

VOLUME = "reconstruct frame.npy --camera scope.toml --depths=-5:5:1 -o out.tif"
read = cache(lambda name, folder: sl.io.read_image(name))


def volume(x, **options):
    return sl.reconstruct(x("frame.npy"), camera="scope.toml", depths=DEPTHS, **options)


def restore(x):
    mask = np.atleast_3d(x("mask.png"))
    masking = SimpleNamespace(
        forward=lambda image: mask * np.atleast_3d(image), adjoint=lambda seen: mask * seen
    )
    return sl.restore(masking.forward(x("grey.png")), masking, mask.shape, sigma=0.01)


def classify(x):
    files = sorted(Path("classes").glob("*/*"))
    return sl.classify([x(file) for file in files], "classes.npz") == files[0].parent.name


# Each has its command line, and a function of what reads its files.
JOBS = {
    "simulate": (
        "simulate grey.png --snr 55 -o out.png",
        lambda x: sl.simulate(x("grey.png"), snr=55),
    ),
    "reconstruct": ("reconstruct sensor.png -o out.png", lambda x: sl.reconstruct(x("sensor.png"))),
    "reconstruct a volume": (VOLUME, volume),
    "reconstruct by Richardson-Lucy": (
        f"{VOLUME} --method richardson-lucy",
        partial(volume, method="richardson-lucy"),
    ),
    "calibrate": ("calibrate white.npy -o out.npz", lambda x: sl.calibrate(x("white.npy"))),
    "views": (
        "views raw.npy --calibration grid.npz -o out.npy",
        lambda x: sl.views(x("raw.npy"), calibration="grid.npz"),
    ),
    "refocus": (
        "refocus raw.npy --calibration grid.npz -o out.tif",
        lambda x: sl.refocus(x("raw.npy"), calibration="grid.npz"),
    ),
    "denoise": ("denoise noisy.png -o out.png", lambda x: sl.denoise(x("noisy.png"))),
    "inpaint": (
        "inpaint grey.png --mask mask.png -o out.png",
        lambda x: sl.inpaint(x("grey.png"), x("mask.png")),
    ),
    "deblur": (
        "deblur blurred.png --kernel kernel.npy -o out.png",
        lambda x: sl.deblur(x("blurred.png"), x("kernel.npy")),
    ),
    "restore": (None, restore),
    "upscale": ("upscale photo.png --scale 3 -o out.png", lambda x: sl.upscale(x("photo.png"), 3)),
    "enhance": ("enhance dark.png -o out.png", lambda x: sl.enhance(x("dark.png"))),
    "fuse": (
        "fuse dark.png photo.png -o out.png",
        lambda x: sl.fuse([x("dark.png"), x("photo.png")]),
    ),
    "spectral": (
        "spectral few.npy --model bands.npz -o out.npy",
        lambda x: sl.spectral(x("few.npy"), "bands.npz"),
    ),
    "demosaic": (
        "demosaic mosaic.npy --size 4 -o out.npy",
        lambda x: sl.demosaic(x("mosaic.npy"), 4),
    ),
    "compress": (
        "compress photo.png --bpp 0.5 -o out.splz",
        lambda x: sl.compress(x("photo.png"), 0.5),
    ),
    "decompress": (
        "decompress photo.splz -o out.png",
        lambda x: sl.decompress(Path("photo.splz").read_bytes()),
    ),
    "classify": ("classify classes/hawksbill classes/helicopter --model classes.npz", classify),
    "compare": ("compare photo.png dark.png", lambda x: sl.compare(x("photo.png"), x("dark.png"))),
    "train plenoptic": ("train plenoptic grey.png --iterations 2 -o out.npz", None),
    "train patches": ("train patches grey.png -o out.npz", None),
    "train filters": ("train filters grey.png --iterations 40 -o out.npz", None),
    "train upscale": ("train upscale grey.png --scale 4 -o out.npz", None),
    "train spectral": ("train spectral cube.npy --every 4 -o out.npz", None),
    "train enhance": ("train enhance dark.png photo.png -o out.npz", None),
    "train classify": ("train classify classes -o out.npz", None),
}


def races():
    for name, (line, function) in JOBS.items():
        has_twin = name.split()[0] in KERNELS
        runners = {
            "Python": function,
            "NumPy": function and has_twin,
            "command": line,
            f"NumPy{AS_COMMAND}": line and has_twin,
        }
        for size in SIDES:
            yield from ((name, size, runner) for runner, wanted in runners.items() if wanted)


@pytest.fixture(scope="session")
def folders(data, tmp_path_factory):
    made = {size: tmp_path_factory.mktemp(size) for size in SIDES}
    for size, folder in made.items():
        write_inputs(data, size, folder)
    return made


ANSWERS = {}


@pytest.mark.parametrize(("name", "size", "runner"), list(races()))
def bench_job(race, folders, threads, monkeypatch, name, size, runner):
    monkeypatch.chdir(folders[size])
    (line, function), group = JOBS[name], f"{name}, {size}"
    x, rounds = partial(read, folder=size), 2 if size == "usual" and function else 1
    if runner.endswith("command"):
        here = Path(__file__).parent
        monkeypatch.setenv(
            "PYTHONPATH", os.pathsep.join(map(str, [here, here.parent, here.parents[1] / "tests"]))
        )
        limit = [] if name == "calibrate" else ["--threads", str(threads)]
        module = "sparselens" if runner == "command" else "twin"
        race.process(group, runner, [module, *line.split(), *limit], folders[size], rounds)
    else:
        with numpy_kernels(name.split()[0]) if runner == "NumPy" else nullcontext():
            found = race(group, runner, partial(function, x), rounds=rounds)
        if runner == "Python":
            ANSWERS.clear()
            ANSWERS[group] = found
        elif name != "classify" and group in ANSWERS:
            # SPAMS picks atoms by another rule. Every other twin must give our result.
            assert np.mean(np.abs(found - ANSWERS[group])) < 1e-3 * np.mean(np.abs(found))
