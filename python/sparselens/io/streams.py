"""Arrays that are never whole in memory: read a frame at a time, or written a part at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, starmap
from math import prod
from os import SEEK_END
from typing import IO, Any, BinaryIO

import numpy as np

from sparselens._arrays import Array, row_bands

Key = tuple[int | slice, ...]
"""An index into the axes that follow height and width."""
Part = tuple[tuple[int, ...], Array]
"""Where a block begins along each axis, and the block, which has every axis."""


@dataclass(frozen=True)
class Lazy:
    """An array in an open file, of which ``[:, :, *key]`` reads only those frames."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Key], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Key) -> Array:
        whole = (slice(None),) * (self.ndim - len(key))
        return self.read((*key[2:], *whole))[key[:2]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)


@dataclass(frozen=True)
class Stream:
    """An array on its way to a file. `parts` makes it anew on each call."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parts: Callable[[], Iterable[Part]]

    @staticmethod
    def of(array: Array) -> "Stream":
        return Stream.of_rows(array.shape, array.dtype, lambda: [array])

    @staticmethod
    def of_rows(
        shape: tuple[int, ...], dtype: np.dtype[Any], bands: Callable[[], Iterable[Array]]
    ) -> "Stream":
        def parts() -> Iterator[Part]:
            top = 0
            for band in bands():
                yield (top,) + (0,) * (len(shape) - 1), band
                top += len(band)

        return Stream(shape, dtype, parts)

    def map(self, change: Callable[[tuple[slice, ...], Array], Array], **new: Any) -> "Stream":
        """With ``change(place, block)`` for each block, and a new `shape` or `dtype`."""

        def changed(corner: tuple[int, ...], block: Array) -> Part:
            block = change(_place(corner, block), block)
            return (*corner, 0)[: block.ndim], block

        return replace(self, parts=lambda: starmap(changed, self.parts()), **new)

    def in_bands(self) -> "Stream":
        """In blocks of a few rows, whose copies are small."""

        def parts() -> Iterator[Part]:
            for corner, block in self.parts():
                for rows in row_bands(block.shape):
                    yield (corner[0] + rows.start, *corner[1:]), block[rows]

        return replace(self, parts=parts)

    def parked(self, file: IO[bytes]) -> "Stream":
        """With its first part, which is made early, waiting in a scratch file."""
        begun = [iter(self.parts())]
        (corner, block), start = next(begun[0]), file.seek(0, SEEK_END)
        np.save(file, block)

        def parts() -> Iterable[Part]:
            if not begun:
                return self.parts()
            file.seek(start)
            return chain([(corner, np.load(file))], begun.pop())

        return replace(self, parts=parts)

    def whole(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        for corner, block in self.parts():
            if block.shape == self.shape:
                return block.astype(self.dtype, copy=False)
            array[_place(corner, block)] = block
        return array

    def write(self, file: BinaryIO, order: Sequence[int]) -> None:
        """As raw values from the file's position on, with the axes in this order."""
        start, shape = file.tell(), [self.shape[axis] for axis in order]
        for corner, given in self.parts():
            block, first = given.transpose(order), np.take(corner, order)
            # What follows the last axis that the block does not span is one run in the file.
            run = max((k for k, n in enumerate(shape) if block.shape[k] < n), default=0)
            for index in np.ndindex(block.shape[:run]):
                place = first + np.pad(np.array(index, int), (0, len(shape) - run))
                file.seek(start + int(np.ravel_multi_index(place, shape)) * self.dtype.itemsize)
                file.write(np.ascontiguousarray(block[index], self.dtype).data)
        file.seek(start + prod(shape) * self.dtype.itemsize)


def _place(corner: tuple[int, ...], block: Array) -> tuple[slice, ...]:
    return tuple(slice(start, start + n) for start, n in zip(corner, block.shape, strict=True))
