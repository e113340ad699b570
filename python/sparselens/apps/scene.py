"""A picture that a job reads tile by tile, and the result that it fills."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import (
    MOST_COLOURS,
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
from sparselens.inverse.holes import fill_smoothly
from sparselens.inverse.tiles import Progress, Window, by_tiles

_TILE_VALUES = 3 << 20


class Scene:
    """Masked values, and NaN in a cube, are no-data: filled for the job, and NaN in its result.

    `ignored` marks values that may be anything, and that the result fills.
    """

    def __init__(self, image: ArrayLike, ignored: Array | None = None) -> None:
        masked = np.ma.getmask(image)
        given = as_real(np.ma.getdata(image), "image")
        require_image(given, "image")
        self.ndim, self.dtype = given.ndim, float_type(given)
        self.stored = np.atleast_3d(given)
        self.shape, self.top = self.stored.shape, full_scale_of(given.dtype)

        self.no_data = np.atleast_3d(masked) if masked.any() else None
        if self.shape[2] > MOST_COLOURS and np.isnan(self.stored.min()):
            self.no_data = np.isnan(self.stored) | (False if self.no_data is None else self.no_data)
        missing = self.no_data
        if ignored is not None and missing is not None:
            missing, self.no_data = missing | ignored, missing & ~ignored
        elif ignored is not None:
            missing = ignored
        if missing is not None:
            if missing.all():
                raise ValueError("the image has no observed values")
            require_finite(np.where(missing, 0, self.stored), "image")
            self.stored = fill_smoothly(self.stored, ~missing)
        require_finite(self.stored, "image")

    def __getitem__(self, window: Window) -> Floats:
        """A tile as float32 with full scale 1."""
        return np.divide(self.stored[window], self.top, dtype=np.float32)

    def sample(self) -> Floats:
        step = 1 + int(np.sqrt(self.stored.size / 2**18))
        return self[slice(None, None, step), slice(None, None, step)]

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
        by_tiles(work, result, side, margin, progress, scale)
        if self.no_data is not None:
            holes = self.no_data.repeat(scale, 0).repeat(scale, 1)
            np.copyto(result, np.nan, where=holes)
        return result[..., 0] if self.ndim == 2 else result
