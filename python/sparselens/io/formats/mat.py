"""MATLAB files of any version to read, and of version 5 to write."""

from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sparselens._arrays import Array
from sparselens.io.files import Refused, writing
from sparselens.io.picture import Picture, check_size
from sparselens.io.stacks import Result

_HEIGHTS, _WIDTHS = ("nrow", "nrows", "rows", "h"), ("ncol", "ncols", "cols", "w")
_TYPES = {"double": "float64", "single": "float32", "logical": "bool"}
_SCALES = {"gains": "data_gain_values", "offsets": "data_offset_values"}
_DIVISOR = "sparselens_divisor"


def read(path: Path, file: BinaryIO, variable: str | None) -> list[Picture]:
    from pymatreader import read_mat

    headers = _headers(path)
    check_size(sum(prod(shape) for _, shape, _ in headers))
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
    # MATLAB stores whole numbers in the least type that holds them, whatever their class.
    kind = next(_TYPES.get(kind, kind) for name, _, kind in headers if name == names[0])
    if kind in np.sctypeDict and stored.dtype.kind != "c":
        stored = stored.astype(kind, copy=False)
    named = [array for name, array in arrays.items() if "wavelength" in name.lower()]
    fitting = [array.astype(float) for array in named if array.shape == stored.shape[2:]]
    scales: dict[str, Any] = {
        field: np.ravel(found[name]).astype(float)
        for field, name in _SCALES.items()
        if name in found
    }
    scales |= {"divisor": float(found[_DIVISOR])} if _DIVISOR in found else {}
    tags = {"mat": names[0]}
    return [Picture(stored, wavelengths=next(iter(fitting), None), tags=tags, **scales)]


def write(path: Path, results: list[Result]) -> None:
    from scipy.io import savemat

    values, like = results[0].values, results[0].like
    if prod(values.shape) * values.dtype.itemsize >= 1 << 31:
        raise ValueError(f"{path}: a MAT file holds under 2 GB; use ENVI, TIFF or .npy")
    arrays = {like.tags.get("mat", "image"): values.whole()}
    for field, name in {"wavelengths": "wavelengths", "divisor": _DIVISOR, **_SCALES}.items():
        if (array := getattr(like, field)) is not None:
            arrays[name] = array
    with writing(path) as file:
        savemat(file, arrays, long_field_names=True)


def _headers(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """Each variable's name, shape and class. The reader loads them all, so they all count."""
    import h5py
    from scipy.io import whosmat

    if not h5py.is_hdf5(path):
        return whosmat(path)
    found = []

    def add(name: str, item: Any) -> None:
        kind = np.bytes_(item.attrs.get("MATLAB_class", "")).decode()
        found.append((name, getattr(item, "shape", None) or (0,), kind))

    with h5py.File(path) as file:
        file.visititems(add)
    return found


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
