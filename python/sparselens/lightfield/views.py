"""`views`: the sub-aperture images of a frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_count, as_image, check_result
from sparselens.imageops.colour import channels_of
from sparselens.imageops.resampling import shifted
from sparselens.io.models import ModelSource
from sparselens.lightfield.cameras import CameraSource, camera_of, superpixels_of
from sparselens.lightfield.grid import calibration_of
from sparselens.lightfield.noise import black_level
from sparselens.lightfield.rectify import rectifier_of
from sparselens.optics import Calibration, Camera

VIEWS = 9
_LIT = 0.4
"""Views dimmer than this share of the brightest lie outside the aperture."""


@dataclass(frozen=True)
class SubApertures:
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


def views(
    frame: ArrayLike,
    *,
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    calibration: ModelSource = None,
    camera: CameraSource = None,
    count: int = VIEWS,
) -> Floats:
    """Split a plenoptic frame into sub-aperture images, each with one pixel per lenslet.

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
        The camera of a rectified frame, or its camera file. By default, the camera that
        `calibration` was fitted for, or else the reference camera. A raw frame needs none.
    count : int, default 9
        The aperture is divided into `count` x `count` parts, and each gives one view. From 1 to
        101.

    Returns
    -------
    ndarray, shape (count, count, rows, columns[, channels])
        The views, indexed by their row and column in the aperture and then by those of the lenslet.
        Views that lie outside the aperture are zero.

    Raises
    ------
    ValueError
        If a rectified frame is not a whole number of superpixels, or if the frame does not match
        the white frame.

    Warns
    -----
    CaptureWarning
        If the black level of a raw frame had to be corrected.

    Examples
    --------
    For an object in focus, the central view shows the mean of the object over each lenslet.

    >>> import sparselens as sl
    >>> from skimage import data
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> scene = data.camera()[100:196, 200:296] / 255
    >>> views = sl.views(sl.simulate(scene, camera=camera), camera=camera, count=3)
    >>> views.shape
    (3, 3, 8, 8)
    >>> means = scene.reshape(8, 12, 8, 12).mean(axis=(1, 3))
    >>> sl.compare(means, views[1, 1]).psnr > 40
    True
    """
    field = sub_apertures(frame, calibration_of(white, dark, calibration), camera, count)
    return field.views if np.ndim(frame) == 3 else field.views[..., 0]


def sub_apertures(
    frame: ArrayLike, calibration: Calibration | None, camera: CameraSource, count: int
) -> SubApertures:
    as_count(count, "count", 1, 101)
    if calibration and calibration.fit and camera is None:
        camera = calibration.fit.drawn
    if calibration is None or calibration.is_rectified:
        return _of_rectified(as_image(frame, "frame"), camera_of(camera), count)
    check_result(count, count, len(calibration.centres))
    step = calibration.pitch / count
    rectifier = rectifier_of(calibration, count, step)
    pattern = rectifier.whites[0].pattern
    lit = pattern > _LIT * pattern.max()
    values = np.stack([field.values * lit for field in rectifier(frame)], axis=3)
    if calibration.hexagonal:
        # Every other row lies half a lenslet to the right.
        values[::2], values[1::2] = (shifted(values[k::2], 1, 0.25 - k / 2, 1) for k in (0, 1))
    shaped = np.moveaxis(values, 2, 0).reshape(count, count, *values.shape[:2], -1)
    return SubApertures(
        shaped, step, lit.reshape(count, count), 0.866 if calibration.hexagonal else 1
    )


def _of_rectified(image: Floats, camera: Camera, count: int) -> SubApertures:
    side = camera.pixels_per_lenslet
    edges = np.linspace(0, side, count + 1)
    pooling = np.diff(np.clip(np.subtract.outer(edges, np.arange(side)), 0, 1), axis=0)
    pooling = np.kron(pooling, pooling).astype(np.float32)
    white = camera.response().white
    pattern = pooling @ white
    lit = pattern > _LIT * pattern.max()
    planes = [superpixels_of(plane, side) for plane in channels_of(image)]
    planes = [plane - black_level(plane, white, np.ones(side**2)) for plane in planes]
    values = np.stack([plane @ (pooling.T * lit / pattern) for plane in planes], axis=3)
    shaped = np.moveaxis(values, 2, 0).reshape(count, count, *values.shape[:2], -1)
    return SubApertures(shaped.astype(np.float32), side / count, lit.reshape(count, count))
