"""The parts of a camera. Each is a section of a camera file."""

from dataclasses import dataclass, field
from math import inf
from numbers import Real

import numpy as np

from sparselens._arrays import Floats

_GRAZING = 0.97
"""The sine of the steepest ray in a specimen that is modelled."""


@dataclass(frozen=True)
class MainLens:
    """The main lens of a camera, modelled as a thin lens with a round aperture.

    Parameters
    ----------
    focal_length_mm : float
        The focal length, in millimetres.
    aperture_mm : float
        The diameter of the aperture, in millimetres.
    focus_distance_mm : float
        The distance from the lens to the object plane that is in focus on the lenslet array, in
        millimetres. It must exceed the focal length.

    Attributes
    ----------
    magnification : float
        The size of the image on the lenslet array divided by that of the object.
    image_aperture : float
        The numerical aperture at the lenslet array.

    Examples
    --------
    An object at twice the focal length is imaged at its own size.

    >>> from sparselens.optics import MainLens
    >>> lens = MainLens(focal_length_mm=50, aperture_mm=4, focus_distance_mm=100)
    >>> round(lens.magnification, 3), round(lens.image_aperture, 3)
    (1.0, 0.02)
    """

    focal_length_mm: float
    aperture_mm: float
    focus_distance_mm: float

    def check(self) -> None:
        if self.focus_distance_mm <= self.focal_length_mm:
            raise ValueError("main_lens.focus_distance_mm must exceed main_lens.focal_length_mm")

    @property
    def curvature(self) -> float:
        """One over the distance to the array, in microns."""
        return 1e-3 * (1 / self.focal_length_mm - 1 / self.focus_distance_mm)

    @property
    def image_aperture(self) -> float:
        """The numerical aperture at the array."""
        return 1e3 * self.aperture_mm / 2 * self.curvature

    def pupil(self, radius: Floats) -> Floats:
        """The amplitude across the pupil, whose edge is at radius 1."""
        return np.ones_like(radius)

    @property
    def magnification(self) -> float:
        return 1e-3 / self.curvature / self.focus_distance_mm

    def delay(self, radius: Floats, depth: float) -> Floats:
        """The path that a point `depth` beyond the focus adds across the pupil, in microns."""
        focus = 1e3 * self.focus_distance_mm
        if depth <= -focus / 2:
            raise ValueError(f"a depth of {depth:g} µm is over halfway to the lens")
        return (500 * self.aperture_mm * radius) ** 2 / 2 * (1 / (focus + depth) - 1 / focus)


@dataclass(frozen=True)
class Objective:
    """A telecentric microscope objective, with its tube lens.

    Parameters
    ----------
    magnification : float
        The magnification from the specimen to the lenslet array.
    numerical_aperture : float
        The numerical aperture, which must be below `immersion_index`.
    immersion_index : float
        The refractive index of the immersion medium: 1 for air, or 1.33 for water.
    tube_lens_mm : float
        The focal length of the tube lens, in millimetres. The model does not depend on it, so
        `magnification` must be the one that this tube lens gives.
    sample_index : float, optional
        The refractive index of the specimen, from 1 to 3, in which depths are measured. By default
        it is `immersion_index`, but volumes under a dry objective need it to be given.

    Attributes
    ----------
    image_aperture : float
        The numerical aperture at the lenslet array.

    Examples
    --------
    >>> from sparselens.optics import Objective
    >>> objective = Objective(60, numerical_aperture=1.2, immersion_index=1.33, tube_lens_mm=200)
    >>> round(objective.image_aperture, 3)
    0.02
    """

    magnification: float
    numerical_aperture: float
    immersion_index: float
    tube_lens_mm: float
    sample_index: float | None = None

    def check(self) -> None:
        if self.numerical_aperture >= self.immersion_index:
            raise ValueError("objective.numerical_aperture must be below objective.immersion_index")
        if self.sample_index is not None and not 1 <= self.sample_index <= 3:
            raise ValueError(f"objective.sample_index must be from 1 to 3; got {self.sample_index}")

    @property
    def curvature(self) -> float:
        return 0.0

    @property
    def image_aperture(self) -> float:
        return self._aperture / self.magnification

    def pupil(self, radius: Floats) -> Floats:
        """The Debye integral's weight under the sine condition: one over the root of a cosine."""
        return (1 - (radius * self._aperture / self._index) ** 2) ** -0.25

    def delay(self, radius: Floats, depth: float) -> Floats:
        return depth * (np.sqrt(self._index**2 - (radius * self._aperture) ** 2) - self._index)

    @property
    def _index(self) -> float:
        return self.sample_index or self.immersion_index

    @property
    def _aperture(self) -> float:
        """Light from within a specimen cannot leave it beyond the critical angle."""
        is_rarer = self._index < self.immersion_index
        return min(self.numerical_aperture, _GRAZING * self._index if is_rarer else inf)


