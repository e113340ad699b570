"""The black level of real superpixels, and their noise, of which a part grows with the light."""

from math import isqrt

import numpy as np

from sparselens._arrays import Array, Floats

_MOST_VALUES, _LEVELS = 200_000, 12
_DIMMEST = 10
"""In per cent of the lenslets."""


def noise_law(superpixels: Floats, valid: Array) -> tuple[float, float]:
    """`gain` and `base` of ``variance = gain * value + base``.

    The noise is what changes from pixel to pixel faster than the optics allow, at any depth.
    """
    from scipy.ndimage import uniform_filter
    from scipy.optimize import nnls

    side, step = isqrt(superpixels.shape[2]), 1 + superpixels.size // _MOST_VALUES
    rows, kept = (x.reshape(-1, side, side)[::step] for x in (superpixels, valid))
    kept = uniform_filter(kept.astype(np.float32), 3, axes=(1, 2))[:, 1:-1, 1:-1] > 0.99
    if np.count_nonzero(kept) < 2 * _LEVELS:
        return 0.0, 0.0
    usual = rows.mean(axis=0)
    brightness = np.tensordot(rows, usual, 2) / (np.vdot(usual, usual) + 1e-30)
    squares = np.square(finest_detail(rows - brightness[:, None, None] * usual)[kept])
    levels = uniform_filter(rows, 3, axes=(1, 2))[:, 1:-1, 1:-1][kept]
    groups = np.array_split(np.argsort(levels), _LEVELS)
    level, variance = (
        np.array([x[one].mean(dtype=float) for one in groups]) for x in (levels, squares)
    )
    design = np.stack([np.maximum(level, 0), np.ones(_LEVELS)], 1)
    weights = 1 / (variance + 0.1 * np.median(variance) + 1e-30)
    gain, base = nnls(design * weights[:, None], variance * weights)[0]
    return float(gain), float(base)


def black_level(values: Floats, white: Floats, areas: Floats) -> float:
    """What the corners of the dimmest lenslets hold beyond their share of the light.

    `values` are (rows, columns, parts), each part the sum over so many pixels as `areas` says.
    """
    corners = np.argsort(white / areas)[: max(1, len(white) // 8)]
    light, area = (x[corners].sum() / x.sum() for x in (white, areas))
    if light > 0.7 * area:
        return 0.0
    totals, own = values.sum(axis=2), values[..., corners].sum(axis=2)
    # The corners' share depends on the scene, which matters least where there is little light.
    # They have no say in where that is, or their noise would bias the result.
    excess, rest = own - light * totals, totals - own
    dimmest = rest <= np.percentile(rest, _DIMMEST) + 1e-5 * np.ptp(rest)
    return float(np.median(excess[dimmest]) / (areas.sum() * (area - light)))


def finest_detail(squares: Floats) -> Floats:
    """Second differences both ways of (count, side, side). White noise keeps its variance."""
    return np.diff(np.diff(squares, 2, axis=1), 2, axis=2) / 6
