"""`calibrate`: measure an instrument once, for all its frames."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image
from sparselens._runtime import thread_count
from sparselens.lightfield.cameras import CameraSource
from sparselens.lightfield.grid import find_grid
from sparselens.lightfield.instrument import instrument_of
from sparselens.lightfield.picture import fitted_to_picture
from sparselens.lightfield.rectify import mean_of
from sparselens.lightfield.stack import fitted_to_stack
from sparselens.optics import Calibration, Fit


def calibrate(
    white: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    *,
    camera: CameraSource = None,
    sample: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Calibration:
    """Find the grid of lenslets in a white frame and, given a camera, fit its optics.

    Parameters
    ----------
    white : array_like, shape (height, width) or (height, width, channels), optional
        A raw exposure of an evenly lit field. Leave it out if the frames are already rectified.
    dark : array_like, optional
        An exposure without light, of the same shape as `white`.
    camera : Camera or path, optional
        The nominal optics from which the fit starts, or their camera file. If it is left out, a
        `sample` is fitted starting from the reference camera; with no `sample` either, only the
        grid is found.
    sample : array_like, shape (height, width) or (height, width, channels), optional
        A frame of a scene with some detail. Only a scene reveals the phase of the pupil (defocus
        and spherical aberration); without one, `reconstruct` fits the phase to each frame.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    Calibration
        Pass it to `reconstruct`, `views` or `refocus`, or store it with `save`. If the optics were
        fitted, its ``fit`` holds them, and prints as a table.

    Raises
    ------
    ValueError
        If neither `white` nor `sample` is given, if `dark` is given without `white`, if the white
        frame shows no square or hexagonal grid, or if no small change to the camera explains the
        frames.

    Warns
    -----
    CaptureWarning
        If the black level of a raw frame had to be corrected.

    Examples
    --------
    Lenslets of 48 µm over pixels of 3 µm have a pitch of 16 pixels.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> white = sl.simulate(np.ones((240, 240)), camera=camera, snr=40)
    >>> calibration = sl.calibrate(white)
    >>> print(f"{calibration.pitch:.1f}", calibration.hexagonal)
    16.0 False
    """
    if white is None and sample is None:
        raise ValueError("give a white frame, or for frames that come rectified a sample")
    if white is None and dark is not None:
        raise ValueError("a dark frame needs a white frame beside it")
    grid = None if white is None else find_grid(white, dark)
    if grid and camera is None and sample is None:
        return grid
    frame = None if sample is None else as_image(sample, "sample")
    return with_fit(grid, fit_instrument(camera, grid, frame, thread_count(n_threads)))


def fit_instrument(
    camera: CameraSource, grid: Calibration | None, sample: Floats | None, threads: int
) -> Fit:
    """A microscope's sample is taken as a volume, unless it lies flat in the focal plane."""
    instrument = instrument_of(camera, grid)
    if sample is None or not instrument.shows_detail(sample):
        return instrument.white_fit(None, with_far=True)
    if not instrument.drawn.filters and (fit := fitted_to_picture(instrument, sample, threads)):
        return fit
    field = mean_of(instrument.light_fields(sample))
    return fitted_to_stack(instrument, field, instrument.white_fit(field, with_far=False), threads)


def with_fit(grid: Calibration | None, fit: Fit) -> Calibration:
    """Without a grid, the calibration is for rectified frames."""
    side, nothing = fit.camera.pixels_per_lenslet, np.zeros((0, 0), np.float32)
    grid = grid or Calibration(
        np.full(2, (side - 1) / 2), side * np.eye(2), nothing, np.zeros(1, np.float32)
    )
    return replace(grid, about=grid.about | {"fit": fit.to_dict()})
