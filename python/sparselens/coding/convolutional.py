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
    codes: "csr_array"
    """The maps as a sparse (places, n_filters), with the places in row-major order."""
    shape: tuple[int, ...]
    """Of `maps`."""
    approximation: Floats
    """The sum of the convolutions, in the image's shape, also where it was not observed."""
    objective: float
    gap: float
    """A bound on the objective's excess over its minimum."""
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
    """Minimise ``0.5*||mask * (image - sum_k filters[k] * maps[k])||^2 + alpha*sum(|maps|)``.

    Parameters
    ----------
    image : array_like, shape (height, width) or (height, width, channels)
        Taken as it is: remove its low frequencies first, as `split_frequencies` does.
    filters : array_like, shape (n_filters, h, w) or (n_filters, h, w, channels)
        With channels, each filter has one map for them all. Without, each channel is coded alone.
    mask : array_like of bool, in the image's shape or its height and width
        True where a value was observed. The others are ignored, even if NaN.
    boundary : {"masked", "periodic"}
        Masked maps are larger than the image by (h - 1, w - 1), and the image is the valid part of
        their convolutions. Periodic ones wrap around, with each filter's [0, 0] at the origin.
    solver : {"working-set", "admm", "proximal"}
        The first is far the fastest, and the only one that does not hold dense maps.
    tol : float
        Stop at ``gap <= tol * objective``. Warns if `max_iter` is too few for that. With 0 it
        runs `max_iter` iterations, and does not warn.
    debias : float
        From 0 to 1: afterwards, refit the non-zero codes with this share less of the penalty.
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
    """A Gaussian blur of this standard deviation, and the rest, which is the part to code."""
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
