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
    """The result of self-calibration. ``print(fit)`` gives a table of it."""

    drawn: Camera
    """As the camera file has it."""
    camera: Camera
    """As fitted. It is a whole camera, which `simulate` also takes."""
    measured: Floats
    """The mean superpixel of the white frame, or else of the data. `model` has a mean of 1."""
    model: Floats
    """What the fitted optics give for it, without `black`. Both are empty if there was none."""
    black: float = 0.0
    """The constant in that superpixel: a black level, haze or glare."""
    far: float = 1.0
    """How much of the light from beyond 3x3 lenslets is there. A simple simulation has none."""
    is_as_drawn: bool = True
    """No change to the optics explains the frames clearly better."""
    scene: str | None = None
    """What the pupil's phase was fitted to: a "picture" in focus, or "layers". A "surface" of
    several depths leaves it as it was."""
    noise: tuple[float, float] | None = None
    """Of a picture's frame: its share of the mean light, and the share of that from reading."""
    level: int | None = None
    """Of that frame: its SNR in dB, with the model's error counted as noise."""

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
        """The drawn and the fitted value of each key of a camera file that the fit may change."""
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
