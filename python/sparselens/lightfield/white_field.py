"""Flat-field correction: divide superpixels by the white frame's, without adding its noise."""

from functools import lru_cache
from math import isqrt

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.noise import finest_detail

_MOST_VALUES = 200_000
_DIM = 0.3
"""A pixel with less than this share of its usual light is behind dust, or outside the field."""


class WhiteField:
    """The white frame's superpixels, (rows, columns, pixels), as a smooth part and a fine one.

    The smooth part has the vignetting, dust and a clipped pupil. The fine part mixes each pixel's
    own gain with the white frame's noise; a frame shares the first, and not the second.
    """

    def __init__(self, superpixels: Floats) -> None:
        from scipy.ndimage import gaussian_filter

        self.superpixels, self.pattern = superpixels, superpixels.mean(axis=(0, 1))
        rows, columns, pixels = superpixels.shape
        self.side = isqrt(pixels)
        gains = superpixels.mean(axis=2, keepdims=True)
        gains = np.maximum(gains, 0.02 * gains.max())
        rest = superpixels / gains
        typical = np.median(rest[:: 1 + rows // 40, :: 1 + columns // 40], axis=(0, 1))
        typical = np.maximum(typical, 0.02 * typical.max())
        rest = (rest - typical).reshape(rows, columns, self.side, self.side)
        rest = gaussian_filter(rest, 0.8, axes=(2, 3)).reshape(superpixels.shape)
        noise = 5 * np.median(np.abs(rest[:: 1 + rows // 40, :: 1 + columns // 40]), axis=(0, 1))
        smooth = typical + rest - np.clip(rest, -noise, noise)
        self.lit = smooth > _DIM * typical
        self.smooth = gains * np.maximum(smooth, _DIM * typical)
        self.fine = np.clip(superpixels - self.smooth, -0.5 * self.smooth, 0.5 * self.smooth)

    def less(self, offset: float) -> "WhiteField":
        """Without this constant. It is rounded, so that like frames share the result."""
        return _less(self, float(f"{offset:.2g}")) if offset else self

    def divided(self, values: Floats) -> Floats:
        return values / (self.smooth + np.float32(self._shared(values)) * self.fine)

    def _shared(self, values: Floats) -> float:
        """How much of the fine part this frame has too, by regression on its finest detail."""
        step = 1 + values.size // _MOST_VALUES
        frame, smooth, fine = (
            x.reshape(-1, self.side, self.side)[::step] for x in (values, self.smooth, self.fine)
        )
        if self.side < 3:
            return 0.0
        ratio, weights = frame / smooth, smooth[:, 1:-1, 1:-1] ** 2
        found, expected = (
            finest_detail(x)
            for x in (ratio, fine / smooth * np.median(ratio, axis=(1, 2), keepdims=True))
        )
        size = np.sum(weights * expected**2, dtype=float)
        return float(
            np.clip(np.sum(weights * found * expected, dtype=float) / (size + 1e-30), 0, 1)
        )


@lru_cache(maxsize=3)
def _less(white: WhiteField, offset: float) -> WhiteField:
    return WhiteField(white.superpixels - np.float32(offset))
