"""A volume or a cube from a frame, and when the pupil's phase must be fitted first."""

from collections.abc import Callable
from dataclasses import replace

from sparselens._arrays import Floats
from sparselens.lightfield.fit.stack import fit_to_stack, hints_at_aberration
from sparselens.lightfield.instrument import Instrument, Result, remembered
from sparselens.lightfield.rectify import LightField
from sparselens.lightfield.volume.likelihood import Views
from sparselens.optics import Camera, Fit

Solve = Callable[[Views, Camera], tuple[Floats, Floats]]
"""Gives the layers, and the views that they predict."""


def recover_stack(instrument: Instrument, field: LightField, solve: Solve, threads: int) -> Result:
    """Where the drawing explains the mean superpixel, it is tried as it is."""

    def result_of(fit: Fit) -> tuple[Result, Views, Floats]:
        views = instrument.views(field, fit)
        values, predicted = solve(views, fit.camera)
        return Result(values, fit, views.unexplained(predicted)), views, predicted

    fit = instrument.white_fit(field, with_far=False)
    if not instrument.keeps(field, fit):
        return recover_stack(replace(instrument, saved=None), field, solve, threads)
    if fit.scene == "picture":
        # That defocus was the picture's distance, from which depths are not measured.
        aberration = replace(
            fit.camera.aberration, defocus_waves=fit.drawn.aberration.defocus_waves
        )
        fit = replace(fit, camera=replace(fit.camera, aberration=aberration))
    if fit.scene in ("picture", "layers"):
        return result_of(fit)[0]
    if fit.is_as_drawn:
        result, views, predicted = result_of(fit)
        if not hints_at_aberration(views, predicted, fit.camera):
            return result
        if (fit := fitted_to_stack(instrument, field, fit, threads)).is_as_drawn:
            return result
        return result_of(fit)[0]
    return result_of(fitted_to_stack(instrument, field, fit, threads))[0]


def fitted_to_stack(instrument: Instrument, field: LightField, fit: Fit, threads: int) -> Fit:
    def compute() -> Fit:
        camera = fit_to_stack(fit.camera, instrument.views(field, fit), instrument.is_raw, threads)
        is_same = camera == fit.camera
        return replace(fit, camera=camera, is_as_drawn=fit.is_as_drawn and is_same, scene="layers")

    return remembered(f"{fit.key} layers", [field.values], compute)
