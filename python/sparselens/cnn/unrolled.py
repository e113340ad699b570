"""The solver in PyTorch, so that its prior can be trained through it."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparselens.inverse.priors.network import CELL, SparsePrior

_INPUT_GAINS = torch.tensor([1.0, 4.0, 2.0]).repeat_interleave(CELL**2)[:, None]
"""Bring the correction and the hint to the size of the detail. A stored embedding includes them."""


class Step(Protocol):
    """A data step on a batch of simulated measurements. Pictures are (batch, 1, side, side)."""

    head: int
    first: Tensor
    hint: Tensor

    def correction(self, estimate: Tensor) -> Tensor: ...


def random_prior(stages: int, layers: int, features: int) -> SparsePrior:
    """A prior with one head, which starts close to changing nothing."""

    def uniform(inputs: int, gain: float, *shape: int) -> Tensor:
        return (2 * torch.rand(shape) - 1) * gain / inputs**0.5

    inputs, filters = 3 * CELL**2, (stages, layers, 3, 3, features, features)
    embedding = uniform(inputs, 1, 1, stages, inputs + 1, features)
    embedding[..., :-1, :] *= _INPUT_GAINS
    return SparsePrior(
        embedding=embedding.numpy(),
        analysis=uniform(9 * features, 1, *filters).numpy(),
        thresholds=uniform(9 * features, 1, 1, stages, layers, features).numpy(),
        synthesis=uniform(9 * features, 0.3, *filters).numpy(),
        readout=uniform(features, 0.05, 1, stages, features, CELL**2).numpy(),
    )


class Unrolled(nn.Module):
    """A `SparsePrior` between data steps. Heads that it lacks start as copies of its first."""

    def __init__(self, prior: SparsePrior, n_heads: int) -> None:
        super().__init__()
        self.stages, self.layers, features = prior.thresholds.shape[1:]
        self.analysis, self.synthesis = (
            _filters(torch.tensor(weights).reshape(-1, 3, 3, features, features))
            for weights in (prior.analysis, prior.synthesis)
        )
        self.heads = nn.ModuleList(_Head(prior, head) for head in range(n_heads))

    def forward(self, step: Step) -> Tensor:
        head = self.heads[step.head]
        assert isinstance(head, _Head)
        estimate, size = step.first, step.first.shape[-1]
        features: Tensor | float = 0.0
        for stage in range(self.stages):
            correction = step.correction(estimate)
            estimate = estimate + correction
            cells = _cells(estimate, correction, step.hint)
            with torch.autocast("cpu", torch.bfloat16, enabled=self.training and has_bfloat16()):
                embedded = functional.conv2d(cells, head.embedding[stage], head.constants[stage])
                features = features + embedded
                for k in range(stage * self.layers, (stage + 1) * self.layers):
                    codes = functional.conv2d(features, self.analysis[k], head.biases[k], padding=1)
                    added = functional.conv2d(codes.relu_(), self.synthesis[k], padding=1)
                    features = added.add_(features)
                change = functional.conv2d(features, head.readout[stage])
            estimate = estimate + functional.pixel_shuffle(change.float(), CELL)[..., :size, :size]
        return estimate

    @torch.no_grad()
    def to_prior(self) -> SparsePrior:
        shape = (self.stages, self.layers)
        heads = [head for head in self.heads if isinstance(head, _Head)]
        inputs = torch.stack([_kernels(head.embedding)[:, 0, 0] for head in heads]) * _INPUT_GAINS
        constants = torch.stack([torch.stack(list(head.constants)) for head in heads])
        biases = torch.stack([torch.stack(list(head.biases)) for head in heads])
        return SparsePrior(
            embedding=torch.cat([inputs, constants[:, :, None]], 2).numpy(),
            analysis=_kernels(self.analysis).unflatten(0, shape).numpy(),
            thresholds=-biases.unflatten(1, shape).numpy(),
            synthesis=_kernels(self.synthesis).unflatten(0, shape).numpy(),
            readout=torch.stack([_kernels(head.readout)[:, 0, 0] for head in heads]).numpy(),
        )


class _Head(nn.Module):
    def __init__(self, prior: SparsePrior, head: int) -> None:
        super().__init__()
        source = head if head < prior.n_heads else 0
        embedding, thresholds, readout = (
            torch.tensor(weights[source])
            for weights in (prior.embedding, prior.thresholds, prior.readout)
        )
        if source != head:
            readout *= 0.1
        self.embedding = _filters((embedding[:, :-1] / _INPUT_GAINS)[:, None, None])
        self.constants = nn.ParameterList(row.clone() for row in embedding[:, -1])
        self.biases = nn.ParameterList(-row for row in thresholds.flatten(0, 1))
        self.readout = _filters(readout[:, None, None])


def _filters(kernels: Tensor) -> nn.ParameterList:
    """(count, height, width, inputs, outputs) as channels-last weights of convolutions."""
    return nn.ParameterList(
        one.permute(3, 0, 1, 2).contiguous().permute(0, 3, 1, 2) for one in kernels
    )


def _kernels(filters: nn.ParameterList) -> Tensor:
    return torch.stack([weight.permute(2, 3, 1, 0) for weight in filters])


def has_bfloat16() -> bool:
    """Without the instructions for it, bfloat16 is far slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def _cells(estimate: Tensor, correction: Tensor, hint: Tensor) -> Tensor:
    """Each cell's detail about the mean of the 3x3 cells around it, correction and hint."""
    extra = -estimate.shape[-1] % CELL
    planes = torch.cat([estimate, correction, hint.expand_as(estimate)], 1)
    if extra:
        planes = functional.pad(planes, (0, extra, 0, extra), mode="replicate")
    detail, rest = functional.pixel_unshuffle(planes, CELL).split([CELL**2, 2 * CELL**2], 1)
    around = functional.avg_pool2d(detail.mean(1, keepdim=True), 3, 1, 1, count_include_pad=False)
    cells = torch.cat([detail - around, rest], 1) * _INPUT_GAINS[..., None]
    return cells.contiguous(memory_format=torch.channels_last)
