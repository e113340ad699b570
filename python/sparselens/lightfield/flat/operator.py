"""A lenslet camera as an operator on a flat picture, with Wiener filters as its data step."""

from math import isqrt

import numpy as np

from sparselens._arrays import Floats, from_blocks
from sparselens.inverse.protocols import Operator
from sparselens.lightfield.flat.filters import WienerFilters
from sparselens.optics.response import convolve_blocks


class LensletOperator(Operator):
    """From a plane to (rows, columns, directions): each superpixel in the filters' basis."""

    def __init__(self, filters: WienerFilters, grid: tuple[int, int], threads: int) -> None:
        self.filters, self.grid, self.threads = filters, grid, threads
        self.block_size = isqrt(len(filters.analysis))
        self.shape = tuple(n * self.block_size for n in grid)

    def forward(self, image: Floats) -> Floats:
        dark = np.zeros((*self.grid, self.filters.coupling.shape[3]), np.float32)
        return -self.residual(dark, image)

    def adjoint(self, measurements: Floats) -> Floats:
        seen = convolve_blocks(measurements, self.filters.coupling[::-1, ::-1].mT)
        return from_blocks(seen.astype(np.float32) @ self.filters.analysis.T, self.block_size)

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats:
        """The filters were designed for one noise level, which takes the place of `weight`."""
        fitted = near.copy()
        self.correct(fitted, self.residual(measurements, near))
        return fitted

    def residual(self, measurements: Floats, image: Floats) -> Floats:
        left = self.filters.kernel.residual(measurements, image, self.threads)
        return left.reshape(measurements.shape)

    def correct(self, image: Floats, residual: Floats) -> Floats:
        """Move `image`, which leaves this residual, toward the data. Returns the move."""
        correction = np.empty_like(image)
        self.filters.kernel.correct(residual, image, correction, self.threads)
        return correction
