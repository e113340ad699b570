"""The light-field PSF of each layer of an object: a depth of a volume, or a band of a cube.

A point's field at the array is a sum of the plane waves that the pupil passes, which for a
microscope is the Debye integral of Broxton et al. (2013). Each wave's path to the sensor is
separable, so a point's image is two matrix products around the pupil.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from math import ceil, isqrt, pi

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._cache import cached_as
from sparselens._runtime import default_threads
from sparselens.imageops.orientation import ORIENTATIONS, Orientation
from sparselens.optics.camera import MOST_REACH, Camera
from sparselens.optics.diffraction import (
    Geometry,
    centres,
    crosstalk_matrix,
    gauss_legendre,
    near_white,
    nodes_of,
    pixel_row,
    plane_waves,
)

_SPARE = 2
_ROUGH_POINTS, _POINTS = 3, 8
"""A voxel is the mean of points, of which a lenslet has at least this many each way."""
_FAINTEST = 0.01
"""The weakest values, which carry this share of the light, are dropped."""
_DARK_VIEW = 0.1


@dataclass(frozen=True)
class Layer:
    depth: float = 0.0
    band: int | None = None
    """Which of the camera's filters it is seen through."""


@dataclass(frozen=True)
class SparsePsf:
    """A sample of a block sends `weight` to a pixel of the superpixel `down` and `across` away."""

    pixel: Array
    sample: Array
    down: Array
    across: Array
    weight: Floats


def cached_psf(camera: Camera, layer: Layer, samples: int, views: int) -> SparsePsf:
    """For `samples` voxels and `views` bins of pixels across a lenslet, from the cache."""
    optics = replace(camera, samples_per_lenslet=1)
    key = f"{optics.to_dict()} {layer} {samples} {views}"
    points = points_for(camera, layer, _POINTS)
    return cached_as(SparsePsf, key, lambda: compute_psf(camera, layer, samples, views, points))


def points_for(camera: Camera, layer: Layer, least: int) -> int:
    """Near the focus, the response changes quickly from point to point."""
    is_sharp = reach_of(camera, layer.depth) <= _SPARE + 1
    return max(least, min(resolving_samples(camera), 3 * least)) if is_sharp else least


def compute_psf(
    camera: Camera, layer: Layer, samples: int, views: int, points: int | None = None
) -> SparsePsf:
    """The strong values of `point_images`, scaled so that an even layer gives the white superpixel.

    Any difference there would be the same in every lenslet, and so would be fitted by a lattice.
    """
    points = points or points_for(camera, layer, _ROUGH_POINTS)
    light = point_images(camera, layer, samples, views, points)
    light = light.transpose(3, 5, 0, 1, 2, 4).reshape(views**2, samples**2, *light.shape[2:5:2])
    ordered = np.sort(light.ravel()[:: 1 + 6 * (light.size > 1e6)])
    faint = np.searchsorted(np.cumsum(ordered, dtype=float), _FAINTEST * ordered.sum(dtype=float))
    # A dark view keeps its own strongest values.
    least = np.minimum(ordered[faint], _DARK_VIEW * light.max(axis=(1, 2, 3), keepdims=True))
    view, sample, down, across = places = np.nonzero(light >= least)
    weights = light[places]
    white = binned(white_superpixel(camera, layer.band), views) * samples**2
    weights *= (white / (np.bincount(view, weights, views**2) + 1e-30))[view]
    reach = light.shape[2] // 2
    short = [x.astype(np.int16) for x in (view, sample, down - reach, across - reach)]
    return SparsePsf(short[0], short[1], short[2], short[3], weights)


def bin_edges(pixels: int, views: int) -> Array:
    """Whole pixels, shared among the views as evenly as they can be, and alike from both ends."""
    ideal = np.linspace(-pixels / 2, pixels / 2, views + 1)
    inward = np.floor(pixels / 2 - np.abs(ideal) + 0.5)
    return np.where(ideal <= 0, inward, pixels - inward).astype(int)


