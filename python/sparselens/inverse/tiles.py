"""Work on a large picture in overlapping tiles that fade into each other."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from sparselens._arrays import Floats

Window = tuple[slice, slice]
Progress = Callable[[int, int], None]
"""Called with the parts done and the parts in all."""

_FADE, _ALIGNMENT = 8, 4


def by_tiles(
    work: Callable[[Window], Floats],
    result: Floats,
    side: int,
    margin: int,
    progress: Progress | None = None,
    scale: int = 1,
) -> Floats:
    """Fill `result`, zeros of (height, width, channels), with ``work(window)`` of each tile.

    Tiles are about `side` across, and `margin` more each way. `result` has `scale` times the pixels
    of the picture that the windows cut.
    """
    spans = [_spans(extent // scale, side, margin, scale) for extent in result.shape[:2]]
    tiles = list(product(*spans))
    for done, ((rows, down), (columns, across)) in enumerate(tiles):
        if progress:
            progress(done, len(tiles))
        tile = work((rows, columns))
        if len(tiles) > 1:
            tile = tile * np.multiply.outer(down, across)[..., None]
        top, left = rows.start * scale, columns.start * scale
        result[top : top + len(down), left : left + len(across)] += tile
    if progress:
        progress(len(tiles), len(tiles))
    return result


def _spans(extent: int, side: int, margin: int, scale: int) -> list[tuple[slice, Floats]]:
    """Along one axis, each tile's range and weights. The weights add up to one."""
    count = max(1, -(-(extent - 2 * margin) // side))
    edges = [extent * k // count // _ALIGNMENT * _ALIGNMENT for k in range(count)] + [extent]
    spans = []
    for start, stop in pairwise(edges):
        window = slice(max(0, start - margin), min(extent, stop + margin))
        places = (np.arange(window.start * scale, window.stop * scale) + 0.5) / scale
        rise, fall = (np.clip((places - edge) / (2 * _FADE) + 0.5, 0, 1) for edge in (start, stop))
        weights = (rise if start else 1) - (fall if stop < extent else 0) + 0 * places
        spans.append((window, weights.astype(np.float32)))
    return spans
