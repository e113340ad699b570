"""Deblur around clipped highlights, which no blur of any picture explains, and so would ring."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Array, Floats, row_bands
from sparselens.imageops.resampling import fill_smoothly
from sparselens.inverse.operators.basic import Blur

_LEAST_CLIPPED = 4
_TOLERANCE = 0.03
"""Values within this share of the range may have been clipped too, and then moved by JPEG."""
_FLAT = 0.04
"""Paper that was not clipped is restored to within this share of the range."""
_MILD = 0.35
"""The norm of a Gaussian kernel of 0.8 pixels. That of a wider kernel is less."""


def ceiling_of(image: Array) -> float:
    """Where clipping may begin: near the largest value if many share that, or else infinity."""
    top, span = image.max(), float(image.max()) - float(image.min())
    ceiling = float(top) - _TOLERANCE * span
    bright = np.concatenate(
        [image[rows][image[rows] >= ceiling] for rows in row_bands(image.shape)]
    )
    counts = np.unique(bright, return_counts=True)[1]
    is_piled = counts[-1] >= _LEAST_CLIPPED and counts[-1] > 2 * counts[-2:-1].sum()
    return ceiling if is_piled and span else np.inf


def around_highlights(
    solve: Callable[[Floats, Array, Array], Floats], blurred: Floats, clipped: Array, kernel: Floats
) -> Floats:
    """Deblur by ``solve(blurred, bounds, unknown)``, with the masks that `ClippedBlur` takes.

    Clipped values are lower bounds. A lamp that is too bright for that is left as it was.
    """
    nowhere = np.zeros_like(clipped)
    if not clipped.any():
        return solve(blurred, nowhere, nowhere)
    # Under a mild blur, neighbours say too little of a clipped value to find it.
    bounds = nowhere if (norm := float(np.linalg.norm(kernel))) > _MILD else clipped
    top, span = blurred[clipped].max(), np.ptp(blurred)
    # White paper may be at the top without being clipped. Then it comes out flat.
    if bounds.mean() > 1 / 4:
        sharp = solve(blurred, nowhere, nowhere)
        if np.std((sharp - blurred)[clipped]) < _FLAT * span:
            return sharp
    sharp = solve(blurred, bounds, nowhere)
    is_bright = np.median(blurred[::4, ::4]) > top - span / 2
    # Under a wider blur, a brighter lamp is restored well. In a bright picture, the clipped areas
    # are mostly sky or paper, whose outlines are worth a little ringing.
    bearable = span * max(1 - norm, 0.3) ** 2 * (3 if is_bright else 1)
    excess = np.where(clipped, sharp - top, 0).max(axis=2) / bearable
    if (glare := _glare(blurred, sharp, clipped, kernel, excess)) is None:
        return sharp
    sharp = solve(fill_smoothly(blurred, glare < 1), bounds, glare == 1)
    return sharp + glare * (blurred - sharp)


class ClippedBlur(Blur):
    """Its data step takes `clipped` measurements for lower bounds, and ignores `unknown` ones."""

    def __init__(self, kernel: Floats, clipped: Array, unknown: Array, threads: int) -> None:
        super().__init__(kernel, clipped.shape, threads)
        self.clipped, self.unknown, self.started = clipped, unknown, False

    def fit(
        self, measurements: Floats, near: Floats, weight: float, ignored: Array | None = None
    ) -> Floats:
        if self.clipped.any() or self.unknown.any():
            # The first estimate is below every bound, and one fit to them would leave rings.
            met = self.forward(near) > measurements if self.started else True
            ignored, self.started = self.unknown | (self.clipped & met), True
        return super().fit(measurements, near, weight, ignored)


def _glare(
    blurred: Floats, sharp: Floats, clipped: Array, kernel: Floats, excess: Floats
) -> Floats | None:
    """1 around the highlights that ring in `sharp` with an `excess` above 1, and 0 elsewhere."""
    from scipy import ndimage

    if excess.max() <= 1:
        return None
    offsets = np.indices(kernel.shape).reshape(2, -1)
    reach = 2 + 1.5 * np.sqrt(np.cov(offsets, aweights=np.abs(kernel).ravel(), ddof=0).trace() / 2)
    if np.linalg.norm(kernel) <= _MILD:
        side = 2 * int(2 * reach) + 1
        rings = sharp < ndimage.minimum_filter(blurred, (side, side, 1)) - np.ptp(blurred) / 20
        excess *= ndimage.maximum_filter(rings.any(axis=2), side)
    if excess.max() <= 1:
        return None
    lamps = ndimage.binary_propagation(excess > 0.3, np.ones((3, 3)), clipped.any(axis=2))
    glare = np.clip(1 + (reach - ndimage.distance_transform_edt(~lamps)) / 3, 0, 1)
    return np.broadcast_to(glare.astype(np.float32)[..., None], blurred.shape)
