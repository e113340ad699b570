"""Where a frame's light is in focus, by ray optics.

Depths are given here as blurs: the lenslets by which a point moves, from the central view to the
rim's. See `Camera.blur_of`.
"""

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.refocus import focused
from sparselens.lightfield.views import SubApertures
from sparselens.lightfield.volume.likelihood import Likelihood, Views
from sparselens.lightfield.volume.operator import PsfOperator, make_kernel, padded_shape
from sparselens.optics import Camera
from sparselens.optics.psf import SparsePsf, bin_edges

_VIEWS, _LIT, _PASSES = 7, 0.6, 40
_BLURS = np.arange(-10, 10.1, 0.5)
_LEFT_OUT = 3
"""The per cent of a frame's detail that may lie beyond each end of its range."""
_CLEAR = 4
"""Detail counts if refocusing makes it this many times as strong as noise would be."""
_SURE = 40
"""Noise alone reaches half of this, somewhere in a large frame."""


def blur_range(views: Views, camera: Camera) -> tuple[float, float] | None:
    """The blurs at which the frame's detail is sharpest, or None if it has none."""
    from scipy.ndimage import gaussian_filter

    few = views.pooled(count := min(_VIEWS, views.count))
    lit = few.white / few.areas > _LIT * np.max(few.white / few.areas)
    pooled = few.values / few.white
    # Without its finest detail, a view loses as little to a half shift as to a whole one.
    detail = np.subtract(*(gaussian_filter(pooled, s, axes=(1, 2)) for s in (0.7, 1.5)))
    shaped = detail.reshape(count, count, *views.grid, 1)
    g = camera.geometry()
    field = SubApertures(shaped, g.pixels / count / _rim(camera), lit.reshape(count, count))
    blurs = _BLURS[np.abs(_BLURS) <= max(min(views.grid) / 3, 1)]
    means, variances = zip(*(focused(field, blur, 1) for blur in blurs), strict=True)
    sharpness = gaussian_filter(np.square(means)[..., 0], 1, axes=(1, 2))
    chance = gaussian_filter(np.min(variances, axis=0), 1) / lit.sum()
    if not sharpness.max() > _SURE * chance.mean():
        return None
    # A blurred halo is also sharpest somewhere, so only the strongest detail around counts.
    best = sharpness.max(axis=0)
    weights = np.sqrt(best) * (best > _CLEAR * chance) * (best > 0.7 * gaussian_filter(best, 2))
    if not weights.sum() > 1e-3 * weights.size * abs(pooled.mean()) or np.mean(weights > 0) < 0.003:
        return None
    return _central(blurs[sharpness.argmax(axis=0)], weights)


def light_range(views: Views, camera: Camera) -> tuple[float, float] | None:
    """The blurs that hold a specimen's light. The frame must have detail, as `blur_range` tells.

    They come from a rough volume, in which each view is the sum of the layers, shifted.
    """
    few = views.pooled(min(_VIEWS, views.count))
    places = pupil_places(camera, few.count)
    radii = np.linalg.norm(places, axis=1, keepdims=True)
    # In a specimen, steep rays move farther than their angle's sine.
    steep = camera.lens.pupil(np.minimum(radii, 0.95)) / camera.lens.pupil(np.full(1, 0.75))
    rays = places / np.maximum(radii, 1) * steep**2
    most = np.clip(min(views.grid) / 2.5, 1, _BLURS[-1])
    blurs = _BLURS[np.abs(_BLURS) <= most]
    psfs = [_ray_psf(blur * rays, few.white.ravel()) for blur in blurs]
    numbers, padded = np.arange(few.count**2), padded_shape(views.grid, int(2 * most) + 2)
    kernel = make_kernel(psfs, [1] * len(psfs), numbers)
    operator = PsfOperator(kernel, numbers, views.grid, (len(psfs), *padded), 1)
    solver = Likelihood(few).solver([operator], len(psfs))
    for _ in range(_PASSES):
        solver.run_pass()
    # An even glow has no depth, and lies in every layer. So contrast is counted, and not light.
    contrasts = solver.estimate[solver.inside].var(axis=(1, 2))
    weights = np.maximum(contrasts - contrasts.min() - 0.04 * contrasts.max(), 0) ** 0.5
    return _central(blurs, weights) if weights.any() else None


def _ray_psf(shifts: Floats, white: Floats) -> SparsePsf:
    """Each view's shift, shared among the four lenslets around it."""
    corners = np.floor(shifts)[:, None] + np.array(list(np.ndindex(2, 2)))
    weights = np.prod(1 - np.abs(corners - shifts[:, None]), axis=2) * white[:, None]
    views = np.repeat(np.arange(len(shifts), dtype=np.int16), 4)
    down, across = corners.reshape(-1, 2).T.astype(np.int16)
    return SparsePsf(views, 0 * views, down, across, weights.ravel().astype(np.float32))


def _central(blurs: Floats, weights: Floats) -> tuple[float, float]:
    low, high = np.percentile(
        blurs, [_LEFT_OUT, 100 - _LEFT_OUT], weights=weights, method="inverted_cdf"
    )
    return float(low), float(high)


def pupil_places(camera: Camera, count: int) -> Floats:
    """(views, 2): where each of count x count views looks through the pupil, whose rim is at 1."""
    edges = bin_edges(camera.pixels_per_lenslet, count)
    middles = ((edges[1:] + edges[:-1]) / 2 - edges[-1] / 2) / _rim(camera)
    return np.stack(np.meshgrid(middles, middles, indexing="ij"), 2).reshape(-1, 2)


def busiest_part(brightness: Floats, side: int) -> tuple[slice, slice]:
    """The square of lenslets in which their brightness varies most."""
    from scipy.ndimage import laplace, uniform_filter

    high, wide = (min(side, n) for n in brightness.shape)
    detail = uniform_filter(np.abs(laplace(brightness)), (high, wide))
    whole = detail[high // 2 :, wide // 2 :][: len(detail) - high + 1, : detail.shape[1] - wide + 1]
    top, left = map(int, np.unravel_index(whole.argmax(), whole.shape))
    return slice(top, top + high), slice(left, left + wide)


def _rim(camera: Camera) -> float:
    """The radius of the pupil's image, in pixels."""
    g = camera.geometry()
    return camera.lens.image_aperture * g.distance / g.pixel
