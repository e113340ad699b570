"""A plenoptic camera or microscope, with the object in focus on the lenslet array."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from math import floor, isfinite, pi, sqrt
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from sparselens._arrays import Floats
from sparselens._cache import cached
from sparselens.optics.diffraction import Geometry, distinct_blocks
from sparselens.optics.response import Response, check_block_shape, mirrored_blocks

_MOST_SPOT_CYCLES = 24
_MOST_FRESNEL_NUMBER = 250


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

    def check(self) -> None:
        if self.numerical_aperture >= self.immersion_index:
            raise ValueError("objective.numerical_aperture must be below objective.immersion_index")

    @property
    def curvature(self) -> float:
        return 0.0

    @property
    def image_aperture(self) -> float:
        return self.numerical_aperture / self.magnification

    def pupil(self, radius: Floats) -> Floats:
        """The Debye integral's weight under the sine condition: one over the root of a cosine."""
        return (1 - (radius * self.numerical_aperture / self.immersion_index) ** 2) ** -0.25

    def delay(self, radius: Floats, depth: float) -> Floats:
        index = self.immersion_index
        return depth * (np.sqrt(index**2 - (radius * self.numerical_aperture) ** 2) - index)


@dataclass(frozen=True)
class Lenslets:
    """Square lenslets, with the sensor one focal length behind them."""

    pitch_um: float
    focal_length_mm: float


@dataclass(frozen=True)
class Sensor:
    pixel_um: float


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


_SECTIONS = {
    "filters": Filters,
    "main_lens": MainLens,
    "objective": Objective,
    "lenslets": Lenslets,
    "sensor": Sensor,
}


@dataclass(frozen=True)
class Camera:
    """The fields are the keys of a camera file. Give `main_lens` or `objective`."""

    wavelength_nm: float
    samples_per_lenslet: int
    lenslets: Lenslets
    sensor: Sensor
    main_lens: MainLens | None = None
    objective: Objective | None = None
    filters: Filters | None = None

    def __post_init__(self) -> None:
        _check_positive(self, "")
        if self.samples_per_lenslet != int(self.samples_per_lenslet):
            raise ValueError("samples_per_lenslet must be a whole number")
        object.__setattr__(self, "samples_per_lenslet", int(self.samples_per_lenslet))
        if not 100 <= self.wavelength_nm <= 20_000:
            raise ValueError(f"wavelength_nm must be from 100 to 20000; got {self.wavelength_nm}")
        self.lens.check()
        check_block_shape(
            (self.pixels_per_lenslet, "lenslets.pitch_um / sensor.pixel_um"),
            (self.samples_per_lenslet, "samples_per_lenslet"),
        )
        self._check_sampling()

    @classmethod
    def reference(cls) -> "Camera":
        """The camera that is used when none is given."""
        return cls(500, 40, Lenslets(130, 1.82), Sensor(2.5), MainLens(50, 3.8, 800))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> "Camera":
        """Make a camera from the contents of a camera file."""
        return _build(cls, table, "")

    @property
    def lens(self) -> MainLens | Objective:
        lenses = [lens for lens in (self.main_lens, self.objective) if lens is not None]
        if len(lenses) != 1:
            raise ValueError("a camera needs exactly one of [main_lens] and [objective]")
        return lenses[0]

    @property
    def pixels_per_lenslet(self) -> int:
        """The side of a superpixel: the whole pixels that fit behind a lenslet."""
        return floor(self.lenslets.pitch_um / self.sensor.pixel_um + 1e-6)

    def response(self) -> Response:
        """The response of a block of the object on the 3x3 superpixels around it."""
        return _response(self)

    @property
    def pitch_in_pixels(self) -> float:
        """How far apart the superpixels lie on a raw frame."""
        stretch = 1 + 1e3 * self.lenslets.focal_length_mm * self.lens.curvature
        return self.lenslets.pitch_um * stretch / self.sensor.pixel_um

    @property
    def sample_um(self) -> float:
        """The distance between two samples, in the object."""
        return self.lenslets.pitch_um / self.samples_per_lenslet / self.lens.magnification

    def slope(self, depth: float) -> float:
        """The lenslets by which a point at this depth moves, for a pixel across a superpixel."""
        g, radius = self.geometry(), np.array([0.7, 0.8])
        across = np.diff(self.lens.delay(radius, depth))[0] / 0.1 / self.lens.image_aperture
        return float(
            -across / g.pitch / (0.75 * self.lens.image_aperture * g.focal_length / g.pixel)
        )

    def geometry(self) -> Geometry:
        wavelength = 1e-3 * self.wavelength_nm
        return Geometry(
            wavelength=wavelength,
            pitch=float(self.lenslets.pitch_um),
            focal_length=1e3 * self.lenslets.focal_length_mm,
            pixel=float(self.sensor.pixel_um),
            pixels=self.pixels_per_lenslet,
            samples=self.samples_per_lenslet,
            curvature=self.lens.curvature,
            cutoff=self.lens.image_aperture / wavelength,
        )

    def _spot(self, distance: Floats) -> Floats:
        """The amplitude of a point's image, of unit energy: the pupil's Hankel transform."""
        from scipy.special import j0

        cutoff = self.geometry().cutoff
        nodes, weights = np.polynomial.legendre.leggauss(64 + int(2 * cutoff * distance.max()))
        radius = (nodes + 1) / 2
        pupil, area = self.lens.pupil(radius), pi * radius * weights
        transform = j0(2 * pi * cutoff * np.outer(distance, radius)) @ (pupil * area)
        return np.asarray(cutoff * transform / sqrt(pupil**2 @ area))

    def _check_sampling(self) -> None:
        g = self.geometry()
        aperture = "main_lens.aperture_mm" if self.main_lens else "objective.numerical_aperture"
        if g.pitch * g.cutoff > _MOST_SPOT_CYCLES:
            raise ValueError(
                f"{aperture} and lenslets.pitch_um give {g.pitch * g.cutoff:.0f} cycles of the "
                f"spot across a lenslet; the limit is {_MOST_SPOT_CYCLES}"
            )
        fresnel = g.pitch**2 / (g.wavelength * g.focal_length)
        if fresnel > _MOST_FRESNEL_NUMBER or g.focal_length * g.curvature >= 1:
            raise ValueError(
                f"lenslets.focal_length_mm = {self.lenslets.focal_length_mm} is out of range: it "
                f"must be below the distance to the main lens, and give a pitch^2 / (wavelength * "
                f"focal length) of at most {_MOST_FRESNEL_NUMBER} (here {fresnel:.0f})"
            )


