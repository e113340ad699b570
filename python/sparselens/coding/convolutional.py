"""Convolutional sparse coding."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import (
    MOST_VALUES,
    Array,
    Floats,
    as_count,
    as_real,
    float_type,
    require_image,
)
from sparselens._notes import note
from sparselens._runtime import thread_count
from sparselens.coding.results import ConvergenceWarning

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SOLVERS = ("working-set", "admm", "proximal")
BOUNDARIES = ("masked", "periodic")
_SCANS = 3


@dataclass(frozen=True)
class ConvLassoResult:
    """The result of `conv_lasso`.

    Attributes
    ----------
    codes : scipy.sparse.csr_array, shape (n_positions, n_filters)
        The coefficient maps in sparse form. Each column is one map, flattened in row-major order.
    shape : tuple of int
        The shape of `maps`.
    approximation : ndarray
        The sum of the filters convolved with their maps. It has the image's shape, and also fills
        in the pixels that were not observed.
    objective : float
        The value of the objective, before any debiasing.
    gap : float
        The duality gap, which bounds how far `objective` is above the minimum.
    n_iter : int
        Number of iterations run. If the channels were coded separately, the largest number.
    converged : bool
        Whether the gap met `tol`.
    maps : ndarray, shape (n_filters, map_height, map_width)
        The coefficient maps as a dense array, which is made on first use. If the channels were
        coded separately, they are a last axis.

    Examples
    --------
    With masked boundaries, 3x3 filters give maps two pixels larger than the image.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> found = sl.conv_lasso(rng.normal(size=(16, 16)), rng.normal(size=(4, 3, 3)), alpha=2.0)
    >>> found.maps.shape, found.codes.shape, found.approximation.shape
    ((4, 18, 18), (324, 4), (16, 16))
    >>> found.gap <= 1e-3 * found.objective
    True
    """

    codes: "csr_array"
    shape: tuple[int, ...]
    approximation: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool

    @cached_property
    def maps(self) -> Floats:
        """Dense: (n_filters, height, width), and the channels if each was coded alone."""
        if prod(self.shape) > 2 * MOST_VALUES:
            raise ValueError(f"dense maps of shape {self.shape} are too large; use codes")
        return self.codes.T.toarray("C").reshape(self.shape)


def conv_lasso(
    image: ArrayLike,
    filters: ArrayLike,
    alpha: float,
    *,
    mask: ArrayLike | None = None,
    boundary: str = "masked",
    solver: str = "working-set",
    tol: float = 1e-3,
    max_iter: int = 5000,
    debias: float = 0.0,
    n_threads: int | None = None,
) -> ConvLassoResult:
    """Code a whole image as a sum of filters, each convolved with a sparse map.

    It minimises ``0.5*||mask * (image - sum_k conv(filters[k], maps[k]))||^2 + alpha*sum(|maps|)``
    over the coefficient maps.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        The image, which is neither scaled nor filtered here. Remove its low frequencies first, for
        example with `split_frequencies`.
    filters : array_like, shape (n_filters, h, w) or (n_filters, h, w, channels)
        The filters, no larger than the image. A filter with channels has one map that they all
        share. If the filters have no channels, each channel of the image is coded separately.
    alpha : float
        Positive weight of the l1 penalty.
    mask : array_like of bool, optional
        True where a value was observed, in the image's shape or of shape (height, width). The other
        values are ignored, even if they are NaN. By default every value is observed.
    boundary : {"masked", "periodic"}, default "masked"
        With "masked", the maps are larger than the image by (h - 1, w - 1), and the image is the
        valid part of the convolutions. With "periodic", the maps have the image's size and the
        convolutions wrap around, with element (0, 0) of each filter at the origin.
    solver : {"working-set", "admm", "proximal"}, default "working-set"
        Coordinate descent on the coefficients in use, ADMM in the Fourier domain, or FISTA. The
        first is by far the fastest, and the only one that does not hold dense maps.
    tol : float, default 1e-3
        Stop when ``gap <= tol * objective``. With 0, it runs up to `max_iter` iterations and does
        not warn.
    max_iter : int, default 5000
        Largest number of iterations.
    debias : float, default 0.0
        From 0 to 1. If positive, the non-zero coefficients are afterwards refitted with the penalty
        ``(1 - debias) * alpha``, which undoes some of their shrinkage.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ConvLassoResult
        The maps, as sparse ``codes`` and as dense ``maps``; the ``approximation`` of the image; and
        ``objective``, ``gap``, ``n_iter`` and ``converged``.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is complex, not finite or out of range.

    Warns
    -----
    ConvergenceWarning
        If `max_iter` iterations do not reach `tol`.

    Examples
    --------
    Find where a filter was placed in an image. Its coefficient of 5 is shrunk by `alpha`.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> filters = np.array([[[0.5, -0.5], [-0.5, 0.5]]])
    >>> image = np.zeros((12, 12))
    >>> image[4:6, 7:9] = 5 * filters[0]
    >>> found = sl.conv_lasso(image, filters, alpha=0.5, boundary="periodic", tol=1e-8)
    >>> np.argwhere(abs(found.maps[0]) > 0.01).tolist(), round(float(found.maps.max()), 2)
    ([[4, 7]], 4.5)
    """
    from scipy.sparse import csr_array, vstack

    for name, value, known in [("solver", solver, SOLVERS), ("boundary", boundary, BOUNDARIES)]:
        if value not in known:
            raise ValueError(f"{name} must be one of {', '.join(known)}; got {value!r}")
    values, taps = as_real(image, "image"), as_real(filters, "filters")
    require_image(values, "image")
    planes = np.atleast_3d(values)
    if taps.ndim < 3 or taps.shape[3:] not in ((), planes.shape[2:]) or taps.size == 0:
        raise ValueError(
            f"filters has shape {taps.shape} and image has shape {values.shape}; filters must be "
            "(n_filters, height, width), or have the image's channels last"
        )
    dtype, observed = float_type(values, taps), _observed(mask, values.shape)
    rows: Array = np.ascontiguousarray(taps, dtype).reshape(len(taps), -1)
    periodic, limit = boundary == "periodic", as_count(max_iter, "max_iter")
    options = (alpha, periodic, SOLVERS.index(solver), tol, limit, debias)

    def solve(part: slice) -> tuple[Any, ...]:
        cut: Array = np.ascontiguousarray(planes[..., part], dtype)
        seen = None if observed is None else observed[..., part].reshape(len(cut), -1)
        flat, threads = cut.reshape(len(cut), -1), thread_count(n_threads)
        return _native.conv_lasso(flat, cut.shape[2], seen, rows, taps.shape[1], options, threads)

    alone = taps.ndim == 3 and values.ndim == 3
    parts = [slice(c, c + 1) for c in range(planes.shape[2])] if alone else [slice(None)]
    found, images, objectives, gaps, counts, settled = zip(*map(solve, parts), strict=True)
    grid = [
        n + (0 if periodic else k - 1) for n, k in zip(values.shape, taps.shape[1:3], strict=False)
    ]
    codes = vstack([csr_array(one, shape=(prod(grid), len(taps))) for one in found], "csr")
    if alone:
        codes = codes[np.arange(codes.shape[0]).reshape(len(parts), -1).T.ravel()]
    if tol > 0 and not all(settled):
        share = sum(gaps) / sum(objectives)
        message = f"conv_lasso stopped with a gap of {share:.2g} of its objective, above tol"
        note(ConvergenceWarning(message), stacklevel=2)
    return ConvLassoResult(
        codes,
        (len(taps), *grid, *(values.shape[2:] if alone else ())),
        np.stack(images, axis=2).reshape(values.shape),
        sum(objectives),
        sum(gaps),
        max(counts),
        all(settled),
    )


def split_frequencies(image: ArrayLike, width: float = 2.0) -> tuple[Floats, Floats]:
    """Split an image into a Gaussian blur and the detail that the blur removes.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        The image. Integers are converted to floats, but not scaled.
    width : float, default 2.0
        The standard deviation of the Gaussian, in pixels.

    Returns
    -------
    low : ndarray
        The blurred image, in the shape of `image`.
    detail : ndarray
        ``image - low``, which is the part to give to `conv_lasso` or `learn_filters`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> image = data.camera() / 255
    >>> low, detail = sl.split_frequencies(image)
    >>> np.allclose(low + detail, image), bool(abs(detail.mean()) < 1e-3)
    (True, True)
    """
    from scipy.ndimage import gaussian_filter

    given = as_real(image, "image")
    values: Floats = given.astype(float_type(given), copy=False)
    low = gaussian_filter(values, width, truncate=3, axes=(0, 1))
    return low, values - low


def _observed(mask: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    if mask is None:
        return None
    values = as_real(mask, "mask")
    if values.shape not in (shape, shape[:2]):
        raise ValueError(f"mask has shape {values.shape} but image has shape {shape}")
    return np.broadcast_to(np.atleast_3d(values != 0), (*shape, 1)[:3])


def rough_codes(
    plane: Floats, filters: Floats, alpha: float, debias: float, threads: int
) -> ConvLassoResult:
    """A few scans, which are all that a picture needs. A small plane is padded with zeros."""
    short = np.maximum(np.subtract(filters.shape[1:], plane.shape), 0)
    padded = np.pad(plane, [(0, n) for n in short])
    return conv_lasso(
        padded, filters, alpha, tol=0, max_iter=_SCANS, debias=debias, n_threads=threads or None
    )
