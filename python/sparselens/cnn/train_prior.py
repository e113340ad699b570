"""Train a `SparsePrior` end to end, on simulated measurements at many noise levels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens.cnn.unrolled import DataStep, Unrolled
from sparselens.inverse.prior import SparsePrior
from sparselens.optics import Camera, Lenslets, MainLens, Objective, Response, Sensor

_SHAPE = (3, 4, 64)
_CROP, _BATCH = 160, 4
_FILTER_RATE, _OTHER_RATE, _DECAY = 0.008, 1e-3, 0.02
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


def train_prior(
    images: Sequence[Floats],
    responses: Sequence[tuple[Response, float]],
    n_iter: int,
    *,
    init: SparsePrior | None = None,
    seed: int = 0,
    callback: Callable[[int, Callable[[], SparsePrior]], None] | None = None,
    n_threads: int | None = None,
) -> SparsePrior:
    """Run batches until the prior has had `n_iter` of them in this run.

    `responses` pairs each response with its share of the batches. An `init` that a callback took
    from an unfinished run goes on from there, without the optimisers' momentum. Any other is
    fine-tuned at a lower rate.
    """
    torch.manual_seed(seed)
    if n_threads:
        torch.set_num_threads(n_threads)
    network = Unrolled.from_prior(init) if init else Unrolled(*_SHAPE)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _Optimiser(network)
    pictures = [torch.tensor(image, dtype=torch.float32)[None, None] for image in images]
    shares = np.array([share for _, share in responses])

    gains, rate = [], 0.2 if init else 1.0
    if init and len(init.history) < init.about["n_iter"]:
        gains, rate = list(init.history["gain_db"]), init.about["rate"]

    @cache
    def data_step(index: int, level: int) -> DataStep:
        response = responses[index][0]
        return DataStep(response.filters(level), max(3, _CROP // response.block_size))

    def snapshot() -> SparsePrior:
        about = {"n_iter": n_iter, "seed": seed, "rate": rate}
        return replace(
            network.to_prior(), history=np.array(gains, [("gain_db", float)]), about=about
        )

    start = len(gains)
    for iteration in range(start, n_iter):
        rng = np.random.default_rng([seed, iteration])
        index = int(rng.choice(len(responses), p=shares / shares.sum()))
        level = int(rng.choice(_LEVELS, p=_LEVEL_ODDS / _LEVEL_ODDS.sum()))
        step = data_step(index, level)
        truth = _batch(pictures, step, rng)
        deviation = responses[index][0].system.noise_at(level + rng.uniform(-1.5, 1.5))
        noise = rng.normal(0, deviation, (_BATCH, step.directions, step.blocks, step.blocks))

        estimates = network(truth, torch.tensor(noise, dtype=torch.float32), step)
        loss, baseline = (torch.log(functional.mse_loss(x, truth) + 1e-8) for x in estimates)
        network.zero_grad()
        loss.backward()
        optimiser.step(rate * min(1, (iteration - start + 1) / 50) * (1 - iteration / n_iter))
        gains.append(10 / np.log(10) * (baseline - loss).item())
        if callback:
            callback(iteration + 1, snapshot)
    return snapshot()


def _batch(pictures: Sequence[Tensor], step: DataStep, rng: np.random.Generator) -> Tensor:
    """Random crops in units of contrast, which vary in it as the parts of a large picture do."""
    size = step.blocks * step.block_size
    crops = torch.cat(
        [_crop(pictures[int(rng.integers(len(pictures)))], size, rng) for _ in range(_BATCH)]
    )
    contrast = step.components(crops)[..., 1:41].square().mean((1, 2, 3)).sqrt().nan_to_num() + 1e-3
    spread = torch.tensor(rng.lognormal(0, 0.25, _BATCH), dtype=torch.float32)
    return crops * (spread / (contrast * _TYPICAL_CONTRAST).sqrt())[:, None, None, None]


def _crop(picture: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    zoom = 1.0 if rng.random() < 0.4 else rng.uniform(0.9, 1.6)
    side = min(round(size / zoom), *picture.shape[2:])
    top, left = (rng.integers(extent - side + 1) for extent in picture.shape[2:])
    crop = picture[..., top : top + side, left : left + side]
    if side != size:
        crop = functional.interpolate(crop, (size, size), mode="bicubic", antialias=side > size)
    crop = crop.rot90(int(rng.integers(4)), (2, 3))
    return (crop.flip(2) if rng.random() < 0.5 else crop) * float(rng.choice([1, 1, 1, -1]))


class _Optimiser:
    """Muon for the filters, which converges several times sooner than Adam; Adam for the rest."""

    def __init__(self, network: Unrolled) -> None:
        self.parameters = list(network.parameters())
        self.filters = [c.weight for c in network.embedding + network.analysis + network.synthesis]
        # Muon takes matrices: these share the memory of the channels-last filters.
        self.matrices = [_as_matrix(weight.data) for weight in self.filters]
        others = [p for p in self.parameters if all(p is not weight for weight in self.filters)]
        self.optimisers = [
            torch.optim.Muon(self.matrices, _FILTER_RATE, weight_decay=_DECAY, momentum=0.9),
            torch.optim.Adam(others, _OTHER_RATE, betas=(0.9, 0.99)),
        ]

    def step(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        for weight, matrix in zip(self.filters, self.matrices, strict=True):
            assert weight.grad is not None
            matrix.grad = _as_matrix(weight.grad)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate * optimiser.defaults["lr"]
            optimiser.step()


def _as_matrix(filters: Tensor) -> Tensor:
    return filters.permute(0, 2, 3, 1).view(len(filters), -1)
