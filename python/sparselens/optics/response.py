"""The linear map from an object to a rectified sensor image: a 3x3 block convolution."""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_real, from_blocks, to_blocks
from sparselens._cache import cached, digest

_MOST_PIXELS, _MOST_SAMPLES = 100, 64
_BLOCKS_AT_ONCE = 1024


class Response:
    """How each block of the object lights its own superpixel and the eight around it.

    Get one from `Camera.response` or `Response.from_matrix`. What it derives is cached on disk.
    """

    def __init__(
        self, key: str, superpixel_size: int, block_size: int, blocks: Callable[[], Floats]
    ) -> None:
        self.key = key
        self.superpixel_size = superpixel_size
        self.block_size = block_size
        self.make_blocks = blocks

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Response) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> "Response":
        """A response without crosstalk, from one block's (pixels, samples) matrix."""
        own = as_real(matrix, "matrix").astype(np.float64, order="C")
        if own.ndim != 2 or any(isqrt(n) ** 2 != n for n in own.shape):
            raise ValueError(
                f"matrix has shape {own.shape}; it must be (pixels, samples) of a square "
                "superpixel and a square block, so both must be square numbers"
            )
        pixels, samples = map(isqrt, own.shape)
        check_block_shape((pixels, "the matrix's superpixel"), (samples, "the matrix's block"))
        if not np.isfinite(own).all() or not own.any():
            raise ValueError("matrix has NaN or infinity, or is all zero")

        def blocks() -> Floats:
            result = np.zeros((3, 3, *own.shape))
            result[1, 1] = own
            return result

        return cls(f"{own.shape} {digest(own)}", pixels, samples, blocks)

    @cached_property
    def white(self) -> Floats:
        """The superpixel of an object of ones."""
        return cached(
            f"{self.key} white",
            ("white",),
            lambda: {"white": self.make_blocks().sum(axis=(0, 1, 3))},
        )["white"]

    @cached_property
    def blocks(self) -> Floats:
        """(3, 3, pixels, samples): [a, b] lights the superpixel a - 1 below and b - 1 right."""
        blocks = self.make_blocks()
        blocks.flags.writeable = False
        return blocks

    @property
    def matrix(self) -> Floats:
        """(pixels, samples): a block onto its own superpixel, both in row-major order."""
        return np.array(self.blocks[1, 1])

    def forward(self, image: Floats) -> Floats:
        """The sensor image of a grey object, which is dark outside its frame."""
        lit = convolve_blocks(to_blocks(image, self.block_size), self.blocks.swapaxes(2, 3))
        return from_blocks(lit, self.superpixel_size)

    def adjoint(self, sensor: Floats) -> Floats:
        """The transpose of `forward`."""
        seen = convolve_blocks(to_blocks(sensor, self.superpixel_size), self.blocks[::-1, ::-1])
        return from_blocks(seen, self.block_size)


def check_block_shape(pixels: tuple[int, str], samples: tuple[int, str]) -> None:
    """Refuse a superpixel or a block whose side, given with its name, is out of range."""
    for (side, name), most in [(pixels, _MOST_PIXELS), (samples, _MOST_SAMPLES)]:
        if not 1 <= side <= most:
            raise ValueError(f"{name} must be from 1 to {most} across; got {side}")


def convolve_blocks(grid: Floats, matrices: Floats) -> Floats:
    """Send each cell of a grid through matrices[a, b] to the cell at offset (a - 1, b - 1)."""
    rows, columns, _ = grid.shape
    result = np.zeros((rows + 2, columns + 2, matrices.shape[3]))
    step = -(-_BLOCKS_AT_ONCE // columns)
    for (a, b), top in product(np.ndindex(3, 3), range(0, rows, step)):
        band = grid[top : top + step]
        sent = band.reshape(-1, band.shape[2]) @ matrices[a, b]
        result[top + a : top + a + len(band), b : b + columns] += sent.reshape(
            len(band), columns, -1
        )
    return result[1:-1, 1:-1]
