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
    """Find the grid of lenslets and, given a camera, fit its optics.

    Parameters
    ----------
    white : array_like, shape (height, width) or (height, width, channels), optional
        A raw picture of an evenly lit field. Leave it out if the frames come rectified.
    dark : array_like, optional
        A picture without light, of the same shape.
    camera : Camera or path of a camera file, optional
        The drawing from which the fit starts. With a `sample`, by default the reference camera.
    sample : array_like, optional
        A frame of a scene with some detail. Only a scene shows the pupil's phase; without one,
        `reconstruct` fits that to each frame.
    n_threads : int, optional
        By default, every available core.

    Returns
    -------
    Calibration
        Pass it to `reconstruct`, `views` or `refocus`, or to `sparselens.save`. With a camera,
        its ``fit`` has the fitted optics, and prints as a table.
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
