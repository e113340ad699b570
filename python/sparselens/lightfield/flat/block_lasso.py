"""The DLIS paper's reconstruction: a lasso for each block, here joined across the sensor."""

from functools import lru_cache

import numpy as np

from sparselens._arrays import Floats, from_blocks, to_blocks
from sparselens.coding import PreparedDictionary
from sparselens.learn import LearnedDictionary
from sparselens.lightfield.flat.step import LensletInverse, LensletStep

_ALPHA, _ALPHA_POWER, _L2 = 0.035, 1.5, 0.015
"""The penalties for a picture of unit contrast grow with its noise; chosen on t91 pictures."""
_SEAM = 0.1
"""The share of a block, at each edge, across which it fades into the joint estimate."""


def apply_block_lasso(step: LensletStep, model: LearnedDictionary) -> None:
    """Replace the step's Wiener estimate by sparse codes of each block's own measurements.

    Each block is the mean of its codes in the dictionary's four mirror images. The Wiener estimate
    removes the neighbours' crosstalk, and carries the picture across the edges of the blocks.
    """
    inverse, size = step.inverse, step.inverse.block_size
    own, dictionaries = _prepare(inverse, model)
    blocks = to_blocks(step.estimate, size).reshape(-1, size**2)
    without_crosstalk = step.residual().reshape(len(blocks), -1) + blocks @ own
    change = -blocks
    for atoms, prepared in dictionaries:
        codes = prepared.lasso(
            without_crosstalk,
            _ALPHA * inverse.noise**_ALPHA_POWER,
            weights=np.r_[0, np.ones(len(atoms) - 1)],
            l2=_L2 * inverse.noise**2,
            n_threads=step.threads or None,
        ).codes
        change += codes.astype(np.float32) @ atoms / len(dictionaries)

    depth = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    fade = np.minimum(depth / (_SEAM * size), 1)
    change *= np.outer(fade, fade).ravel()
    step.estimate += from_blocks(change.reshape(*step.grid, -1), size)


@lru_cache(maxsize=2)
def _prepare(
    inverse: LensletInverse, model: LearnedDictionary
) -> tuple[Floats, list[tuple[Floats, PreparedDictionary]]]:
    """The own-superpixel matrix, and each mirror image of the atoms, after a constant one."""
    own = inverse.filters.analysis @ inverse.filters.coupling[1, 1]
    size = inverse.block_size
    squares = np.vstack([np.ones(size**2), model.dictionary], dtype=np.float32).reshape(
        -1, size, size
    )
    mirrored = [squares[:, ::i, ::j].reshape(len(squares), -1) for i in (1, -1) for j in (1, -1)]
    return own, [(atoms, PreparedDictionary(atoms, own.T)) for atoms in mirrored]
