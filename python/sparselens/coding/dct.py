"""Overcomplete DCT dictionaries."""

from collections.abc import Sequence
from functools import reduce
from math import ceil, prod

import numpy as np

from sparselens._arrays import Floats, as_count
from sparselens.imageops.colour import cosines


def dct_dictionary(shape: int | Sequence[int], n_atoms: int | None = None) -> Floats:
    """Unit atoms of separable cosines, (n_atoms, prod(shape)); by default two a sample, each way.

    `shape` is that of a patch, such as ``(8, 8)``. One number stands for a square, as it does in
    `extract_patches`, and ``(n,)`` for a signal. The first atom is constant and the others have
    zero mean. With as many atoms as features it is the orthonormal DCT-II. If `n_atoms` does not
    fill a grid of frequencies, the highest are left out.
    """
    sides = [
        as_count(side, "shape")
        for side in ([shape] * 2 if isinstance(shape, int | np.integer) else shape)
    ]
    axes = sum(side > 1 for side in sides)
    count = prod(sides) * 2**axes if n_atoms is None else as_count(n_atoms, "n_atoms")
    if min(sides, default=0) < 1 or count < 1 or (axes == 0 and count > 1):
        raise ValueError(f"cannot make {count} atoms for patches of shape {tuple(sides)}")
    ratio = (count / prod(sides)) ** (1 / max(axes, 1))
    counts = [ceil(side * ratio - 1e-9) if side > 1 else 1 for side in sides]

    atoms = reduce(np.kron, map(cosines, sides, counts))
    frequencies = reduce(np.add.outer, [np.arange(n) / n for n in counts]).ravel()
    return atoms[np.sort(np.argsort(frequencies, kind="stable")[:count])]
