"""A flat picture from a frame: which solver it needs, and when the optics must be fitted first."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sparselens._arrays import Floats
from sparselens._notes import note
from sparselens.io.priors import load_prior
from sparselens.lightfield.cameras import deviation, require_superpixels
from sparselens.lightfield.fit.picture import fit_to_picture, has_right_phase
from sparselens.lightfield.fit.white import refit_white
from sparselens.lightfield.flat.depth_map import DepthMap, find_depths
from sparselens.lightfield.flat.in_focus import InFocus
from sparselens.lightfield.flat.methods import Method
from sparselens.lightfield.flat.surface import recover_surface
from sparselens.lightfield.flat.weights import Weighting, frame_noise, weighting_of
from sparselens.lightfield.focus import light_range
from sparselens.lightfield.instrument import Instrument, Result, remembered
from sparselens.lightfield.rectify import CaptureWarning, LightField, as_sensor, has_faults, mean_of
from sparselens.lightfield.volume.recover import recover_projection
from sparselens.optics import Camera, Fit

_NEAR_FOCUS = 0.45
"""The blur, in lenslets, up to which a point's light stays within 3x3 superpixels."""
_NO_BLACK, _NOISY = 0.001, 0.02
_WORSE = 6
"""A saved fit serves a frame unless it leaves this many dB more error than on its sample."""


def recover_picture(
    instrument: Instrument, frame: Floats, method: Method, snr: float | None, threads: int
) -> Result:
    """(height, width, channels). The optics are fitted only if they do not explain the frame."""
    job = _Picture(instrument, frame, method, snr, threads)
    fit = instrument.white_fit(None, with_far=True) if instrument.is_raw else instrument.saved
    if fit is None and has_faults(frame):
        fit = instrument.white_fit(job.grey, with_far=True)
    solve, is_right = None, False
    if fit is None or fit.scene == "picture" or (fit.is_as_drawn and not fit.scene):
        solve = job.in_focus(fit)
        is_usual = bool(fit and fit.level and solve.level >= fit.level - _WORSE)
        is_right = is_usual or job.is_right(solve, fit)
        if (is_usual if fit and fit.level else is_right) and not solve.has_lattice:
            return job.result(solve, fit, is_doubtful=False)
    if fit and not instrument.keeps(job.grey, fit):
        return recover_picture(replace(instrument, saved=None), frame, method, snr, threads)
    white_fit = fit or instrument.white_fit(job.grey, with_far=True)
    if solve and is_right and (fit or not _needs_weights(white_fit)):
        return job.result(solve, fit, is_doubtful=False)

    fit, views = white_fit, instrument.views(job.grey, white_fit)
    depths = find_depths(views, fit.camera)
    if depths and _is_deep(depths):
        # Under a microscope, specimens are transparent.
        is_opaque = method.name == "default" and not instrument.drawn.objective
        if is_opaque and (result := job.deep(fit, partial(recover_surface, depths=depths))):
            return result
        span = light_range(views, fit.camera) or (0.0, 0.0)
        if instrument.drawn.objective:
            _say_where_the_light_is(fit.camera, span)
        projection = partial(recover_projection, span=span)
        if method.name == "default" and (result := job.deep(fit, projection)):
            return result
    refitted = job.fitted_to_scene(fit, depths)
    if solve is None or _needs_weights(refitted) or not job.grey.valid.all():
        solve = job.in_focus(refitted)
    if refitted.scene == "picture":
        refitted = replace(refitted, level=solve.level)
    return job.result(solve, refitted, is_doubtful=True)


def fitted_to_picture(instrument: Instrument, frame: Floats, threads: int) -> Fit | None:
    """The fit that later frames like this one can use, or None if it is a microscope's volume."""
    method = Method("wiener")
    job = _Picture(instrument, frame, method, None, threads)
    fit = instrument.white_fit(job.grey, with_far=True)
    depths = find_depths(instrument.views(job.grey, fit), fit.camera)
    if _is_deep(depths):
        return None if instrument.drawn.objective else replace(fit, scene="surface")
    if fit.is_as_drawn and job.is_right(solve := job.in_focus(fit), fit):
        return replace(fit, scene="picture", level=solve.level)
    fit = job.fitted_to_scene(fit, depths)
    return replace(fit, level=job.in_focus(fit).level) if fit.scene else fit


def _needs_weights(fit: Fit) -> bool:
    """Otherwise its frames are as `simulate` makes them."""
    return not fit.is_as_drawn or abs(fit.black) > _NO_BLACK or fit.far > 0.5


def _is_deep(depths: DepthMap | None) -> bool:
    return depths is not None and (depths.plane is None or abs(depths.plane) > _NEAR_FOCUS)


