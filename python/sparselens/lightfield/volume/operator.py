"""A camera as an operator from layers to views. A view holds one pixel of every superpixel.

Layers are stored as planes, (planes, rows, columns): a layer with 4x4 samples a lenslet has 16,
each with one sample of every lenslet. Their values are light per lenslet's area. The planes are
larger than the frame and wrap around, so the part beyond it holds the light from every side.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens._runtime import default_threads
from sparselens.inverse.protocols import Operator
from sparselens.optics.psf import SparsePsf

Shape = tuple[int, int]


def make_kernel(
    layers: Sequence[SparsePsf], samples: Sequence[int], views: Array
) -> _native.LayeredResponse:
    """The response of these layers on these views, for a frame of any size."""
    numbers = np.full(1 << 15, -1, np.int32)
    numbers[views] = np.arange(len(views))
    parts, first = [], 0
    for psf, count in zip(layers, samples, strict=True):
        own = np.flatnonzero(numbers[psf.pixel] >= 0)
        plane, view = np.int32(first) + psf.sample[own], numbers[psf.pixel[own]]
        parts.append((plane, view, psf.down[own], psf.across[own], psf.weight[own] / count**2))
        first += count**2
    plane, view, down, across, weight = map(np.concatenate, zip(*parts, strict=True))
    return _native.LayeredResponse(plane, view, down, across, weight, first, len(views))


def padded_shape(grid: Shape, margin: int) -> Shape:
    """At least `margin` more lenslets each way, at a size whose transform is quick."""
    from scipy.fft import next_fast_len

    rows, columns = (2 * next_fast_len(-(-(n + margin) // 2), real=True) for n in grid)
    return rows, columns


class PsfOperator(Operator):
    """The light-field PSF of each layer, for some of the views, applied by Fourier transforms."""

    part: Array

    def __init__(
        self,
        kernel: _native.LayeredResponse,
        views: Array,
        grid: Shape,
        shape: tuple[int, ...],
        threads: int,
    ) -> None:
        self.kernel, self.part, self.grid, self.shape = kernel, views, grid, shape
        self.threads = threads or default_threads()

    def forward(self, planes: Floats) -> Floats:
        return self._through(planes, False)[:, : self.grid[0], : self.grid[1]]

    def adjoint(self, views: Floats) -> Floats:
        return self._through(views, True)

    def _through(self, planes: Floats, adjoint: bool) -> Floats:
        from scipy import fft

        (rows, columns), workers = self.shape[1:], self.threads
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
