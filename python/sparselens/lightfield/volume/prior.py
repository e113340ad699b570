"""What is expected of a specimen. It is applied between the solver's passes, as the noise asks.

The constants were chosen on simulated specimens. Those for a model that does not fit were chosen
by eye, as the least that leaves no pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import Prior
from sparselens.lightfield.volume.likelihood import Misfit
from sparselens.lightfield.volume.operator import Shape, as_picture, as_planes, samples_of
from sparselens.lightfield.volume.system import mean_step

_TYPICAL_NOISE, _TYPICAL_ROUGHNESS = 0.01, 0.03
_SMOOTHING, _SMOOTHING_WIDTH = (0.015, 0.07), 0.6
"""For a model that fits, and for one that does not."""
_FOCAL_SMOOTHING, _FOCAL_BLUR = 0.1, 0.4
"""At the focus, the small errors of fitted optics would split a nucleus into dots."""
_DENOISING, _DENOISED_SHARE = 0.2, 0.9
_FEW_PHOTONS = 0.2
"""From this noise on, a frame that fits its model gains from denoising half as strong again."""
_NEAR_FOCUS, _LATTICE_WIDTH = 1.5, 2.0
"""In lenslets of blur, and in lenslets."""
_CLOSE_PULL, _CLOSE = 0.05, 0.3
"""Layers within this blur of each other share smooth light, whose depth the views hardly show."""
_DEPTH_PULL, _BY_CHANCE = 0.1, 4


@dataclass(frozen=True)
class OnPlanes(Prior):
    """A prior for pictures, applied to a layer that is stored as planes."""

    prior: Prior

    def denoise(self, image: Floats, sigma: Floats | float, turns: Sequence[int]) -> Floats:
        return as_planes(self.prior.denoise(as_picture(image), sigma, turns), samples_of(image))


def regularise(
    layers: Sequence[Floats], blurs: Floats, grid: Shape, misfit: Misfit, is_as_drawn: bool
) -> float:
    """Change the layers' planes in place, and return their roughness: the share of fine detail."""
    for layer, blur in zip(layers, blurs, strict=True):
        if abs(blur) < _NEAR_FOCUS and misfit.distrust > 0.1:
            remove_local_lattice(layer, misfit.distrust)
        remove_lattice(layer, grid, 1 + _BY_CHANCE * (1 - misfit.distrust))

    changes = [_smoothed(layer, _SMOOTHING_WIDTH) - layer for layer in layers]
    roughness = sum(np.vdot(x, x) for x in changes) / (sum(np.vdot(x, x) for x in layers) + 1e-30)
    doubt = misfit.noise / _TYPICAL_NOISE * _TYPICAL_ROUGHNESS / (roughness + 1e-9)
    share = np.interp(misfit.distrust, [0, 1], _SMOOTHING) * doubt**0.25
    for layer, change, blur in zip(layers, changes, blurs, strict=True):
        near = 0 if is_as_drawn else _FOCAL_SMOOTHING * np.exp(-((blur / _FOCAL_BLUR) ** 2))
        layer += np.float32(min(max(share, near), 0.6)) * change
    pull = (
        _CLOSE_PULL / max(mean_step(blurs) / _CLOSE, 1) ** 2 * (1 - roughness / _TYPICAL_ROUGHNESS)
    )
    pull = max(pull, _DEPTH_PULL * misfit.distrust**2)
    if pull > 0.002:
        _pull_between_depths([layers[k] for k in np.argsort(blurs)], pull)
    return float(roughness)


def denoise_layers(layers: Sequence[Floats], prior: Prior, misfit: Misfit, turn: int) -> None:
    """In place. The square root makes the errors of bright and of dim parts more alike."""
    size = float(np.mean([layer.mean() for layer in layers])) ** 0.5
    level = _DENOISING * size * (misfit.noise / _TYPICAL_NOISE) ** 0.25
    level *= 1 + 0.5 * min(misfit.total / _FEW_PHOTONS, 1) * (1 - misfit.distrust)
    for number, layer in enumerate(layers):
        roots = OnPlanes(prior).denoise(np.sqrt(layer), level, [turn + number])
        clean = np.square(np.maximum(roots, 0))
        light = layer.sum()
        layer += np.float32(_DENOISED_SHARE) * (np.minimum(clean, 2 * layer) - layer)
        # Smoothing a root loses light, and scientists measure it.
        layer *= light / (layer.sum() + np.float32(1e-30))


def _smoothed(planes: Floats, width: float) -> Floats:
    return as_planes(_blurred(as_picture(planes), width), samples_of(planes))


def _blurred(values: Floats, width: float) -> Floats:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(values, width, axes=(-2, -1), mode="wrap")


def remove_lattice(planes: Floats, grid: Shape, margin: float = 1.0) -> None:
    """A specimen does not know where the lenslets are, so its mean lenslet is flat but for chance.

    Only what exceeds `margin` times chance goes, which leaves a layer with a few beads as it is.
    """
    inside = planes[:, : grid[0], : grid[1]]
    means = inside.mean(axis=(1, 2)) + np.float32(1e-30)
    chance = np.sum(np.square(inside - inside.mean(axis=0))) / inside[0].size ** 2
    excess = 1 - margin * chance / (np.sum(np.square(means - means.mean())) + 1e-30)
    if excess > 0:
        planes *= ((means.mean() / means).clip(0.3, 3) ** excess)[:, None, None]


def remove_local_lattice(planes: Floats, share: float) -> None:
    """The same in each neighbourhood. An error that neighbouring lenslets share asks for one."""

    def around(values: Floats, width: float = _LATTICE_WIDTH) -> Floats:
        return _blurred(values, width) + np.float32(1e-20)

    local = around(planes)
    flat = _smoothed(local, 0.6 * samples_of(planes))
    detail = np.mean(np.square(planes - planes.mean(axis=0)), axis=0)
    chance = around(detail, _LATTICE_WIDTH / 2**0.5) / np.float32(4 * np.pi * _LATTICE_WIDTH**2)
    chance *= 1 - 0.9 * share**4
    excess = 1 - chance / (np.mean(np.square(local - flat), axis=0) + np.float32(1e-30))
    planes *= (flat / local).clip(0.3, 3) ** (share * excess.clip(0))


def _pull_between_depths(layers: Sequence[Floats], share: float) -> None:
    """Each layer moves toward its neighbours, so that none takes up the model's error alone."""
    before = layers[0].copy()
    for layer, after in pairwise(layers[1:]):
        wanted = np.minimum((before + after) / 2, 2 * layer)
        before = layer.copy()
        layer += np.float32(share) * (wanted - layer)