class _Picture:
    def __init__(
        self, instrument: Instrument, frame: Floats, method: Method, snr: float | None, threads: int
    ) -> None:
        self.instrument, self.frame, self.method = instrument, frame, method
        self.snr, self.threads = snr, threads

    @cached_property
    def light_fields(self) -> list[LightField]:
        return self.instrument.light_fields(self.frame)

    @cached_property
    def grey(self) -> LightField:
        return mean_of(self.light_fields)

    def in_focus(self, fit: Fit | None) -> InFocus:
        is_real = fit is not None and (
            self.instrument.is_raw or _needs_weights(fit) or not self.grey.valid.all()
        )
        if fit and is_real:
            weighting = self._weighting(fit)
            planes = [
                weighting(self._light(one, weighting), one.valid) for one in self.light_fields
            ]
            sensor, response = np.dstack([as_sensor(one) for one in planes]), weighting.response
        else:
            sensor, response = np.atleast_3d(self.frame), self.instrument.camera.response()
            require_superpixels(sensor, response.superpixel_size)
        # Weights turn the brightest patterns down, so the SNR is of the frame before them.
        self.light = self._light(self.grey, weighting) if is_real else sensor
        noise = None if self.snr is None else deviation(self.light, self.snr)
        # A real scene goes on past the frame. For a quiet simulation, the solver finds out.
        is_lit_outside = None
        if fit and not fit.is_as_drawn:
            is_noisy = self._noise(fit)[0] > _NOISY
            is_lit_outside = self.instrument.is_raw or fit.far > 0.5 or is_noisy or None
        return InFocus(sensor, response, self.method, noise, self.threads, is_real, is_lit_outside)

    def is_right(self, solve: InFocus, fit: Fit | None) -> bool:
        """Whether the optics of this solve explain the frame."""
        if self.snr is not None and not solve.is_explained:
            # A stated noise that is too high also leaves a misfit.
            measured = _Picture(self.instrument, self.frame, self.method, None, self.threads)
            return measured.is_right(measured.in_focus(fit), fit)
        if solve.is_explained or solve.is_wrong:
            return solve.is_explained
        if fit is None:
            return has_right_phase(self.instrument.camera, self.grey.values)
        return has_right_phase(fit.camera, self.instrument.light(self.grey, fit))

    def result(self, solve: InFocus, fit: Fit | None, *, is_doubtful: bool) -> Result:
        unexplained = solve.left / (deviation(self.light, 0) + 1e-30) if fit else 0.0
        return Result(solve.finish(is_doubtful=is_doubtful), fit, unexplained)

    def deep(self, fit: Fit, recover: Callable[..., tuple[Floats, float] | None]) -> Result | None:
        """Each channel by `recover`, or None if that cannot explain one."""
        prior, each = load_prior(threads=self.threads), []
        for field in self.light_fields:
            views = self.instrument.views(field, fit)
            if not (found := recover(views, fit.camera, prior=prior, threads=self.threads)):
                return None
            each.append(found)
        pictures, shares = zip(*each, strict=True)
        return Result(np.dstack(pictures), replace(fit, scene=fit.scene or "surface"), max(shares))

    def fitted_to_scene(self, fit: Fit, depths: DepthMap | None) -> Fit:
        instrument = self.instrument

        def compute() -> Fit:
            weighting, camera = self._weighting(fit), fit.camera
            blur = float(np.clip((depths and depths.plane) or 0, -_NEAR_FOCUS, _NEAR_FOCUS))
            light = self._light(self.grey, weighting)
            found = fit_to_picture(
                camera, light, weighting, blur * camera.waves_a_blur, instrument.is_raw
            )
            if found == camera:
                return fit
            if fit.is_as_drawn or not (mean := instrument.mean(self.grey)):
                return replace(fit, camera=found, is_as_drawn=False)
            return refit_white(fit, found, mean, instrument.is_raw)

        if min(self.grey.values.shape[:2]) < 3 or depths is None:
            return fit
        found = remembered(f"{fit.key} picture", [self.grey.values], compute)
        return replace(found, scene="picture", noise=self._noise(found), level=None)

    def _noise(self, fit: Fit) -> tuple[float, float]:
        return fit.noise or frame_noise(self.instrument.light(self.grey, fit), self.grey.valid)

    def _weighting(self, fit: Fit) -> Weighting:
        return weighting_of(fit, self._noise(fit))

    def _light(self, field: LightField, weighting: Weighting) -> Floats:
        if not self.instrument.is_raw:
            return field.values
        # The weighting expects the white frame's offset, so it is put back, the same everywhere.
        offset = field.offset * weighting.pattern.mean()
        light = field.values * np.float32(weighting.pattern - offset)
        return light + np.float32(offset * light.mean() / np.mean(weighting.pattern - offset))


def _say_where_the_light_is(camera: Camera, span: tuple[float, float]) -> None:
    per_blur = 1 / camera.blur_of(1.0)
    step = float(f"{0.5 * per_blur:.1g}")
    first = step * np.floor(span[0] * per_blur / step)
    last = step * np.ceil(span[1] * per_blur / step)
    message = (
        f"the light comes from depths of about {first:g} to {last:g} µm, and this is one picture "
        f"of them all. For a volume, give --depths={first:g}:{last:g}:{step:g}"
    )
    if camera.lacks_sample_index:
        message += ", which are depths in air. In a specimen they are sample_index times as large"
    note(CaptureWarning(message), stacklevel=4)
