"""Overcomplete DCT dictionaries."""

from collections.abc import Sequence
from functools import reduce
from math import ceil, prod

import numpy as np

from sparselens._arrays import Floats, as_count
from sparselens.imageops.colour import cosines


def dct_dictionary(shape: int | Sequence[int], n_atoms: int | None = None) -> Floats:
    """Make a dictionary of separable cosines: an overcomplete discrete cosine transform (DCT).

    The first atom is constant, and the others have zero mean. With as many atoms as features, it is
    the orthonormal DCT-II.

    Parameters
    ----------
    shape : int or sequence of int
        The shape of a patch, such as ``(8, 8)``. One number stands for a square patch, and ``(n,)``
        for a one-dimensional signal.
    n_atoms : int, optional
        Number of atoms. By default there are twice as many frequencies as samples along each axis,
        which gives 256 atoms for 8x8 patches. If the number does not fill a grid of frequencies,
        the highest frequencies are left out.

    Returns
    -------
    ndarray, shape (n_atoms, n_features)
        One atom of unit norm per row, flattened in row-major order.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> sl.dct_dictionary(8).shape
    (256, 64)
    >>> basis = sl.dct_dictionary(8, 64)
    >>> np.allclose(basis @ basis.T, np.eye(64))
    True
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
