"""Fresnel propagation from a focused spot, through 3x3 lenslets, to the pixels.

The spot's amplitude is expanded as ``h(x, y) = sum_m s_m a_m(x) a_m(y)``. Propagation is
separable, so every integral over an aperture or a pixel is one-dimensional, and can be taken to
convergence at almost no cost. Object samples are points. Lengths are in microns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, pi

import numpy as np

from sparselens._arrays import Array, Floats

_SPOT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Geometry:
    """What propagation needs to know of a camera."""

    wavelength: float
    pitch: float
    focal_length: float
    pixel: float
    pixels: int
    samples: int
    curvature: float
    """One over the distance from the exit pupil to the array; zero when telecentric."""
    cutoff: float
    """Highest spatial frequency of the spot's amplitude, in cycles a micron."""


def distinct_blocks(geometry: Geometry, spot: Callable[[Floats], Floats]) -> Floats:
    """The response to a spot with this radial amplitude, (3, pixels**2, samples**2).

    It maps a block onto its own superpixel, the one to its right, and the one below that.
    Symmetry gives the other six.
    """
    g = geometry
    neighbours = np.arange(-1, 2)
    points = centres(g.samples, g.pitch / g.samples)

    chief_rays = np.arange(2) * g.pitch * (1 + g.focal_length * g.curvature)
    reach = g.wavelength * g.focal_length
    pixel_centres = np.add.outer(chief_rays, centres(g.pixels, g.pixel)).ravel()
    sensor, sensor_weights = nodes_of(pixel_centres, g.pixel, 3 * g.pitch / reach)

    steepest = g.cutoff + (np.abs(sensor).max() + g.pitch) / reach
    steepest += 1.5 * g.pitch * g.curvature / g.wavelength
    array, array_weights = nodes_of(neighbours * g.pitch, g.pitch, steepest)
    propagate = to_sensor(g, sensor.ravel(), array, array_weights, neighbours)

    strengths, modes = _separate(spot, 2 * g.pitch, g.cutoff)
    at_array = modes(np.abs(np.subtract.outer(array.ravel(), points)))
    fields = (propagate @ at_array.reshape(array.size, -1)).reshape(*sensor.shape, g.samples, -1)
    fields *= np.sqrt(sensor_weights)[:, None, None]
    fields = fields.swapaxes(1, 2).reshape(len(sensor) * g.samples, -1, len(strengths))
    mutual = fields.swapaxes(1, 2) @ fields.conj()

    # Intensity is sum_mn s_m s_n Q_mn(u, i) Q_mn(v, j) with Q Hermitian in (m, n): keep it real.
    m, n = np.triu_indices(len(strengths))
    pair = strengths[m] * strengths[n] * np.where(m == n, 1, 2)
    terms = np.hstack([mutual[:, m, n].real, mutual[:, m, n].imag])
    own, beside = np.split(terms, 2)
    weights = np.concatenate([pair, -pair])
    blocks = np.stack(
        [(a * weights) @ b.T for a, b in [(own, own), (own, beside), (beside, beside)]]
    )
    blocks = blocks.reshape(3, g.pixels, g.samples, g.pixels, g.samples).swapaxes(2, 3)
    return blocks.reshape(3, g.pixels**2, g.samples**2)


def to_sensor(
    g: Geometry, sensor: Floats, array: Floats, weights: Floats, lenslets: Array
) -> Array:
    """Along one axis, from the field at each of these lenslets' nodes to that on the sensor."""
    lens = array**2 * g.curvature - (array - lenslets[:, None] * g.pitch) ** 2 / g.focal_length
    path = lens.ravel() + np.subtract.outer(sensor, array.ravel()) ** 2 / g.focal_length
    gains = np.tile(weights, len(lenslets)) / np.sqrt(g.wavelength * g.focal_length)
    return np.exp(1j * pi / g.wavelength * path) * gains


def centres(count: int, width: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * width


def nodes_of(centres: Floats, width: float, frequency: float) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes of each cell, and their weights, for waves up to `frequency`."""
    phase = pi * frequency * width
    nodes, weights = np.polynomial.legendre.leggauss(ceil(phase / 2 + 2 * phase ** (1 / 3) + 1))
    return np.add.outer(centres, nodes * width / 2), weights * width / 2


def _separate(
    spot: Callable[[Floats], Floats], extent: float, cutoff: float
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Strengths and even one-dimensional modes of a radial function, out to `extent`."""
    from scipy.interpolate import make_interp_spline

    grid = np.linspace(0, extent, ceil(12 * cutoff * extent) + 32)
    radii = np.linspace(0, 1.5 * extent, 6 * len(grid))
    profile = make_interp_spline(radii, spot(radii), k=5)
    strengths, modes = np.linalg.eigh(profile(np.hypot.outer(grid, grid)))
    keep = np.abs(strengths) > _SPOT_TOLERANCE * np.abs(strengths).max()
    return strengths[keep], make_interp_spline(grid, modes[:, keep], k=7)
