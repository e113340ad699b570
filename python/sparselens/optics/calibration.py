"""The grid of lenslets, measured on a white frame."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._model import Model
from sparselens.optics.fit import Fit


@dataclass(frozen=True, eq=False)
class Calibration(Model):
    """The result of `calibrate`: the grid of lenslets on the sensor, and any fitted optics.

    Positions are (row, column) in pixels, with the centre of the first pixel at (0, 0). A
    superpixel is the patch of pixels behind one lenslet. `sparselens.save` writes a calibration to
    a file.

    Attributes
    ----------
    origin : ndarray, shape (2,)
        The centre of one superpixel. In a raw frame, it is one near the middle.
    basis : ndarray, shape (2, 2)
        The first row is the step to the next superpixel down, and the second is the step to the
        next one to the right.
    white : ndarray, shape (height, width) or (height, width, channels)
        The white frame minus the dark frame, which gives the vignetting. It is empty in a
        calibration for rectified frames.
    dark : ndarray
        The dark frame, or a single zero if there was none.
    history : structured ndarray
        Empty. It is there because every saved model has one.
    about : dict
        Metadata, which include the stored form of `fit`.
    fit : Fit or None
        The fitted optics, if `calibrate` was given a camera or a sample.
    is_rectified : bool
        Whether it is for frames that are already rectified, and so has no white frame.
    pitch : float
        The mean distance between neighbouring superpixels, in pixels.
    rotation : float
        The angle of the rows of lenslets in degrees, clockwise as the frame is displayed.
    hexagonal : bool
        Whether the grid is hexagonal rather than square.
    centres : ndarray, shape (n_lenslets, 2)
        The centres of the superpixels that lie wholly within the white frame, row by row.
    vignetting : float
        The brightness of the white frame's dimmest lenslets divided by that of its brightest, taken
        at the 1st and 99th percentiles.

    Examples
    --------
    Measure a white frame whose spots are 12.5 pixels apart.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> spots = np.sin(np.pi * np.arange(200) / 12.5) ** 2
    >>> calibration = sl.calibrate(np.outer(spots, spots))
    >>> round(calibration.pitch, 1), calibration.hexagonal, calibration.fit
    (12.5, False, None)
    """

    KIND = "calibration"
    EXACT = ("origin", "basis")

    origin: Floats
    basis: Floats
    white: Floats
    dark: Floats
    history: Array = field(default_factory=lambda: np.zeros(0, [("none", float)]))
    about: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def fit(self) -> Fit | None:
        """The fitted optics, if `calibrate` was given a camera."""
        return Fit.from_dict(self.about["fit"]) if "fit" in self.about else None

    @property
    def is_rectified(self) -> bool:
        """Whether it is for frames that are already rectified, and so has no white frame."""
        return not self.white.size

    @property
    def pitch(self) -> float:
        return float(np.linalg.norm(self.basis, axis=1).mean())

    @property
    def rotation(self) -> float:
        """Of the rows of lenslets, in degrees, clockwise as a viewer shows the frame."""
        return float(np.degrees(np.arctan2(*self.basis[1])))

    @property
    def hexagonal(self) -> bool:
        return bool(abs(self.basis[0] @ self.basis[1]) > 0.25 * self.pitch**2)

    @cached_property
    def centres(self) -> Floats:
        """(count, 2): the superpixels that lie whole in the frame, row by row."""
        places = self.lattice().reshape(-1, 2)
        return places[self.holds(places)]

    @property
    def vignetting(self) -> float:
        """The white frame at its dimmest lenslets, as a share of its brightest."""
        from scipy.ndimage import uniform_filter

        means = uniform_filter(np.atleast_3d(self.white).mean(axis=2), round(self.pitch))
        low, high = np.percentile(means[*np.rint(self.centres).astype(int).T], [1, 99])
        return float(low / high)

    def lattice(self) -> Floats:
        """(rows, columns, 2): centres that cover the frame, and more."""
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.white.shape[:2]
        steps = (corners - self.origin) @ np.linalg.inv(self.basis)
        spans = [np.arange(np.floor(axis.min()), np.ceil(axis.max()) + 1) for axis in steps.T]
        return self.origin + np.stack(np.meshgrid(*spans, indexing="ij"), axis=2) @ self.basis

    def holds(self, places: Floats) -> Array:
        edge = self.pitch / 2 - 1.25
        return np.all(
            (places >= edge) & (places <= np.subtract(self.white.shape[:2], 1 + edge)), -1
        )
