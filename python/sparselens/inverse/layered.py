"""A camera as an operator from layers, (layers, height, width), to views, (pixels, rows, columns).

A view holds one pixel of every superpixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats, from_blocks, to_blocks


@dataclass(frozen=True)
class LayerTaps:
    """A sample of a block sends `weight` to a pixel of the superpixel `down` and `across` away."""

    pixel: Array
    sample: Array
    down: Array
    across: Array
    weight: Floats


class LayeredOperator:
    def __init__(
        self,
        layers: Sequence[LayerTaps],
        samples: int,
        pixels: int,
        grid: tuple[int, int],
        threads: int,
    ) -> None:
        self.samples, self.grid, self.threads = samples, grid, threads
        self.shape = (len(layers), grid[0] * samples, grid[1] * samples)
        self.views = (pixels**2, *grid)
        self.margins = [int(np.abs([taps.down, taps.across]).max()) for taps in layers]
        self.margin = max(self.margins)
        self.spreading = [
            self._packed(taps.pixel, pixels**2, taps.sample, -1, taps, margin)
            for taps, margin in zip(layers, self.margins, strict=True)
        ]
        self.gathering = [
            self._packed(taps.sample, samples**2, taps.pixel, 1, taps, self.margin)
            for taps in layers
        ]

    def forward(self, layers: Floats) -> Floats:
        views = np.zeros(self.views, np.float32)
        for layer, taps, margin in zip(layers, self.spreading, self.margins, strict=True):
            planes = np.moveaxis(to_blocks(layer, self.samples), 2, 0)
            taps.add(_padded(planes, margin), margin, views, self.threads)
        return views

    def adjoint(self, views: Floats) -> Floats:
        padded, layers = _padded(views, self.margin), np.empty(self.shape, np.float32)
        for layer, taps in zip(layers, self.gathering, strict=True):
            planes = np.zeros((self.samples**2, *self.grid), np.float32)
            taps.add(padded, self.margin, planes, self.threads)
            layer[:] = from_blocks(np.moveaxis(planes, 0, 2), self.samples)
        return layers

    def _packed(
        self, outputs: Array, count: int, inputs: Array, sign: int, taps: LayerTaps, margin: int
    ) -> _native.Taps:
        """Each output's taps go in groups by input, so that a group's planes stay in the cache."""
        height, width = (n + 2 * margin for n in self.grid)
        offsets = (inputs.astype(int) * height + margin + sign * taps.down) * width
        offsets += margin + sign * taps.across
        rows = inputs // (1 + 200_000 // (12 * width)) * np.int64(count) + outputs
        order = np.lexsort([offsets, rows])
        starts = np.r_[0, np.cumsum(np.bincount(rows))]
        return _native.Taps(taps.weight[order], offsets[order].astype(np.int32), starts)


def _padded(planes: Floats, margin: int) -> Floats:
    padded = np.zeros((len(planes), *(n + 2 * margin for n in planes.shape[1:])), np.float32)
    padded[:, margin : margin + planes.shape[1], margin : margin + planes.shape[2]] = planes
    return padded
