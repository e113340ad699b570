"""The response to an object of several layers: the depths of a volume, or the bands of a cube.

A point's field at the array is a sum of the plane waves that the pupil passes, which for a
microscope is the Debye integral of Broxton et al. (2013). Each wave's path to the sensor is
separable, so a point's image is two matrix products around the pupil.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, pi

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._cache import cached
from sparselens.optics.camera import Camera
from sparselens.optics.diffraction import Geometry, centres, nodes_of, to_sensor

_MOST_REACH, _SPARE = 40, 2
_POINTS = 8
"""A voxel is the mean of points, of which a lenslet has at least this many each way."""
_FAINTEST = 0.01
"""The weakest taps, which carry this share of the light, are dropped."""


@dataclass(frozen=True)
class Layer:
    depth: float = 0.0
    band: int | None = None
    """Which of the camera's filters it is seen through."""


@dataclass(frozen=True)
class LayerTaps:
    """A sample of a block sends `weight` to a pixel of the superpixel `down` and `across` away."""

    pixel: Array
    sample: Array
    down: Array
    across: Array
    weight: Floats


def layer_taps(camera: Camera, layer: Layer, samples: int, binning: int) -> LayerTaps:
    """For `samples` voxels across a lenslet, and pixels binned by `binning` about the centre."""
    names = ("pixel", "sample", "down", "across", "weight")

    def compute() -> dict[str, Array]:
        light = point_images(camera, layer, samples, binning)
        ordered = np.sort(light, axis=None)
        faint = np.searchsorted(np.cumsum(ordered, dtype=float), _FAINTEST * light.sum(dtype=float))
        y, x, down, i, across, j = places = np.nonzero(light >= ordered[faint])
        reach, pixels = light.shape[2] // 2, light.shape[3]
        indices = (i * pixels + j, y * samples + x, down - reach, across - reach)
        weights = light[places] / np.float32(1 - _FAINTEST)
        return dict(zip(names, [*(one.astype(np.int16) for one in indices), weights], strict=True))

    optics = replace(camera, samples_per_lenslet=1)
    return LayerTaps(**cached(f"{optics} {layer} {samples} {binning}", names, compute))


def reach_of(camera: Camera, depth: float) -> int:
    """The lenslets that a point at this depth lights, each way."""
    rim = np.diff(camera.lens.delay(np.array([0.99, 1.0]), depth))[0] / 0.01
    radius = abs(rim) / camera.lens.image_aperture / camera.lenslets.pitch_um
    if not radius <= _MOST_REACH:
        raise ValueError(
            f"a point at a depth of {depth:g} µm is blurred over {2 * radius:.0f} lenslets; "
            f"the limit is {2 * _MOST_REACH}"
        )
    return ceil(radius) + _SPARE


def point_images(camera: Camera, layer: Layer, samples: int, binning: int) -> Floats:
    """(samples, samples, lenslets, pixels, lenslets, pixels): each voxel's light around it."""
    if layer.band is not None and camera.filters:
        camera = replace(camera, wavelength_nm=camera.filters.wavelengths_nm[layer.band])
    g, reach = camera.geometry(), reach_of(camera, layer.depth)
    g = replace(g, pixel=g.pixel * binning, pixels=g.pixels // binning)
    # The sum of waves repeats, so its period must be well beyond the lenslets that are lit.
    count = max(48, 2 * ceil(1.3 * g.cutoff * g.pitch * (2 * reach + 3)))
    frequencies = centres(count, 2 * g.cutoff / count)
    pupil = _pupil(camera, layer, count) * np.float32(2 * g.cutoff / count)
    waves, weights = _waves(g, reach, frequencies)

    each = ceil(_POINTS / samples)
    shifts = np.exp(
        -2j * pi * np.outer(centres(samples * each, g.pitch / samples / each), frequencies)
    )
    shifts = shifts.astype(np.complex64)
    side = (2 * reach + 1) * g.pixels
    light = np.zeros((samples, samples, side, side), np.float32)
    for y, x, twins in _distinct_points(len(shifts), symmetric=layer.band is None):
        field = waves @ (pupil * np.outer(shifts[y], shifts[x])) @ waves.T
        power = (field.real**2 + field.imag**2).reshape(-1, len(weights)) @ weights
        image = weights @ power.reshape(side, len(weights), side)
        for (i, j), (turned, down, across) in twins.items():
            light[i // each, j // each] += (image.T if turned else image)[::down, ::across]
    return light.reshape(samples, samples, *(2 * reach + 1, g.pixels) * 2) / each**2


def _pupil(camera: Camera, layer: Layer, count: int) -> Array:
    """The whole pupil passes unit energy."""
    y, x = np.meshgrid(*[centres(count, 2 / count)] * 2, indexing="ij")
    radius = np.hypot(y, x)
    inside = np.minimum(radius, 1)
    amplitude = camera.lens.pupil(inside) * np.clip((1 - radius) * count / 2 + 0.5, 0, 1)
    amplitude /= np.linalg.norm(amplitude)
    if layer.band is not None and camera.filters:
        sectors = np.arctan2(y, x) / (2 * pi) % 1 * len(camera.filters.wavelengths_nm)
        amplitude *= sectors.astype(int) == layer.band
    phase = 2 * pi * camera.lens.delay(inside, layer.depth) / (1e-3 * camera.wavelength_nm)
    return (amplitude * np.exp(1j * phase)).astype(np.complex64)


def _waves(g: Geometry, reach: int, frequencies: Floats) -> tuple[Array, Floats]:
    """Along one axis, each wave's field at the nodes of each pixel; and the nodes' weights."""
    spread, parts = g.wavelength * g.focal_length, []
    for lenslet in range(-reach, reach + 1):
        chief_ray = lenslet * g.pitch * (1 + g.focal_length * g.curvature)
        sensor, weights = nodes_of(
            chief_ray + centres(g.pixels, g.pixel), g.pixel, g.pitch / spread / 4
        )
        around = lenslet + np.arange(-1, 2)
        array, widths = nodes_of(around * g.pitch, g.pitch, g.cutoff + 1.6 * g.pitch / spread)
        at_array = np.exp(2j * pi * np.outer(array, frequencies))
        parts.append(to_sensor(g, sensor.ravel(), array, widths, around) @ at_array)
    return np.vstack(parts).astype(np.complex64), weights.astype(np.float32)


def _distinct_points(
    count: int, symmetric: bool
) -> Iterator[tuple[int, int, dict[tuple[int, int], tuple[bool, int, int]]]]:
    """Points, each with those that its image gives by a turn and two mirrorings."""
    for y, x in np.ndindex(count, count):
        if not symmetric:
            yield y, x, {(y, x): (False, 1, 1)}
        elif x <= y < count / 2:
            yield (
                y,
                x,
                {
                    (range(count)[::down][i], range(count)[::across][j]): (turned, down, across)
                    for turned, (i, j) in [(False, (y, x)), (True, (x, y))]
                    for down in (1, -1)
                    for across in (1, -1)
                },
            )
