"""A volume from the views of one frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.denoisers import PlaneDenoiser
from sparselens.inverse.tiles import Progress
from sparselens.lightfield.volume import prior
from sparselens.lightfield.volume.likelihood import Likelihood, Misfit, Views
from sparselens.lightfield.volume.operator import as_picture, as_planes, samples_of
from sparselens.lightfield.volume.solver import OrderedSubsets
from sparselens.lightfield.volume.system import (
    SAMPLES,
    LayeredSystem,
    Layout,
    layers_beyond,
    resampled,
)
from sparselens.optics import Camera
from sparselens.optics.psf import Layer

_RICHARDSON_LUCY_PASSES = 30
_ROUND = 3
"""The denoiser follows every third pass."""
_FIRST_PASSES, _FEWEST_PASSES, _MOST_PASSES, _SETTLED = 4, 9, 21, 0.02
_COARSE_PASSES, _FINE_PASSES, _FINE_SAMPLES = 12, 6, 6
"""A finer grid comes last: depth takes many passes to settle, and coarse ones are quick."""
_ROUGH, _FINE_NOISE, _FINE_DISTRUST = 0.04, 0.3, 0.5
"""A volume needs this roughness for it, and under this noise and distrust."""
_EMPTY, _SAVED_PASSES = 0.04, 6
"""Layers beyond the volume go if they hold under this share of its light. That pays for passes."""
_BLUR_STEP, _LEAST_KEPT = 0.7, 0.5


def recover_volume(
    views: Views,
    camera: Camera,
    layers: Sequence[Layer],
    denoiser: PlaneDenoiser | None,
    passes: int | None,
    threads: int,
    progress: Progress | None = None,
    *,
    is_rough: bool = False,
) -> tuple[Floats, Floats]:
    """The volume, and the views that it predicts.

    Without a denoiser, it is by Richardson and Lucy's method. Without `passes`, it stops by itself.
    A rough volume takes all the light into these layers, through a response that is quick to make.
    """
    samples, count = min(SAMPLES, camera.samples_per_lenslet), len(layers)
    beyond = layers_beyond(camera, layers) if denoiser and not is_rough else {}
    layout = Layout(
        camera,
        (*layers, *beyond),
        (*[samples] * count, *beyond.values()),
        views.count,
        views.stride if denoiser else 1,
        is_rough,
    )
    system, likelihood = LayeredSystem(layout, views.grid, threads), Likelihood(views)
    solver = OrderedSubsets(
        likelihood, system.subsets, system.even(likelihood.brightness), momentum=bool(denoiser)
    )
    if denoiser:
        system, solver = _with_prior(system, solver, count, denoiser, passes, progress)
    else:
        for done in range(total := passes or _RICHARDSON_LUCY_PASSES):
            solver.run_pass()
            if progress:
                progress(done + 1, total)

    planes = system.layers(solver.planes)
    values = np.empty((count, *(n * camera.samples_per_lenslet for n in views.grid)), np.float32)
    for picture, layer in zip(values, planes, strict=False):
        np.multiply(system.picture(layer), views.unit, out=picture)
    return values, likelihood.predicted


def recover_projection(
    views: Views, camera: Camera, span: tuple[float, float], denoiser: PlaneDenoiser, threads: int
) -> tuple[Floats, float]:
    """The sum of a transparent scene's layers over these blurs, and the share left unexplained."""
    steps = np.arange(np.floor(span[0] / _BLUR_STEP), np.ceil(span[1] / _BLUR_STEP) + 1)
    layers = [Layer(z) for z in map(camera.depth_of, _BLUR_STEP * steps) if z is not None]
    volume, predicted = recover_volume(
        views, camera, layers or [Layer()], denoiser, _FEWEST_PASSES, threads, is_rough=True
    )
    picture = volume.sum(axis=0)
    # A picture keeps the haze: it has the brightness of the frame.
    light = views.values.sum(axis=0).mean() * views.unit / views.white.sum()
    return picture + max(
        light / camera.samples_per_lenslet**2 - picture.mean(), 0
    ), views.unexplained(predicted)


