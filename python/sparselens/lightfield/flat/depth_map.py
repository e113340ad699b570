"""The depth of each region of a scene: that at which its superpixels are the likeliest.

Ray optics would be too coarse. Near the focus, a tenth of a lenslet of blur decides whether fine
detail comes back right or as a pattern.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Floats
from sparselens._cache import cached_as
from sparselens.lightfield.flat.likelihood import WindowModel, fields_of_blocks, windows_of
from sparselens.lightfield.focus import blur_range
from sparselens.lightfield.refocus import lowest
from sparselens.lightfield.volume.likelihood import Views
from sparselens.optics import Camera
from sparselens.optics.psf import Layer, binned, point_images, points_for, white_superpixel

_FIRST_STEP, _GROWTH, _MOST_BLUR = 0.2, 0.165, 4.5
"""The depths that are tried are this many waves apart at the focus, and ever more beyond it."""
_VIEWS, _SPARE = 9, 0.45
_SURELY_DEEP = 1.5
"""A specimen with detail at this blur is solved as a volume, so it needs no map."""
_LEAST_NOISE, _LEAST_RATIO = 0.002, 1e-3
"""This coarse model is wrong by a share of the mean light, and of the detail's variance."""
_EVEN = 0.5
"""A window with this share of the frame's mean detail has half a say."""
_APART, _SHARE, _GAIN = 0.1, 0.08, 0.02
"""A scene is not flat if this share of its detail lies this far from its plane, and is likelier
there by this many nats a value."""


@dataclass(frozen=True)
class DepthMap:
    steps: Floats
    """(rows, columns), for each lenslet: see `blur_at`."""
    plane: float | None
    """The blur of the whole scene, if it lies in one plane."""


def find_depths(views: Views, camera: Camera) -> DepthMap | None:
    """None if the frame has no detail to tell a depth by."""
    from scipy.ndimage import gaussian_filter

    if min(views.grid) < 3 or views.count < 3 or (span := blur_range(views, camera)) is None:
        return None
    if camera.objective and np.abs(span).max() >= _SURELY_DEEP:
        return DepthMap(np.empty((0, 0)), None)
    ends = np.clip([span[0] - _SPARE, span[1] + _SPARE], -_MOST_BLUR, _MOST_BLUR)
    first, last = np.rint(
        np.arcsinh(ends / blur_at(camera, 1) * np.sinh(_GROWTH)) / _GROWTH
    ).astype(int)
    tried = [k for k in range(first, last + 1) if camera.depth_of(blur_at(camera, k)) is not None]
    if not tried:
        return None
    basis, white = _basis(camera, views.count)
    if not views.is_as_drawn:
        white = views.values.mean(axis=(1, 2))
    windows = windows_of(np.moveaxis(views.values, 0, 2), white, basis).astype(np.float32)
    costs = np.array(
        [
            _model(camera, step, views.count).surprise(windows, _LEAST_NOISE, _LEAST_RATIO)
            for step in tried
        ]
    )
    costs -= costs.min(axis=0)
    # An even region says nothing of its depth, but its small errors would.
    detail = np.mean(np.square(windows), axis=2)
    weights = detail / (detail + _EVEN * detail.mean() + 1e-30)
    costs *= weights
    # Where there is no detail all depths are alike, and the surroundings decide.
    near, wide = (gaussian_filter(costs, width, axes=(1, 2)) for width in (0.5, 3))
    corners = np.pad(near + 0.3 * wide, [(0, 0), (1, 1), (1, 1)], "edge")
    steps = tried[0] + lowest(sliding_window_view(corners, (2, 2), (1, 2)).sum(axis=(3, 4)))
    overall = costs.mean(axis=(1, 2))
    gain = overall.min() - np.take_along_axis(costs, near.argmin(axis=0)[None], 0).mean()
    plane = float(blur_at(camera, tried[0] + lowest(overall)))
    offsets = np.abs(blur_at(camera, tried[0] + lowest(near)) - plane)
    apart = np.average(offsets > _APART * np.hypot(1, plane), weights=weights + 1e-30)
    return DepthMap(steps, None if gain > _GAIN and apart > _SHARE else plane)


def blur_at(camera: Camera, steps: Any) -> Any:
    """The blur of each of the depths that are tried, where step 0 is the focus."""
    return _FIRST_STEP / camera.waves_a_blur / _GROWTH * np.sinh(_GROWTH * steps)


def _basis(camera: Camera, count: int) -> tuple[Floats, Floats]:
    """Rows from the views to fewer, equally noisy ones that see no glare; and the white views."""
    white = binned(white_superpixel(camera), count)
    pooling = binned(np.eye(count**2), min(_VIEWS, count)).T
    pooling = pooling / np.sqrt(pooling @ (white / white.mean() + 0.2))[:, None]
    glare = pooling @ binned(np.ones(camera.pixels_per_lenslet**2), count)
    return np.linalg.qr(glare[:, None], "complete")[0][:, 1:].T @ pooling, white


@lru_cache(maxsize=64)
def _model(camera: Camera, step: int, count: int) -> WindowModel:
    def compute() -> WindowModel:
        blur = float(blur_at(camera, step))
        samples, points = (6, 12) if abs(blur) < 1 else (4, 4)
        layer = Layer(camera.depth_of(blur) or 0.0)
        light = point_images(camera, layer, samples, count, points_for(camera, layer, points))
        blocks = light.transpose(2, 4, 3, 5, 0, 1).reshape(*light.shape[2:5:2], count**2, -1)
        model = WindowModel.of(fields_of_blocks(blocks, _basis(camera, count)[0]), samples)
        return replace(model, directions=model.directions.astype(np.float32))

    return cached_as(WindowModel, f"{camera} {step} {count} windows", compute)
