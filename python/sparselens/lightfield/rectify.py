"""From a raw frame to superpixels side by side, with the faults of its sensor marked."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_image, from_blocks, to_blocks
from sparselens._notes import note
from sparselens.imageops.colour import channels_of
from sparselens.lightfield.cameras import require_superpixels, superpixels_of
from sparselens.lightfield.grid import require_alike
from sparselens.lightfield.white_field import WhiteField
from sparselens.optics import Calibration

_SKIRT, _HOT = 0.08, 0.1
"""A hot pixel of a rectified frame stands out by at least this share of the frame's range."""
_LEAST_OFFSET = 0.012
"""Light from neighbouring lenslets looks like an offset of up to this share of the mean."""
_MOST_GLARE = 50
"""An offset that remains after a dark frame is light, unless it is this many times as large."""


class CaptureWarning(UserWarning):
    """Something about a plenoptic frame was corrected, or deserves the user's attention.

    It is issued when a black level was fitted and removed because there is no dark frame, when the
    dark frame is brighter than the data or far too dim, when a calibration was fitted to another
    camera file and is fitted again, and when a microscope's frame holds light from many depths but
    only one picture was asked for. The result is still returned.

    Examples
    --------
    These frames have a black level of 0.05, but no dark frame comes with them.

    >>> import warnings
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> white = sl.simulate(np.ones((240, 240)), camera=camera) + 0.05
    >>> frame = sl.simulate(data.camera()[:240, :240], camera=camera) + 0.05
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", sl.CaptureWarning)
    ...     views = sl.views(frame, white=white)
    >>> print(caught[0].message)  # doctest: +ELLIPSIS
    there is no dark frame, so an offset of 0.0... was fitted and removed
    """


@dataclass(frozen=True)
class LightField:
    """One channel of a frame as arrays of (rows, columns, side**2): each lenslet's superpixel."""

    values: Floats
    """For a raw frame, as a share of the white frame's."""
    valid: Array
    offset: float = 0.0
    """A constant that was taken from both frames, as a share of the white one's mean."""


class Rectifier:
    """Cuts raw frames into superpixels of `side` samples that lie `step` pixels apart.

    What depends on the calibration alone is done once, here.
    """

    def __init__(self, calibration: Calibration, side: int, step: float = 1.0) -> None:
        self.calibration, self.step = calibration, step
        centres = superpixel_centres(calibration)
        right = calibration.basis[1] / np.linalg.norm(calibration.basis[1])
        offsets = (np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2) * step
        offsets = offsets @ np.array([[right[1], -right[0]], right])
        self.places = np.float32(centres.transpose(2, 0, 1)[..., None] + offsets.T[:, None, None])
        self.darks = channels_of(np.broadcast_to(calibration.dark, calibration.white.shape))
        self.faults, self.whites = [], []
        for white, dark in zip(channels_of(calibration.white), self.darks, strict=True):
            around = _median_around(white, white < 0.3 * sum(_around(white)) / 8)
            dead = (white < 0.3 * around) & (around > 0.3 * white.mean())
            faulty = dead | _lone(white)
            if calibration.dark.size > 1:
                faulty |= _lone(np.ascontiguousarray(dark))
            self.faults.append(faulty)
            self.whites.append(WhiteField(self._sampled(_median_around(white, faulty), 3)))

    def __call__(self, raw: ArrayLike) -> list[LightField]:
        """Each channel's superpixels."""
        frame = as_image(raw, "raw").astype(np.float32)
        require_alike("raw", frame, self.calibration.white, self.calibration.dark)
        light_fields, step = [], self.step
        for plane, dark, faulty, white in zip(
            channels_of(frame), self.darks, self.faults, self.whites, strict=True
        ):
            values = plane - dark
            faulty = faulty | _lone(values)
            values = self._sampled(_median_around(values, faulty), 3)
            offset = _offset(values, white.pattern, float(np.mean(dark)))
            share, white = offset / float(white.pattern.mean()), white.less(offset)
            valid = white.lit
            if (lost := faulty | _saturated(plane)).any():
                touched = self._sampled(lost.astype(np.float32), 1)
                valid = valid & (touched < 0.05 / step**2 + 0.2 * (step > 1.5))
            light_fields.append(LightField(white.divided(values - offset), valid, share))
        return light_fields

    def _sampled(self, plane: Floats, order: int) -> Floats:
        from scipy.ndimage import gaussian_filter, map_coordinates

        plane = gaussian_filter(plane, 0.4 * self.step) if self.step > 1.5 else plane
        return map_coordinates(plane, self.places, order=order, mode="nearest")


rectifier_of = lru_cache(maxsize=2)(Rectifier)


def of_rectified(plane: Floats, side: int) -> LightField:
    """One channel."""
    require_superpixels(plane, side)
    hot = _hot(plane)
    lost = hot | (plane == plane.max()) if clipped_share(plane) else hot
    values = _median_around(plane, hot) if hot.any() else plane
    return LightField(superpixels_of(values, side), to_blocks(~lost, side))


