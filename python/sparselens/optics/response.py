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
    """The linear map from an object in focus to a rectified sensor image.

    The object is divided into square blocks of samples, one per lenslet, and the sensor into
    superpixels, the pixels behind each lenslet. Each block lights its own superpixel and the eight
    around it. Get a response from `Camera.response` or `Response.from_matrix`, rather than from
    this constructor.

    Parameters
    ----------
    key : str
        Identifies the response, in comparisons and in the disk cache of what is derived from it.
    superpixel_size : int
        The side of a superpixel, in pixels.
    block_size : int
        The side of a block, in object samples.
    blocks : callable
        Takes no arguments, and returns the array that becomes the attribute `blocks`.

    Attributes
    ----------
    blocks : ndarray, shape (3, 3, superpixel_size**2, block_size**2)
        Read-only. ``blocks[a, b]`` maps a block to the superpixel that is ``a - 1`` below and
        ``b - 1`` to the right of its own. Pixels and samples are in row-major order.
    matrix : ndarray, shape (superpixel_size**2, block_size**2)
        A copy of ``blocks[1, 1]``, which maps a block to its own superpixel.
    white : ndarray, shape (superpixel_size**2,)
        The superpixel that a uniform object of ones gives.

    Examples
    --------
    An object of 2x3 blocks gives 2x3 superpixels, and `adjoint` is the transpose of `forward`.

    >>> import numpy as np
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> response, rng = camera.response(), np.random.default_rng(0)
    >>> x, y = rng.random((24, 36)), rng.random((32, 48))
    >>> np.allclose(np.vdot(response.forward(x), y), np.vdot(x, response.adjoint(y)))
    True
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
        """Make a response from one lenslet's matrix, with no crosstalk between lenslets.

        Parameters
        ----------
        matrix : array_like, shape (superpixel_size**2, block_size**2)
            The map from a square block of object samples to its square superpixel, both in
            row-major order. A superpixel may be up to 100 pixels across, and a block 64 samples.

        Returns
        -------
        Response
            A response in which each block lights only its own superpixel.

        Raises
        ------
        ValueError
            If the shape is not of that form, or the matrix is all zero or not finite.

        Examples
        --------
        >>> import numpy as np
        >>> from sparselens.optics import Response
        >>> response = Response.from_matrix(np.ones((1, 4)))  # one pixel sums 2x2 samples
        >>> response.superpixel_size, response.block_size
        (1, 2)
        """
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
        """Compute the sensor image of a grey object, without noise.

        Parameters
        ----------
        image : ndarray, shape (rows * block_size, columns * block_size)
            The object, a whole number of blocks each way. It is taken to be dark outside this
            frame.

        Returns
        -------
        ndarray, shape (rows * superpixel_size, columns * superpixel_size)
            The rectified sensor image.

        Examples
        --------
        >>> import numpy as np
        >>> from sparselens.optics import Response
        >>> response = Response.from_matrix(np.ones((1, 4)))  # one pixel sums 2x2 samples
        >>> response.forward(np.arange(8.0).reshape(2, 4))
        array([[10., 18.]])
        """
        lit = convolve_blocks(to_blocks(image, self.block_size), self.blocks.swapaxes(2, 3))
        return from_blocks(lit, self.superpixel_size)

    def adjoint(self, sensor: Floats) -> Floats:
        """Apply the transpose of `forward`, which back-projects a sensor image.

        Parameters
        ----------
        sensor : ndarray, shape (rows * superpixel_size, columns * superpixel_size)
            A rectified sensor image, a whole number of superpixels each way.

        Returns
        -------
        ndarray, shape (rows * block_size, columns * block_size)
            The back-projection on the grid of object samples.

        Examples
        --------
        >>> import numpy as np
        >>> from sparselens.optics import Response
        >>> response = Response.from_matrix(np.ones((1, 4)))  # one pixel sums 2x2 samples
        >>> response.adjoint(np.array([[1.0, 2.0]]))
        array([[1., 1., 2., 2.],
               [1., 1., 2., 2.]])
        """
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
