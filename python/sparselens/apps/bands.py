"""Cubes as the spectral jobs read them: in their own units, a few rows at a time."""

import mmap

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, require_image
from sparselens.io.picture import Picture

CubeSource = ArrayLike | Picture


class Cube:
    def __init__(self, source: CubeSource, wavelengths: ArrayLike | None, name: str) -> None:
        picture = source if isinstance(source, Picture) else Picture(np.asanyarray(source))
        require_image(picture.stored, name)
        as_real(picture.stored[:1, :1], name)
        self.stored: Array = np.atleast_3d(picture.stored)
        self.no_data, self.name, self.shape = picture.no_data, name, self.stored.shape
        given = picture.wavelengths if wavelengths is None else wavelengths
        self.wavelengths = None if given is None else as_real(given, "wavelengths").astype(float)
        if self.wavelengths is not None and self.wavelengths.shape != self.shape[2:]:
            raise ValueError(
                f"{name} has {self.shape[2]} bands, but {self.wavelengths.size} wavelengths"
            )

    def rows(self, rows: slice) -> Floats:
        """As float32, with NaN for no-data."""
        stored = as_real(self.stored[rows], self.name)
        values = stored.astype(np.float32, order="C")
        values[np.isinf(values)] = np.nan
        if self.no_data is not None:
            values[stored == self.no_data] = np.nan
        if isinstance(self.stored, np.memmap) and self.stored.mode == "r":
            # Pages that have been read would otherwise count as this process's memory.
            self.stored._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        return values

    def sample(self) -> Floats:
        """The spectra of rows from all over the cube."""
        step = 1 + self.stored.size // 2**22
        parts = [self.rows(slice(row, row + 1))[0] for row in range(0, self.shape[0], step)]
        return np.concatenate(parts)

    def with_margin(self, rows: slice) -> tuple[Floats, slice]:
        """These rows with one more each way, and where they lie in the result."""
        top = max(rows.start - 1, 0)
        return self.rows(slice(top, rows.stop + 1)), slice(rows.start - top, rows.stop - top)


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