def has_faults(sensor: Floats) -> bool:
    """Whether `of_rectified` would leave out any pixel. It is quick."""
    return any(clipped_share(plane) or _hot(plane).any() for plane in channels_of(sensor))


def _hot(plane: Floats) -> Array:
    """Only pixels far above their neighbours and the noise count: a lone photon does not."""
    noise = np.abs(np.diff(plane[:: 1 + len(plane) // 20], 2)).mean() if plane.shape[1] > 2 else 0
    step, hot = max(_HOT * (plane.max() - plane.min()), 3 * noise), np.zeros(plane.shape, bool)
    hot[:, 1:-1] = plane[:, 1:-1] - np.maximum(plane[:, :-2], plane[:, 2:]) > step
    if not hot.any():
        return hot
    return _unlike_light(plane, hot & (plane > reduce(np.maximum, _around(plane)) + step))


def _unlike_light(plane: Floats, peaks: Array) -> Array:
    """Of these peaks, those without a skirt. A bead's spot can be as narrow, but it has one."""
    around = np.array([moved[peaks] for moved in _around(plane)])
    edges, corners = around[[1, 3, 4, 6]].mean(axis=0), around[[0, 2, 5, 7]].mean(axis=0)
    kept = peaks.copy()
    kept[peaks] = edges - corners < _SKIRT * (plane[peaks] - edges)
    return kept


def clipped_share(frame: Floats) -> float:
    """Of the pixels: those at a largest value that is far more common than the values below it."""
    top = frame >= frame.max() * (1 - 1e-6)
    if not 8 < (count := np.count_nonzero(top)) < frame.size:
        return 0.0
    below = frame[~top]
    is_clipped = count > 10 * np.count_nonzero(below >= below.max() * (1 - 1e-6))
    return count / frame.size if is_clipped else 0.0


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


def mean_of(light_fields: list[LightField]) -> LightField:
    """The channels as one."""
    if len(light_fields) == 1:
        return light_fields[0]
    values, valid, offsets = zip(*(vars(one).values() for one in light_fields), strict=True)
    return LightField(np.mean(values, 0), np.all(valid, 0), float(np.mean(offsets)))


def as_sensor(superpixels: Floats) -> Floats:
    return from_blocks(superpixels, round(superpixels.shape[2] ** 0.5))


def _saturated(values: Floats) -> Array:
    """At a largest value that several pixels share, whatever the units."""
    top = values == values.max()
    return top & (1 < np.count_nonzero(top) < values.size)


def _around(plane: Floats) -> list[Floats]:
    """The plane, moved to each of a pixel's eight neighbours."""
    padded, (height, width) = np.pad(plane, 1, "reflect"), plane.shape
    return [padded[i : i + height, j : j + width] for i, j in np.ndindex(3, 3) if (i, j) != (1, 1)]


def _median_around(plane: Floats, where: Array) -> Floats:
    """The plane, with the median of their neighbours in place of these pixels."""
    mended = plane.copy()
    mended[where] = np.median([moved[where] for moved in _around(plane)], axis=0)
    return mended


def _lone(plane: Floats) -> Array:
    """Hot and dead pixels are those that stand far outside the range of their neighbours."""
    low, high = (reduce(extreme, _around(plane)) for extreme in (np.minimum, np.maximum))
    spread = high - low
    slack = 1.5 * spread + 2 * np.median(spread[::3, ::3]) + 0.004 * np.abs(plane).max()
    return _unlike_light(plane, plane > high + slack) | (plane < low - slack)


def _offset(values: Floats, pattern: Floats, dark: float) -> float:
    """Each superpixel should be a multiple of the white one. A constant beside it is an offset."""
    dim, bright = pattern <= np.percentile(pattern, 10), pattern >= np.percentile(pattern, 50)
    low, high = (values[..., part].mean(axis=2) for part in (dim, bright))
    share = pattern[dim].mean() / pattern[bright].mean()
    if not share < 0.5:
        return 0.0
    # The white frame has the same offset, which hides it where the scene is as bright.
    intercepts = (low - share * high) / (1 - share)
    shown = 1 - (high - intercepts) / pattern[bright].mean()
    offsets = (intercepts / np.maximum(shown, 0.2))[shown >= np.median(shown)]
    offset = float(np.median(offsets))
    agreed = np.mean(offsets * offset > 0) > 0.8
    is_glare = 0 < offset < _MOST_GLARE * dark
    if not agreed or abs(offset) < _LEAST_OFFSET * np.abs(high).mean() or is_glare:
        return 0.0
    if offset > 0 < dark:
        message = (
            f"the dark frame is far below the black level, so an offset of {offset:.3g} was fitted "
            "and removed. Is it in the units of the other frames?"
        )
    elif dark:
        message = (
            f"the dark frame is brighter than the data: {np.mean(values < 0):.1%} of the "
            f"pixels lie below it. It was lowered by {-offset / dark:.0%} of its mean, to fit them"
        )
    else:
        message = f"there is no dark frame, so an offset of {offset:.3g} was fitted and removed"
    note(CaptureWarning(message), stacklevel=4)
    return offset
