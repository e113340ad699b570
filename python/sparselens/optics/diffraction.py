"""Fresnel propagation from a focused spot, through 3x3 lenslets, to the pixels.

The spot's amplitude is expanded as ``h(x, y) = sum_m s_m a_m(x) a_m(y)``. Propagation is
separable, so every integral over an aperture or a pixel is one-dimensional, and can be taken to
convergence at almost no cost. Object samples are points. Lengths are in microns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil, isqrt, pi

import numpy as np
from numpy.typing import DTypeLike

from sparselens._arrays import Array, Floats

_SPOT_TOLERANCE, _PAIR_TOLERANCE = 1e-6, 1e-7


@dataclass(frozen=True)
class Geometry:
    """What propagation needs to know of a camera."""

    wavelength: float
    pitch: float
    focal_length: float
    distance: float
    """From the lenslets to the sensor."""
    pixel: float
    crosstalk: tuple[float, float]
    shift: tuple[float, float]
    """Of the light in a superpixel, down and right. This and `crosstalk` are in pixels."""
    pixels: int
    samples: int
    curvature: float
    """One over the distance from the exit pupil to the array; zero when telecentric."""
    cutoff: float
    """Highest spatial frequency of the spot's amplitude, in cycles a micron."""

    @property
    def axes(self) -> list[tuple[float, float]]:
        """The crosstalk and the shift, down and then right."""
        return list(zip(self.crosstalk, self.shift, strict=True))

    @property
    def period(self) -> float:
        """From one superpixel to the next. Each is centred on its chief ray."""
        return self.pitch * (1 + self.distance * self.curvature)

    @property
    def bandwidth(self) -> float:
        """Highest spatial frequency of one lenslet's light on the sensor."""
        return self.pitch / (self.wavelength * self.distance)


def distinct_blocks(g: Geometry, spot: Callable[[Floats], Array]) -> Floats:
    """The response to a spot with this radial amplitude, (blocks, pixels**2, samples**2).

    It maps a block onto the nine superpixels around it. A symmetric sensor needs only three: its
    own, the one to its right, and the one below that.
    """
    terms, weights = _terms(g, spot)
    down, across = (one.reshape(3, -1, len(weights)) for one in terms)
    pairs = (
        list(np.ndindex(3, 3)) if any(g.shift) or len(set(g.axes)) > 1 else [(1, 1), (1, 2), (2, 2)]
    )
    blocks = np.empty((len(pairs), g.pixels, g.pixels, g.samples, g.samples))
    for block, (a, b) in zip(blocks, pairs, strict=True):
        light = (down[a] * weights) @ across[b].T
        block[:] = light.reshape(g.pixels, g.samples, g.pixels, g.samples).swapaxes(1, 2)
    return blocks.reshape(len(pairs), g.pixels**2, g.samples**2)


def all_blocks(distinct: Floats) -> Floats:
    """(3, 3, pixels, samples), from what `distinct_blocks` gives."""
    if len(distinct) == 9:
        return distinct.reshape(3, 3, *distinct.shape[1:])
    pixels, samples = map(isqrt, distinct.shape[1:])
    own, right, corner = distinct.reshape(3, pixels, pixels, samples, samples)
    blocks = np.empty((3, 3, *own.shape))
    blocks[1, 1], blocks[1, 2], blocks[2, 2] = own, right, corner
    blocks[2, 1] = right.transpose(1, 0, 3, 2)
    blocks[1:, 0] = blocks[1:, 2, :, ::-1, :, ::-1]
    blocks[0] = blocks[2, :, ::-1, :, ::-1, :]
    return blocks.reshape(3, 3, *distinct.shape[1:])


def near_white(g: Geometry, spot: Callable[[Floats], Array]) -> Floats:
    """The sum of those blocks over all their samples, (pixels**2,), without making them."""
    terms, weights = _terms(g, spot)
    down, across = (one.sum(axis=(0, 2)) for one in terms)
    return ((down * weights) @ across.T).ravel()


def _terms(g: Geometry, spot: Callable[[Floats], Array]) -> tuple[list[Floats], Floats]:
    """The light is ``sum_t weights[t] * down[a, u, i, t] * across[b, v, j, t]``.

    Here a and b are superpixels, u and v their pixels, and i and j the samples.
    """
    neighbours = np.arange(-1, 2)
    points = centres(g.samples, g.pitch / g.samples)
    steepest = g.cutoff + (2.5 * g.period / g.pitch) * g.bandwidth
    steepest += 1.5 * g.pitch * g.curvature / g.wavelength
    array, array_weights = nodes_of(neighbours * g.pitch, g.pitch, steepest)
    strengths, modes = _separate(spot, 2 * g.pitch, g.cutoff)
    at_array = modes(np.abs(np.subtract.outer(array.ravel(), points))).reshape(array.size, -1)
    # Intensity is sum_mn s_m s_n Q_mn(u, i) Q_mn(v, j) with Q Hermitian in (m, n): keep it real.
    m, n = np.triu_indices(len(strengths))
    pair = strengths[m] * strengths[n] * np.where(m == n, 1, 2)
    m, n, pair = (one[np.abs(pair) > _PAIR_TOLERANCE * np.abs(pair).max()] for one in (m, n, pair))

    @cache
    def along(crosstalk: float, shift: float) -> Floats:
        places, blur = pixel_row(g, crosstalk, shift)
        pixels = np.add.outer(neighbours * g.period, places).ravel()
        sensor, weights = nodes_of(pixels, g.pixel, 3 * g.bandwidth)
        fields = to_sensor(g, sensor.ravel(), array, array_weights, neighbours) @ at_array
        fields = fields.reshape(*sensor.shape, g.samples, -1) * np.sqrt(weights)[:, None, None]
        fields = fields.swapaxes(1, 2)
        mutual = np.array([(one.swapaxes(1, 2) @ one.conj())[:, m, n] for one in fields])
        terms = np.concatenate([mutual.real, mutual.imag], axis=2).reshape(3, len(places), -1)
        return (blur @ terms).reshape(3, g.pixels, g.samples, -1)

    return [along(*axis) for axis in g.axes], np.concatenate([pair, -pair])


