"""What a prior is trained to do. A task simulates a batch, solves it, and gives the log errors."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens.cnn.steps import LensletStep, WhiteNoiseStep, Wiener
from sparselens.cnn.unrolled import Unrolled
from sparselens.inverse.planes import channel_mixing
from sparselens.optics import Camera, Lenslets, MainLens, Objective, Response, Sensor

Task = Callable[[Unrolled, np.random.Generator], tuple[Tensor, Tensor]]
"""Returns the logs of the squared errors of the result and of the first estimate."""

_LENSLET_CROP, _LENSLET_BATCH = 160, 4
_LEVELS = np.arange(21, 79, 3)
_LEVEL_ODDS = 0.4 + np.exp(-(((_LEVELS - 51) / 14) ** 2))
_TYPICAL_CONTRAST = 0.08

_NOISE_CROP, _GREY_BATCH, _COLOUR_BATCH = 112, 8, 3
_NOISE_DECILES = np.log(np.array([1.5, 5, 8, 12, 16, 20, 24, 29, 36, 48, 90]) / 255)
_MISJUDGED = 0.02
"""The error in the noise level that the prior learns to bear."""


def assorted_responses() -> list[tuple[Response, float]]:
    """Cameras unlike each other, with their shares of the training of a prior for any camera."""
    reference = Camera.reference().response()
    others = [
        Camera(550, 20, Lenslets(100, 2.0), Sensor(4), MainLens(80, 4.2, 1500)),
        Camera(630, 32, Lenslets(150, 3.0), Sensor(3.75), MainLens(35, 1.6, 400)),
        Camera(520, 10, Lenslets(60, 0.6), Sensor(4), MainLens(25, 2.4, 600)),
        Camera(520, 16, Lenslets(125, 2.5), Sensor(6.5), objective=Objective(40, 0.95, 1.0, 200)),
    ]
    isolated = Response.from_matrix(reference.matrix)
    return [(reference, 0.68), (isolated, 0.08)] + [(camera.response(), 0.06) for camera in others]


def lenslet_task(images: Sequence[Floats], responses: Sequence[tuple[Response, float]]) -> Task:
    """Reconstruction at many noise levels. Each response comes with its share of the batches."""
    pictures = _Pictures(images)
    shares = np.array([share for _, share in responses])

    @cache
    def wiener_for(response: Response, level: int) -> Wiener:
        return Wiener(response.filters(level), max(3, _LENSLET_CROP // response.block_size))

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        response = responses[rng.choice(len(responses), p=shares / shares.sum())][0]
        level = int(rng.choice(_LEVELS, p=_LEVEL_ODDS / _LEVEL_ODDS.sum()))
        wiener = wiener_for(response, level)
        crops = pictures.crops(_LENSLET_BATCH, wiener.blocks * wiener.block_size, rng)
        # In units of contrast, which varies among the crops as among the parts of a large picture.
        contrast = wiener.components(crops)[..., 1:41].square().mean((1, 2, 3)).sqrt().nan_to_num()
        spread = _tensor(rng.lognormal(0, 0.25, _LENSLET_BATCH))
        truth = crops * (spread / ((contrast + 1e-3) * _TYPICAL_CONTRAST).sqrt()).view(-1, 1, 1, 1)
        deviation = response.system.noise_at(level + rng.uniform(-1.5, 1.5))
        shape = (_LENSLET_BATCH, wiener.directions, wiener.blocks, wiener.blocks)
        step = LensletStep(wiener, truth, _tensor(rng.normal(0, deviation, shape)))
        return _log_error(network(step), truth), _log_error(step.first, truth)

    return task


def grey_task(images: Sequence[Floats]) -> Task:
    pictures = _Pictures(images)

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        truth, noisy, weights = _with_noise(pictures.crops(_GREY_BATCH, _NOISE_CROP, rng), rng)
        result = network(WhiteNoiseStep(noisy))
        return _log_error(result, truth, weights), _log_error(noisy, truth, weights)

    return task


def colour_task(images: Sequence[Floats]) -> Task:
    """The brightness of RGB pictures, and then their two colour planes with it as the guide."""
    pictures = _Pictures(images)

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        crops = pictures.crops(_COLOUR_BATCH, _NOISE_CROP, rng)[:, rng.permutation(3)]
        truth, noisy, weights = _with_noise(
            torch.einsum("pc,ncij->npij", _tensor(channel_mixing(3)), crops), rng
        )
        brightness = network(WhiteNoiseStep(noisy[:, :1]))
        guide = brightness.detach().repeat_interleave(2, 0)
        colours = network(WhiteNoiseStep(noisy[:, 1:].flatten(0, 1)[:, None], guide))
        result = torch.cat([brightness, colours.view_as(noisy[:, 1:])], 1)
        return _log_error(result, truth, weights), _log_error(noisy, truth, weights)

    return task


class _Pictures:
    def __init__(self, images: Sequence[Floats]) -> None:
        self.pictures = [_tensor(np.atleast_3d(image)).permute(2, 0, 1)[None] for image in images]
        areas = np.array([image.size for image in images])
        self.odds = areas / areas.sum()

    def crops(self, count: int, size: int, rng: np.random.Generator) -> Tensor:
        """Random crops, zoomed, turned, mirrored and now and then negated."""
        chosen = rng.choice(len(self.pictures), count, p=self.odds)
        return torch.cat([_crop(self.pictures[index], size, rng) for index in chosen])


def _crop(picture: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    zoom = 1.0 if rng.random() < 0.5 else rng.uniform(0.75, 1.6)
    side = min(round(size / zoom), *picture.shape[2:])
    top, left = (rng.integers(extent - side + 1) for extent in picture.shape[2:])
    crop = picture[..., top : top + side, left : left + side]
    if side != size:
        crop = functional.interpolate(crop, (size, size), mode="bicubic", antialias=side > size)
    crop = crop.rot90(int(rng.integers(4)), (2, 3))
    return (crop.flip(2) if rng.random() < 0.5 else crop) * float(rng.choice([1, 1, 1, -1]))


def _with_noise(crops: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """The crops in units of each one's noise, without it and with it, and their weights."""
    count = len(crops)
    deciles = 10 * (np.arange(count) + rng.random(count)) / count
    sigma = _tensor(np.exp(np.interp(deciles, np.arange(11), _NOISE_DECILES))).view(-1, 1, 1, 1)
    actual = _tensor(rng.lognormal(0, _MISJUDGED, sigma.shape))
    truth = crops / sigma
    noisy = truth + actual * _tensor(rng.standard_normal(truth.shape, np.float32))
    # Less is left of stronger noise, so these weights make a decibel worth the same at any level.
    return truth, noisy, (sigma + 0.02) ** 0.9


def _log_error(estimate: Tensor, truth: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    return torch.log(torch.mean(weights * (estimate - truth) ** 2) + 1e-8)


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
