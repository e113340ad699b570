"""Simulate and recover objects of several layers: volumes, and cubes behind aperture filters."""

from collections.abc import Sequence
from math import ceil
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, check_result, require_finite
from sparselens.inverse import splitting
from sparselens.inverse.evidence import linear_estimate
from sparselens.inverse.operators import UsersOperator
from sparselens.inverse.resampling import resized
from sparselens.inverse.tiles import Progress
from sparselens.io.models import ModelSource
from sparselens.io.priors import choose_prior
from sparselens.lightfield.noise import noise_law
from sparselens.lightfield.rectify import Capture, as_sensor
from sparselens.lightfield.volume import solver as counts
from sparselens.lightfield.volume.operator import LayeredOperator
from sparselens.optics import Camera
from sparselens.optics.psf import Layer, layer_taps, reach_of

VOLUME_METHODS = ("default", "richardson-lucy")
SOLVED_SAMPLES, _SIMULATED_SAMPLES, _MOST_PIXELS, _MOST_DEPTHS = 4, 12, 16, 512
_STEPS = {"default": 60, "richardson-lucy": 30}


def layers_of(camera: Camera, depths: ArrayLike | None) -> list[Layer]:
    if depths is None:
        assert camera.filters
        return [Layer(band=band) for band in range(len(camera.filters.wavelengths_nm))]
    if camera.filters:
        raise ValueError("a camera with filters recovers a flat cube; leave out the depths")
    values = np.ravel(as_real(depths, "depths"))
    require_finite(values, "depths")
    if not 1 <= len(values) <= _MOST_DEPTHS:
        raise ValueError(f"there must be from 1 to {_MOST_DEPTHS} depths; got {len(values)}")
    for depth in (values.min(), values.max()):
        reach_of(camera, depth)
    return [Layer(round(float(depth), 6) + 0.0) for depth in values]


def simulate_layers(stack: Floats, camera: Camera, layers: list[Layer], threads: int) -> Floats:
    """The rectified sensor image of (layers, height, width), which is whole lenslets."""
    if len(stack) != len(layers):
        raise ValueError(f"the object has {len(stack)} layers, but there are {len(layers)} to fill")
    full = camera.samples_per_lenslet
    samples, grid = min(full, _SIMULATED_SAMPLES), (stack.shape[1] // full, stack.shape[2] // full)
    taps = [layer_taps(camera, layer, samples, 1) for layer in layers]
    operator = LayeredOperator(taps, samples, camera.pixels_per_lenslet, grid, threads)
    views = operator.forward(_resampled(stack, operator.shape) * (full / samples) ** 2)
    return as_sensor(np.moveaxis(views, 0, 2))


class LayeredProblem:
    """It is solved on a grid as fine as such a camera resolves, with large superpixels binned."""

    def __init__(
        self, camera: Camera, layers: Sequence[Layer], grid: tuple[int, int], threads: int
    ) -> None:
        self.full, self.side = camera.samples_per_lenslet, camera.pixels_per_lenslet
        self.shape = (len(layers), grid[0] * self.full, grid[1] * self.full)
        check_result(*self.shape)
        # What is left over must be even, to keep the binned pixels centred.
        self.binning = next(
            n
            for n in range(ceil(self.side / _MOST_PIXELS), self.side + 1)
            if self.side % n % 2 == 0
        )
        self.samples, self.threads = min(self.full, SOLVED_SAMPLES), threads
        self.taps = [layer_taps(camera, layer, self.samples, self.binning) for layer in layers]
        self.pixels = self.side // self.binning
        self.operator = LayeredOperator(self.taps, self.samples, self.pixels, grid, threads)

    def views_of(self, capture: Capture, is_raw: bool) -> tuple[Floats, Array]:
        """The binned views, and which of their values count."""
        values, white = (self._binned(x) for x in (capture.values, capture.white))
        valid = self._binned(capture.valid) > 0.9 * self.binning**2
        if is_raw:
            pattern = sum(np.bincount(t.pixel, t.weight, self.pixels**2) for t in self.taps)
            values = Capture(values, white, valid).flattened(np.asarray(pattern, np.float32))
            valid &= white > 0.1 * white.mean()
        return np.moveaxis(values, 2, 0), np.moveaxis(valid, 2, 0)

    def volume(
        self,
        views: Floats,
        valid: Array,
        method: str,
        model: ModelSource,
        steps: int | None,
        progress: Progress | None,
    ) -> Floats:
        gain, base = noise_law(np.moveaxis(views, 0, 2), np.moveaxis(valid, 0, 2))
        mean, size = max(float(views.mean()), 1e-30), float(np.sqrt(np.mean(views**2))) + 1e-30
        floor = min(base / (gain + 1e-30), 10 * mean)
        likelihood = counts.Likelihood(self.operator, views, valid.astype(np.float32), floor)
        if method == "richardson-lucy":
            return counts.richardson_lucy(likelihood, steps or _STEPS[method], progress)
        denoiser = choose_prior(None, model, self.threads, 3)(views[0, ..., None], 0)
        noise = np.sqrt(gain * mean + base) / size
        return counts.with_sparse_prior(
            likelihood, denoiser, noise, steps or _STEPS[method], progress
        )

    def cube(self, views: Floats, valid: Array, model: ModelSource) -> Floats:
        """All the bands at once, so that the prior can share their detail."""
        layered = self.operator
        channels_last = SimpleNamespace(
            forward=lambda cube: valid * layered.forward(np.moveaxis(cube, 2, 0)),
            adjoint=lambda seen: np.moveaxis(layered.adjoint(valid * seen), 0, 2),
        )
        measured = np.float32(valid) * views
        operator = UsersOperator(channels_last, (*layered.shape[1:], layered.shape[0]), measured)
        start, sigma = linear_estimate(operator, measured, None)
        denoiser, spread = choose_prior(None, model, self.threads, 3)(start, 0), float(start.std())
        found = splitting.split(
            operator, measured, sigma, start, spread, denoiser, splitting.FOR_BLUR
        )
        return np.moveaxis(found, 2, 0)

    def at_full_size(self, layers: Floats) -> Floats:
        return _resampled(layers * (self.samples / self.full) ** 2, self.shape)

    def _binned(self, superpixels: Array) -> Floats:
        cut, n = self.side % self.binning // 2, self.pixels * self.binning
        squares = superpixels.reshape(*superpixels.shape[:2], self.side, self.side)
        groups = squares[..., cut : cut + n, cut : cut + n].reshape(
            *squares.shape[:2], self.pixels, self.binning, self.pixels, self.binning
        )
        return groups.sum(axis=(3, 5), dtype=np.float32).reshape(*squares.shape[:2], -1)


def _resampled(stack: Floats, shape: tuple[int, ...]) -> Floats:
    result = np.empty(shape, np.float32)
    for plane, layer in zip(result, stack, strict=True):
        plane[:] = resized(layer, shape[1:], "BOX" if shape[1] < stack.shape[1] else "BICUBIC")
        np.maximum(plane, min(0, layer.min()), out=plane)
    return result
