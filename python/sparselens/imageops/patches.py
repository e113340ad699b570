"""Cut images and cubes into patches, and put them together again.

Patches are rows, in row-major order of their corners, and each is flattened in row-major order.
Along each axis the last patch ends at the border, so the patches cover the whole image unless the
stride exceeds their size.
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
    """Extract the patches of an image or cube, one per row.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, bands)
        The image or cube. Integers are converted to floats, but not scaled.
    size : int or sequence of int
        The size of a patch: one number for a square, (height, width), or (height, width, bands).
        Without a third number, a patch holds every band.
    stride : int or sequence of int, default 1
        The step between patches, in the same forms as `size`. Along each axis the last patch ends
        at the border, even if that takes a shorter step.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray, shape (n_patches, n_features)
        The patches, in row-major order of their corners, each flattened in row-major order. They
        are float32 if the image is, and float64 otherwise.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> sl.extract_patches(np.arange(10).reshape(2, 5), size=2, stride=2)
    array([[0., 1., 5., 6.],
           [2., 3., 7., 8.],
           [3., 4., 8., 9.]])
    """
    return next(iter_patches(image, size, stride, batch_size=2**62, n_threads=n_threads))


def iter_patches(
    image: ArrayLike,
    size: Extent,
    stride: Extent = 1,
    *,
    batch_size: int | None = None,
    n_threads: int | None = None,
) -> Iterator[Floats]:
    """Extract the patches of an image or cube in batches, to bound the memory that they take.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, bands)
        The image or cube. Integers are converted to floats, but not scaled.
    size : int or sequence of int
        The size of a patch: one number for a square, (height, width), or (height, width, bands).
        Without a third number, a patch holds every band.
    stride : int or sequence of int, default 1
        The step between patches, in the same forms as `size`. Along each axis the last patch ends
        at the border, even if that takes a shorter step.
    batch_size : int, optional
        Number of patches per batch. By default, enough to hold about a million values.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Yields
    ------
    ndarray, shape (batch_size, n_features)
        The next patches, one per row, in the order of `extract_patches`. The last batch may be
        shorter.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> [batch.shape for batch in sl.iter_patches(np.ones((8, 8)), 4, batch_size=10)]
    [(10, 16), (10, 16), (5, 16)]
    """
    values = as_real(image, "image")
    grid, features = _grid(values.shape, size, stride)
    values, threads = np.require(values, float_type(values), ["C", "A"]), thread_count(n_threads)
    usual = -(-_VALUES_AT_ONCE // features)
    step = usual if batch_size is None else as_count(batch_size, "batch_size", 1)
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
    """Put patches together into an image, averaging them where they overlap.

    Parameters
    ----------
    patches : array_like of shape (n_patches, n_features), or an iterable of such batches
        Every patch of the image, one per row, in the order of `extract_patches`.
    shape : sequence of int
        The shape of the image: (height, width) or (height, width, bands).
    size : int or sequence of int
        The size of a patch: one number for a square, (height, width), or (height, width, bands).
        Without a third number, a patch holds every band.
    stride : int or sequence of int, default 1
        The step between patches, in the same forms as `size`. Along each axis the last patch ends
        at the border, even if that takes a shorter step.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The image of this `shape`, in which each value is the mean of the patches that cover it.

    Raises
    ------
    ValueError
        If the patches do not match the shape, size and stride, or if they leave gaps.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> image = np.random.default_rng(0).random((20, 30))
    >>> patches = sl.extract_patches(image, 8, stride=3)
    >>> np.allclose(sl.assemble_patches(patches, image.shape, 8, stride=3), image)
    True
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
    """Apply a function to the patches of an image, and assemble the results into an image.

    Only one batch of patches is held in memory at a time.

    Parameters
    ----------
    function : callable
        Takes a batch of patches, of shape (n_patches, n_features), and returns an array of the same
        shape.
    image : array_like, shape (height, width) or (height, width, bands)
        The image or cube. Integers are converted to floats, but not scaled.
    size : int or sequence of int
        The size of a patch: one number for a square, (height, width), or (height, width, bands).
        Without a third number, a patch holds every band.
    stride : int or sequence of int, default 1
        The step between patches, in the same forms as `size`. Along each axis the last patch ends
        at the border, even if that takes a shorter step.
    batch_size : int, optional
        Number of patches per batch. By default, enough to hold about a million values.
    n_threads : int, optional
        Number of threads that extract and assemble the patches. By default, every core that the
        process may use.

    Returns
    -------
    ndarray
        An array in the shape of `image`, in which each value is the mean of the new patches that
        cover it.

    Examples
    --------
    Replace each 2x2 block by its mean.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> def flatten(patches):
    ...     return np.broadcast_to(patches.mean(axis=1, keepdims=True), patches.shape)
    >>> sl.map_patches(flatten, np.arange(8).reshape(2, 4), size=2, stride=2)
    array([[2.5, 2.5, 4.5, 4.5],
           [2.5, 2.5, 4.5, 4.5]])
    """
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