def binned(superpixels: Array, views: int) -> Floats:
    """(..., pixels**2) to (..., views**2), by adding the pixels of each view."""
    *others, area = superpixels.shape
    if (pixels := isqrt(area)) == views:
        return superpixels.astype(np.float32, copy=False)
    edges = bin_edges(pixels, views)
    members = np.float32(
        (edges[:-1, None] <= np.arange(pixels)) & (np.arange(pixels) < edges[1:, None])
    )
    squares = superpixels.astype(np.float32, copy=False).reshape(-1, pixels, pixels)
    return (members @ squares @ members.T).reshape(*others, -1)


@lru_cache(maxsize=32)
def white_superpixel(camera: Camera, band: int | None = None) -> Floats:
    """(pixels**2,): what an endless, even object gives, with one sample of 1 in each lenslet.

    The pupil's waves then add in intensity, so neither depth nor the pupil's phase matters.
    """
    camera = _through(camera, band)
    g = camera.geometry()
    count = max(96, 2 * ceil(3 * g.cutoff * g.pitch))
    frequencies = centres(count, 2 * g.cutoff / count)
    power = np.abs(_pupil(camera, Layer(band=band), frequencies)) ** 2

    @cache
    def along(crosstalk: float, shift: float) -> Floats:
        places, blur = pixel_row(g, crosstalk, shift)
        sensor, weights = nodes_of(places, g.pixel, 1.5 * g.bandwidth)
        waves = plane_waves(g, sensor.ravel(), frequencies, 2)
        return blur @ (weights @ np.abs(waves.reshape(*sensor.shape, count)) ** 2) / g.pitch

    return (along(*g.axes[0]) @ power @ along(*g.axes[1]).T).ravel()


def band_whites(camera: Camera) -> list[Floats]:
    """`white_superpixel` through each of the camera's filters, or alone if it has none."""
    bands = range(len(camera.filters.wavelengths_nm)) if camera.filters else [None]
    return [white_superpixel(camera, band) for band in bands]


@lru_cache(maxsize=4)
def far_light(camera: Camera) -> Floats:
    """The part of `white_superpixel` that comes from beyond the 3x3 lenslets around it."""
    g = replace(camera.geometry(), samples=resolving_samples(camera))
    return white_superpixel(camera) - near_white(g, camera.spot) / g.samples**2


def resolving_samples(camera: Camera) -> int:
    """So many points across a lenslet stand for a smooth object without aliasing."""
    g = camera.geometry()
    return ceil(2 * g.cutoff * g.pitch) + 1


def reach_of(camera: Camera, depth: float) -> int:
    """The lenslets that a point at this depth lights, each way."""
    rim = np.diff(camera.lens.delay(np.array([0.99, 1.0]), depth))[0] / 0.01
    radius = abs(rim) / camera.lens.image_aperture / camera.lenslets.pitch_um
    if not radius <= MOST_REACH:
        raise ValueError(
            f"a point at a depth of {depth:g} µm is blurred over {2 * radius:.0f} lenslets; "
            f"the limit is {2 * MOST_REACH}"
        )
    return ceil(radius) + _SPARE


