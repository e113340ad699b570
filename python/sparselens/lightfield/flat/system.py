"""A 3x3 block convolution, reduced to the directions that natural pictures excite.

Pictures are stationary Gaussian fields here, in units of their contrast: the RMS difference between
neighbouring samples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Floats
from sparselens._cache import cached_as
from sparselens.optics import Response

_WEAKEST_GAIN = 3e-7
_NOISE_DIRECTIONS = 256
_KNOWN_SHARE = 0.92
"""The share of the variance of the blocks' means that their common mean explains."""
Covariance = Callable[[Floats], Floats]
"""The covariance of two samples as a function of their distance."""


@dataclass(frozen=True)
class ReducedSystem:
    """``blocks[a, b] ~= pixel_basis.T @ coupling[a, b] @ analysis``, strongest directions first.

    A gain is the standard deviation that a picture of unit contrast has along a direction.
    """

    pixel_basis: Floats
    """Orthonormal rows, (directions, pixels). The last ones see only noise, if there are any."""
    pixel_gains: Floats
    typical_gains: Floats
    """Those gains when the mean is known, and blocks differ from it as in typical pictures."""
    coupling: Floats
    analysis: Floats
    """(components, samples). A natural block's components are independent, of unit variance."""
    analysis_gains: Floats
    flat: Floats
    """(3, 3, directions): what a block of ones sends to each superpixel around it."""

    @property
    def block_size(self) -> int:
        return isqrt(self.analysis.shape[1])

    @property
    def superpixel_size(self) -> int:
        return isqrt(self.pixel_basis.shape[1])

    def noise_at(self, level: float) -> float:
        """The ratio of noise to contrast at which a typical picture has an SNR of `level` dB."""
        return float(self.pixel_gains[0] / self.superpixel_size * 10 ** (-level / 20))


def reduce_system(blocks: Floats) -> ReducedSystem:
    """Reduce ``blocks``, (3, 3, pixels, samples): a block onto each superpixel around it."""
    pixels, samples = blocks.shape[2:]
    colouring = np.linalg.cholesky(between_blocks(power_law, isqrt(samples)))
    used = [block for block in blocks.reshape(9, pixels, samples) if block.any()]
    gram = sum(block.T @ block for block in used)
    analysis_gains, components = principal_directions(colouring.T @ gram @ colouring)
    rank = np.count_nonzero(analysis_gains > _WEAKEST_GAIN * analysis_gains[0])
    components = components[:, :rank]

    seen = blocks @ (colouring @ components)
    side_by_side = np.hstack([block for block in seen.reshape(9, pixels, rank) if block.any()])
    pixel_gains, basis = principal_directions(side_by_side @ side_by_side.T)
    kept = np.count_nonzero(pixel_gains > _WEAKEST_GAIN * pixel_gains[0])
    basis = basis[:, : kept + _NOISE_DIRECTIONS]
    pixel_gains = pixel_gains[: basis.shape[1]]
    of_means = np.sum((seen[..., 0] @ basis) ** 2, axis=(0, 1))
    return ReducedSystem(
        pixel_basis=basis.T.astype(np.float32, order="C"),
        pixel_gains=pixel_gains,
        typical_gains=np.sqrt(np.maximum(pixel_gains**2 - _KNOWN_SHARE * of_means, 0)),
        coupling=(basis[:, :kept].T @ seen).astype(np.float32),
        analysis=np.linalg.solve(colouring.T, components).T.astype(np.float32, order="C"),
        analysis_gains=analysis_gains[:rank],
        flat=blocks.sum(axis=3) @ basis,
    )


def principal_directions(gram: Floats) -> tuple[Floats, Floats]:
    """Singular values, largest first, and vectors (columns) of the matrix with this Gram matrix."""
    values, vectors = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(values[::-1], 0)), vectors[:, ::-1]


@lru_cache(maxsize=8)
def system_of(response: Response) -> ReducedSystem:
    """The response in the few hundred directions that carry a picture."""
    return cached_as(
        ReducedSystem, f"{response.key} system", lambda: reduce_system(response.make_blocks())
    )


def power_law(distance: Floats) -> Floats:
    """Natural pictures: a spectrum that falls as ``f**-2.7``, around an unknown mean."""
    exponent, reach = 0.7, 200.0
    return (1 + np.exp(-((distance / reach) ** exponent))) / (2 * reach**-exponent)


def white(distance: Floats) -> Floats:
    """Independent samples, which gives Tikhonov's regularised least squares."""
    return np.where(distance == 0, 8.0, 0.0)


def between_blocks(covariance: Covariance, size: int, rows: int = 0, columns: int = 0) -> Floats:
    """Covariance of a square block with the one `rows` below and `columns` to its right."""
    lags = np.arange(1 - size, size)
    kernel = covariance(np.hypot.outer(lags + rows * size, lags + columns * size))
    return sliding_window_view(kernel, (size, size))[::-1, ::-1].reshape(size**2, size**2)
