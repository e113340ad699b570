"""An instrument: a camera file, its calibration, and what has been fitted so far."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._cache import cached, digest
from sparselens._notes import note
from sparselens.imageops.colour import channels_of
from sparselens.lightfield.cameras import CameraSource, as_measured, camera_of
from sparselens.lightfield.fit.mean import MeanSuperpixel, inner, mean_superpixel
from sparselens.lightfield.fit.white import MOST_UNEXPLAINED, fit_white, sure_misfit
from sparselens.lightfield.focus import blur_range
from sparselens.lightfield.rectify import (
    CaptureWarning,
    LightField,
    Rectifier,
    clipped_share,
    mean_of,
    of_rectified,
    rectifier_of,
)
from sparselens.lightfield.volume.likelihood import Views
from sparselens.lightfield.volume.system import view_count
from sparselens.optics import Calibration, Camera, Fit
from sparselens.optics.psf import band_whites

_MOST_APERTURE, _MOST_CLIPPED = 0.2, 0.01
_NO_BLACK = 0.003


@dataclass(frozen=True)
class Result:
    """What a frame gave, and how."""

    values: Floats
    fit: Fit | None = None
    """None if the drawing explained the frame, and so nothing was fitted."""
    unexplained: float = 0.0
    """The RMS of what the result leaves of the frame, noise included, over the frame's."""


@dataclass(frozen=True, eq=False)
class Instrument:
    drawn: Camera
    grid: Calibration | None
    """None if its frames come rectified."""
    saved: Fit | None

    @property
    def is_raw(self) -> bool:
        return self.grid is not None

    @cached_property
    def camera(self) -> Camera:
        """The drawing, with the pitch that the white frame has."""
        return self.drawn if self.grid is None else as_measured(self.drawn, self.grid)

    @property
    def rectifier(self) -> Rectifier:
        assert self.grid
        return rectifier_of(self.grid, self.camera.pixels_per_lenslet)

    def light_fields(self, frame: Floats) -> list[LightField]:
        """The superpixels of each channel."""
        if self.is_raw:
            return self.rectifier(frame)
        planes = channels_of(frame)
        return [of_rectified(plane, self.camera.pixels_per_lenslet) for plane in planes]

    def light(self, field: LightField, fit: Fit) -> Floats:
        """Its superpixels, in which an object as bright as the white field has values of 1."""
        if not self.is_raw:
            return field.values
        camera = fit.camera
        white = camera.samples_per_lenslet**2 * np.sum(band_whites(camera), axis=0)
        return field.values * np.float32(white + self._black(field, fit) * white.mean())

    def views(self, field: LightField, fit: Fit) -> Views:
        """A volume's solver finds each lenslet's black level. A cube's needs it taken away."""
        light, camera = self.light(field, fit), fit.camera
        if camera.filters and abs(black := self._black(field, fit)) > _NO_BLACK:
            # A rectified frame's share is of the superpixels that it was fitted to.
            mean = (light if self.is_raw else inner(light)).mean()
            light = light - mean * np.float32(black / (1 + black))
        return Views.of(light, field.valid, camera, view_count(camera), fit.is_as_drawn)

    def _black(self, field: LightField, fit: Fit) -> float:
        """The constant in `light`, as a share of the mean of the rest."""
        black = fit.black - field.offset * (1 + fit.black)
        return max(black, 0 if self.is_raw else -0.5)

    def mean(self, field: LightField | None) -> MeanSuperpixel | None:
        """Of the white frame; or where there is none, of this frame."""
        if self.is_raw:
            return mean_superpixel(self._white, self.rectifier.whites[0].lit)
        return mean_superpixel(field.values, field.valid) if field else None

    def white_fit(self, field: LightField | None, *, with_far: bool) -> Fit:
        """The saved fit, or else that of the mean superpixel."""
        if self.saved:
            return self.saved
        with_far = with_far and not self.drawn.filters
        fit = remembered(
            f"{self.camera} {with_far} {self.is_raw} white",
            [self._white] if self.is_raw else [field.values] if field else [],
            lambda: fit_white(self.camera, self.mean(field), is_raw=self.is_raw, with_far=with_far),
        )
        _require_small_change(fit, "white frame" if self.is_raw else "frame's mean superpixel")
        return replace(fit, drawn=self.drawn)

    def keeps(self, field: LightField, fit: Fit) -> bool:
        """Whether a fit to the white frame, or to another frame, holds for this one."""
        if not (self.is_raw or self.saved):
            return True
        light = self.light(field, fit)
        most = MOST_UNEXPLAINED + fit.unexplained if self.is_raw else 2 * fit.unexplained
        # The plain mean is quick, and settles most frames.
        if fit.left_of(light.mean(axis=(0, 1), dtype=float)) <= most:
            return True
        left = sure_misfit(fit.camera, mean_superpixel(light, field.valid), with_far=fit.far < 1)
        if self.is_raw and left > most:
            raise ValueError(
                f"the frame's mean superpixel differs from the white frame's by {left:.0%}. Has "
                "the sensor moved or the aperture changed since? Then take a new white frame"
            )
        return left <= most

    def shows_detail(self, frame: Floats) -> bool:
        """A dark frame or an even one says nothing of the pupil's phase."""
        field = mean_of(self.light_fields(frame))
        fit = self.white_fit(None, with_far=True)
        return blur_range(self.views(field, fit), fit.camera) is not None

    @property
    def _white(self) -> Floats:
        return np.mean([white.superpixels for white in self.rectifier.whites], axis=0)