def point_images(
    camera: Camera,
    layer: Layer,
    samples: int,
    views: int,
    points: int = _POINTS,
    reach: int | None = None,
) -> Floats:
    """(samples, samples, lenslets, views, lenslets, views): each voxel's light around it."""
    from scipy import fft, ndimage

    camera = _through(camera, layer.band)
    g, reach = camera.geometry(), reach or reach_of(camera, layer.depth)
    # The sum of waves repeats, so its period must be well beyond the lenslets that are lit.
    period = fft.next_fast_len(ceil(max(1.3 * (2 * reach + 3), 24 / (g.cutoff * g.pitch))))
    folds, spacing = ceil(2 * g.cutoff * g.pitch + 2 / period), 1 / (period * g.pitch)
    frequencies = centres(folds * period, spacing)
    pupil = _pupil(camera, layer, frequencies) * np.float32(spacing)
    waves, nodes = _waves(g, views, frequencies)
    cells, each = 2 * reach + 1, ceil(points / samples)
    places = centres(samples * each, g.pitch / samples / each) + reach * g.pitch
    shifts = np.exp(-2j * pi * np.outer(places, frequencies)).astype(np.complex64)

    def at_lenslets(spectra: Array, point: int) -> Array:
        """From (frequencies, others) to (lenslets, nodes * views, others), but for a phase.

        Waves that are a cycle a lenslet apart are alike in every lenslet, so they are added first.
        """
        own = (waves * shifts[point]).reshape(-1, folds, period).transpose(2, 0, 1).copy()
        folded = own @ spectra.reshape(folds, period, -1).swapaxes(0, 1)
        return fft.ifft(folded, axis=0, norm="forward", overwrite_x=True, workers=workers)[:cells]

    workers, side = default_threads(), cells * views
    light = np.zeros((samples, samples, side, side), np.float32)
    halfway = lru_cache(1)(lambda y: at_lenslets(pupil, y).reshape(-1, len(pupil)).T.copy())
    for y, x, twins in _distinct_points(len(shifts), symmetric=layer.band is None):
        field = at_lenslets(halfway(y), x).view(np.float32)
        power = np.square(field, out=field).reshape(cells, nodes, -1).sum(axis=1)
        power = power.reshape(side, cells, nodes, -1).sum(axis=2).reshape(side, -1)
        image = (power[:, ::2] + power[:, 1::2]).T
        for (i, j), orientation in twins.items():
            light[i // each, j // each] += orientation(image)
    light /= each**2
    if np.any(g.axes):
        for axis, errors in enumerate(g.axes, 2):
            light = ndimage.convolve1d(
                light, _blur(views / g.pixels, *errors), axis, mode="constant"
            )
        np.maximum(light, 0, out=light)
    return light.reshape(samples, samples, cells, views, cells, views)


def _through(camera: Camera, band: int | None) -> Camera:
    if band is None or not camera.filters:
        return camera
    return replace(camera, wavelength_nm=camera.filters.wavelengths_nm[band])


def _pupil(camera: Camera, layer: Layer, frequencies: Floats) -> Array:
    """At these evenly spaced frequencies each way. The whole pupil passes unit energy."""
    places = frequencies / camera.geometry().cutoff
    y, x = np.meshgrid(places, places, indexing="ij")
    radius = np.hypot(y, x)
    field = camera.pupil(np.minimum(radius, 1), layer.depth)
    field *= np.clip((1 - radius) / (places[1] - places[0]) + 0.5, 0, 1)
    field /= np.linalg.norm(field)
    if layer.band is not None and camera.filters:
        sectors = np.arctan2(y, x) / (2 * pi) % 1 * len(camera.filters.wavelengths_nm)
        field *= sectors.astype(int) == layer.band
    return field.astype(np.complex64)


def _waves(g: Geometry, views: int, frequencies: Floats) -> tuple[Array, int]:
    """Along one axis, (nodes * views, frequencies): each wave's weighted field; and the nodes.

    About its chief ray, every lenslet is the central one with the object moved.
    """
    edges = (bin_edges(g.pixels, views) - g.pixels / 2) * g.pixel
    widths = np.diff(edges)
    nodes, weights = gauss_legendre(ceil(1.5 * g.bandwidth * widths.max() + 0.7))
    places = edges[:-1] + np.outer(nodes + 1, widths / 2)
    gains = np.sqrt(np.outer(weights, widths / 2))
    fields = plane_waves(g, places.ravel(), frequencies, 1) * gains.reshape(-1, 1)
    return fields.astype(np.complex64), len(nodes)


def _blur(scale: float, crosstalk: float, shift: float) -> Floats:
    """Crosstalk and a shift, as a filter along one axis of an image with `scale` views a pixel."""
    reach = 3 + ceil((abs(shift) + 2 * crosstalk) * scale)
    lags = np.arange(-reach, reach + 1) - shift * scale
    lanczos = np.sinc(lags) * np.sinc(lags / 3) * (np.abs(lags) < 3)
    return crosstalk_matrix(len(lags), crosstalk * scale) @ lanczos


def _distinct_points(
    count: int, symmetric: bool
) -> Iterator[tuple[int, int, dict[tuple[int, int], Orientation]]]:
    """Points, each with those whose images are its own, flipped and turned."""
    numbers = np.arange(count**2).reshape(count, count)
    for y, x in np.ndindex(count, count):
        if not symmetric or x <= y < count / 2:
            ways = ORIENTATIONS if symmetric else ORIENTATIONS[:1]
            yield y, x, {tuple(np.argwhere(way(numbers) == numbers[y, x])[0]): way for way in ways}
