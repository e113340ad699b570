"""A plenoptic camera or microscope, with the object in focus on the lenslet array."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass, replace
from functools import lru_cache
from math import floor, inf, isfinite, pi, sqrt
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._cache import cached
from sparselens.optics.diffraction import Geometry, all_blocks, distinct_blocks, gauss_legendre
from sparselens.optics.parts import Aberration, Filters, Lenslets, MainLens, Objective, Sensor
from sparselens.optics.response import Response, check_block_shape

MOST_SPOT_CYCLES = 24
_MOST_FRESNEL_NUMBER = 250
MOST_REACH = 40
"""The largest radius of a point's blur, in lenslets."""
_DRY = 1.1
"""An immersion index below this is air's."""

_SECTIONS = {
    "aberration": Aberration,
    "filters": Filters,
    "main_lens": MainLens,
    "objective": Objective,
    "lenslets": Lenslets,
    "sensor": Sensor,
}


@dataclass(frozen=True)
class Camera:
    """A plenoptic camera or microscope, with the object in focus on the lenslet array.

    The parameters are the keys and sections of a camera file, which `sparselens.io.read_camera`
    reads. A camera is immutable; ``dataclasses.replace`` makes a changed copy. A superpixel is the
    patch of sensor pixels behind one lenslet.

    Parameters
    ----------
    wavelength_nm : float
        The wavelength of the light in nanometres, from 100 to 20000.
    samples_per_lenslet : int
        Number of object samples across one lenslet, from 1 to 64. It sets the resolution at which
        the object is simulated and reconstructed.
    lenslets : Lenslets
        The lenslet array.
    sensor : Sensor
        The sensor behind the array.
    main_lens : MainLens, optional
        The main lens of a camera. Give exactly one of `main_lens` and `objective`.
    objective : Objective, optional
        The objective of a microscope.
    filters : Filters, optional
        Spectral filters in the aperture, for a multispectral camera. By default there are none.
    aberration : Aberration, optional
        How the pupil differs from a perfect one. By default it does not.

    Attributes
    ----------
    pixels_per_lenslet : int
        The side of a superpixel in a rectified frame, in pixels. It may be at most 100.
    pitch_in_pixels : float
        The distance between neighbouring superpixels in a raw frame, in pixels.
    distance_mm : float
        The distance from the lenslets to the sensor, in millimetres.
    sample_um : float
        The distance between neighbouring samples in the object, in microns.

    Raises
    ------
    ValueError
        If a value is out of range, or the optics are beyond what the model can sample.

    Examples
    --------
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> camera.pixels_per_lenslet, round(camera.sample_um, 1)
    (16, 62.7)
    """

    wavelength_nm: float
    samples_per_lenslet: int
    lenslets: Lenslets
    sensor: Sensor
    main_lens: MainLens | None = None
    objective: Objective | None = None
    filters: Filters | None = None
    aberration: Aberration = field(default_factory=Aberration)

    def __post_init__(self) -> None:
        _check_numbers(self, "")
        if (self.sensor.superpixel_pixels or 1) % 1:
            raise ValueError("sensor.superpixel_pixels must be a whole number")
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
        """Return the reference camera, which is used when no other is given.

        Returns
        -------
        Camera
            A camera with a 50 mm main lens, and with 40x40 object samples and 52x52 pixels per
            lenslet.

        Examples
        --------
        >>> from sparselens.optics import Camera
        >>> camera = Camera.reference()
        >>> camera.samples_per_lenslet, camera.pixels_per_lenslet
        (40, 52)
        """
        return cls(500, 40, Lenslets(130, 1.82), Sensor(2.5), MainLens(50, 3.8, 800))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> "Camera":
        """Make a camera from the contents of a camera file.

        Parameters
        ----------
        table : mapping
            The parameters of `Camera` by name, with a nested mapping for each section, such as
            ``"sensor"``. This is the form that ``tomllib.load`` and `to_dict` return.

        Returns
        -------
        Camera
            The camera that the table describes.

        Raises
        ------
        ValueError
            If a key is unknown or missing, or a value is out of range.

        Examples
        --------
        >>> from sparselens.optics import Camera
        >>> table = Camera.reference().to_dict() | {"sensor": {"pixel_um": 5.0}}
        >>> Camera.from_dict(table).pixels_per_lenslet
        26
        """
        return _build(cls, table, "")

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of this camera's file.

        Returns
        -------
        dict
            The parameters by name, with a nested dict for each section. Those that are None are
            left out.

        Examples
        --------
        >>> from sparselens.optics import Camera
        >>> Camera.reference().to_dict()["lenslets"]
        {'pitch_um': 130, 'focal_length_mm': 1.82}
        """
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})

    @property
    def lens(self) -> MainLens | Objective:
        lenses = [lens for lens in (self.main_lens, self.objective) if lens is not None]
        if len(lenses) != 1:
            raise ValueError("a camera needs exactly one of [main_lens] and [objective]")
        return lenses[0]

    @property
    def pixels_per_lenslet(self) -> int:
        """The side of a rectified superpixel."""
        behind = floor(self.lenslets.pitch_um / self.sensor.pixel_um + 1e-6)
        return int(self.sensor.superpixel_pixels or behind)

    @property
    def distance_mm(self) -> float:
        """From the lenslets to the sensor."""
        return self.sensor.distance_mm or self.lenslets.focal_length_mm

    def response(self) -> Response:
        """Return the linear map from an object in focus to the rectified sensor image.

        Its matrices are computed by wave optics when they are first used, which can take some
        seconds, and are then cached on disk.

        Returns
        -------
        Response
            The response of the 3x3 nearest superpixels to the object samples of one lenslet.

        Examples
        --------
        >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
        >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
        >>> camera.response().matrix.shape  # 16x16 pixels by 12x12 samples
        (256, 144)
        """
        return _response(self)

    @property
    def pitch_in_pixels(self) -> float:
        """How far apart the superpixels lie on a raw frame."""
        stretch = 1 + 1e3 * self.distance_mm * self.lens.curvature
        return self.lenslets.pitch_um * stretch / self.sensor.pixel_um

    def opened(self, factor: float) -> "Camera":
        """Return a copy of this camera with a wider or narrower aperture.

        Parameters
        ----------
        factor : float
            The factor on the diameter of the main lens's aperture, or on the objective's numerical
            aperture.

        Returns
        -------
        Camera
            The changed camera.

        Examples
        --------
        >>> from sparselens.optics import Camera
        >>> Camera.reference().opened(0.5).main_lens.aperture_mm
        1.9
        """
        lens, objective = self.main_lens, self.objective
        return replace(
            self,
            main_lens=lens and replace(lens, aperture_mm=factor * lens.aperture_mm),
            objective=objective
            and replace(objective, numerical_aperture=factor * objective.numerical_aperture),
        )

    def with_pitch(self, pixels: float) -> "Camera":
        """The camera with the pixel size that puts its superpixels this far apart."""
        pixel = self.sensor.pixel_um * self.pitch_in_pixels / pixels
        sensor = replace(self.sensor, pixel_um=pixel, superpixel_pixels=self.pixels_per_lenslet)
        return replace(self, sensor=sensor)

    @property
    def sample_um(self) -> float:
        """The distance between two samples, in the object."""
        return self.lenslets.pitch_um / self.samples_per_lenslet / self.lens.magnification

    @property
    def lacks_sample_index(self) -> bool:
        """Specimens are seldom in air, so a dry objective's own index says nothing of them."""
        lens = self.objective
        return lens is not None and lens.sample_index is None and lens.immersion_index < _DRY

    def require_depths(self) -> None:
        """Refuse a camera for which depths in µm would be wrong."""
        if self.lacks_sample_index:
            raise ValueError(
                "under a dry objective, depths need the specimen's refractive index: add "
                "sample_index to [objective] in the camera file, such as 1.33 for water"
            )

    def blur_of(self, depth: float) -> float:
        """The lenslets by which a point at this depth moves, from the central view to the rim's."""
        g = self.geometry()
        return self.slope(depth) * self.lens.image_aperture * g.distance / g.pixel

    @property
    def waves_a_blur(self) -> float:
        """The defocus that moves the rim's view by one lenslet."""
        return self.lenslets.pitch_um * self.geometry().cutoff / 2

    def depth_of(self, blur: float) -> float | None:
        """The inverse of `blur_of`, or None if no depth that can be modelled has this blur."""
        depth = blur / self.blur_of(1.0)
        if self.main_lens:
            focus = 1e3 * self.main_lens.focus_distance_mm
            depth = depth / (1 - depth / focus) if -focus < depth < focus else inf
        rim = (
            abs(blur) * (self.lens.pupil(np.ones(1))[0] / self.lens.pupil(np.full(1, 0.75))[0]) ** 2
        )
        return depth if isfinite(depth) and rim < MOST_REACH else None

    def slope(self, depth: float) -> float:
        """The lenslets by which a point at this depth moves, for a pixel across a superpixel."""
        g, radius = self.geometry(), np.array([0.7, 0.8])
        across = np.diff(self.lens.delay(radius, depth))[0] / 0.1 / self.lens.image_aperture
        return float(-across / g.pitch / (0.75 * self.lens.image_aperture * g.distance / g.pixel))

    def geometry(self) -> Geometry:
        wavelength = 1e-3 * self.wavelength_nm
        return Geometry(
            wavelength=wavelength,
            pitch=float(self.lenslets.pitch_um),
            focal_length=1e3 * self.lenslets.focal_length_mm,
            distance=1e3 * self.distance_mm,
            pixel=float(self.sensor.pixel_um),
            crosstalk=(
                float(self.sensor.crosstalk_down_pixels),
                float(self.sensor.crosstalk_right_pixels),
            ),
            shift=(float(self.sensor.shift_down_pixels), float(self.sensor.shift_right_pixels)),
            pixels=self.pixels_per_lenslet,
            samples=self.samples_per_lenslet,
            curvature=self.lens.curvature,
            cutoff=self.lens.image_aperture / wavelength,
        )

    def pupil(self, radius: Floats, depth: float = 0.0) -> Array:
        """The field across the pupil, whose rim is at radius 1, from a point at this depth."""
        amplitude = self.lens.pupil(radius) * self.aberration.rim_transmission ** (radius**2 / 2)
        delay = self.lens.delay(radius, depth) / (1e-3 * self.wavelength_nm)
        waves = delay - self.aberration.waves(radius)
        return amplitude * np.exp(2j * pi * waves) if waves.any() else amplitude

    def spot(self, distance: Floats) -> Array:
        """The amplitude of a point's image, of unit energy: the pupil's Hankel transform."""
        from scipy.special import j0

        cutoff = self.geometry().cutoff
        nodes, weights = gauss_legendre(64 + int(2 * cutoff * distance.max()))
        radius = (nodes + 1) / 2
        pupil, area = self.pupil(radius), pi * radius * weights
        transform = j0(2 * pi * cutoff * np.outer(distance, radius)) @ (pupil * area)
        return np.asarray(cutoff * transform / sqrt(np.abs(pupil) ** 2 @ area))

    def _check_sampling(self) -> None:
        g = self.geometry()
        aperture = "main_lens.aperture_mm" if self.main_lens else "objective.numerical_aperture"
        if g.pitch * g.cutoff > MOST_SPOT_CYCLES:
            raise ValueError(
                f"{aperture} and lenslets.pitch_um give {g.pitch * g.cutoff:.0f} cycles of the "
                f"spot across a lenslet; the limit is {MOST_SPOT_CYCLES}"
            )
        fresnel = g.pitch**2 / (g.wavelength * g.focal_length)
        if fresnel > _MOST_FRESNEL_NUMBER or g.focal_length * g.curvature >= 1:
            raise ValueError(
                f"lenslets.focal_length_mm = {self.lenslets.focal_length_mm} is out of range: it "
                f"must be below the distance to the main lens, and give a pitch^2 / (wavelength * "
                f"focal length) of at most {_MOST_FRESNEL_NUMBER} (here {fresnel:.0f})"
            )
        if not 0.5 <= g.distance / g.focal_length <= 1.5:
            raise ValueError(
                f"sensor.distance_mm = {self.distance_mm} must be from 0.5 to 1.5 times "
                f"lenslets.focal_length_mm = {self.lenslets.focal_length_mm}"
            )


