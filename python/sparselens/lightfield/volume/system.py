"""The layers to solve for, and the operators that take them to a camera's views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import Array, Floats, as_real, require_finite
from sparselens.imageops.resampling import resized
from sparselens.lightfield.cameras import camera_of
from sparselens.lightfield.volume.operator import (
    PsfOperator,
    Shape,
    as_picture,
    make_kernel,
    padded_shape,
    samples_of,
)
from sparselens.optics import Camera, Response
from sparselens.optics.psf import Layer, SparsePsf, cached_psf, compute_psf, reach_of

VOLUME_METHODS = ("default", "richardson-lucy")
SAMPLES = 4
"""Across a lenslet: what most frames resolve."""
_MOST_DEPTHS, _MOST_VIEWS, _FEWEST_BINS = 512, 25, 13
_BEYOND = ((0.5, 2), (1.3, 2), (3.0, 1))
"""Layers on each side of a volume: how many lenslets more they are blurred, and their samples."""


def layers_of(optics: Camera | Response, depths: ArrayLike | None) -> tuple[Layer, ...]:
    """The depths of a volume, or the bands of a camera with filters. A flat picture has none."""
    if depths is None:
        filters = None if isinstance(optics, Response) else optics.filters
        return tuple(Layer(band=k) for k in range(len(filters.wavelengths_nm) if filters else 0))
    camera = camera_of(optics)
    if camera.filters:
        raise ValueError("a camera with filters recovers a flat cube; leave out the depths")
    camera.require_depths()
    values = np.ravel(as_real(depths, "depths"))
    require_finite(values, "depths")
    if not 1 <= len(values) <= _MOST_DEPTHS:
        raise ValueError(f"there must be from 1 to {_MOST_DEPTHS} depths; got {len(values)}")
    for depth in (values.min(), values.max()):
        reach_of(camera, depth)
    return tuple(Layer(round(float(depth), 6) + 0.0) for depth in values)


def layers_beyond(camera: Camera, layers: Sequence[Layer]) -> dict[Layer, int]:
    """Coarse layers, with their samples, for the light from above and below these."""
    blurs = [camera.blur_of(layer.depth) for layer in layers]
    step, found = mean_step(blurs), {}
    for end, side in [(min(blurs), -1), (max(blurs), 1)]:
        for more, samples in _BEYOND:
            more += np.clip(step - _BEYOND[0][0], 0, 1)
            if (depth := camera.depth_of(end + side * more)) is not None:
                found[Layer(float(f"{depth:.4g}"))] = samples
    return found


def mean_step(blurs: Floats | list[float]) -> float:
    return float(np.ptp(blurs)) / max(len(blurs) - 1, 1)


def view_count(camera: Camera) -> int:
    """Views across a superpixel: one a pixel, unless that is more than the optics resolve."""
    g = camera.geometry()
    if g.pixels <= _MOST_VIEWS:
        return g.pixels
    return int(np.clip(round(g.bandwidth * g.pitch), _FEWEST_BINS, _MOST_VIEWS)) | 1


@dataclass(frozen=True)
class Layout:
    """The unknowns and the views of one instrument, whatever the size of its frames."""

    camera: Camera
    layers: tuple[Layer, ...]
    samples: tuple[int, ...]
    """Across a lenslet, for each layer."""
    views: int
    stride: int = 1
    """The views are dealt into stride x stride subsets, each spread over the whole pupil."""
    is_rough: bool = False
    """The response is quicker to make, and is not stored: for optics or depths that serve once."""
    is_apart: bool = False
    """There is one picture, with one entry in `samples`. Each layer gives its own views of it."""


@lru_cache(maxsize=3)
def _kernels(layout: Layout) -> list[tuple[_native.LayeredResponse, Array]]:
    source = compute_psf if layout.is_rough else cached_psf
    samples = layout.samples * len(layout.layers) if layout.is_apart else layout.samples
    psfs = [
        source(layout.camera, layer, count, layout.views)
        for layer, count in zip(layout.layers, samples, strict=True)
    ]
    numbers, step = np.arange(layout.views**2).reshape(layout.views, -1), layout.stride
    # Each subset starts as far as it can from the one before.
    order = [(k % step, (k // step + k) % step) for k in range(step**2)]
    subsets = [numbers[i::step, j::step].ravel() for i, j in order]
    if layout.is_apart:
        firsts = layout.views**2 * np.arange(len(psfs), dtype=np.int16)
        psfs = [_joined([replace(t, pixel=t.pixel + n) for t, n in zip(psfs, firsts, strict=True)])]
        subsets = [np.add.outer(firsts, views).ravel() for views in subsets]
    return [(make_kernel(psfs, layout.samples, views), views) for views in subsets]


def _joined(layers: Sequence[SparsePsf]) -> SparsePsf:
    return SparsePsf(
        *map(np.concatenate, zip(*(vars(one).values() for one in layers), strict=True))
    )


class LightFieldSystem:
    """A layout, for frames of `grid` lenslets."""

    def __init__(self, layout: Layout, grid: Shape, threads: int) -> None:
        self.layout, self.grid, self.threads = layout, grid, threads
        reach = max(reach_of(layout.camera, layer.depth) for layer in layout.layers)
        padded = padded_shape(grid, reach)
        starts = np.cumsum([0, *np.square(layout.samples)])
        self._spans = [slice(*ends) for ends in pairwise(starts)]
        self.shape = (int(starts[-1]), *padded)
        self.subsets = [PsfOperator(*one, grid, self.shape, threads) for one in _kernels(layout)]

    def layers(self, planes: Floats) -> list[Floats]:
        """Views of each layer's planes."""
        return [planes[span] for span in self._spans]

    def picture(self, planes: Floats) -> Floats:
        """A layer within the frame, at the camera's `samples_per_lenslet`."""
        full, samples = self.layout.camera.samples_per_lenslet, samples_of(planes)
        picture = as_picture(planes[:, : self.grid[0], : self.grid[1]]) / np.float32(full**2)
        result = resampled(picture, full, samples)
        if picture.min() >= 0 > result.min():
            # Interpolation undershoots beside a bright spot. Cutting that must add no light.
            np.maximum(result, 0, out=result)
            result *= picture.mean() / result.mean()
        return result


def resampled(picture: Floats, samples: int, had: int, enlarge: str = "LANCZOS") -> Floats:
    """From `had` samples a lenslet to `samples`."""
    shape = tuple(n // had * samples for n in picture.shape)
    return resized(picture, shape, "BOX" if samples < had else enlarge)
