"""Hide the edges of blocks, by thresholding shifted DCTs (Nosratinia, 2001)."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.coding import dct_dictionary
from sparselens.patches import map_patches

_SIDE, _STRIDE = 8, 3
_THRESHOLD, _SHARE = 0.35, 0.7
_COSINES = dct_dictionary(_SIDE, _SIDE**2).astype(np.float32)


def deblock(plane: Floats, step: float, threads: int) -> Floats:
    def sparsened(patches: Floats) -> Floats:
        codes = patches @ _COSINES.T
        dropped = np.abs(codes) < _THRESHOLD * step
        dropped[:, 0] = False
        codes *= dropped
        return codes @ _COSINES

    if min(plane.shape) < _SIDE:
        return plane
    weak = map_patches(sparsened, plane, _SIDE, _STRIDE, batch_size=1024, n_threads=threads or None)
    return plane - _SHARE * weak