@lru_cache(maxsize=4)
def _response(camera: Camera) -> Response:
    geometry = camera.geometry()
    key = f"{geometry} {camera.lens.pupil(np.ones(1))[0]!r} {camera.aberration}"

    def blocks() -> Floats:
        stored = cached(
            key, ("blocks",), lambda: {"blocks": distinct_blocks(geometry, camera.spot)}
        )
        return all_blocks(stored["blocks"])

    return Response(key, geometry.pixels, geometry.samples, blocks)


def _check_numbers(part: Any, prefix: str) -> None:
    """Each must be positive, unless its field has a range."""
    for one in fields(part):
        value = getattr(part, one.name)
        if is_dataclass(value) and not isinstance(value, Filters):
            _check_numbers(value, f"{one.name}.")
        elif one.name not in _SECTIONS and not (value is None is one.default):
            is_number = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
            if span := one.metadata.get("range"):
                if not (is_number and span[0] <= value <= span[1]):
                    raise ValueError(
                        f"{prefix}{one.name} must be from {span[0]} to {span[1]}; got {value!r}"
                    )
            elif not (is_number and value > 0):
                raise ValueError(f"{prefix}{one.name} must be a positive number; got {value!r}")


_Part = TypeVar("_Part")


def _build(kind: type[_Part], table: Any, prefix: str) -> _Part:
    from difflib import get_close_matches

    if not isinstance(table, Mapping):
        raise ValueError(f"{prefix[:-1]} must be a section, written [{prefix[:-1]}]")
    known = {one.name: one for one in fields(kind)}  # type: ignore[arg-type]
    for key in table:
        if key not in known:
            close = get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            raise ValueError(f"unknown key {prefix}{key}; {hint}")
    for name, one in known.items():
        if name not in table and one.default is MISSING is one.default_factory:
            raise ValueError(f"missing key {prefix}{name}")
    parts = {
        key: _build(_SECTIONS[key], value, f"{key}.") if key in _SECTIONS else value
        for key, value in table.items()
    }
    return kind(**parts)
