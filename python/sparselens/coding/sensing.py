"""Sensing matrices: (measurements, features), dense, sparse or a ``LinearOperator``."""

from typing import Any

import numpy as np

from sparselens import _native
from sparselens._arrays import Floats, as_real, as_rows, require_finite
from sparselens._runtime import thread_count

Sensing = Any


def dense_sensing(sensing: Sensing) -> Floats:
    """A sensing matrix of any kind as an array of float64."""
    if hasattr(sensing, "matmat"):
        sensing = sensing.matmat(np.eye(sensing.shape[1]))
    return as_rows(sensing, "sensing", np.float64)


def measure_atoms(
    atoms: Floats, sensing: Sensing, n_threads: int | None
) -> tuple[Floats, tuple[int, int]]:
    """What `sensing` measures of each atom, in float64: a camera's atoms are nearly parallel."""
    is_dense = not hasattr(sensing, "matmat") and not hasattr(sensing, "toarray")
    if is_dense:
        sensing = as_rows(sensing, "sensing", np.float64)
        require_finite(sensing, "sensing")
    if sensing.shape[1] != atoms.shape[1]:
        raise ValueError(
            f"dictionary has shape {atoms.shape} and sensing has shape {sensing.shape}, but "
            "sensing must be (measurements, features), and atoms are rows"
        )
    require_finite(atoms, "dictionary")
    atoms = atoms.astype(np.float64, copy=False)
    if is_dense:
        return _native.row_products(atoms, sensing, thread_count(n_threads)), sensing.shape
    measured = as_real(sensing @ atoms.T, "sensing")
    require_finite(measured, "sensing")
    return as_rows(measured.T, "sensing", np.float64), sensing.shape
