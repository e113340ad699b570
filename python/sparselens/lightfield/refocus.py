"""`refocus`: a focal stack and a depth map, by shifting and adding the views."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, as_real, check_result, require_finite
from sparselens.imageops.resampling import shifted
from sparselens.io.models import ModelSource
from sparselens.lightfield.cameras import CameraSource, as_measured, camera_of
from sparselens.lightfield.grid import calibration_of
from sparselens.lightfield.views import VIEWS, SubApertures, sub_apertures

_SHIFTS = np.linspace(-4, 4, 25)
_MOST_PLANES = 512


@dataclass(frozen=True)
class FocalStack:
    """The result of `refocus`.

    Attributes
    ----------
    stack : ndarray, shape (n_planes, height, width[, channels])
        The scene focused on each plane in turn.
    focuses : ndarray, shape (n_planes,)
        The depth of each plane in µm, if `refocus` was given depths. Otherwise its shift, in
        lenslets at the rim of the aperture.
    depth_map : ndarray, shape (height, width)
        For each pixel, the focus at which the views agree best. It is in the units of `focuses`,
        and interpolated between the planes.
    sharp : ndarray, shape (height, width[, channels])
        An all-in-focus picture, which takes each pixel from its best plane.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> frame = sl.simulate(data.camera()[100:196, 200:296], camera=camera)
    >>> found = sl.refocus(frame, camera=camera, shifts=[-1, 0, 1])
    >>> found.focuses.tolist(), found.stack.shape, found.sharp.shape
    ([-1.0, 0.0, 1.0], (3, 32, 32), (32, 32))
    """

    stack: Floats
    focuses: Floats
    depth_map: Floats
    sharp: Floats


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
    """Make a focal stack and a depth map, by shifting the sub-aperture images and adding them.

    Parameters
    ----------
    frame : array_like, shape (height, width) or (height, width, channels)
        A raw frame, with `white` or `calibration`. Without either, it is a rectified sensor image
        of `camera`: a whole number of superpixels each way.
    white : array_like, optional
        For a raw frame, an exposure of an evenly lit field, of the same shape.
    dark : array_like, optional
        For a raw frame, an exposure without light, of the same shape. It needs `white` or
        `calibration`.
    calibration : Calibration or path, optional
        In place of `white`, the result of `calibrate`, or its file.
    camera : Camera or path, optional
        The camera, or its camera file. By default, the camera that `calibration` was fitted for, or
        for a rectified frame the reference camera. A raw frame needs one only with `depths`.
    depths : array_like, shape (n_planes,), optional
        The planes to focus on, in µm beyond the focus; positive is away from the camera. At most
        512.
    shifts : array_like, shape (n_planes,), optional
        In place of `depths`, how far to shift the views at the rim of the aperture, in lenslets;
        positive focuses farther from the camera. At most 512. By default, 25 shifts from -4 to 4.
    zoom : int, default 4
        Number of output pixels across each lenslet, from 1 to 16.

    Returns
    -------
    FocalStack
        ``stack``: the refocused pictures, of shape (n_planes, height, width[, channels]).
        ``focuses``: their depths or shifts. ``depth_map``: the best focus of each pixel, in the
        same units. ``sharp``: an all-in-focus picture.

    Raises
    ------
    ValueError
        If both `depths` and `shifts` are given, if a raw frame has `depths` but no camera, or if
        the frame does not match the camera or the white frame.

    Warns
    -----
    CaptureWarning
        If the black level of a raw frame had to be corrected.

    Examples
    --------
    The simulated object is in focus, so its depth map lies near a shift of zero.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> frame = sl.simulate(data.camera()[100:196, 200:296], camera=camera)
    >>> found = sl.refocus(frame, camera=camera, shifts=[-2, -1, 0, 1, 2])
    >>> found.stack.shape
    (5, 32, 32)
    >>> round(float(np.median(found.depth_map)))
    0
    """
    from scipy.ndimage import gaussian_filter

    if depths is not None and shifts is not None:
        raise ValueError("give depths or shifts, not both")
    grid = calibration_of(white, dark, calibration)
    if grid and grid.fit and camera is None:
        camera = grid.fit.drawn
    if depths is not None and grid and camera is None:
        raise ValueError("depths are in µm, and so need a camera; give its file, or use shifts")
    field = sub_apertures(frame, grid, camera, VIEWS)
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
    depth_map = np.interp(lowest(cost), np.arange(len(cost)), focuses).astype(np.float32)
    sharp = np.take_along_axis(stack, best[..., None], 0)[0]
    if np.ndim(frame) == 2:
        stack, sharp = stack[..., 0], sharp[..., 0]
    return FocalStack(stack, focuses, depth_map, sharp)


def focused(field: SubApertures, slope: float, zoom: int) -> tuple[Floats, Floats]:
    """The mean of the shifted views, and their variance."""
    rows = field.views.shape[2]
    zooms = round(rows * zoom * field.row_pitch) / rows, zoom
    total = squares = np.zeros(1, np.float32)
    for view, offset in zip(field.views[field.lit], field.offsets(), strict=True):
        for axis, shift in enumerate(slope * offset / [field.row_pitch, 1]):
            view = shifted(view, axis, shift, zooms[axis])
        total, squares = total + view, squares + view * view
    mean = total / np.float32(field.lit.sum())
    return mean, np.mean(squares / np.float32(field.lit.sum()) - mean**2, axis=2)


def lowest(costs: Floats) -> Floats:
    """Where the costs are least along their first axis, between the steps."""
    best = costs.argmin(axis=0)[None]
    before, at, after = (
        np.take_along_axis(costs, np.clip(best + k, 0, len(costs) - 1), 0)[0] for k in (-1, 0, 1)
    )
    between = np.clip((before - after) / (2 * (before + after - 2 * at) + 1e-30), -0.5, 0.5)
    return np.clip(best[0] + between, 0, len(costs) - 1)
