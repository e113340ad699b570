"""The DLIS paper's reconstruction: a lasso for each block, here joined across the sensor."""

from functools import lru_cache
from math import isqrt

import numpy as np

from sparselens._arrays import Floats, from_blocks, to_blocks
from sparselens.coding import PreparedDictionary
from sparselens.imageops.orientation import ORIENTATIONS
from sparselens.learn import LearnedDictionary
from sparselens.lightfield.flat.estimate import Estimate
from sparselens.lightfield.flat.filters import WienerFilters

_ALPHA, _ALPHA_POWER, _L2 = 0.035, 1.5, 0.015
"""The penalties for a picture of unit contrast grow with its noise; chosen on t91 pictures."""
_SEAM = 0.1
"""The share of a block, at each edge, across which it fades into the joint estimate."""


def apply_block_lasso(first: Estimate, model: LearnedDictionary) -> None:
    """Replace Wiener's estimate by sparse codes of each block's own measurements.

    Each block is the mean of its codes in the dictionary's four mirror images. The Wiener estimate
    removes the neighbours' crosstalk, and carries the picture across the edges of the blocks.
    """
    size, (own, dictionaries) = first.operator.block_size, _prepare(first.operator.filters, model)
    blocks = to_blocks(first.picture, size).reshape(-1, size**2)
    without_crosstalk = first.residual.reshape(len(blocks), -1) + blocks @ own
    change = -blocks
    for atoms, prepared in dictionaries:
        codes = prepared.lasso(
            without_crosstalk,
            _ALPHA * first.noise**_ALPHA_POWER,
            weights=np.r_[0, np.ones(len(atoms) - 1)],
            l2=_L2 * first.noise**2,
            n_threads=first.operator.threads or None,
        ).codes
        change += codes.astype(np.float32) @ atoms / len(dictionaries)

    depth = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    fade = np.minimum(depth / (_SEAM * size), 1)
    change *= np.outer(fade, fade).ravel()
    first.picture += from_blocks(change.reshape(*first.grid, -1), size)


@lru_cache(maxsize=2)
def _prepare(
    filters: WienerFilters, model: LearnedDictionary
) -> tuple[Floats, list[tuple[Floats, PreparedDictionary]]]:
    """The own-superpixel matrix, and each mirror image of the atoms, after a constant one."""
    own = filters.analysis @ filters.coupling[1, 1]
    size = isqrt(len(filters.analysis))
    rows = np.vstack([np.ones(size**2), model.dictionary], dtype=np.float32)
    places = np.arange(size**2).reshape(size, size)
    mirrored = [rows.take(way(places).ravel(), 1) for way in ORIENTATIONS if not way.transposed]
    return own, [(atoms, PreparedDictionary(atoms, own.T)) for atoms in mirrored]
