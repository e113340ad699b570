"""Array types, and the conversion of what users pass into what the kernels read."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]

MOST_VALUES = 1 << 30
"""In a picture that is held in memory."""


def as_real(values: ArrayLike, name: str) -> Array:
    """Return `values` as an array of real numbers, without a copy where possible."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    if hasattr(values, "toarray"):
        values = values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} is complex; only real values are supported")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}")
    return array


def float_type(*arrays: Array) -> type[np.float32] | type[np.float64]:
    """The type of a result: float32 if every input is, and float64 otherwise."""
    return np.float32 if {array.dtype.char for array in arrays} == {"f"} else np.float64


def as_matrix(values: ArrayLike, name: str) -> Array:
    """Return a matrix of real numbers, without a copy where possible. A vector is one row."""
    array = as_real(values, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions; it has shape {array.shape}")
    return array[None] if array.ndim == 1 else array


def as_rows(values: ArrayLike, name: str, dtype: DTypeLike | None = None) -> Floats:
    """Return such a matrix in C order, as native floats."""
    matrix = as_matrix(values, name)
    rows = np.ascontiguousarray(matrix, dtype or float_type(matrix))
    return rows if rows.flags.aligned else rows.copy()


def is_stream(values: Any) -> bool:
    """Whether these are batches of rows, rather than one array or list of rows."""
    if isinstance(values, list | tuple):
        return len(values) > 0 and np.ndim(values[0]) == 2
    return isinstance(values, Iterable) and not hasattr(values, "shape")


def as_image(values: ArrayLike, name: str) -> Floats:
    """Return a finite image as floats with full scale 1.

    8-bit and 16-bit unsigned integers are divided by their largest value; others stay as they are.
    """
    array = as_real(values, name)
    require_image(array, name)
    if (top := full_scale_of(array.dtype)) > 1:
        return array / np.float64(top)
    image: Floats = array.astype(float_type(array), copy=False)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has no-data values, which would be NaN here; fill them first")
    require_finite(image, name)
    return image


def require_image(array: Array, name: str) -> None:
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(
            f"{name} must have shape (height, width) or (height, width, channels), "
            f"and not be empty; it has shape {array.shape}"
        )


def full_scale_of(dtype: np.dtype[Any]) -> int:
    """The value that stands for 1 in a picture of this type."""
    return int(np.iinfo(dtype).max) if dtype.kind == "u" and dtype.itemsize <= 2 else 1


def row_bands(shape: tuple[int, ...], values: int = 1 << 20) -> list[slice]:
    """Consecutive rows of an array, about this many values at a time."""
    step = max(1, values // max(1, prod(shape[1:])))
    return [slice(top, min(top + step, shape[0])) for top in range(0, shape[0], step)]


def require_finite(array: Array, name: str, first_row: int = 0) -> None:
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        row = np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1))[0]
        raise ValueError(f"{name} has NaN or infinity in row {first_row + row}")


def to_blocks(image: Floats, size: int) -> Floats:
    """(rows * size, columns * size) to (rows, columns, size**2)."""
    rows, columns = image.shape[0] // size, image.shape[1] // size
    return image.reshape(rows, size, columns, size).swapaxes(1, 2).reshape(rows, columns, -1)


def from_blocks(blocks: Floats, size: int) -> Floats:
    """The inverse of `to_blocks`."""
    rows, columns = blocks.shape[:2]
    return blocks.reshape(rows, columns, size, size).swapaxes(1, 2).reshape(rows * size, -1)


def check_method(method: str | None, methods: Sequence[str]) -> str:
    if method is not None and method not in methods:
        raise ValueError(f"unknown method {method!r}; the methods are {', '.join(methods)}")
    return method or methods[0]


def check_result(*shape: int) -> None:
    if prod(shape) > MOST_VALUES:
        raise ValueError(
            f"a result of shape {shape} would be past the limit of {MOST_VALUES} values"
        )


def check_sigma(sigma: float | None) -> None:
    if sigma is not None and not 0 <= sigma < np.inf:
        raise ValueError(f"sigma must be finite and not negative; got {sigma}")


def as_number(value: float | None, name: str) -> float | None:
    if not isinstance(value, float | None) and (
        np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"
    ):
        raise ValueError(f"{name} must be one number; got a {type(value).__name__}")
    return value


def as_count(value: int, name: str, least: int = 0, most: int | None = None) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise ValueError(f"{name} must be a whole number and not negative; got {value!r}")
    if not least <= value <= (most or value):
        span = f"from {least} to {most}" if most else f"at least {least}"
        raise ValueError(f"{name} must be {span}; got {value}")
    return int(value)
