"""Find from a picture's values how coarsely they were rounded, to whole counts or by JPEG."""

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.imageops.colour import cosines, luma

_BLOCK, _MOST_BLOCKS = 8, 4096


def rounding_step(patches: Array) -> float:
    """The least difference between two values of (count, side, side, channels)."""
    levels = np.unique(patches[:, ::2, :, 0][:4]).astype(float)
    return float(np.diff(levels).min()) if len(levels) > 1 else 0.0


def jpeg_step(image: Array, step: float) -> float:
    """The step to which JPEG rounded each block's slopes, as a multiple of `step`; or else 0."""
    rows, columns = image.shape[0] // _BLOCK, image.shape[1] // _BLOCK
    if not (step and rows and columns):
        return 0.0
    stride = 1 + int(np.sqrt(rows * columns / _MOST_BLOCKS))
    across = [np.arange(n * _BLOCK).reshape(n, _BLOCK)[::stride].ravel() for n in (rows, columns)]
    plane = luma(image[np.ix_(*across)].astype(float)) / step
    blocks = plane.reshape(len(plane) // _BLOCK, _BLOCK, -1, _BLOCK)
    wave, found = cosines(_BLOCK, 2)[1] / _BLOCK**0.5, []
    for slopes in (wave @ blocks.sum(axis=3), blocks.sum(axis=1) @ wave):
        for size in range(48, 1, -1):
            multiples = slopes[np.abs(slopes) > size / 2] / size
            fit = np.cos(2 * np.pi * multiples).sum()
            is_lattice = fit > max(len(multiples) / 2, 2.5 * len(multiples) ** 0.5)
            # A regular pattern has only a few slopes, which some step would fit.
            if is_lattice and len(np.unique(np.abs(multiples).round())) > 2:
                found.append(size)
                break
    return step * min(found) if len(found) == 2 and max(found) <= 2 * min(found) else 0.0


def block_variance(planes: Floats, quantile: float) -> float:
    """JPEG's errors in (planes, count, side, side), from the jumps between blocks of any origin.

    Edges in the scene raise the jumps of some blocks, so this `quantile` of them is taken.
    """
    excess = []
    for axis in (2, 3):
        energy = np.mean(np.diff(planes, 3, axis) ** 2, axis=5 - axis) / 4
        count = energy.shape[-1] // _BLOCK
        if count < 3:
            return 0.0
        places = energy[..., : count * _BLOCK].reshape(len(planes), -1, count, _BLOCK)
        above = np.quantile(places - np.median(places, axis=3, keepdims=True), quantile, axis=2)
        # A fine pattern in the scene has further peaks within each block.
        others = np.max([np.roll(above, k, 2) for k in range(2, _BLOCK - 1)], axis=0)
        excess.append((above - others.clip(0)).max(axis=2).mean(axis=1))
    return max(0.0, float(np.min(excess, axis=0).max()) * 0.7)
