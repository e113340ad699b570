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
    """A thin lens with a round aperture."""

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
    """A telecentric microscope objective with its tube lens."""

    magnification: float
    numerical_aperture: float
    immersion_index: float
    tube_lens_mm: float
    sample_index: float | None = None
    """The specimen's refractive index, in which depths are measured. By default the immersion's."""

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
    """Square lenslets."""

    pitch_um: float
    focal_length_mm: float


@dataclass(frozen=True)
class Sensor:
    """The pixels behind the lenslets."""

    pixel_um: float
    distance_mm: float | None = None
    """From the lenslets. By default, their focal length."""
    crosstalk_down_pixels: float = field(default=0.0, metadata={"range": (0, 3)})
    """The standard deviation of the blur between pixels, along a column."""
    crosstalk_right_pixels: float = field(default=0.0, metadata={"range": (0, 3)})
    shift_down_pixels: float = field(default=0.0, metadata={"range": (-5, 5)})
    """How far the pupil's image lies below the middle of a rectified superpixel."""
    shift_right_pixels: float = field(default=0.0, metadata={"range": (-5, 5)})
    superpixel_pixels: int | None = None
    """The side of a rectified superpixel. By default, the whole pixels behind a lenslet."""


@dataclass(frozen=True)
class Aberration:
    """How the pupil differs from a perfect one. Its radius r is 1 at the rim."""

    defocus_waves: float = field(default=0.0, metadata={"range": (-10, 10)})
    """Times r**2. It has the sign of the depth of an object that would give the same blur."""
    spherical_waves: float = field(default=0.0, metadata={"range": (-10, 10)})
    """Times r**4 - r**2, which leaves the plane of best focus where it was."""
    rim_transmission: float = field(default=1.0, metadata={"range": (0.01, 10)})
    """Of the light, at the rim over that at the centre. It follows a Gaussian between them."""

    def waves(self, radius: Floats) -> Floats:
        """The path that it takes away, as a point beyond the focus does."""
        return self.defocus_waves * radius**2 + self.spherical_waves * (radius**4 - radius**2)


@dataclass(frozen=True)
class Filters:
    """Equal sectors of the aperture, each of which passes one wavelength.

    On the sensor, they run clockwise from the right of a superpixel's centre.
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
