"""Find what came into a picture after its blur: frames, bars and hot pixels. They are not data."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Array, Floats, row_bands
from sparselens.inverse.noise.blurred import finest_detail
from sparselens.inverse.noise.estimation import sample_patches
from sparselens.inverse.noise.rounding import rounding_step

_LEAST_RIM, _MOST_COLOURS = 12, 4
_HARMLESS = 0.15
"""What stands out by less than this share of the picture's spread leaves no rings."""
_MILD = 0.8
"""A kernel that keeps this share of a step between two pixels may have produced any."""
_ALONE = 9
"""Noise and texture do not exceed the finest detail around them by this factor."""


def unblurred(image: Array, kernel: Floats, spread: float) -> Array:
    """The values that this kernel cannot have produced. `spread` is in the picture's units."""
    if min(image.shape[:2]) < 7:
        return np.zeros(image.shape, bool)
    patches = sample_patches(image, min(32, *image.shape[:2]), 16)
    least = max(_HARMLESS * spread, 3.5 * rounding_step(patches.reshape(1, -1, *patches.shape[2:])))
    planes = np.concatenate(np.moveaxis(patches, 3, 0), dtype=np.float32)
    noise = float(np.quantile(np.abs(finest_detail(planes)), 0.8)) / 1.28
    found = np.zeros(image.shape, bool)
    own = _isolation(sliding_window_view(np.pad(kernel, 3), (7, 7))[kernel > kernel.max() / 2])
    # Mirrored from further in, so that a hot pixel by the border has no twin beside it.
    down, across = (np.r_[4:1:-1, :n, n - 3 : n - 6 : -1] for n in image.shape[:2])
    for rows in row_bands(image.shape):
        band = image[down[rows.start : rows.stop + 6]].take(across, 1).astype(np.float32)
        found[rows] = _outliers(band, max(least, 5 * noise), max(_ALONE, 2.5 * own.max()))
    for axis, way in product((0, 1), (1, -1)):
        depth = _frame(image.swapaxes(0, axis)[::way], least, *_profile(kernel, axis))
        found.swapaxes(0, axis)[::way][:depth] = True
    return found | _bars(image, kernel, least)[..., None]


def _outliers(band: Floats, least: float, isolation: float) -> Array:
    """Of a band with a margin of 3: lone values that are above or below every line through them."""
    patches = sliding_window_view(band, (7, 7), (0, 1))
    middle = 2 * patches[..., 3, 3]
    found = np.abs(middle - patches[..., 3, 2] - patches[..., 3, 4]) > 2 * least
    for x in (2, 3, 4):
        found &= np.abs(middle - patches[..., 2, x] - patches[..., 4, 6 - x]) > 2 * least
    places = np.unravel_index(np.flatnonzero(found), found.shape)
    found[places] = _isolation(patches[places]) > isolation
    return found


def _isolation(patches: Floats) -> Floats:
    """How many times the middle of each (7, 7) patch exceeds the fine detail beside it."""
    detail = finest_detail(patches)
    peak = detail[:, 2, 2].copy()
    detail[:, 1:4, 1:4] -= peak[:, None, None] * np.outer([-0.5, 1, -0.5], [-0.5, 1, -0.5])
    # On the quietest side, since another may hold a second hot pixel.
    sides = detail[:, :3], detail[:, 2:], detail[:, :, :3], detail[:, :, 2:]
    beside = np.min([np.abs(side).mean(axis=(1, 2)) for side in sides], axis=0)
    return np.abs(peak) / (beside + 1e-3 * np.abs(peak) + 1e-30)


def _profile(kernel: Floats, axis: int) -> tuple[int, float]:
    """Over how many pixels the kernel spreads a step, and the most that it leaves between two."""
    weights = np.abs(kernel.sum(axis=1 - axis))
    return int(np.ptp(np.flatnonzero(weights > weights.max() / 20))) + 1, float(weights.max())


