"""From a raw frame to superpixels side by side, with the faults of its sensor marked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image, from_blocks
from sparselens._notes import note
from sparselens.lightfield.grid import require_alike
from sparselens.optics import Calibration

_LEAST_OFFSET = 0.012
"""Light from neighbouring lenslets looks like an offset of up to this share of the mean."""


class CaptureWarning(UserWarning):
    """Something in a raw frame was corrected."""


@dataclass(frozen=True)
class Capture:
    """Arrays of (rows, columns, side**2): the superpixels of one channel."""

    values: Floats
    white: Floats
    valid: Array

    @property
    def side(self) -> int:
        return round(self.values.shape[2] ** 0.5)

    def flattened(self, pattern: Floats) -> Floats:
        """The values over the white frame, times `pattern`: the superpixel of an object of ones."""
        from scipy.ndimage import gaussian_filter

        gains = self.white.mean(axis=2, keepdims=True)
        gains = np.maximum(gains, 0.02 * gains.max())
        typical = np.median(self.white / gains, axis=(0, 1))
        typical = np.maximum(typical, 0.02 * typical.max())
        # Dust and a clipped pupil are kept, but not the white frame's own noise.
        rest = (self.white / gains - typical).reshape(*gains.shape[:2], self.side, self.side)
        rest = gaussian_filter(rest, 0.8, axes=(2, 3)).reshape(self.white.shape)
        noise = 5 * np.median(np.abs(rest), axis=(0, 1))
        white = np.maximum(typical + rest - np.clip(rest, -noise, noise), 0.2 * typical)
        return self.values / (gains * white) * pattern


def rectify(
    raw: ArrayLike, calibration: Calibration, side: int, step: float = 1.0
) -> list[Capture]:
    """Each channel's superpixels, of `side` samples that lie `step` pixels apart."""
    from scipy.ndimage import gaussian_filter, map_coordinates

    frame = as_image(raw, "raw").astype(np.float32)
    require_alike("raw", frame, "white", calibration.white)
    centres = superpixel_centres(calibration)
    right = calibration.basis[1] / np.linalg.norm(calibration.basis[1])
    offsets = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * step
    offsets = offsets @ np.array([[right[1], -right[0]], right])
    places = np.moveaxis(centres[:, :, None].astype(np.float32) + offsets.astype(np.float32), 3, 0)
    darks = np.broadcast_to(calibration.dark, frame.shape)

    def sampled(plane: Floats, order: int) -> Floats:
        plane = gaussian_filter(plane, 0.4 * step) if step > 1.5 else plane
        return map_coordinates(plane, places, order=order, mode="nearest")

    captures = []
    stacks = (np.moveaxis(np.atleast_3d(x), 2, 0) for x in (frame, calibration.white, darks))
    for values, white, dark in zip(*stacks, strict=True):
        saturated = _saturated(values)
        values, white, faulty = _mended(values - dark, white, dark)
        valid = sampled((faulty | saturated).astype(np.float32), 1) < 0.05 / step**2 + 0.2 * (
            step > 1.5
        )
        capture = Capture(sampled(values, 3), sampled(white, 3), valid)
        captures.append(_without_offset(capture, float(np.mean(dark))))
    return captures


def superpixel_centres(calibration: Calibration) -> Floats:
    """(rows, columns, 2): the largest block of whole, lit superpixels. Hexagonal rows zigzag."""
    lattice = calibration.lattice()
    if calibration.hexagonal:
        rows = np.arange(len(lattice))[:, None, None]
        wider = np.arange(lattice.shape[1] + len(lattice))[:, None] - rows // 2
        lattice = lattice[:, :1] + wider * calibration.basis[1]
    good = calibration.holds(lattice)
    white = np.atleast_3d(calibration.white).mean(axis=2)
    at_centres = white[*np.rint(lattice[good]).astype(int).T]
    good[good] = at_centres > 0.15 * np.median(at_centres)
    # Peel off the side with the largest share of bad superpixels, until none has any at its ends.
    while good.size:
        sides: list[Any] = [np.s_[1:], np.s_[:-1], np.s_[:, 1:], np.s_[:, :-1]]
        edges = [good[0], good[-1], good[:, 0], good[:, -1]]
        whole = calibration.holds(lattice).all()
        worst = int(np.argmin([edge.mean() for edge in edges]))
        if whole and edges[worst].mean() > 0.5:
            return lattice
        good, lattice = good[sides[worst]], lattice[sides[worst]]
    raise ValueError("the white frame has no whole, lit superpixel")


def as_sensor(superpixels: Floats) -> Floats:
    return from_blocks(superpixels, round(superpixels.shape[2] ** 0.5))


def _saturated(values: Floats) -> Array:
    """At full scale, or at a largest value that many pixels share, as with 12 bits in 16."""
    top = values == values.max()
    return top & (values.max() == 1 or 8 < np.count_nonzero(top) < values.size)


def _mended(values: Floats, white: Floats, dark: Floats) -> tuple[Floats, Floats, Array]:
    """Hot and dead pixels are those that stand far outside the range of their neighbours."""
    from scipy.ndimage import maximum_filter, median_filter, minimum_filter

    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)

    def lone(plane: Floats) -> Array:
        low, high = (
            f(plane, footprint=ring, mode="mirror") for f in (minimum_filter, maximum_filter)
        )
        spread = high - low
        slack = 1.5 * spread + 2 * np.median(spread[::3, ::3]) + 0.004 * np.abs(plane).max()
        return (plane > high + slack) | (plane < low - slack)

    around = median_filter(white, 3)
    dead = (white < 0.3 * around) & (around > 0.3 * white.mean())
    faulty = dead | lone(values) | lone(white) | lone(np.ascontiguousarray(dark))
    if faulty.any():
        values, white = np.where(faulty, [median_filter(values, 3), around], [values, white])
    return values, white, faulty


def _without_offset(capture: Capture, dark: float) -> Capture:
    """Each superpixel should be a multiple of the white one. A constant beside it is an offset."""
    pattern = capture.white.mean(axis=(0, 1))
    dim, bright = pattern <= np.percentile(pattern, 10), pattern >= np.percentile(pattern, 50)
    low, high = (capture.values[..., part].mean(axis=2) for part in (dim, bright))
    share = pattern[dim].mean() / pattern[bright].mean()
    if not share < 0.5:
        return capture
    # The white frame has the same offset, which hides it where the scene is as bright.
    intercepts = (low - share * high) / (1 - share)
    shown = 1 - (high - intercepts) / pattern[bright].mean()
    offsets = (intercepts / np.maximum(shown, 0.2))[shown >= np.median(shown)]
    offset = float(np.median(offsets))
    agreed = np.mean(offsets * offset > 0) > 0.8
    if not agreed or abs(offset) < _LEAST_OFFSET * np.abs(high).mean() or offset > 0 < dark:
        return capture
    if dark:
        message = (
            f"the dark frame is brighter than the data: {np.mean(capture.values < 0):.1%} of the "
            f"pixels lie below it. It was lowered by {-offset / dark:.0%} of its mean, to fit them"
        )
    else:
        message = f"there is no dark frame, so an offset of {offset:.3g} was fitted and removed"
    note(CaptureWarning(message), stacklevel=4)
    return Capture(capture.values - offset, capture.white - offset, capture.valid)
