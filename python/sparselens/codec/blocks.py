"""The block codec: its dictionaries, and deblocking. Stored files depend on both."""

from collections.abc import Mapping

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens.coding import dct_dictionary
from sparselens.imageops.patches import map_patches

SIDES = (4, 8, 16, 32)
_SIDE, _STRIDE = 8, 3
_THRESHOLD, _SHARE = 0.35, 0.7
_COSINES = dct_dictionary(_SIDE, _SIDE**2).astype(np.float32)


def make_codec(arrays: Mapping[str, Array]) -> _native.Codec:
    """For each side, `atoms` is (classes, atoms, samples), and `predictors` gives their codes."""
    atoms = [_orthonormal(arrays[f"atoms{side}"].astype(np.float32)) for side in SIDES]
    predictors = [
        arrays[f"predictors{side}"].astype(np.float32) @ own
        for side, own in zip(SIDES, atoms, strict=True)
    ]
    return _native.Codec(predictors, atoms, arrays["odds"].astype(np.uint16))


def _orthonormal(atoms: Floats) -> Floats:
    """One step of Newton's method undoes what rounding to float16 did to the atoms' products."""
    return 1.5 * atoms - 0.5 * (atoms @ atoms.mT) @ atoms


def deblock(plane: Floats, step: float, threads: int) -> Floats:
    """Hide the edges of blocks, by thresholding shifted DCTs (Nosratinia, 2001)."""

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
