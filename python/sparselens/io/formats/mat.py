"""MATLAB files of any version to read, and of version 5 to write."""

from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sparselens._arrays import Array
from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture, Rows, check_size

_HEIGHTS, _WIDTHS = ("nrow", "nrows", "rows", "h"), ("ncol", "ncols", "cols", "w")


def read(path: Path, file: BinaryIO, variable: str | None) -> Picture:
    from pymatreader import read_mat

    check_size(sum(map(prod, _shapes(path))))
    found = {name: np.asarray(value) for name, value in read_mat(path).items() if _is_array(value)}
    scalars = {name.lower(): int(value) for name, value in found.items() if _is_count(value)}
    arrays = {name: _as_cube(value, scalars) for name, value in found.items() if value.ndim}
    if variable is None:
        most = max((array.ndim for array in arrays.values()), default=0)
        names = [name for name, array in arrays.items() if array.ndim == most]
    else:
        names = [variable] if variable in arrays else []
    if len(names) != 1:
        listed = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "no arrays"
        wanted = "" if variable is None else f"has no array {variable}; it "
        raise Refused(f"it {wanted}holds {listed}; choose one with --variable NAME")

    stored = arrays[names[0]]
    named = [array for name, array in arrays.items() if "wavelength" in name.lower()]
    fitting = [array.astype(float) for array in named if array.shape == stored.shape[2:]]
    return Picture(stored, wavelengths=next(iter(fitting), None), tags={"mat": names[0]})


def write(path: Path, rows: Rows, like: Picture) -> None:
    from scipy.io import savemat

    if np.prod(rows.shape) * rows.dtype.itemsize >= 1 << 31:
        raise ValueError(f"{path}: a MAT file holds under 2 GB; use ENVI, TIFF or .npy")
    arrays = {like.tags.get("mat", "image"): rows.whole()}
    if like.wavelengths is not None:
        arrays["wavelengths"] = like.wavelengths
    with writing(path) as file:
        savemat(file, arrays, long_field_names=True)


def _shapes(path: Path) -> list[tuple[int, ...]]:
    """From the headers alone. The reader loads every variable, so they all count."""
    import h5py
    from scipy.io import whosmat

    if not h5py.is_hdf5(path):
        return [shape for _, shape, _ in whosmat(path)]
    shapes: list[tuple[int, ...]] = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: shapes.append(getattr(item, "shape", None) or (0,)))
    return shapes


def _is_array(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    return isinstance(value, int | float)


def _is_count(value: Array) -> bool:
    return value.ndim == 0 and value.dtype.kind != "c" and bool(0 < value < 2**31)


def _as_cube(array: Array, scalars: dict[str, int]) -> Array:
    """A matrix of bands by pixels, or pixels by bands, if the file gives its rows and columns."""
    height, width = (
        next((scalars[name] for name in names if name in scalars), 0)
        for names in (_HEIGHTS, _WIDTHS)
    )
    if array.ndim != 2 or height * width not in array.shape or array.shape == (height, width):
        return array
    spectra = array if len(array) == height * width else array.T
    return spectra.reshape(height, width, -1, order="F")
