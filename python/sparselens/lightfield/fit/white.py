"""Fit the optics that show in a white superpixel: all but the pupil's phase."""

from dataclasses import replace

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.fit.mean import MeanSuperpixel
from sparselens.optics import Camera, Fit
from sparselens.optics.camera import MOST_SPOT_CYCLES
from sparselens.optics.psf import band_whites, far_light

_SPREADS = np.array([0.03, 0.02, 0.02, 0.2, 0.3, 0.1, 0.5, 0.5])
"""How far instruments are usually from their drawings. Where the data says nothing, they stay.

These are the logs of the aperture, the distance, the wavelength and the rim's transmission; the
variance of the crosstalk, and half its difference between the two axes; and the two shifts.
"""
_REACH = np.array([0.8, 0.08, 0.08, 2.0, 4.0, 1.0, 3.0, 3.0])
_EXPLAINED, _SIGNIFICANT = 1.1, 40
"""The fall in chi-squared that a fit must bring."""
_EXPLAINED_BY_LAYERS = 7
"""A volume's mean superpixel is further from white than the spread of its superpixels suggests."""
MOST_UNEXPLAINED, _SURE = 0.3, 50
"""A misfit of this many times the variance is not the scene's."""
_INDEPENDENT = 60
"""What a model cannot explain is smooth, and counts as only this many measurements."""
_COARSE = np.outer([-1, 1], np.linspace(0.12, 0.68, 8)).ravel()
_ROUNDS, _CENTRED = 3, 0.004


def fit_white(drawn: Camera, mean: MeanSuperpixel | None, *, is_raw: bool, with_far: bool) -> Fit:
    """The drawing itself if no change explains the superpixel clearly better.

    A raw frame's pitch has been measured, and is kept. `with_far` also fits `Fit.far`.
    """
    if mean is None:
        return Fit(drawn, drawn, np.empty(0), np.empty(0), far=float(is_raw))
    problem = _Problem(drawn, mean, is_raw, with_far)
    changes: Floats = np.zeros(len(_SPREADS))
    as_drawn, residual = problem.fitted(drawn)
    count = len(residual)
    explained = _EXPLAINED if is_raw or with_far else _EXPLAINED_BY_LAYERS
    if count <= 2 * len(changes) or residual @ residual < explained * count + _SIGNIFICANT:
        return as_drawn

    # A sensor in focus is a saddle, so the search starts beside it.
    changes[[1, 4]] = -0.01, 0.02
    changes[0] = problem.coarse_aperture()
    camera, gain = changed(drawn, changes * (np.arange(len(changes)) == 0), is_raw), 0.0
    # The misfit may be the scene's own, and then one round without a clear gain shows it.
    is_doubtful = residual @ residual < 4 * explained * count and explained > _EXPLAINED
    for _ in range(_ROUNDS):
        problem.allow_for_misfit(camera)
        changes = problem.search(changes)
        # A symmetric sensor is several times quicker to model.
        changes[5:] *= np.abs(changes[5:]) > _CENTRED * (2 if is_raw else 1)
        camera = changed(drawn, changes, is_raw)
        problem.set_far(drawn)
        before = problem.fitted(drawn)[1]
        problem.set_far(camera)
        after = problem.residuals(changes)
        last, gain = gain, float(before @ before - after @ after)
        if gain < max(last, _SIGNIFICANT if is_doubtful else 1):
            break
    # A drawing that is far wrong must not pass only because no change helps.
    if gain < _SIGNIFICANT and _sure(as_drawn, residual) <= MOST_UNEXPLAINED:
        return as_drawn
    return replace(problem.fitted(camera)[0], is_as_drawn=False)


def refit_white(fit: Fit, camera: Camera, mean: MeanSuperpixel, is_raw: bool) -> Fit:
    """Fit the rest again, now that a scene has given `camera` its distance and its phase."""
    problem = _Problem(camera, mean, is_raw, True)
    problem.spreads = _SPREADS * [1, 0.01, 1, 1, 1, 0.01, 0.01, 0.01]
    problem.allow_for_misfit(camera)
    changes = problem.search(np.array([0, 0, 0, 0, 1e-3, 0, 0, 0]))
    changes[5:] = 0
    camera = changed(camera, changes, is_raw)
    problem.set_far(camera)
    return replace(problem.fitted(camera)[0], drawn=fit.drawn, is_as_drawn=False)


def sure_misfit(camera: Camera, mean: MeanSuperpixel | None, *, with_far: bool) -> float:
    """The share of this superpixel that the camera leaves, or 0 if the scene may be the cause."""
    if mean is None:
        return 0.0
    return _sure(*_Problem(camera, mean, False, with_far).fitted(camera))


def _sure(fit: Fit, residual: Floats) -> float:
    return fit.unexplained if residual @ residual > _SURE * len(residual) else 0.0