def _frame(rows: Array, least: float, width: int, sharpest: float) -> int:
    """How many of the first rows are a frame, which JPEG or noise may have made uneven."""
    rows = rows[: len(rows) // 2, :: 1 + rows.shape[1] // 128].astype(np.float32)
    away = np.abs(rows - np.median(rows[0], axis=0)).mean(axis=(1, 2))
    depth = int(np.argmax(away > 2 * least))
    if not 0 < depth < len(rows) - width - 1 or sharpest > _MILD:
        return 0
    # A margin beside text is no frame: most of its rim has no step.
    if np.median(np.abs(rows[depth] - rows[depth - 1]).mean(axis=1)) < least:
        return 0
    step, inside = away[depth], away[depth + 1 : depth + width + 2]
    before = away[:depth].max()
    # A blurred edge rises on for the kernel's width, and about as steeply as it began.
    is_whole = step - before > (1 + sharpest) / 2 * inside[-1]
    is_steep = sharpest < 0.4 and step - before > 3 * np.diff(inside, prepend=step).max()
    return depth * bool((is_whole or is_steep) and step > 4 * before and inside.min() > step / 2)


def _bars(image: Array, kernel: Floats, least: float) -> Array:
    """Areas of one colour whose rims are mostly steps, where the kernel would leave slopes."""
    from scipy import ndimage

    found = np.zeros(image.shape[:2], bool)
    rims = [_rims(image, kernel, least, *way) for way in product((0, 1), (1, -1))]
    y, x, heights, is_sharp = (np.concatenate(parts) for parts in zip(*rims, strict=True))
    colours, counts = np.unique(image[y[is_sharp], x[is_sharp]], axis=0, return_counts=True)
    for colour in colours[np.argsort(-counts)[: min(_MOST_COLOURS, sum(counts >= _LEAST_RIM))]]:
        labels, count = ndimage.label((image == colour).all(axis=2))
        sharp, steep, every = (
            np.bincount(labels[y, x], weights, count + 1)
            for weights in (is_sharp, heights * is_sharp, heights)
        )
        is_bar = (sharp >= _LEAST_RIM) & (steep > 0.7 * every)
        is_white = colour.max() == image.max()
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if is_bar[label]:
                area = labels[box] == label
                # A clipped lamp has a sudden rim too, but is neither oblong nor at the border.
                is_outer = any(box[k].start == 0 or box[k].stop == image.shape[k] for k in (0, 1))
                found[box] |= area & (not is_white or is_outer or area.all())
    return found


def _rims(image: Array, kernel: Floats, least: float, axis: int, way: int) -> tuple[Array, ...]:
    """Where constant areas end, going this way: y, x, the step, and whether it is too sharp."""
    rows = image.swapaxes(0, axis)
    same = np.ones(rows.shape[:2], bool)
    ahead = rows[::way]
    for channel in range(rows.shape[2]):
        same[1:] &= ahead[1:, :, channel] == ahead[:-1, :, channel]
    ends = same[:-1] & ~same[1:]
    ends[1:] &= same[:-2]
    along, across = np.divmod(np.flatnonzero(ends), ends.shape[1])

    def apart(first: int, second: int, aside: int = 0) -> Floats:
        beside = np.abs(across - aside) % rows.shape[1]
        there = ahead[np.clip(along + second, 0, len(rows) - 1), beside].astype(np.float32)
        return np.abs(there - ahead[np.minimum(along + first, len(rows) - 1), across]).sum(axis=1)

    heights = apart(0, 1)
    kept = (heights > least * rows.shape[2]) & (apart(0, 0, 1) == 0)
    along, across, heights = along[kept], across[kept], heights[kept]
    width, sharpest = _profile(kernel, axis)
    # The border may hide the foot of a blurred edge, so that its steepest step comes first.
    factor = np.where(along == 0, max(2, 4 * sharpest / max(1 - sharpest, 0.1)), 2)
    is_sharp = (heights > factor * apart(1, 2)) & (sharpest < _MILD)
    if np.abs(np.diff(kernel, axis=axis, prepend=0, append=0)).max() > kernel.max() / 2:
        # Under a box, a thin line has sudden rims too, but they are the kernel's width apart.
        beyond = apart(0, width + 1)
        least_value, most_value = float(image.min()), float(image.max())
        is_high = (heights > (most_value - least_value) * rows.shape[2] / 2) & (beyond > 0)
        is_sharp &= is_high | ((beyond > apart(1, width + 1)) & (beyond < 3 * heights))
        is_sharp &= (apart(0, -width) == 0) | (apart(0, 1 - width) > 0)
        # The border may hide that width. A frame is black or white, or has texture beside it.
        is_plain = np.isin(ahead[along, across], [least_value, most_value]).all(axis=1)
        is_sharp &= (along >= width) | is_plain | (apart(1, width) > 0)
    along = along if way > 0 else len(rows) - 1 - along
    return *((across, along) if axis else (along, across)), heights, is_sharp
