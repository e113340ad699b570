"""Cut images and cubes into patches, and put them together again.

`size` and `stride` are one number for both height and width, or a pair, or with a third number for
the bands. Without one, a patch holds every band. Patches are rows, in row-major order of their
corners, and each is flattened in row-major order. Along each axis the last patch ends at the
border, whatever the stride, so the patches cover the whole image.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import Floats, as_count, as_real, as_rows, float_type, is_stream
from sparselens._runtime import thread_count

Extent = int | Sequence[int]

_VALUES_AT_ONCE = 1 << 20


def extract_patches(
    image: ArrayLike, size: Extent, stride: Extent = 1, *, n_threads: int | None = None
) -> Floats:
    """All the patches of a (height, width) or (height, width, bands) array, as rows."""
    return next(iter_patches(image, size, stride, batch_size=2**62, n_threads=n_threads))


def iter_patches(
    image: ArrayLike,
    size: Extent,
    stride: Extent = 1,
    *,
    batch_size: int | None = None,
    n_threads: int | None = None,
) -> Iterator[Floats]:
    """The same rows in batches, by default of about a million values."""
    values = as_real(image, "image")
    grid, features = _grid(values.shape, size, stride)
    values, threads = np.require(values, float_type(values), ["C", "A"]), thread_count(n_threads)
    step = (
        -(-_VALUES_AT_ONCE // features)
        if batch_size is None
        else as_count(batch_size, "batch_size")
    )
    if step < 1:
        raise ValueError("batch_size must be at least 1; got 0")
    starts = range(0, grid.count, step)
    return (grid.extract(values, first, min(step, grid.count - first), threads) for first in starts)


def assemble_patches(
    patches: ArrayLike | Iterable[ArrayLike],
    shape: Sequence[int],
    size: Extent,
    stride: Extent = 1,
    *,
    n_threads: int | None = None,
) -> Floats:
    """The image of this shape in which each value is the mean of the patches that cover it.

    `patches` is one array of rows, or any iterable of batches of them in order.
    """
    grid, _ = _grid(shape, size, stride)
    sums, done = None, 0
    for batch in patches if is_stream(patches) else [patches]:  # type: ignore[union-attr]
        rows = as_rows(batch, "patches", None if sums is None else sums.dtype)  # type: ignore[arg-type]
        if sums is None:
            sums = np.zeros(shape, rows.dtype)
        grid.accumulate(rows, done, sums, thread_count(n_threads))
        done += len(rows)
    if sums is None or done != grid.count:
        raise ValueError(
            f"there are {done} patches, but an image of shape {tuple(shape)} has {grid.count}"
        )
    grid.average(sums)
    return sums


def map_patches(
    function: Callable[[Floats], ArrayLike],
    image: ArrayLike,
    size: Extent,
    stride: Extent = 1,
    *,
    batch_size: int | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Replace each batch of patches by ``function(batch)``, and assemble the result."""
    batches = iter_patches(image, size, stride, batch_size=batch_size, n_threads=n_threads)
    return assemble_patches(
        map(function, batches), np.shape(image), size, stride, n_threads=n_threads
    )


def _grid(shape: Sequence[int], size: Extent, stride: Extent) -> tuple[_native.PatchGrid, int]:
    """The grid, and the number of values in a patch."""
    if len(shape) not in (2, 3):
        raise ValueError(f"an image must have 2 or 3 dimensions; it has shape {tuple(shape)}")
    full = (*shape, 1)[:3]

    def three(extent: Extent, name: str, bands: int) -> list[int]:
        numbers = [
            as_count(n, name)
            for n in (np.repeat(extent, 2) if np.ndim(extent) == 0 else np.ravel(extent))
        ]
        if len(numbers) not in (2, len(shape)):
            raise ValueError(
                f"{name} has {len(numbers)} numbers, but the image has shape {tuple(shape)}"
            )
        return [*numbers, bands][:3]

    sides = three(size, "size", full[2])
    return _native.PatchGrid(full, sides, three(stride, "stride", 1)), prod(sides)
