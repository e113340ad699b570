"""A camera as built: what fitting its drawing to its frames found."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sparselens._arrays import Floats
from sparselens._cache import digest
from sparselens.optics.camera import Camera


@dataclass(frozen=True, eq=False)
class Fit:
    """The optics of a camera as fitted to its frames, beside their nominal values.

    It is the ``fit`` of the result of `calibrate`, and ``print(fit)`` shows it as a table. A
    superpixel is the patch of pixels behind one lenslet.

    Attributes
    ----------
    drawn : Camera
        The nominal camera, as its file describes it.
    camera : Camera
        The fitted camera. It can be used wherever a camera is taken, as in `simulate`.
    measured : ndarray, shape (camera.pixels_per_lenslet**2,)
        The mean superpixel of the white frame, or of the data if there is no white frame, on the
        scale of `model`. It is empty if the frame had no clear mean superpixel.
    model : ndarray, in the shape of `measured`
        The mean superpixel that the fitted optics predict, without `black`, scaled to a mean of 1.
    black : float, default 0.0
        The constant offset in `measured`, from a black level, haze or glare.
    far : float, default 1.0
        The fraction that the frames show of the light predicted from beyond the nearest 3x3
        lenslets. A frame simulated with only those lenslets has none.
    is_as_drawn : bool, default True
        Whether no change to the nominal optics explains the frames clearly better.
    scene : {"picture", "layers", "surface"} or None, default None
        What the phase of the pupil was fitted to: a flat "picture" in focus, or the "layers" of a
        volume or spectral cube. A "surface" at several depths leaves the phase unchanged. It is
        None if no scene was used.
    noise : tuple of two floats or None, default None
        For the frame of a flat picture: the standard deviation of its noise as a fraction of the
        mean light, and the variance of the read noise divided by that of the shot noise. Both are
        coarsely rounded.
    level : int or None, default None
        The signal-to-noise ratio of that frame in dB, with the model's error counted as noise.
    unexplained : float
        The RMS of the part of the mean superpixel that the fit does not explain, divided by the RMS
        of its light.

    Examples
    --------
    Fit the optics to a white frame from a camera whose aperture is 5% wider than its nominal one.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from sparselens.optics import Camera, Lenslets, MainLens, Sensor
    >>> camera = Camera(500, 12, Lenslets(48, 0.68), Sensor(3), MainLens(30, 2.2, 500))
    >>> white = sl.simulate(np.ones((96, 96)), camera=camera.opened(1.05), snr=60)
    >>> fit = sl.calibrate(white, camera=camera).fit
    >>> fit.is_as_drawn, [round(mm, 1) for mm in fit.values()["aperture_mm"]]
    (False, [2.2, 2.3])
    """

    drawn: Camera
    camera: Camera
    measured: Floats
    model: Floats
    black: float = 0.0
    far: float = 1.0
    is_as_drawn: bool = True
    scene: str | None = None
    noise: tuple[float, float] | None = None
    level: int | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fit) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def key(self) -> str:
        """Stands for it in the cache."""
        plain = [getattr(self, one.name) for one in fields(self) if one.type is not Floats]
        return f"{plain} {digest(self.measured, self.model)}"

    @property
    def unexplained(self) -> float:
        """The RMS of what the fit leaves of the mean superpixel, over that of its light."""
        if not self.model.any():
            return 1.0 if self.model.size else 0.0
        return _share_left(self.measured - self.black, self.model)

    def left_of(self, superpixel: Floats) -> float:
        """The same for another superpixel, at its own brightness and black level."""
        if not self.model.any():
            return 1.0
        gain, black = np.polyfit(self.model, superpixel, 1)
        return _share_left(superpixel - black, max(gain, 0) * self.model)

    def values(self) -> dict[str, tuple[float, float]]:
        """List the nominal and the fitted value of each quantity that the fit may change.

        Returns
        -------
        dict
            For each such key of a camera file, such as ``"wavelength_nm"``, the pair of floats
            (nominal, fitted).
        """
        aperture = "aperture_mm" if self.drawn.main_lens else "numerical_aperture"
        keys = [
            ("lens", aperture),
            (None, "wavelength_nm"),
            (None, "distance_mm"),
            *(
                ("sensor", f"{name}_pixels")
                for name in ("crosstalk_down", "crosstalk_right", "shift_down", "shift_right")
            ),
            *(("aberration", one.name) for one in fields(self.drawn.aberration)),
        ]
        return {
            key: tuple(  # type: ignore[misc]
                float(getattr(getattr(one, part) if part else one, key))
                for one in (self.drawn, self.camera)
            )
            for part, key in keys
        }

    def __str__(self) -> str:
        rows = [f"{'':24}{'drawn':>10}{'fitted':>10}"]
        rows += [
            f"{key:24}{a:10.4g}{round(b, 3) + 0:10.4g}" for key, (a, b) in self.values().items()
        ]
        if not self.measured.size:
            return "\n".join([*rows, "The frame has no clear mean superpixel to fit."])
        rows.append(
            f"{'black level':24}{0:10.1%}{round(self.black, 3) + 0:10.1%} of the mean light"
        )
        return "\n".join([*rows, f"Unexplained in the mean superpixel: {self.unexplained:.2%}"])

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it."""
        cameras = {name: getattr(self, name).to_dict() for name in ("drawn", "camera")}
        arrays = {name: getattr(self, name).tolist() for name in ("measured", "model")}
        return {one.name: getattr(self, one.name) for one in fields(self)} | cameras | arrays

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> "Fit":
        parts: dict[str, Any] = {
            name: Camera.from_dict(table[name]) for name in ("drawn", "camera")
        }
        parts |= {name: np.array(table[name], float) for name in ("measured", "model")}
        return cls(**{**table, **parts, "noise": table["noise"] and tuple(table["noise"])})


def _share_left(light: Floats, model: Floats) -> float:
    return float(np.linalg.norm(light - model) / (np.linalg.norm(light) + 1e-30))
