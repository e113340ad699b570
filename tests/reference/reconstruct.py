"""The default reconstruction in NumPy, with the product's filters and weights."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sparselens._arrays import from_blocks, to_blocks
from sparselens.inverse.priors.network import CELL, LENSLET
from sparselens.lightfield.flat.filters import filters_of
from sparselens.lightfield.flat.snr import measure_levels
from sparselens.lightfield.flat.system import system_of


def reconstruct(sensor, response, prior, correlate=None):
    sensor = sensor.astype(np.float32)
    exposure = measure_levels(sensor, system_of(response), None, 0)
    filters = stored_filters(response, exposure.level)
    measured = times(to_blocks(sensor, response.superpixel_size), filters.projection)
    measured /= exposure.contrast
    size = response.block_size
    shape = [n * size for n in measured.shape[:2]]
    estimate = np.full(shape, exposure.mean / exposure.contrast, np.float32)
    estimate += correction(filters, measured, estimate, size)
    places = [places_along(n) for n in measured.shape[:2]]
    error = from_blocks(filters.errors[np.ix_(*places)], size)

    features = 0
    for stage in range(len(prior.analysis)):
        change = correction(filters, measured, estimate, size)
        estimate += change
        planes = (estimate, change, error)
        features = improve(prior, LENSLET, stage, features, planes, correlate or correlate_directly)
    return estimate * exposure.contrast


@cache
def stored_filters(response, level):
    return filters_of(response, level)


def times(grid, matrix):
    return (grid.reshape(-1, grid.shape[-1]) @ matrix).reshape(*grid.shape[:-1], -1)


def places_along(count):
    return np.array([1] + [0] * (count - 2) + [2])


def neighbours(grid):
    rows, columns = grid.shape[:2]
    padded = np.pad(grid, [(1, 1), (1, 1), (0, 0)])
    return [padded[a : a + rows, b : b + columns] for a in range(3) for b in range(3)]


def correction(filters, measured, estimate, size):
    components = times(to_blocks(estimate, size), filters.analysis)
    coupling = filters.coupling.reshape(-1, measured.shape[2])
    residual = measured - times(np.concatenate(neighbours(components)[::-1], axis=2), coupling)
    parts = zip(neighbours(residual), filters.ranks.ravel(), strict=True)
    windows = np.concatenate([part[..., :rank] for part, rank in parts], axis=2)
    terms = np.empty((*measured.shape[:2], len(filters.synthesis)), np.float32)
    spans = [slice(1, -1), slice(0, 1), slice(-1, None)]
    for a, b in np.ndindex(3, 3):
        if windows[spans[a], spans[b]].size:
            terms[spans[a], spans[b]] = times(windows[spans[a], spans[b]], filters.filters[a, b])
    return from_blocks(times(terms, filters.synthesis), size)


def improve(prior, head, stage, features, planes, correlate):
    """Apply one stage to planes[0] in place, and return the new features."""
    height, width = planes[0].shape
    padding = [(0, -height % CELL), (0, -width % CELL)]
    cells = np.concatenate([to_blocks(np.pad(p, padding, "edge"), CELL) for p in planes], axis=2)
    means = cells[..., : CELL**2].mean(axis=2, keepdims=True)
    cells[..., : CELL**2] -= sum(neighbours(means)) / sum(neighbours(np.ones_like(means)))
    embedding = prior.embedding[head, stage]
    features = features + times(cells, embedding[:-1]) + embedding[-1]
    for layer, thresholds in enumerate(prior.thresholds[head, stage]):
        codes = correlate(features, prior, ("analysis", stage, layer))
        codes -= thresholds
        np.maximum(codes, 0, out=codes)
        features += correlate(codes, prior, ("synthesis", stage, layer))
    planes[0][:] += from_blocks(times(features, prior.readout[head, stage]), CELL)[:height, :width]
    return features


def correlate_directly(maps, prior, which):
    """One matrix product for each band of rows that stays in cache."""
    taps = getattr(prior, which[0])[which[1:]]
    rows, columns, features = maps.shape
    padded = np.pad(maps, [(1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (0, 1)).transpose(0, 1, 3, 4, 2)
    result = np.empty_like(maps)
    step = max(1, 1024 // columns)
    for top in range(0, rows, step):
        band = windows[top : top + step].reshape(-1, 9 * features)
        np.matmul(
            band, taps.reshape(-1, features), out=result[top : top + step].reshape(-1, features)
        )
    return result


TO_POINTS = np.float32(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FROM_POINTS = np.float32(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
TAPS_TO_POINTS = (
    np.float32([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


@cache
def taps_at_points(prior, which):
    taps = getattr(prior, which[0])[which[1:]]
    return np.einsum("ia,jb,abfg->ijfg", TAPS_TO_POINTS, TAPS_TO_POINTS, taps).copy()


def correlate_by_winograd(maps, prior, which):
    """The kernel's own algorithm, with every transform written as a matrix product."""
    rows, columns, n = maps.shape
    padded = np.pad(maps, [(1, 1 + -rows % 4), (1, 1 + -columns % 4), (0, 0)])
    tiles = sliding_window_view(padded, (6, 6), (0, 1))[::4, ::4].transpose(3, 4, 0, 1, 2)
    down, across = tiles.shape[2:4]
    result = np.empty((down, 4, across, 4, n), np.float32)
    step = max(1, 64 // across)
    for top in range(0, down, step):
        points = TO_POINTS @ (TO_POINTS @ tiles[:, :, top : top + step].reshape(6, -1)).reshape(
            6, 6, -1
        )
        products = points.reshape(6, 6, -1, n) @ taps_at_points(prior, which)
        cells = FROM_POINTS @ (FROM_POINTS @ products.reshape(6, -1)).reshape(4, 6, -1)
        result[top : top + step] = cells.reshape(4, 4, -1, across, n).transpose(2, 0, 3, 1, 4)
    return result.reshape(4 * down, 4 * across, n)[:rows, :columns]
