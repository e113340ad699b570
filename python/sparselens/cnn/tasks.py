"""What a prior is trained to do. A task simulates a batch, solves it, and gives the log errors."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens.cnn.unrolled import Unrolled
from sparselens.imageops.colour import channel_mixing
from sparselens.inverse.priors.network import GREY, GUIDE_WINDOW, GUIDED, PULL

Task = Callable[[Unrolled, np.random.Generator], tuple[Tensor, Tensor]]
"""Returns the logs of the squared errors of the result and of the first estimate."""

_NOISE_CROP, _GREY_BATCH, _COLOUR_BATCH = 112, 8, 3
_NOISE_DECILES = np.log(np.array([1.5, 5, 8, 12, 16, 20, 24, 29, 36, 48, 90]) / 255)
_MISJUDGED = 0.02
"""The error in the noise level that the prior learns to bear."""


def grey_task(images: Sequence[Floats]) -> Task:
    pictures = RandomCrops(images)

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        truth, noisy, weights = _with_noise(pictures.crops(_GREY_BATCH, _NOISE_CROP, rng), rng)
        result = network(WhiteNoiseStep(noisy))
        return log_error(result, truth, weights), log_error(noisy, truth, weights)

    return task


def colour_task(images: Sequence[Floats]) -> Task:
    """The brightness of RGB pictures, and then their two colour planes with it as the guide."""
    pictures = RandomCrops(images)

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        crops = pictures.crops(_COLOUR_BATCH, _NOISE_CROP, rng)[:, rng.permutation(3)]
        truth, noisy, weights = _with_noise(
            torch.einsum("pc,ncij->npij", as_tensor(channel_mixing(3)), crops), rng
        )
        brightness = network(WhiteNoiseStep(noisy[:, :1]))
        guide = brightness.detach().repeat_interleave(2, 0)
        colours = network(WhiteNoiseStep(noisy[:, 1:].flatten(0, 1)[:, None], guide))
        result = torch.cat([brightness, colours.view_as(noisy[:, 1:])], 1)
        return log_error(result, truth, weights), log_error(noisy, truth, weights)

    return task


class RandomCrops:
    def __init__(self, images: Sequence[Floats]) -> None:
        self.pictures = [as_tensor(np.atleast_3d(image)).permute(2, 0, 1)[None] for image in images]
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
    sigma = as_tensor(np.exp(np.interp(deciles, np.arange(11), _NOISE_DECILES))).view(-1, 1, 1, 1)
    actual = as_tensor(rng.lognormal(0, _MISJUDGED, sigma.shape))
    truth = crops / sigma
    noisy = truth + actual * as_tensor(rng.standard_normal(truth.shape, np.float32))
    # Less is left of stronger noise, so these weights make a decibel worth the same at any level.
    return truth, noisy, (sigma + 0.02) ** 0.9


def log_error(estimate: Tensor, truth: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    return torch.log(torch.mean(weights * (estimate - truth) ** 2) + 1e-8)


def as_tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


class WhiteNoiseStep:
    def __init__(self, noisy: Tensor, guide: Tensor | None = None) -> None:
        self.first = noisy
        if guide is None:
            self.head, self.hint = GREY, torch.zeros_like(noisy)
        else:
            padded = functional.pad(guide, [GUIDE_WINDOW // 2] * 4, mode="replicate")
            rows = functional.avg_pool2d(padded, (GUIDE_WINDOW, 1), 1)
            self.head = GUIDED
            self.hint = guide - functional.avg_pool2d(rows, (1, GUIDE_WINDOW), 1)

    def correction(self, estimate: Tensor) -> Tensor:
        return PULL * (self.first - estimate)
