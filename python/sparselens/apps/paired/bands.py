"""The bands of a cube: their wavelengths, and what a model sees of each pixel."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats


def with_neighbours(few: Floats) -> Floats:
    """Each pixel's bands, and how the mean of the 3x3 around it differs, no-data aside."""
    rows = np.empty((*few.shape[:2], 2, few.shape[2]), few.dtype)
    rows[:, :, 0], missing = few, np.isnan(few)
    present = ~missing if missing.any() else np.ones((*few.shape[:2], 1), bool)
    steps = np.where(missing, 0, few) if missing.any() else few
    steps = _sum_around(steps) - steps * _sum_around(present.astype(few.dtype))
    np.divide(steps, 9, out=rows[:, :, 1])
    return rows.reshape(*few.shape[:2], -1)


def _sum_around(values: Floats) -> Floats:
    for axis in (0, 1):
        given = values.swapaxes(0, axis)
        sums = given.copy("K")
        sums[1:] += given[:-1]
        sums[:-1] += given[1:]
        values = sums.swapaxes(0, axis)
    return values


def in_nanometres(wavelengths: ArrayLike) -> Floats:
    values = np.asarray(wavelengths, float)
    return values * (1000 if values.max() < 100 else 1)


def require_same_wavelengths(
    first: ArrayLike | None, first_name: str, second: ArrayLike | None, second_name: str
) -> None:
    """Where both are known, each band must lie within a third of the usual spacing."""
    if first is None or second is None:
        return
    one, other = in_nanometres(first), in_nanometres(second)
    slack = max(1, np.median(np.abs(np.diff(other))) / 3) if len(other) > 1 else 1
    if not np.abs(one - other)[band := np.argmax(np.abs(one - other))] <= slack:
        raise ValueError(
            f"the wavelengths differ: band {band} is at {one[band]:g} nm in {first_name}, "
            f"and at {other[band]:g} nm in {second_name}"
        )
