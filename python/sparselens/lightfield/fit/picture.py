"""Fit the pupil's phase to a flat scene: the right optics make its frame the likeliest."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from sparselens._arrays import Floats
from sparselens._cache import cached
from sparselens.lightfield.fit.search import Search, fit_to_scene, mirrored, moved
from sparselens.lightfield.flat.likelihood import (
    WindowModel,
    fields_of_blocks,
    strong_directions,
    windows_of,
)
from sparselens.lightfield.flat.weights import Weighting
from sparselens.lightfield.focus import busiest_part
from sparselens.optics import Camera
from sparselens.optics.diffraction import all_blocks, distinct_blocks
from sparselens.optics.psf import resolving_samples

_SEARCH = Search(0.05, 0.1, 0.015, most_trials=34, precision=0.01, pulls=(0.0002,) * 3)
_SIDE, _DIRECTIONS = 24, 110
_TEST_SIDE, _TEST_DIRECTIONS, _CLEAR = 12, 60, 0.015
_NEARBY = ((0.04, 0), (-0.04, 0), (0, 0.15), (0, -0.15))
"""Changes of defocus and of spherical aberration, in waves."""


def fit_to_picture(
    camera: Camera, superpixels: Floats, weighting: Weighting, defocus: float, is_raw: bool
) -> Camera:
    """`defocus` is a first guess of what to add to the camera's, in waves."""
    samples = resolving_samples(camera)

    part = superpixels[busiest_part(superpixels.sum(axis=2), _SIDE)]
    count = min(_DIRECTIONS, part.shape[2] - 1, samples**2)
    basis = weighting.before(strong_directions(weighting.of_blocks(_blocks_of(camera)), count))
    windows = windows_of(part, weighting.pattern, basis)

    def cost(trial: Camera) -> float:
        model = WindowModel.of(fields_of_blocks(_blocks_of(trial), basis), samples)
        return float(np.exp(2 * model.surprise(windows).mean()))

    guess = moved(camera, defocus, 0, 0, is_raw)
    return fit_to_scene(camera, cost, _SEARCH, is_raw, [guess, mirrored(guess, is_raw)])


def has_right_phase(camera: Camera, superpixels: Floats) -> bool:
    """A quick test: no small change of the pupil's phase makes the frame clearly likelier."""
    if min(superpixels.shape[:2]) < 3:
        return True
    basis, white, models = _nearby_models(camera)
    windows = windows_of(
        superpixels[busiest_part(superpixels.sum(axis=2), _TEST_SIDE)], white, basis
    )
    own, *others = (model.surprise(windows).mean() for model in models)
    return bool(own - min(others) < _CLEAR)


@lru_cache(maxsize=2)
def _nearby_models(camera: Camera) -> tuple[Floats, Floats, list[WindowModel]]:
    def compute() -> dict[str, Floats]:
        blocks = _blocks_of(camera)
        basis = strong_directions(blocks, min(_TEST_DIRECTIONS, *blocks.shape[2:]))
        trials = [_blocks_of(moved(camera, a, b, 0, False)) for a, b in _NEARBY]
        models = [
            WindowModel.of(fields_of_blocks(x, basis), resolving_samples(camera))
            for x in [blocks, *trials]
        ]
        parts = {name: np.array([vars(one)[name] for one in models]) for name in vars(models[0])}
        return parts | {"basis": basis, "white": blocks.sum(axis=(0, 1, 3))}

    stored = cached(f"{camera} nearby", ("basis", "white", "directions", "variances"), compute)
    models = [
        WindowModel(*one) for one in zip(stored["directions"], stored["variances"], strict=True)
    ]
    return stored["basis"], stored["white"], models


def _blocks_of(camera: Camera) -> Floats:
    """With only as many samples as the optics resolve."""
    geometry = replace(camera.geometry(), samples=resolving_samples(camera))
    return all_blocks(distinct_blocks(geometry, camera.spot))
