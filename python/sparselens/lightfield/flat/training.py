"""Reconstruction as a task for training the prior. It needs PyTorch."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens.cnn.tasks import RandomCrops, Task, as_tensor, log_error
from sparselens.cnn.unrolled import Unrolled
from sparselens.inverse.priors.network import LENSLET
from sparselens.lightfield.flat.filters import WienerFilters, filters_of
from sparselens.lightfield.flat.system import system_of
from sparselens.optics import Camera, Lenslets, MainLens, Objective, Response, Sensor

_LENSLET_CROP, _LENSLET_BATCH = 160, 4
_LEVELS = np.arange(21, 79, 3)
_LEVEL_ODDS = 0.4 + np.exp(-(((_LEVELS - 51) / 14) ** 2))
_TYPICAL_CONTRAST = 0.08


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
    pictures = RandomCrops(images)
    shares = np.array([share for _, share in responses])

    @cache
    def wiener_for(response: Response, level: int) -> Wiener:
        return Wiener(filters_of(response, level), max(3, _LENSLET_CROP // response.block_size))

    def task(network: Unrolled, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        response = responses[rng.choice(len(responses), p=shares / shares.sum())][0]
        level = int(rng.choice(_LEVELS, p=_LEVEL_ODDS / _LEVEL_ODDS.sum()))
        wiener = wiener_for(response, level)
        crops = pictures.crops(_LENSLET_BATCH, wiener.blocks * wiener.block_size, rng)
        # In units of contrast, which varies among the crops as among the parts of a large picture.
        contrast = wiener.components(crops)[..., 1:41].square().mean((1, 2, 3)).sqrt().nan_to_num()
        spread = as_tensor(rng.lognormal(0, 0.25, _LENSLET_BATCH))
        truth = crops * (spread / ((contrast + 1e-3) * _TYPICAL_CONTRAST).sqrt()).view(-1, 1, 1, 1)
        deviation = system_of(response).noise_at(level + rng.uniform(-1.5, 1.5))
        shape = (_LENSLET_BATCH, wiener.directions, wiener.blocks, wiener.blocks)
        step = LensletStep(wiener, truth, as_tensor(rng.normal(0, deviation, shape)))
        return log_error(network(step), truth), log_error(step.first, truth)

    return task


class LensletStep:
    head = LENSLET

    def __init__(self, wiener: "Wiener", truth: Tensor, noise: Tensor) -> None:
        self.wiener, self.truth, self.noise, self.hint = wiener, truth, noise, wiener.errors
        mean = truth.mean((1, 2, 3), keepdim=True)
        self.first = mean + self.correction(mean)

    def correction(self, estimate: Tensor) -> Tensor:
        return self.wiener(self.truth - estimate, self.noise)


class Wiener:
    """The Wiener correction for square batches of at least 3x3 blocks."""

    def __init__(self, filters: WienerFilters, blocks: int) -> None:
        self.blocks = blocks
        self.analysis, self.filters, self.synthesis, coupling, errors = (
            torch.tensor(getattr(filters, name))
            for name in ("analysis", "filters", "synthesis", "coupling", "errors")
        )
        self.block_size = round(len(self.analysis) ** 0.5)
        self.directions = coupling.shape[3]
        self.coupling = coupling.permute(2, 3, 0, 1).flatten(1)
        ranks = filters.ranks.ravel()
        self.read = torch.cat([9 * torch.arange(rank) + cell for cell, rank in enumerate(ranks)])
        places = [1] + [0] * (blocks - 2) + [2]
        self.errors = self._image(errors[places][:, places])

    def components(self, images: Tensor) -> Tensor:
        n, size = self.blocks, self.block_size
        return images.reshape(-1, n, size, n, size).transpose(2, 3).flatten(3) @ self.analysis

    def __call__(self, missing: Tensor, noise: Tensor) -> Tensor:
        """The correction to an estimate that is short of the truth by `missing`."""
        n = self.blocks
        sent = (self.components(missing) @ self.coupling).flatten(1, 2).mT
        residual = functional.fold(sent, (n, n), 3, padding=1) + noise
        around = functional.unfold(residual, 3, padding=1).mT.index_select(2, self.read)
        grid = around.unflatten(1, (n, n))
        spans = [(1, slice(0, 1)), (0, slice(1, -1)), (2, slice(n - 1, n))]
        rows = [
            torch.cat([grid[:, i, j].contiguous() @ self.filters[a, b] for b, j in spans], 2)
            for a, i in spans
        ]
        return self._image(torch.cat(rows, 1) @ self.synthesis)

    def _image(self, blocks: Tensor) -> Tensor:
        n, size = self.blocks, self.block_size
        return (
            blocks.reshape(-1, n, n, size, size).transpose(2, 3).reshape(-1, 1, n * size, n * size)
        )
