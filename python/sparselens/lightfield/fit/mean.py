"""The mean superpixel of a frame, and how far it can be trusted to be the white one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparselens._arrays import Array, Floats

_MOST_GROUPS, _SLOPE = 400, 2
_LEAST_GROUPS = 6
"""A frame whose light lies in fewer places than this says nothing of the white superpixel."""
_PRECISION = 2e-5
"""No superpixel is known better than this share of its mean."""


@dataclass(frozen=True)
class MeanSuperpixel:
    """Its error has a part of each pixel's own, and a part along some directions.

    Those are the ways in which the frame's superpixels differ: the scene, or a pupil that changes
    across the field.
    """

    values: Floats
    variances: Floats
    patterns: Floats
    """(count, pixels): each is as large as its standard deviation."""

    def whitening(self, misfit: Floats | float = 0.0) -> Callable[[Floats], Floats]:
        """To units where the error, with this variance added, is independent and of size 1."""
        deviations = np.sqrt(self.variances + misfit)
        _, values, right = np.linalg.svd(self.patterns / deviations, full_matrices=False)
        lost = 1 - 1 / np.sqrt(1 + values**2)

        def whiten(superpixels: Floats) -> Floats:
            scaled = superpixels / deviations
            return scaled - (scaled @ right.T * lost) @ right

        return whiten


def inner(superpixels: Array) -> Array:
    """A simulated object is dark outside its frame, which changes the outer superpixels."""
    return superpixels[1:-1, 1:-1] if min(superpixels.shape[:2]) > 4 else superpixels


def mean_superpixel(superpixels: Floats, valid: Array | None = None) -> MeanSuperpixel | None:
    """Of (rows, columns, pixels), or None if the frame is too small, dark or sparse to have one."""
    squares = _group_means(inner(superpixels), None if valid is None else inner(valid))
    groups = squares.reshape(-1, squares.shape[2])
    mean, count = groups.mean(axis=0), len(groups)
    if count < _LEAST_GROUPS or not np.ptp(mean) > 0:
        return None

    # Neither brightness nor a black level changes the pattern, so they are taken out.
    shape = (mean - mean.mean()) / np.linalg.norm(mean - mean.mean())
    brightness = groups @ shape
    if brightness.sum() ** 2 < _LEAST_GROUPS * brightness @ brightness:
        return None
    trends = np.linalg.qr(np.stack([np.ones(count), brightness], 1))[0]
    leverage = np.minimum(np.sum(trends**2, axis=1, keepdims=True), 0.9)
    rest = (groups - trends @ (trends.T @ groups)) / (1 - leverage) / count

    least = _PRECISION * np.abs(mean).mean()
    deviations = np.sqrt(np.sum(rest**2, axis=0) + least**2)
    rank = min(count, len(mean)) // 3
    for _ in range(2):
        right = np.linalg.svd(rest / deviations, full_matrices=False)[2][:rank]
        left_over = rest - (rest / deviations @ right.T) @ right * deviations
        freedom = (1 - rank / count) * np.maximum(1 - np.sum(right**2, axis=0), 0.1)
        variances = np.sum(left_over**2, axis=0) / freedom
        deviations = np.sqrt(variances + 0.1 * np.median(variances) + least**2)
    _, values, right = np.linalg.svd(rest / deviations, full_matrices=False)
    # Noise alone reaches this singular value (Marchenko and Pastur).
    strong = values > 1 + np.sqrt(len(mean) / count)
    slope = _of_slope(brightness.reshape(squares.shape[:2]), rest)
    patterns = np.vstack([values[strong, None] * right[strong] * deviations, slope])
    return MeanSuperpixel(mean, deviations**2, patterns)


def _of_slope(brightness: Floats, rest: Floats) -> Floats:
    """What a scene that brightens toward one side adds to the mean. It looks like a shift."""
    if min(brightness.shape) < 3:
        return 0 * rest[0]
    slopes = np.reshape(np.gradient(brightness), (2, -1)).T
    usual = slopes.mean(axis=0)
    return _SLOPE * len(rest) * usual @ np.linalg.lstsq(slopes - usual, rest)[0]


def _group_means(superpixels: Floats, valid: Array | None) -> Floats:
    """Neighbours are alike, so the error is judged from the means of squares of them."""
    rows, columns, pixels = superpixels.shape
    if valid is not None and not valid.all():
        # A bad pixel takes the usual pattern, at the brightness of the rest of its superpixel.
        usual = np.mean(superpixels, axis=(0, 1))
        gains = np.einsum("ijp,ijp->ij", superpixels, valid) / (valid @ np.abs(usual) + 1e-30)
        superpixels = np.where(valid, superpixels, gains[..., None] * usual)
    step = int(np.ceil(np.sqrt(rows * columns / _MOST_GROUPS)))
    down, across = (max(1, n // step) for n in (rows, columns))
    high, wide = rows // down, columns // across
    squares = superpixels[: down * high, : across * wide].reshape(down, high, across, wide, pixels)
    return squares.mean(axis=(1, 3), dtype=float)