@dataclass(frozen=True)
class Lenslets:
    """An array of square lenslets, also called microlenses.

    Parameters
    ----------
    pitch_um : float
        The distance between the centres of neighbouring lenslets, in microns.
    focal_length_mm : float
        The focal length of a lenslet, in millimetres.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from sparselens.optics import Camera, Lenslets
    >>> lenslets = Lenslets(pitch_um=100, focal_length_mm=1.4)
    >>> replace(Camera.reference(), lenslets=lenslets).pixels_per_lenslet  # pixels of 2.5 microns
    40
    """

    pitch_um: float
    focal_length_mm: float


@dataclass(frozen=True)
class Sensor:
    """The image sensor behind the lenslets.

    A superpixel is the patch of pixels behind one lenslet.

    Parameters
    ----------
    pixel_um : float
        The side of a pixel, in microns.
    distance_mm : float, optional
        The distance from the lenslets to the sensor, in millimetres. By default it is their focal
        length, and it must be from 0.5 to 1.5 times that.
    crosstalk_down_pixels : float, default 0.0
        The standard deviation of the blur between the pixels of a column, from 0 to 3 pixels.
    crosstalk_right_pixels : float, default 0.0
        The standard deviation of the blur between the pixels of a row, from 0 to 3 pixels.
    shift_down_pixels : float, default 0.0
        How far the image of the pupil lies below the middle of a rectified superpixel, from -5 to 5
        pixels.
    shift_right_pixels : float, default 0.0
        How far the image of the pupil lies to the right of that middle, from -5 to 5 pixels.
    superpixel_pixels : int, optional
        The side of a rectified superpixel, in pixels. By default, the number of whole pixels that
        fit across a lenslet.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from sparselens.optics import Camera, Sensor
    >>> camera = replace(Camera.reference(), sensor=Sensor(pixel_um=6.5))
    >>> camera.pixels_per_lenslet  # behind lenslets of 130 microns
    20
    """

    pixel_um: float
    distance_mm: float | None = None
    crosstalk_down_pixels: float = field(default=0.0, metadata={"range": (0, 3)})
    crosstalk_right_pixels: float = field(default=0.0, metadata={"range": (0, 3)})
    shift_down_pixels: float = field(default=0.0, metadata={"range": (-5, 5)})
    shift_right_pixels: float = field(default=0.0, metadata={"range": (-5, 5)})
    superpixel_pixels: int | None = None


@dataclass(frozen=True)
class Aberration:
    """How the pupil of the main lens or objective differs from a perfect one.

    The wavefront error, in wavelengths, is
    ``defocus_waves * r**2 + spherical_waves * (r**4 - r**2)``, where the radius r is 1 at the rim
    of the pupil.

    Parameters
    ----------
    defocus_waves : float, default 0.0
        The defocus, from -10 to 10 wavelengths. It is positive for the blur of an object that lies
        beyond the plane of focus.
    spherical_waves : float, default 0.0
        The spherical aberration, from -10 to 10 wavelengths. It is balanced, so it leaves the plane
        of best focus where it was.
    rim_transmission : float, default 1.0
        The intensity transmitted at the rim divided by that at the centre, from 0.01 to 10. Between
        them it follows a Gaussian.

    Examples
    --------
    Defocus spreads light to the neighbouring lenslets, so less reaches a point's own superpixel.

    >>> from dataclasses import replace
    >>> from sparselens.optics import Aberration
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> blurred = replace(camera, aberration=Aberration(defocus_waves=1.0))
    >>> bool(blurred.response().matrix.sum() < camera.response().matrix.sum())
    True
    """

    defocus_waves: float = field(default=0.0, metadata={"range": (-10, 10)})
    spherical_waves: float = field(default=0.0, metadata={"range": (-10, 10)})
    rim_transmission: float = field(default=1.0, metadata={"range": (0.01, 10)})

    def waves(self, radius: Floats) -> Floats:
        """The path that it takes away, as a point beyond the focus does."""
        return self.defocus_waves * radius**2 + self.spherical_waves * (radius**4 - radius**2)


@dataclass(frozen=True)
class Filters:
    """Spectral filters that divide the aperture into equal sectors, one per wavelength.

    On the sensor, the sectors run clockwise from the right of the centre of each lenslet's image.

    Parameters
    ----------
    wavelengths_nm : tuple or list of float
        The wavelength that each sector passes, in nanometres. There may be 2 to 16 of them, each
        from 100 to 20000.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from sparselens.optics import Camera, Filters
    >>> camera = replace(Camera.reference(), filters=Filters([450, 550, 650]))
    >>> camera.filters.wavelengths_nm
    (450.0, 550.0, 650.0)
    """

    wavelengths_nm: tuple[float, ...]

    def __post_init__(self) -> None:
        given = self.wavelengths_nm
        listed = isinstance(given, list | tuple) and 2 <= len(given) <= 16
        if not listed or not all(isinstance(n, Real) and 100 <= n <= 20_000 for n in given):
            raise ValueError(
                f"filters.wavelengths_nm must list 2 to 16 numbers from 100 to 20000; got {given!r}"
            )
        object.__setattr__(self, "wavelengths_nm", tuple(map(float, given)))
