"""`views` and `refocus`: what ray optics makes of a frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import (
    Array,
    Floats,
    as_count,
    as_image,
    as_real,
    check_result,
    require_finite,
)
from sparselens.inverse.resampling import interpolated
from sparselens.io.models import ModelSource
from sparselens.lightfield.cameras import CameraSource, camera_of, superpixels_of
from sparselens.lightfield.frames import as_measured, calibration_of
from sparselens.lightfield.rectify import rectifier_of
from sparselens.optics import Calibration, Camera

_VIEWS, _MOST_PLANES = 9, 512
_LIT = 0.4
"""Views dimmer than this share of the brightest lie outside the aperture."""
_SHIFTS = np.linspace(-4, 4, 25)


@dataclass(frozen=True)
class LightField:
    views: Floats
    """(count, count, rows, columns, channels), zero outside the aperture."""
    step: float
    """Between two views, in pixels of the sensor."""
    lit: Array
    row_pitch: float = 1.0
    """As a share of the pitch along a row."""

    def offsets(self) -> Floats:
        """Of the lit views from the central one, in pixels."""
        return (np.argwhere(self.lit) - (len(self.lit) - 1) / 2) * self.step


@dataclass(frozen=True)
class FocalStack:
    stack: Floats
    """(planes, height, width), and the channels if the frame has them."""
    focuses: Floats
    """Each plane's depth in µm; or without depths, its shift in lenslets at the aperture's rim."""
    depth_map: Floats
    """The focus at which the views agree best, in the same units."""
    sharp: Floats
    """Each pixel from its own plane."""


def views(
    frame: ArrayLike,
    *,
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    calibration: ModelSource = None,
    camera: CameraSource = None,
    count: int = _VIEWS,
) -> Floats:
    """The scene through each of `count` x `count` parts of the aperture, one value a lenslet.

    Returns (count, count, rows, columns), and the channels if the frame has them. Without a white
    frame or a calibration, the frame is a rectified sensor image of `camera`.
    """
    field = light_field(frame, calibration_of(white, dark, calibration), camera, count)
    return field.views if np.ndim(frame) == 3 else field.views[..., 0]


def refocus(
    frame: ArrayLike,
    *,
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    calibration: ModelSource = None,
    camera: CameraSource = None,
    depths: ArrayLike | None = None,
    shifts: ArrayLike | None = None,
    zoom: int = 4,
) -> FocalStack:
    """Shift the views and add them, for each of `depths` in µm, which need the camera.

    `shifts` are in lenslets at the aperture's rim; by default from -4 to 4. Both grow away from the
    camera. The planes have `zoom` samples a lenslet. The other arguments are those of `views`.
    """
    from scipy.ndimage import gaussian_filter

    if depths is not None and shifts is not None:
        raise ValueError("give depths or shifts, not both")
    grid = calibration_of(white, dark, calibration)
    if grid and grid.fit and camera is None:
        camera = grid.fit.drawn
    if depths is not None and grid and camera is None:
        raise ValueError("depths are in µm, and so need a camera; give its file, or use shifts")
    field = light_field(frame, grid, camera, _VIEWS)
    given = depths if depths is not None else _SHIFTS if shifts is None else shifts
    focuses = np.ravel(as_real(given, "the focuses")).astype(float)
    require_finite(focuses, "the focuses")
    if not (1 <= len(focuses) <= _MOST_PLANES and 1 <= as_count(zoom, "zoom") <= 16):
        raise ValueError(f"give 1 to {_MOST_PLANES} planes, and a zoom from 1 to 16")
    check_result(len(focuses), *(zoom * n for n in field.views.shape[2:4]), field.views.shape[4])
    if depths is None:
        slopes = focuses / max(np.linalg.norm(field.offsets(), axis=1).max(), 1)
    else:
        optics = camera_of(camera)
        optics.require_depths()
        if grid and grid.fit and grid.fit.drawn == optics:
            optics = grid.fit.camera
        elif grid and not grid.is_rectified:
            optics = as_measured(optics, grid)
        slopes = np.array([optics.slope(depth) for depth in focuses])

    planes, costs = zip(*(focused(field, slope, zoom) for slope in slopes), strict=True)
    stack = np.array(planes)
    # Out of focus, a small bright object fades, and so does the views' variance there.
    powers = np.mean(np.square(stack), axis=3) + np.float32(stack.mean() ** 2 + 1e-30)
    cost = np.divide(*(gaussian_filter(x, 1.2 * zoom, axes=(1, 2)) for x in (costs, powers)))
    best = cost.argmin(axis=0)[None]
    before, at, after = (
        np.take_along_axis(cost, np.clip(best + k, 0, len(cost) - 1), 0)[0] for k in (-1, 0, 1)
    )
    between = np.clip((before - after) / (2 * (before + after - 2 * at) + 1e-30), -0.5, 0.5)
    depth_map = np.interp(best[0] + between, np.arange(len(cost)), focuses).astype(np.float32)
    sharp = np.take_along_axis(stack, best[..., None], 0)[0]
    if np.ndim(frame) == 2:
        stack, sharp = stack[..., 0], sharp[..., 0]
    return FocalStack(stack, focuses, depth_map, sharp)


def focused(field: LightField, slope: float, zoom: int) -> tuple[Floats, Floats]:
    """The mean of the shifted views, and their variance."""
    rows = field.views.shape[2]
    zooms = round(rows * zoom * field.row_pitch) / rows, zoom
    total = squares = np.zeros(1, np.float32)
    for view, offset in zip(field.views[field.lit], field.offsets(), strict=True):
        for axis, shift in enumerate(slope * offset / [field.row_pitch, 1]):
            view = _shifted(view, axis, shift, zooms[axis])
        total, squares = total + view, squares + view * view
    mean = total / np.float32(field.lit.sum())
    return mean, np.mean(squares / np.float32(field.lit.sum()) - mean**2, axis=2)


def light_field(
    frame: ArrayLike, calibration: Calibration | None, camera: CameraSource, count: int
) -> LightField:
    if not 1 <= as_count(count, "count") <= 101:
        raise ValueError(f"count must be from 1 to 101; got {count}")
    if calibration and calibration.fit and camera is None:
        camera = calibration.fit.drawn
    if calibration is None or calibration.is_rectified:
        return _of_rectified(as_image(frame, "frame"), camera_of(camera), count)
    check_result(count, count, len(calibration.centres))
    step = calibration.pitch / count
    rectifier = rectifier_of(calibration, count, step)
    pattern = rectifier.whites[0].pattern
    lit = pattern > _LIT * pattern.max()
    values = np.stack([capture.values * lit for capture in rectifier(frame)], axis=3)
    if calibration.hexagonal:
        # Every other row lies half a lenslet to the right.
        values[::2], values[1::2] = (_shifted(values[k::2], 1, 0.25 - k / 2, 1) for k in (0, 1))
    shaped = np.moveaxis(values, 2, 0).reshape(count, count, *values.shape[:2], -1)
    return LightField(
        shaped, step, lit.reshape(count, count), 0.866 if calibration.hexagonal else 1
    )


def _of_rectified(image: Floats, camera: Camera, count: int) -> LightField:
    side = camera.pixels_per_lenslet
    edges = np.linspace(0, side, count + 1)
    pooling = np.diff(np.clip(np.subtract.outer(edges, np.arange(side)), 0, 1), axis=0)
    pooling = np.kron(pooling, pooling).astype(np.float32)
    pattern = pooling @ camera.response().white
    lit = pattern > _LIT * pattern.max()
    planes = [superpixels_of(plane, side) for plane in np.moveaxis(np.atleast_3d(image), 2, 0)]
    values = np.stack([plane @ (pooling.T * lit / pattern) for plane in planes], axis=3)
    shaped = np.moveaxis(values, 2, 0).reshape(count, count, *values.shape[:2], -1)
    return LightField(shaped.astype(np.float32), side / count, lit.reshape(count, count))


def _shifted(values: Floats, axis: int, shift: float, zoom: float) -> Floats:
    """Linear interpolation at ``place + shift``, with `zoom` times the samples."""
    places = (np.arange(round(values.shape[axis] * zoom)) + 0.5) / zoom - 0.5
    return interpolated(values, places + shift, axis)
