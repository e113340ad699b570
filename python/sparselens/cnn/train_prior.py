"""Train a `SparsePrior` end to end, through the solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sparselens.cnn.tasks import Task
from sparselens.cnn.unrolled import Unrolled, random_prior
from sparselens.inverse.priors.network import SparsePrior
from sparselens.learn.training import Callback

_SHAPE = (3, 4, 64)
_FILTER_RATE, _OTHER_RATE, _DECAY = 0.008, 1e-3, 0.02
_NEW_HEADS_RATE, _TUNING_RATE = 0.6, 0.2


def train_prior(
    tasks: Sequence[tuple[Task, float]],
    n_heads: int,
    n_iter: int,
    *,
    init: SparsePrior | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> SparsePrior:
    """Run batches until the prior has had `n_iter` of them in this run.

    `tasks` pairs each task with its share of the batches; together they train `n_heads` heads. An
    `init` that a callback took from an unfinished run goes on from there, without the optimisers'
    momentum. Any other is fine-tuned at a lower rate.
    """
    torch.manual_seed(seed)
    if n_threads:
        torch.set_num_threads(n_threads)
    network = Unrolled(init or random_prior(*_SHAPE), n_heads)
    optimiser = _Optimiser(network)
    shares = np.cumsum([share for _, share in tasks])

    gains, rate = [], 1.0
    if init and len(init.history) < init.about["n_iter"]:
        gains, rate = list(init.history["gain_db"]), init.about["rate"]
    elif init:
        rate = _NEW_HEADS_RATE if n_heads > init.n_heads else _TUNING_RATE

    def snapshot() -> SparsePrior:
        about = {"n_iter": n_iter, "seed": seed, "rate": rate}
        return replace(
            network.to_prior(), history=np.array(gains, [("gain_db", float)]), about=about
        )

    start = len(gains)
    for iteration in range(start, n_iter):
        # Steps of the golden ratio keep each task's batches evenly spaced.
        task = tasks[np.searchsorted(shares, iteration * 0.618034 % 1 * shares[-1])][0]
        loss, baseline = task(network, np.random.default_rng([seed, iteration]))
        network.zero_grad()
        loss.backward()
        optimiser.step(rate * min(1, (iteration - start + 1) / 50) * (1 - iteration / n_iter))
        gains.append(10 / np.log(10) * (baseline - loss).item())
        if callback:
            callback(iteration + 1, snapshot)
    return snapshot()


class _Optimiser:
    """Muon for the filters, which converges several times sooner than Adam; Adam for the rest."""

    def __init__(self, network: Unrolled) -> None:
        self.parameters = list(network.parameters())
        named = dict(network.named_parameters())
        self.filters = [p for name, p in named.items() if p.ndim == 4 and "readout" not in name]
        # Muon takes matrices: these share the memory of the channels-last filters.
        self.matrices = [_as_matrix(weight.data) for weight in self.filters]
        others = [p for p in self.parameters if all(p is not weight for weight in self.filters)]
        self.optimisers = [
            torch.optim.Muon(self.matrices, _FILTER_RATE, weight_decay=_DECAY, momentum=0.9),
            torch.optim.Adam(others, _OTHER_RATE, betas=(0.9, 0.99), fused=True),
        ]

    def step(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        for weight, matrix in zip(self.filters, self.matrices, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate * optimiser.defaults["lr"]
            optimiser.step()


def _as_matrix(filters: Tensor) -> Tensor:
    return filters.permute(0, 2, 3, 1).view(len(filters), -1)