def pixel_row(g: Geometry, crosstalk: float, shift: float) -> tuple[Floats, Floats]:
    """The centres of a superpixel's pixels and of those that leak into them; and that leak."""
    margin = ceil(3 * crosstalk) + 1 if crosstalk else 0
    count = g.pixels + 2 * margin
    places = centres(count, g.pixel) - shift * g.pixel
    return places, crosstalk_matrix(count, crosstalk)[margin : count - margin]


def crosstalk_matrix(count: int, deviation: float) -> Floats:
    """The discrete Gaussian, whose variance is right however small it is."""
    from scipy.linalg import toeplitz
    from scipy.special import ive

    taps = ive(np.arange(count), deviation**2)
    # Its tails would be subnormal numbers in float32, and slow every product.
    return toeplitz(np.where(taps > 1e-9, taps, 0))


def to_sensor(
    g: Geometry,
    sensor: Floats,
    array: Floats,
    weights: Floats,
    lenslets: Array,
    dtype: DTypeLike = np.float64,
) -> Array:
    """Along one axis, from the field at each of these lenslets' nodes to that on the sensor."""
    lens = array**2 * g.curvature - (array - lenslets[:, None] * g.pitch) ** 2 / g.focal_length
    path = lens.ravel() + np.subtract.outer(sensor, array.ravel()) ** 2 / g.distance
    gains = np.tile(weights, len(lenslets)) / np.sqrt(g.wavelength * g.distance)
    return _phasors(path / (2 * g.wavelength), dtype) * gains.astype(dtype)


def _phasors(turns: Floats, dtype: DTypeLike) -> Array:
    """In float32, a sine and a cosine are many times quicker than a complex exponential."""
    angles = (2 * pi * (turns - np.rint(turns))).astype(dtype, copy=False)
    return np.cos(angles) + 1j * np.sin(angles)


def plane_waves(g: Geometry, sensor: Floats, frequencies: Floats, reach: int) -> Array:
    """Along one axis, (places, frequencies): each wave's field behind the central lenslet.

    The light comes through that lenslet, and `reach` more each way.
    """
    around = np.arange(-reach, reach + 1)
    array, widths = nodes_of(around * g.pitch, g.pitch, g.cutoff + (reach + 0.6) * g.bandwidth)
    at_array = _phasors(np.outer(array, frequencies), np.float32)
    return to_sensor(g, sensor, array, widths, around, np.float32) @ at_array


gauss_legendre = cache(np.polynomial.legendre.leggauss)


def centres(count: int, width: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * width


def nodes_of(centres: Floats, width: float, frequency: float) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes of each cell, and their weights, for waves up to `frequency`."""
    phase = pi * frequency * width
    nodes, weights = gauss_legendre(ceil(phase / 2 + 2 * phase ** (1 / 3) + 1))
    return np.add.outer(centres, nodes * width / 2), weights * width / 2


def _separate(
    spot: Callable[[Floats], Array], extent: float, cutoff: float
) -> tuple[Floats, Callable[[Floats], Array]]:
    """Strengths and even one-dimensional modes of a radial function, out to `extent`."""
    from scipy.interpolate import make_interp_spline

    grid = np.linspace(0, extent, ceil(8 * cutoff * extent) + 32)
    radii = np.linspace(0, 1.5 * extent, 4 * len(grid))
    values = make_interp_spline(radii, spot(radii), k=5)(np.hypot.outer(grid, grid))
    if np.iscomplexobj(values):
        # Takagi's factors of a complex symmetric matrix, from a real one of twice its side.
        doubled = np.block([[values.real, values.imag], [values.imag, -values.real]])
        strengths, vectors = (one[..., len(grid) :] for one in np.linalg.eigh(doubled))
        modes = vectors[: len(grid)] + 1j * vectors[len(grid) :]
    else:
        strengths, modes = np.linalg.eigh(values)
    keep = np.abs(strengths) > _SPOT_TOLERANCE * np.abs(strengths).max()
    return strengths[keep], make_interp_spline(grid, modes[:, keep], k=7)
