"""Poisson's likelihood of a frame's views, with unknowns for the light that no layer explains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.inverse.noise.models import PhotonNoise
from sparselens.inverse.protocols import Operator
from sparselens.inverse.solvers.richardson_lucy import OrderedSubsets
from sparselens.lightfield.noise import black_level, noise_law
from sparselens.lightfield.volume.operator import Shape
from sparselens.optics import Camera
from sparselens.optics.psf import binned, white_superpixel

_HAZE_WIDTH, _GLARE_WIDTH = 4.0, 1.0
"""In lenslets."""
_GAIN_STEP = 1.4
_TOLERATED = 0.015
"""A relative error that neighbouring lenslets share starts to leave patterns at about this size."""
_SHARED_WEIGHT = 250
"""Such an error does not average out, and so counts as this many times its variance."""


@dataclass(frozen=True)
class Misfit:
    """What the model leaves of the views, as variances for a view of mean brightness."""

    total: float
    shared: float
    """The part that nearby lenslets have in common. It is the model's error, and never noise."""

    @property
    def distrust(self) -> float:
        """From 0, for a model that is good enough, to 1."""
        return self.shared**2 / (self.shared**2 + _TOLERATED**4)

    @property
    def noise(self) -> float:
        """The variance of independent noise that would do as much harm."""
        return self.total + _SHARED_WEIGHT * self.shared * self.distrust


