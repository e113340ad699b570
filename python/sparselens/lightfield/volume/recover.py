"""A volume from the views of one frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparselens._arrays import Floats
from sparselens._notes import Progress
from sparselens.inverse.protocols import Prior
from sparselens.lightfield.volume.likelihood import Likelihood, Misfit, Views
from sparselens.lightfield.volume.operator import as_picture, as_planes, samples_of
from sparselens.lightfield.volume.prior import denoise_layers, regularise
from sparselens.lightfield.volume.system import (
    SAMPLES,
    Layout,
    LightFieldSystem,
    layers_beyond,
    resampled,
)
from sparselens.optics import Camera
from sparselens.optics.psf import Layer

_RICHARDSON_LUCY_PASSES = 30
_ROUND = 3
"""The prior denoises after every third pass."""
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
    prior: Prior | None,
    passes: int | None,
    threads: int,
    progress: Progress | None = None,
    *,
    is_rough: bool = False,
) -> tuple[Floats, Floats]:
    """The volume, and the views that it predicts.

    Without a prior, it is by Richardson and Lucy's method. Without `passes`, it stops by itself.
    A rough volume takes all the light into these layers, through a response that is quick to make.
    """
    samples, count = min(SAMPLES, camera.samples_per_lenslet), len(layers)
    beyond = layers_beyond(camera, layers) if prior and not is_rough else {}
    layout = Layout(
        camera,
        (*layers, *beyond),
        (*[samples] * count, *beyond.values()),
        views.count,
        views.stride if prior else 1,
        is_rough,
    )
    volume = _Volume(layout, views, count, threads, momentum=prior is not None)
    if prior:
        volume.solve(prior, passes, progress)
    else:
        for done in range(total := passes or _RICHARDSON_LUCY_PASSES):
            volume.solver.run_pass()
            if progress:
                progress(done + 1, total)

    values = np.empty((count, *(n * camera.samples_per_lenslet for n in views.grid)), np.float32)
    for picture, layer in zip(values, volume.layers, strict=False):
        np.multiply(volume.system.picture(layer), views.unit, out=picture)
    return values, volume.likelihood.predicted


def recover_projection(
    views: Views, camera: Camera, span: tuple[float, float], prior: Prior, threads: int
) -> tuple[Floats, float]:
    """The sum of a transparent scene's layers over these blurs, and the share left unexplained."""
    steps = np.arange(np.floor(span[0] / _BLUR_STEP), np.ceil(span[1] / _BLUR_STEP) + 1)
    layers = [Layer(z) for z in map(camera.depth_of, _BLUR_STEP * steps) if z is not None]
    volume, predicted = recover_volume(
        views, camera, layers or [Layer()], prior, _FEWEST_PASSES, threads, is_rough=True
    )
    picture = volume.sum(axis=0)
    # A picture keeps the haze: it has the brightness of the frame.
    light = views.values.sum(axis=0).mean() * views.unit / views.white.sum()
    haze = max(light / camera.samples_per_lenslet**2 - picture.mean(), 0)
    return picture + haze, views.unexplained(predicted)


