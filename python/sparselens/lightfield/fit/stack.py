"""Fit the pupil's phase to a volume or a cube: the right optics leave the least unexplained."""

from dataclasses import replace

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.fit.search import Search, fit_to_scene, moved
from sparselens.lightfield.focus import blur_range, busiest_part, light_range, pupil_places
from sparselens.lightfield.volume.likelihood import Likelihood, Misfit, Views
from sparselens.lightfield.volume.system import Layout, LightFieldSystem, layers_of
from sparselens.optics import Camera
from sparselens.optics.psf import Layer

_FOR_VOLUMES = Search(0, 0.5, 0.025, most_trials=10, precision=0.1, pulls=(0, 0.003, 0.003))
"""A volume cannot show defocus, which only moves it in depth."""
_FOR_CUBES = Search(0.15, 0.15, 0.02, most_trials=14, precision=0.1, pulls=(0.002, 0.002, 0.015))
_SIDE, _VOLUME_TRIAL, _CUBE_TRIAL = 24, (3, 7), (4, 30)
"""Samples and passes. A cube that is far from solved would favour some defocus."""
_BLUR_STEP, _MOST_LAYERS = 0.4, 16
_HINT = 0.01


def fit_to_stack(camera: Camera, views: Views, is_raw: bool, threads: int) -> Camera:
    """Each trial solves the busiest part of the frame roughly, with no prior."""
    views = views.within(busiest_part(views.values.sum(axis=0), _SIDE))
    if camera.filters:
        blurs = None
    elif blur_range(views, camera) and (span := light_range(views, camera)):
        count = min(round(np.ptp(span) / _BLUR_STEP) + 3, _MOST_LAYERS)
        blurs = np.linspace(span[0] - _BLUR_STEP, span[1] + _BLUR_STEP, count)
    else:
        return camera

    samples, passes = _CUBE_TRIAL if camera.filters else _VOLUME_TRIAL
    misfits: dict[Camera, Misfit] = {}

    def cost(trial: Camera) -> float:
        if blurs is None:
            layers = layers_of(trial, None)
        else:
            # The same blurs in each trial, so that none gains by where its layers happen to lie.
            layers = tuple(Layer(z) for z in map(trial.depth_of, blurs) if z is not None)
        each = (samples,) * len(layers)
        layout = Layout(trial, layers, each, views.count, views.stride, is_rough=True)
        system = LightFieldSystem(layout, views.grid, threads)
        likelihood = Likelihood(replace(views, is_as_drawn=False))
        solver = likelihood.solver(system.subsets, len(layers))
        for _ in range(passes):
            solver.run_pass()
        misfits[trial] = likelihood.misfit()
        return misfits[trial].total

    found = fit_to_scene(camera, cost, _FOR_CUBES if camera.filters else _FOR_VOLUMES, is_raw)
    if found == camera:
        return camera
    # The distance sets the scale of depth, and must not bend to errors that the model lacks.
    back = misfits[found].distrust * np.log(camera.distance_mm / found.distance_mm)
    return moved(found, 0, 0, back, is_raw)


def hints_at_aberration(views: Views, expected: Floats, camera: Camera) -> bool:
    """Whether the views lie beside where they were expected, as an aberration would move them."""
    if min(views.grid) < 3:
        return False
    weights = views.valid / np.sqrt(np.maximum(expected, 0) + 1)
    errors = (views.values - expected) * weights
    places = pupil_places(camera, views.count)
    down, across = np.gradient(expected, axis=(1, 2))
    outward = (places[:, :1, None] * down + places[:, 1:, None] * across) * weights
    along, sizes = (np.einsum("vij,vij->v", outward, x) for x in (errors, outward))
    squares = np.sum(places**2, axis=1)
    shapes = [squares - 2 / 3, *([squares * 0 + 1] if camera.filters else [])]
    shares = [(along @ s) ** 2 / (sizes @ s**2 * np.vdot(errors, errors) + 1e-30) for s in shapes]
    return bool(max(shares) > _HINT)