def _with_prior(
    system: LayeredSystem,
    solver: OrderedSubsets,
    count: int,
    denoiser: PlaneDenoiser,
    passes: int | None,
    progress: Progress | None,
) -> tuple[LayeredSystem, OrderedSubsets]:
    """Passes go on until the volume settles, or until more would only fit the model's error."""
    camera, likelihood = system.layout.camera, solver.likelihood
    blurs = np.array([camera.blur_of(layer.depth) for layer in system.layout.layers[:count]])
    is_as_drawn = likelihood.views.is_as_drawn
    most, coarse, least, earlier = _MOST_PASSES, _COARSE_PASSES, None, None
    while True:
        solver.run_pass()
        done, least = solver.passes, likelihood.misfit(least)
        # Until then, what is left shows only that the solver is far from its answer.
        misfit = least if done > _FIRST_PASSES else replace(least, shared=0.0)
        layers = system.layers(solver.planes)[:count]
        roughness = prior.regularise(layers, blurs, system.grid, misfit, is_as_drawn)
        is_last = done == passes
        if done % _ROUND == 0 or is_last:
            prior.denoise(layers, denoiser, misfit, done)
            if passes is None and done >= _FEWEST_PASSES:
                allowed = most - misfit.distrust * (most - _FEWEST_PASSES)
                is_last = done + 1 >= allowed or _has_settled(solver.planes, earlier)
            earlier = solver.planes.copy()

        layout = system.layout
        if passes is None:
            is_due = is_last or done == coarse
        else:
            is_due = done == coarse <= passes - _FINE_PASSES
        finer = min(_FINE_SAMPLES, camera.samples_per_lenslet)
        if is_due and finer > layout.samples[0] and _supports_finer(roughness, misfit, is_as_drawn):
            layout = replace(layout, samples=(*[finer] * count, *layout.samples[count:]))
            passes, is_last = passes or done + _FINE_PASSES, False
        if progress:
            progress(done, done if is_last else passes or most)
        if is_last:
            return system, solver

        if done in (_ROUND, 2 * _ROUND) and _is_empty_beyond(system, solver, count):
            layout = replace(layout, layers=layout.layers[:count], samples=layout.samples[:count])
            most, coarse = most + _SAVED_PASSES, coarse + _ROUND
        if layout != system.layout:
            (system, solver), earlier = _laid_out(system, solver, layout), None


def _supports_finer(roughness: float, misfit: Misfit, is_as_drawn: bool) -> bool:
    """Under fitted optics, only detail as fine as beads gains more than the passes cost."""
    is_rough = roughness > _ROUGH * (1 if is_as_drawn else 2.5)
    return is_rough and misfit.total < _FINE_NOISE and misfit.distrust < _FINE_DISTRUST


def _has_settled(planes: Floats, earlier: Floats | None) -> bool:
    if earlier is None:
        return False
    return bool(np.linalg.norm(planes - earlier) <= _SETTLED * np.linalg.norm(planes))


def _is_empty_beyond(system: LayeredSystem, solver: OrderedSubsets, count: int) -> bool:
    """Optics that had to be fitted keep those layers, which also take up some of their error."""
    rows, columns = system.grid
    light = [layer[:, :rows, :columns].mean() for layer in system.layers(solver.planes)]
    is_as_drawn = solver.likelihood.views.is_as_drawn
    return is_as_drawn and len(light) > count and sum(light[count:]) < _EMPTY * sum(light)


def _laid_out(
    system: LayeredSystem, solver: OrderedSubsets, layout: Layout
) -> tuple[LayeredSystem, OrderedSubsets]:
    """The same problem and estimate, without its last layers or with more samples."""
    new = LayeredSystem(layout, system.grid, system.threads)
    # The margins wrap around, so a narrower one loses its middle.
    rows, columns = (
        np.r_[: (n + size) // 2, (n + size) // 2 - size : 0]
        for n, size in zip(system.grid, new.shape[1:], strict=True)
    )

    def moved(planes: Floats) -> Floats:
        layers = []
        for layer, samples in zip(system.layers(planes), layout.samples, strict=False):
            coarse = as_picture(layer[:, rows[:, None], columns])
            sharp, soft = (
                resampled(coarse, samples, samples_of(layer), way)
                for way in ("LANCZOS", "BILINEAR")
            )
            # The sharp one alone would undershoot to zeros, which the solver cannot leave.
            layers.append(as_planes(np.maximum(sharp, _LEAST_KEPT * soft), samples))
        return np.concatenate(layers)

    return new, solver.carried_to(new.subsets, moved)
