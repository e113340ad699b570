"""Work on a large picture in overlapping tiles that fade into each other."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import numpy as np

from sparselens._arrays import (
    Array,
    Floats,
    as_real,
    check_result,
    check_sigma,
    float_type,
    full_scale_of,
    require_finite,
    require_image,
)
from sparselens._notes import Progress
from sparselens.imageops.resampling import fill_smoothly

Window = tuple[slice, slice]

_FADE, _ALIGNMENT = 8, 4
_TILE_VALUES = 3 << 20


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


class TiledImage:
    """Masked values and NaN are no-data: filled for the job, and NaN in its result.

    `ignored` marks values that may be anything, and that the result fills.
    """

    def __init__(self, image: Any, ignored: Array | None = None) -> None:
        masked = np.ma.getmask(image)
        given = as_real(np.ma.getdata(image), "image")
        require_image(given, "image")
        self.ndim, self.dtype = given.ndim, float_type(given)
        self.stored = self._given = np.atleast_3d(given)
        self.shape, self.top = self.stored.shape, full_scale_of(given.dtype)

        self.no_data = np.atleast_3d(masked) if masked.any() else None
        if np.isnan(self.stored.min()):
            self.no_data = np.isnan(self.stored) | (False if self.no_data is None else self.no_data)
        missing = self.no_data
        if ignored is not None and missing is not None:
            missing, self.no_data = missing | ignored, missing & ~ignored
        elif ignored is not None:
            missing = ignored
        if missing is not None:
            if missing.all():
                raise ValueError("the image has no observed values: all are NaN or masked")
            require_finite(np.where(missing, 0, self.stored), "image")
            self.stored = fill_smoothly(self.stored, ~missing)
        require_finite(self.stored, "image")

    def __getitem__(self, window: Window) -> Floats:
        """A tile as float32 with full scale 1."""
        return np.divide(self.stored[window], self.top, dtype=np.float32)

    def sample(self) -> Floats:
        step = 1 + int(np.sqrt(self.stored.size / 2**18))
        return self[slice(None, None, step), slice(None, None, step)]

    def unchanged(self) -> Floats:
        """The result of a job that has nothing to do, without the rounding of float32."""
        return self._finished(np.divide(self._given, self.top, dtype=self.dtype), 1)

    def for_noise(self) -> Array:
        """With no-data as if clipped, so that its smooth fill is not taken for quiet parts."""
        if self.no_data is None:
            return self.stored
        return np.where(self.no_data, self.stored.min(), self.stored)

    def check_sigma(self, sigma: float | None) -> None:
        check_sigma(sigma)
        if sigma is not None and sigma > 1 and sigma > np.ptp(self.sample()):
            raise ValueError(
                f"sigma is a fraction of full scale, and {sigma:g} is more than the picture spans; "
                f"{sigma:g} levels of 255 are {sigma / 255:.4f}"
            )

    def by_tiles(
        self,
        work: Callable[[Window], Floats],
        side: int,
        margin: int,
        progress: Progress | None,
        scale: int = 1,
    ) -> Floats:
        """The result of ``work(window)`` over the picture, in the picture's shape and type."""
        height, width, channels = self.shape
        side = max(min(side, int(np.sqrt(_TILE_VALUES / channels))), 4 * margin)
        check_result(height * scale, width * scale, channels)
        result = np.zeros((height * scale, width * scale, channels), self.dtype)
        return self._finished(by_tiles(work, result, side, margin, progress, scale), scale)

    def _finished(self, result: Floats, scale: int) -> Floats:
        if self.no_data is not None:
            holes = self.no_data.repeat(scale, 0).repeat(scale, 1)
            np.copyto(result, np.nan, where=holes)
        return result[..., 0] if self.ndim == 2 else result