def instrument_of(source: CameraSource, calibration: Calibration | None) -> Instrument:
    """Without a camera, it is the one that the calibration was fitted for, or the reference one."""
    saved = calibration and calibration.fit
    drawn = saved.drawn if saved and source is None else camera_of(source)
    if calibration and calibration.hexagonal:
        raise ValueError("the grid is hexagonal, and the model is of square lenslets; use refocus")
    return _instrument(drawn, calibration)


@lru_cache(maxsize=2)
def _instrument(drawn: Camera, calibration: Calibration | None) -> Instrument:
    saved, samples = calibration.fit if calibration else None, drawn.samples_per_lenslet
    if saved and replace(saved.drawn, samples_per_lenslet=samples) == drawn:
        saved = replace(
            saved, drawn=drawn, camera=replace(saved.camera, samples_per_lenslet=samples)
        )
    elif saved:
        message = "the calibration was fitted to another camera file, so it is fitted again"
        note(CaptureWarning(message))
        saved = None
    if calibration is None or calibration.is_rectified:
        # A sample without detail has left nothing to keep.
        return Instrument(drawn, None, saved if saved and saved.scene else None)
    if (clipped := clipped_share(calibration.white + calibration.dark)) > _MOST_CLIPPED:
        raise ValueError(
            f"{clipped:.0%} of the white frame's pixels are saturated, and the limit is "
            f"{_MOST_CLIPPED:.0%}; take it with less light"
        )
    return Instrument(drawn, calibration, saved)


def remembered(key: str, data: list[Array], compute: Callable[[], Fit]) -> Fit:
    """A fit to this data, from the cache if it was made before."""

    def stored() -> dict[str, Array]:
        return {"fit": np.frombuffer(json.dumps(compute().to_dict()).encode(), np.uint8)}

    text = cached(f"{key} {digest(*data)}", ("fit",), stored, in_short_steps=True)["fit"]
    return Fit.from_dict(json.loads(text.tobytes()))


def _require_small_change(fit: Fit, source: str) -> None:
    discs = [one.lens.image_aperture * one.distance_mm for one in (fit.drawn, fit.camera)]
    change = discs[1] / discs[0] - 1
    if not fit.is_as_drawn and (abs(change) > _MOST_APERTURE or fit.unexplained > MOST_UNEXPLAINED):
        name, (drawn, fitted) = next(iter(fit.values().items()))
        raise ValueError(
            f"no small change to the camera file explains the {source}. The best fit has {name} = "
            f"{fitted:.3g} where the file has {drawn:.3g}, which makes the discs of light "
            f"{1 + change:.0%} as wide, and leaves {fit.unexplained:.0%} unexplained; the limits "
            f"are {_MOST_APERTURE:.0%} more or less, and {MOST_UNEXPLAINED:.0%}. Check the "
            "aperture, the magnification and the lenslets' focal length; and that a rectified "
            "frame begins at the corner of a superpixel"
        )