@lru_cache(maxsize=4)
def _response(camera: Camera) -> Response:
    geometry = camera.geometry()
    key = f"{geometry} {camera.lens.pupil(np.ones(1))[0]!r}"

    def blocks() -> Floats:
        stored = cached(
            key, ("blocks",), lambda: {"blocks": distinct_blocks(geometry, camera._spot)}
        )
        return mirrored_blocks(stored["blocks"])

    return Response(key, geometry.pixels, geometry.samples, blocks)


def _check_positive(part: Any, prefix: str) -> None:
    for field in fields(part):
        value = getattr(part, field.name)
        if is_dataclass(value) and not isinstance(value, Filters):
            _check_positive(value, f"{field.name}.")
        elif field.name not in _SECTIONS:
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and isfinite(value) and value > 0):
                raise ValueError(f"{prefix}{field.name} must be a positive number; got {value!r}")


_Part = TypeVar("_Part")


def _build(kind: type[_Part], table: Any, prefix: str) -> _Part:
    from difflib import get_close_matches

    if not isinstance(table, Mapping):
        raise ValueError(f"{prefix[:-1]} must be a section, written [{prefix[:-1]}]")
    known = {field.name: field for field in fields(kind)}  # type: ignore[arg-type]
    for key in table:
        if key not in known:
            close = get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            raise ValueError(f"unknown key {prefix}{key}; {hint}")
    for name, field in known.items():
        if name not in table and field.default is not None:
            raise ValueError(f"missing key {prefix}{name}")
    parts = {
        key: _build(_SECTIONS[key], value, f"{key}.") if key in _SECTIONS else value
        for key, value in table.items()
    }
    return kind(**parts)