@dataclass(frozen=True)
class Views:
    """A frame as (views, rows, columns), in units of its mean."""

    values: Floats
    valid: Floats
    """1 where a value counts, and 0 elsewhere."""
    white: Floats
    """(views, 1, 1): what an even layer of ones gives."""
    areas: Floats
    """(views, 1, 1): the pixels of each view, over their mean number."""
    photon: float
    """What one photon adds to a value."""
    floor: float
    """The light whose photon noise would equal the noise in the dark."""
    unit: float
    is_as_drawn: bool
    """The drawing explains the white superpixel, so the views need no gains."""

    @property
    def count(self) -> int:
        """Views across the superpixel."""
        return isqrt(len(self.values))

    @property
    def stride(self) -> int:
        """For subsets of at least 2x2 views."""
        return int(np.clip(self.count // 2, 1, 3))

    @property
    def grid(self) -> Shape:
        return self.values.shape[1], self.values.shape[2]

    @classmethod
    def of(
        cls, superpixels: Floats, valid: Array, camera: Camera, count: int, is_as_drawn: bool
    ) -> "Views":
        """With `count` views across, less the black level that the darkest lenslets have."""
        areas = binned(np.ones(superpixels.shape[2]), count)
        white, values = binned(white_superpixel(camera), count), binned(superpixels, count)
        kept = binned(valid, count) > 0.9 * areas
        black = np.float32(0 if camera.filters else black_level(values, white, areas))
        values = values - black * areas
        unit = max(float(np.mean(np.abs(values), dtype=float)), 1e-35)
        values /= np.float32(unit)
        gain, base = noise_law((superpixels - black) * np.float32(areas.mean() / unit), valid)
        return cls(
            np.moveaxis(values, 2, 0).copy(),
            np.moveaxis(kept, 2, 0).astype(np.float32, order="C"),
            white[:, None, None],
            areas[:, None, None] / areas.mean(),
            gain,
            float(np.clip(base / (gain + 1e-30), 1e-3, 1)),
            unit,
            is_as_drawn,
        )

    def pooled(self, count: int) -> "Views":
        """With only `count` views across."""

        def pool(values: Floats) -> Floats:
            sums = np.moveaxis(binned(np.moveaxis(values, 0, 2), count), 2, 0)
            return sums * (count / self.count) ** 2

        values, white, areas = map(pool, (self.values, self.white, self.areas))
        return replace(self, values=values, valid=np.ones_like(values), white=white, areas=areas)

    def within(self, part: tuple[slice, slice]) -> "Views":
        return replace(self, values=self.values[:, *part].copy(), valid=self.valid[:, *part].copy())

    def unexplained(self, expected: Floats) -> float:
        """The RMS of what is left of the views, noise included, over their own."""
        left, given = (
            np.linalg.norm(x * self.valid) for x in (self.values - expected, self.values)
        )
        return float(left / (given + 1e-30))


def _least_light(views: Views) -> float:
    """Light that is everywhere has no depth, so most of it starts as haze."""
    few = views.pooled(min(3, views.count))
    levels = few.values / few.white
    return float(max(0.9 * np.percentile(levels, 2), 0.01 * levels.mean(), 0))


class Likelihood(PhotonNoise):
    """The views are expected to be ``gains * (camera(layers) + haze * white) + glare + floor``.

    A gain for each view takes up what the fitted optics leave of the white superpixel. Haze is
    light from far out of focus, and glare is that which the lenslets scatter over their pixels.
    """

    def __init__(self, views: Views, *, with_haze: bool = True) -> None:
        super().__init__(np.maximum(views.values + np.float32(views.floor), 0), views.photon)
        self.views = views
        self.brightness = max(float(views.values.mean()), 0) / float(views.white.mean())
        """Of an even layer that would give all the light."""
        self.gains = np.ones_like(views.white)
        self.glare = np.full(views.values.shape[1:], 0.01 * views.values.mean().clip(0), np.float32)
        self.haze = np.full_like(self.glare, _least_light(views) * with_haze)
        self.brightness = max(self.brightness - float(self.haze.mean()), 0.05 * self.brightness)
        self.expected = np.empty_like(self.measurements)
        """Of each view, when it was last used."""

    def score(self, predicted: Floats, part: slice | Array = slice(None)) -> Floats:
        v = self.views
        # The operator's rounding can leave the dark parts just below zero.
        light = np.maximum(predicted, 0) + self.haze * v.white[part]
        light *= self.gains[part]
        light += self.glare * v.areas[part] + np.float32(v.floor)
        self.expected[part] = light
        return (self.measurements[part] / light - 1) * (v.valid[part] * self.gains[part])

    def solver(
        self, subsets: Sequence[Operator], layers: int, momentum: bool = True
    ) -> OrderedSubsets:
        """It starts with the light shared evenly among this many layers."""
        start = np.full(subsets[0].shape, self.brightness / layers, np.float32)
        inside = np.s_[:, : self.views.grid[0], : self.views.grid[1]]
        return OrderedSubsets(subsets, self, start, momentum, inside, axes=(1, 2))

    def misfit(self, earlier: Misfit | None = None) -> Misfit:
        """No more than `earlier`: a stronger prior fits worse, and must not then grow stronger."""
        errors = (self.measurements - self.expected) * self.views.valid
        total = float(np.mean(np.square(errors) / self.expected))
        errors /= self.expected + 1
        # Two lenslets apart, so that one small object's error is not counted.
        pairs = [errors[:, 2:] * errors[:, :-2], errors[..., 2:] * errors[..., :-2]]
        # With few photons, chance alone would pass for an error of the model.
        chance = 2 * sum(float(np.vdot(one, one)) for one in pairs) ** 0.5
        excess = sum(float(one.sum()) for one in pairs) - chance
        shared = max(excess, 0) / (sum(one.size for one in pairs) + 1)
        if earlier is None:
            return Misfit(total, shared)
        return Misfit(min(total, earlier.total), min(shared, earlier.shared))

    def refit(self, passes: int) -> None:
        """Move the haze, the glare and the gains toward the data."""
        from scipy.ndimage import gaussian_filter

        v = self.views
        weights = v.valid / self.expected
        excess = (self.measurements - self.expected) * weights
        light = self.expected - self.glare * v.areas - np.float32(v.floor)

        def step(slope: Floats, curvature: Floats, width: float) -> Floats:
            return gaussian_filter(slope, width) / (gaussian_filter(curvature, width) + 1e-9)

        def summed(per_view: Floats, values: Floats) -> Floats:
            return np.einsum("v,vij->ij", per_view.ravel(), values)

        self.haze *= (
            1 + 3 * step(summed(v.white, excess), summed(v.white, v.valid), _HAZE_WIDTH)
        ).clip(0.5, 2)
        change = step(summed(v.areas, excess), summed(v.areas**2, weights), _GLARE_WIDTH)
        self.glare = np.clip(self.glare + change, 0.3 * self.glare, 3 * self.glare + 1e-3)
        if passes > 1 and not v.is_as_drawn:
            slope, size = (np.einsum("vij,vij->v", light, one) for one in (excess, light * weights))
            factors = (1 + slope / (size + 1e-9)).clip(1 / _GAIN_STEP, _GAIN_STEP)
            gains = self.gains * factors[:, None, None]
            self.gains = (gains * v.white.sum() / np.vdot(gains, v.white)).clip(0.2, 5)

    @property
    def predicted(self) -> Floats:
        """The views, as the model last gave them."""
        return self.expected - np.float32(self.views.floor)
