"""The files that the jobs are timed on, in a usual size and in ten times that."""

from functools import cache
from pathlib import Path

import numpy as np
import sparselens as sl
from common import pictures
from PIL import Image
from reference.captures import filaments, white_frame
from scipy import ndimage
from sparselens.io.images import images_in

SIDES = {"usual": 360, "tenfold": 1138}
SCOPE = """
wavelength_nm = 593
samples_per_lenslet = 8
lenslets = {pitch_um = 100, focal_length_mm = 2.5}
sensor = {pixel_um = 6.5}
[objective]
magnification = 60
numerical_aperture = 1.2
immersion_index = 1.35
tube_lens_mm = 200
"""
DEPTHS = np.arange(-5, 6)


def collage(data, side):
    """Of Set14, in colour, with as much detail in any size."""
    tiles = [
        p[60:240, 60:240]
        for p in pictures(data, "set14")
        if p.ndim == 3 and min(p.shape[:2]) >= 240
    ]
    count = -(-side // 180)
    rows = [
        np.hstack([tiles[(2 * i + j) % len(tiles)] for j in range(count)]) for i in range(count)
    ]
    return np.vstack(rows)[:side, :side].astype(np.float32)


def save_png(path, picture):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * np.clip(picture, 0, 1) + 0.5)).save(path)


@cache
def models(data):
    classes = {
        folder.name: [sl.io.read_image(file) for file in images_in(folder)[:5]]
        for folder in sorted(Path(data, "classes").iterdir())[:3]
    }
    cube = np.load(Path(data, "spectral", "samson.npy"))[..., :67]
    return cube, sl.train_spectral(cube, every=4), sl.train_classify(classes)


def write_inputs(data, size, folder):
    side, times, rng = SIDES[size], 1 if size == "usual" else 10, np.random.default_rng(0)
    photo = collage(data, side)
    grey = photo.mean(axis=2)
    save_png(folder / "photo.png", photo)
    save_png(folder / "grey.png", grey)
    save_png(folder / "dark.png", 0.3 * photo**1.5)
    save_png(folder / "noisy.png", rng.normal(grey, 0.08))
    save_png(folder / "blurred.png", rng.normal(ndimage.uniform_filter(grey, 7), 0.008))
    save_png(folder / "mask.png", rng.random(grey.shape) < 0.5)
    np.save(folder / "kernel.npy", np.ones((7, 7)))
    sl.io.write_image(folder / "sensor.png", sl.simulate(grey, snr=55))
    (folder / "photo.splz").write_bytes(sl.compress(sl.io.read_picture(folder / "photo.png"), 0.5))

    (folder / "scope.toml").write_text(SCOPE)
    volume = filaments((len(DEPTHS), *[8 * round(side / 12)] * 2), rng)
    frame = sl.simulate(
        volume, camera=folder / "scope.toml", depths=DEPTHS, snr=20, photon_noise=True
    )
    np.save(folder / "frame.npy", frame)
    white = white_frame((2 * side,) * 2, 15.4, 0.7, False, rng)[0].astype(np.float32)
    np.save(folder / "white.npy", white)
    np.save(folder / "raw.npy", white * np.kron(grey, np.ones((2, 2), np.float32)))
    sl.save(sl.calibrate(white), folder / "grid.npz")

    cube, bands, classes = models(data)
    cube = np.pad(cube, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side]
    np.save(folder / "cube.npy", cube)
    np.save(folder / "few.npy", cube[..., ::4])
    own = np.add.outer(np.arange(side) % 4 * 4, np.arange(side) % 4)
    np.save(
        folder / "mosaic.npy",
        np.take_along_axis(cube[..., ::4], own[..., None], 2)[..., 0] / cube.max(),
    )
    sl.save(bands, folder / "bands.npz")
    sl.save(classes, folder / "classes.npz")
    for kind in sorted(Path(data, "classes").iterdir())[3:5]:
        for file in images_in(kind)[: 3 * times]:
            save_png(folder / "classes" / kind.name / f"{file.stem}.png", sl.io.read_image(file))
