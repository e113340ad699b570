"""The codec's dictionaries. Stored files depend on them, so a version's never change."""

from collections.abc import Mapping

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats

SIDES = (4, 8, 16, 32)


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