def widest_opening(camera: Camera) -> float:
    """The log of the most that the aperture may grow."""
    lens, g = camera.objective, camera.geometry()
    most = MOST_SPOT_CYCLES / (g.pitch * g.cutoff)
    return 0.8 * float(
        np.log(min(most, lens.immersion_index / lens.numerical_aperture if lens else most))
    )


class _Problem:
    """Least squares on the optics. Brightness, black level and far light are linear, and solved."""

    def __init__(self, drawn: Camera, mean: MeanSuperpixel, is_raw: bool, with_far: bool) -> None:
        self.drawn, self.mean, self.is_raw, self.with_far = drawn, mean, is_raw, with_far
        self.whiten, self.misfit = mean.whitening(), np.zeros(len(mean.values))
        self.spreads = _SPREADS
        self.set_far(drawn)

    def set_far(self, camera: Camera) -> None:
        self.far = far_light(camera) if self.with_far else np.zeros(len(self.misfit))

    def fitted(self, camera: Camera) -> tuple[Fit, Floats]:
        parts = np.array([np.ones(len(self.far)), *band_whites(camera), self.far])
        design, target = self.whiten(parts).T, self.whiten(self.mean.values)
        weights = np.linalg.lstsq(design, target)[0]
        missing = float(np.clip(-weights[-1] / (weights[1] + 1e-30), 0, 1))
        if self.with_far:
            parts[1] -= missing * parts[-1]
            design[:, 1] -= missing * design[:, -1]
        weights = np.linalg.lstsq(design[:, :-1], target)[0]
        model = weights[1:] @ parts[1:-1]
        unit = model.mean() if model.mean() > 0.02 * abs(weights[0]) else np.inf
        measured, black = self.mean.values / unit, float(weights[0] / unit)
        found = Fit(self.drawn, camera, measured, model / unit, black, round(1 - missing, 1))
        return found, design[:, :-1] @ weights - target

    def coarse_aperture(self) -> float:
        """A change too large for the search to find, which would take it for misfit; or else 0."""
        trials = _COARSE[widest_opening(self.drawn) > _COARSE]
        left = [self.fitted(self.drawn.opened(float(np.exp(k))))[0].unexplained for k in trials]
        is_far_better = min(left) < 0.5 * self.fitted(self.drawn)[0].unexplained
        return float(trials[np.argmin(left)]) if is_far_better else 0.0

    def allow_for_misfit(self, camera: Camera) -> None:
        """What this camera leaves counts as noise, where it lies. It is smooth, so counts more."""
        from scipy.ndimage import gaussian_filter

        side, variances = camera.pixels_per_lenslet, self.mean.variances
        squares = self.fitted(camera)[1] ** 2 * (variances + self.misfit) - variances
        around = gaussian_filter(squares.reshape(side, side), side / 25).ravel()
        excess = np.maximum(around, 0) + 0.3 * max(np.median(around), 0)
        self.misfit = excess * max(1, side**2 / _INDEPENDENT)
        self.whiten = self.mean.whitening(self.misfit)

    def residuals(self, changes: Floats) -> Floats:
        camera = changed(self.drawn, changes, self.is_raw)
        return np.r_[self.fitted(camera)[1], changes / self.spreads]

    def search(self, start: Floats) -> Floats:
        from scipy.optimize import approx_fprime, least_squares

        lower, upper = -_REACH, _REACH.copy()
        lower[4] = -(max(self.drawn.geometry().crosstalk) ** 2)
        upper[0] = min(upper[0], widest_opening(self.drawn))
        return least_squares(
            self.residuals,
            start,
            # The model is in float32, which the default steps would not rise above.
            lambda changes: approx_fprime(changes, self.residuals, 0.01 * _SPREADS),
            (lower, upper),
            x_scale=self.spreads,
            ftol=1e-3,
            max_nfev=10,
        ).x


def changed(camera: Camera, changes: Floats, keeps_pitch: bool) -> Camera:
    """The camera with the changes that `_SPREADS` lists."""
    aperture, distance, wavelength, rim = map(float, np.exp(changes[:4]))
    variance, difference, down, right = map(float, changes[4:])
    blurs = np.square(camera.geometry().crosstalk) + variance + [difference, -difference]
    blur_down, blur_right = map(float, np.sqrt(blurs.clip(0, 9)))
    sensor = replace(
        camera.sensor,
        distance_mm=distance * camera.distance_mm,
        crosstalk_down_pixels=blur_down,
        crosstalk_right_pixels=blur_right,
        shift_down_pixels=camera.sensor.shift_down_pixels + down,
        shift_right_pixels=camera.sensor.shift_right_pixels + right,
        superpixel_pixels=camera.pixels_per_lenslet,
    )
    result = replace(
        camera.opened(aperture),
        wavelength_nm=wavelength * camera.wavelength_nm,
        sensor=sensor,
        aberration=replace(
            camera.aberration, rim_transmission=rim * camera.aberration.rim_transmission
        ),
    )
    return result.with_pitch(camera.pitch_in_pixels) if keeps_pitch else result
