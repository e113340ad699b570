"""Multipath hierarchical matching pursuit (Bo, Ren and Fox, 2013).

Each layer codes patches by OMP. The next layer's patches are its codes, max-pooled over cells and
normalised for contrast. A path's last codes are max-pooled over a pyramid of the whole picture,
and each cell of that is normalised too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparselens._arrays import Floats
from sparselens.coding import PreparedDictionary
from sparselens.imageops.patches import extract_patches
from sparselens.learn.ksvd_learning import ksvd

_PYRAMID = (1, 2, 4)
_SIGNALS_AN_ATOM, _PASSES, _INCOHERENCE = 40, 6, 0.01
_FAINT = 0.1
"""Patches with a norm below about this are not raised to full contrast."""


@dataclass(frozen=True)
class Layer:
    size: int
    """The side of a patch: in pixels for a first layer, and for a later one in cells."""
    stride: int
    n_atoms: int
    n_nonzero: int
    cell: int = 1
    """The side of the cells over which its codes are pooled for the next layer."""
    colour: bool = False
    """Whether a first layer sees the three channels, or only their mean."""


Path = tuple[Layer, ...]

PATHS: tuple[Path, ...] = (
    (Layer(16, 4, 384, 4),),
    (Layer(5, 1, 32, 2, cell=4), Layer(5, 1, 512, 8)),
    (Layer(8, 2, 64, 3, cell=4), Layer(3, 1, 768, 8)),
    (Layer(8, 2, 64, 3, cell=4, colour=True), Layer(3, 1, 512, 8)),
)


class Hierarchy:
    def __init__(self, paths: Sequence[Path], dictionaries: Sequence[Floats], threads: int) -> None:
        """`dictionaries` has each layer's atoms, path by path."""
        self.paths, self.n_threads = paths, threads or None
        self.dictionaries = list(dictionaries)
        self.coders = [PreparedDictionary(atoms) for atoms in dictionaries]

    @classmethod
    def learned(
        cls, pictures: Sequence[Floats], paths: Sequence[Path], seed: int, threads: int
    ) -> "Hierarchy":
        self, rng = cls(paths, [], threads), np.random.default_rng(seed)
        for path in paths:
            first = len(self.coders)
            for depth, layer in enumerate(path):
                count = _SIGNALS_AN_ATOM * layer.n_atoms // len(pictures) + 1
                inputs = (self._input(picture, path[:depth], first) for picture in pictures)
                rows = (_patches(maps, layer, depth)[0] for maps in inputs)
                signals = np.concatenate([rng.choice(patches, count) for patches in rows])
                options: dict[str, Any] = {"seed": seed, "n_threads": self.n_threads}
                options |= {"n_iter": _PASSES, "incoherence": _INCOHERENCE}
                self.dictionaries.append(
                    ksvd(signals, layer.n_atoms, layer.n_nonzero, **options).dictionary
                )
                self.coders.append(PreparedDictionary(self.dictionaries[-1]))
        return self

    def describe(self, picture: Floats) -> Floats:
        """The features of an RGB picture and of its mirror image, averaged, and of unit norm."""
        views = picture, picture[:, ::-1]
        total = np.add(*(np.concatenate(list(self._describe_paths(view))) for view in views))
        return total / (np.linalg.norm(total) + np.float32(1e-12))

    def code(self, number: int, patches: Floats, layer: Layer) -> Any:
        return self.coders[number].omp(patches, layer.n_nonzero, n_threads=self.n_threads).codes

    def _describe_paths(self, picture: Floats) -> Iterator[Floats]:
        first = 0
        for path in self.paths:
            patches, grid = _patches(
                self._input(picture, path[:-1], first), path[-1], len(path) - 1
            )
            first += len(path)
            finest = max_pooled(self.code(first - 1, patches, path[-1]), grid, (_PYRAMID[-1],) * 2)
            cells = np.concatenate([_coarser(finest, n) for n in _PYRAMID])
            cells /= (
                np.linalg.norm(cells, axis=1, keepdims=True) + 0.02 * np.linalg.norm(cells) + 1e-12
            )
            yield cells.ravel() / (np.linalg.norm(cells) + np.float32(1e-12))

    def _input(self, maps: Floats, layers: Path, first: int) -> Floats:
        for depth, layer in enumerate(layers):
            patches, grid = _patches(maps, layer, depth)
            cells = max(1, grid[0] // layer.cell), max(1, grid[1] // layer.cell)
            maps = max_pooled(self.code(first + depth, patches, layer), grid, cells)
        return maps


def max_pooled(codes: Any, grid: tuple[int, int], cells: tuple[int, int]) -> Floats:
    """(*cells, 2 * atoms): the largest positive and negative code of each atom in each cell."""
    down, across = (np.arange(n, dtype=np.int32) * m // n for n, m in zip(grid, cells, strict=True))
    width = 2 * codes.shape[1]
    starts = np.repeat(np.add.outer(down * cells[1], across) * width, np.diff(codes.indptr))
    pooled = np.zeros((*cells, width), np.float32)
    np.maximum.at(pooled.ravel(), starts + 2 * codes.indices + (codes.data < 0), np.abs(codes.data))
    return pooled


def _coarser(cells: Floats, count: int) -> Floats:
    groups = cells.reshape(count, len(cells) // count, count, len(cells) // count, -1)
    return groups.max(axis=(1, 3)).reshape(count**2, -1)


def _patches(maps: Floats, layer: Layer, depth: int) -> tuple[Floats, tuple[int, int]]:
    if depth == 0 and not layer.colour:
        maps = maps @ np.full(3, 1 / 3, np.float32)
    if short := max(0, layer.size - min(maps.shape[:2])):
        maps = np.pad(maps, [(0, short)] * 2 + [(0, 0)] * (maps.ndim - 2), "edge")
    patches = extract_patches(maps, layer.size, layer.stride, n_threads=1)
    if depth == 0:
        patches -= (patches @ np.full(patches.shape[1], 1 / patches.shape[1], np.float32))[:, None]
    patches *= (1 / np.sqrt(np.einsum("ij,ij->i", patches, patches) + np.float32(_FAINT)))[:, None]
    rows, columns = (-((layer.size - n) // layer.stride) + 1 for n in maps.shape[:2])
    return patches, (rows, columns)
