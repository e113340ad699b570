"""A camera as an operator from layers to views. A view holds one pixel of every superpixel.

Layers are stored as planes, (planes, rows, columns): a layer with 4x4 samples a lenslet has 16,
each with one sample of every lenslet. Their values are light per lenslet's area. The planes are
larger than the frame and wrap around, so the part beyond it holds the light from every side.
"""

from collections.abc import Sequence
from math import isqrt
from typing import Protocol

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens._runtime import default_threads
from sparselens.optics.psf import LayerTaps

Shape = tuple[int, int]


class ViewOperator(Protocol):
    """What the solver needs of a camera, for some of its views."""

    views: Array

    def forward(self, planes: Floats) -> Floats: ...

    def adjoint(self, views: Floats) -> Floats: ...


def make_kernel(
    layers: Sequence[LayerTaps], samples: Sequence[int], views: Array
) -> _native.LayeredResponse:
    """The response of these layers on these views, for a frame of any size."""
    numbers = np.full(1 << 15, -1, np.int32)
    numbers[views] = np.arange(len(views))
    parts, first = [], 0
    for taps, count in zip(layers, samples, strict=True):
        own = np.flatnonzero(numbers[taps.pixel] >= 0)
        plane, view = np.int32(first) + taps.sample[own], numbers[taps.pixel[own]]
        parts.append((plane, view, taps.down[own], taps.across[own], taps.weight[own] / count**2))
        first += count**2
    plane, view, down, across, weight = map(np.concatenate, zip(*parts, strict=True))
    return _native.LayeredResponse(plane, view, down, across, weight, first, len(views))


def padded_shape(grid: Shape, margin: int) -> Shape:
    """At least `margin` more lenslets each way, at a size whose transform is quick."""
    from scipy.fft import next_fast_len

    rows, columns = (2 * next_fast_len(-(-(n + margin) // 2), real=True) for n in grid)
    return rows, columns


class LayeredOperator:
    def __init__(
        self,
        kernel: _native.LayeredResponse,
        views: Array,
        grid: Shape,
        padded: Shape,
        threads: int,
    ) -> None:
        self.kernel, self.views, self.grid, self.padded = kernel, views, grid, padded
        self.threads = threads or default_threads()

    def forward(self, planes: Floats) -> Floats:
        return self._through(planes, False)[:, : self.grid[0], : self.grid[1]]

    def adjoint(self, views: Floats) -> Floats:
        return self._through(views, True)

    def _through(self, planes: Floats, adjoint: bool) -> Floats:
        from scipy import fft

        (rows, columns), workers = self.padded, self.threads
        spectra = fft.rfft(planes.astype(np.float32, copy=False), rows, 1, workers=workers)
        spectra = fft.fft(spectra, columns, overwrite_x=True, workers=workers)
        spectra = self.kernel.apply(spectra, rows, adjoint, workers)
        spectra = fft.ifft(spectra, overwrite_x=True, workers=workers)
        return fft.irfft(spectra, rows, 1, workers=workers)


def samples_of(planes: Floats) -> int:
    return isqrt(len(planes))


def as_picture(planes: Floats) -> Floats:
    """One layer's planes as (height, width)."""
    samples, (rows, columns) = samples_of(planes), planes.shape[1:]
    split = planes.reshape(samples, samples, rows, columns).transpose(2, 0, 3, 1)
    return split.reshape(rows * samples, columns * samples)


def as_planes(picture: Floats, samples: int) -> Floats:
    """The inverse of `as_picture`."""
    rows, columns = (n // samples for n in picture.shape)
    split = picture.reshape(rows, samples, columns, samples).transpose(1, 3, 0, 2)
    return split.reshape(-1, rows, columns)
