"""Made white frames, raw frames and volumes."""

import numpy as np
from scipy import ndimage


def white_frame(shape, pitch, degrees, hexagonal, rng, noise=0.02, fill=0.45):
    """Soft discs, vignetted and noisy; and a function from places to the nearest true centres."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    steps = [[0.75**0.5, 0.5] if hexagonal else [1, 0], [0, 1]]
    basis, origin = pitch * np.array(steps) @ [[cos, -sin], [sin, cos]], rng.random(2) * 20

    def nearest(places):
        corner = np.floor((places - origin) @ np.linalg.inv(basis))
        around = np.array([origin + (corner + step) @ basis for step in np.ndindex(2, 2)])
        closest = np.linalg.norm(around - places, axis=-1).argmin(axis=0)
        return np.take_along_axis(around, closest[None, ..., None], 0)[0]

    places = np.moveaxis(np.indices(shape), 0, 2)
    distance = np.linalg.norm(places - nearest(places), axis=2)
    discs = 0.5 - 0.5 * np.tanh((distance - fill * pitch) / 0.8)
    vignetting = 1 - 1.2 * np.sum((places / shape - 0.45) ** 2, axis=2)
    return rng.normal(0.03 + 0.8 * discs * vignetting, noise), nearest


def raw_frame(sensor, side, gap=1):
    """The superpixels moved apart by whole pixels, with a dark border, and dimmed to one side."""
    rows, columns = sensor.shape[0] // side, sensor.shape[1] // side
    spaced = np.pad(sensor.reshape(rows, side, columns, side), [(0, 0), (0, gap)] * 2)
    frame = np.pad(spaced.reshape(rows * (side + gap), -1), [(3, 5), (6, 2)])
    return frame * np.linspace(1, 0.7, frame.shape[1])


def beads(shape, count, rng):
    """A volume, and its beads' places, which keep clear of each other and of the edges."""
    cells = int(np.ceil(count**0.5))
    across = np.array(list(np.ndindex(cells, cells)))[:count] + 1 + 0.4 * rng.random((count, 2))
    places = np.c_[rng.integers(0, shape[0], count), across * shape[1:] / (cells + 1.5)].astype(int)
    volume = np.zeros(shape, np.float32)
    volume[*places.T] = rng.uniform(0.5, 1, count)
    return ndimage.gaussian_filter(volume, (0, 1.5, 1.5)), places


def filaments(shape, rng):
    volume = np.zeros(shape, np.float32)
    for _ in range(8):
        path = ndimage.gaussian_filter1d(rng.standard_normal((3, 3000)), 200, mode="wrap")
        path = 0.5 + 0.45 * path / np.abs(path).max(axis=1, keepdims=True)
        np.add.at(volume, tuple((path.T * shape).astype(int).T), 1)
    return ndimage.gaussian_filter(np.minimum(volume, 3), (0.6, 2, 2))


def cells(shape, rng):
    """Balls with bright skins."""
    places, volume = np.moveaxis(np.indices(shape), 0, 3) / shape, np.zeros(shape, np.float32)
    for centre in rng.uniform(0.25, 0.75, (4, 3)):
        radius = np.linalg.norm((places - centre) / [0.25, 0.15, 0.15], axis=3)
        volume += 0.3 * (radius < 1) + np.exp(-(((radius - 1) / 0.15) ** 2))
    return volume


def depth_errors(volume, places, reach=4):
    """In planes, from each bead to the brightest plane of the column around it."""
    columns = ndimage.uniform_filter(volume, (1, 2 * reach + 1, 2 * reach + 1))[:, *places.T[1:]]
    return np.abs(columns.argmax(axis=0) - places[:, 0])