class _Volume:
    """A solve in progress. Its first `count` layers are the volume; any others lie beyond it."""

    def __init__(
        self, layout: Layout, views: Views, count: int, threads: int, momentum: bool
    ) -> None:
        self.system, self.count = LightFieldSystem(layout, views.grid, threads), count
        self.likelihood, self.is_as_drawn = Likelihood(views), views.is_as_drawn
        self.solver = self.likelihood.solver(self.system.subsets, len(layout.layers), momentum)

    @property
    def layers(self) -> list[Floats]:
        return self.system.layers(self.solver.estimate)

    def solve(self, prior: Prior, passes: int | None, progress: Progress | None) -> None:
        """Passes go on until the volume settles, or until more would only fit the model's error."""
        solver, count, layout = self.solver, self.count, self.system.layout
        blurs = np.array([layout.camera.blur_of(layer.depth) for layer in layout.layers[:count]])
        most, coarse, least, earlier = _MOST_PASSES, _COARSE_PASSES, None, None
        while True:
            solver.run_pass()
            done, least = solver.passes, self.likelihood.misfit(least)
            # Until then, what is left shows only that the solver is far from its answer.
            misfit = least if done > _FIRST_PASSES else replace(least, shared=0.0)
            layers, is_last = self.layers[:count], done == passes
            roughness = regularise(layers, blurs, self.system.grid, misfit, self.is_as_drawn)
            if done % _ROUND == 0 or is_last:
                denoise_layers(layers, prior, misfit, done)
                if passes is None and done >= _FEWEST_PASSES:
                    allowed = most - misfit.distrust * (most - _FEWEST_PASSES)
                    is_last = done + 1 >= allowed or _has_settled(solver.estimate, earlier)
                earlier = solver.estimate.copy()

            is_due = (
                (done == coarse <= passes - _FINE_PASSES) if passes else (is_last or done == coarse)
            )
            if is_due and (finer := self._finer(roughness, misfit)):
                layout, passes, is_last = finer, passes or done + _FINE_PASSES, False
            if progress:
                progress(done, done if is_last else passes or most)
            if is_last:
                return
            if done in (_ROUND, 2 * _ROUND) and self._is_empty_beyond():
                layout = replace(
                    layout, layers=layout.layers[:count], samples=layout.samples[:count]
                )
                most, coarse = most + _SAVED_PASSES, coarse + _ROUND
            if layout != self.system.layout:
                self._lay_out(layout)
                earlier = None

    def _finer(self, roughness: float, misfit: Misfit) -> Layout | None:
        """Under fitted optics, only detail as fine as beads gains more than the passes cost."""
        layout, is_rough = self.system.layout, roughness > _ROUGH * (1 if self.is_as_drawn else 2.5)
        is_quiet = misfit.total < _FINE_NOISE and misfit.distrust < _FINE_DISTRUST
        samples = min(_FINE_SAMPLES, layout.camera.samples_per_lenslet)
        if not (is_rough and is_quiet and samples > layout.samples[0]):
            return None
        return replace(layout, samples=(*[samples] * self.count, *layout.samples[self.count :]))

    def _is_empty_beyond(self) -> bool:
        """Optics that were fitted keep those layers, which also take up some of their error."""
        light = [layer[self.solver.inside].mean() for layer in self.layers]
        beyond = light[self.count :]
        return self.is_as_drawn and bool(beyond) and sum(beyond) < _EMPTY * sum(light)

    def _lay_out(self, layout: Layout) -> None:
        """The same problem and estimate, without its last layers or with more samples."""
        old = self.system
        self.system = LightFieldSystem(layout, old.grid, old.threads)
        # The margins wrap around, so a narrower one loses its middle.
        rows, columns = (
            np.r_[: (n + size) // 2, (n + size) // 2 - size : 0]
            for n, size in zip(old.grid, self.system.shape[1:], strict=True)
        )

        def moved(planes: Floats) -> Floats:
            layers = []
            for layer, samples in zip(old.layers(planes), layout.samples, strict=False):
                coarse, had = as_picture(layer[:, rows[:, None], columns]), samples_of(layer)
                sharp, soft = (resampled(coarse, samples, had, k) for k in ("LANCZOS", "BILINEAR"))
                # The sharp one alone would undershoot to zeros, which the solver cannot leave.
                layers.append(as_planes(np.maximum(sharp, _LEAST_KEPT * soft), samples))
            return np.concatenate(layers)

        self.solver.carry_to(self.system.subsets, moved)


def _has_settled(planes: Floats, earlier: Floats | None) -> bool:
    if earlier is None:
        return False
    return bool(np.linalg.norm(planes - earlier) <= _SETTLED * np.linalg.norm(planes))
