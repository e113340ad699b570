"""The default reconstruction in PyTorch, so that its prior can be trained through it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparselens.inverse.prior import CELL, SparsePrior
from sparselens.inverse.wiener import WienerFilters

_CORRECTION_GAIN, _ERROR_GAIN = 4.0, 2.0
"""Bring these inputs to the size of the picture's detail. A stored embedding includes them."""
_INPUT_GAINS = torch.tensor([1.0, _CORRECTION_GAIN, _ERROR_GAIN]).repeat_interleave(CELL**2)[
    :, None
]


class DataStep:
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


class Unrolled(nn.Module):
    """A `SparsePrior` between data steps, for pictures of unit contrast."""

    def __init__(self, stages: int, layers: int, features: int) -> None:
        super().__init__()

        def convolutions(
            count: int, inputs: int, outputs: int, size: int, bias: bool
        ) -> list[nn.Conv2d]:
            return [
                nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias) for _ in range(count)
            ]

        self.embedding = convolutions(stages, 3 * CELL**2, features, 1, True)
        self.analysis = convolutions(stages * layers, features, features, 3, True)
        self.synthesis = convolutions(stages * layers, features, features, 3, False)
        self.readout = convolutions(stages, features, CELL**2, 1, False)
        self.all = nn.ModuleList(self.embedding + self.analysis + self.synthesis + self.readout)
        self.layers = layers
        # Start close to the Wiener estimate.
        for group, gain in [(self.synthesis, 0.3), (self.readout, 0.05)]:
            for convolution in group:
                convolution.weight.data *= gain

    def forward(self, truth: Tensor, noise: Tensor, step: DataStep) -> tuple[Tensor, Tensor]:
        """The estimate of `truth` from its noisy measurements, and the Wiener estimate."""
        mean = truth.mean((1, 2, 3), keepdim=True)
        estimate = first = mean + step(truth - mean, noise)
        features: Tensor | float = 0.0
        size = truth.shape[-1]
        for stage, (embed, read) in enumerate(zip(self.embedding, self.readout, strict=True)):
            correction = step(truth - estimate, noise)
            estimate = estimate + correction
            cells = _cells(estimate, _CORRECTION_GAIN * correction, _ERROR_GAIN * step.errors)
            with torch.autocast("cpu", torch.bfloat16, enabled=self.training and _has_bfloat16()):
                features = features + embed(cells)
                for layer in range(stage * self.layers, (stage + 1) * self.layers):
                    codes = self.analysis[layer](features).relu()
                    features = features + self.synthesis[layer](codes)
                change = read(features)
            estimate = estimate + functional.pixel_shuffle(change.float(), CELL)[..., :size, :size]
        return estimate, first

    def to_prior(self) -> SparsePrior:
        def weights(group: list[nn.Conv2d]) -> Tensor:
            return torch.stack([c.weight.detach().permute(2, 3, 1, 0) for c in group])

        def biases(group: list[nn.Conv2d]) -> Tensor:
            return torch.stack([c.bias.detach() for c in group if c.bias is not None])

        shape = (len(self.embedding), self.layers)
        inputs = weights(self.embedding)[:, 0, 0] * _INPUT_GAINS
        embedding = torch.cat([inputs, biases(self.embedding)[:, None]], 1)
        return SparsePrior(
            embedding=embedding.numpy(),
            analysis=weights(self.analysis).unflatten(0, shape).numpy(),
            thresholds=-biases(self.analysis).unflatten(0, shape).numpy(),
            synthesis=weights(self.synthesis).unflatten(0, shape).numpy(),
            readout=weights(self.readout)[:, 0, 0].numpy(),
        )

    @classmethod
    def from_prior(cls, prior: SparsePrior) -> "Unrolled":
        network = cls(*prior.thresholds.shape)
        features = prior.thresholds.shape[2]
        kernels = (-1, 3, 3, features, features)
        inputs = prior.embedding[:, :-1] / _INPUT_GAINS.numpy()
        for group, weights, biases in [
            (network.embedding, inputs[:, None, None], prior.embedding[:, -1]),
            (network.analysis, prior.analysis.reshape(kernels), -prior.thresholds),
            (network.synthesis, prior.synthesis.reshape(kernels), prior.thresholds),
            (network.readout, prior.readout[:, None, None], prior.thresholds),
        ]:
            for i, convolution in enumerate(group):
                convolution.weight.data.copy_(torch.tensor(weights[i]).permute(3, 2, 0, 1))
                if convolution.bias is not None:
                    convolution.bias.data.copy_(torch.tensor(biases.reshape(-1, features)[i]))
        return network


def _has_bfloat16() -> bool:
    """Without the instructions for it, bfloat16 is far slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def _cells(estimate: Tensor, correction: Tensor, errors: Tensor) -> Tensor:
    """Each cell's detail about the mean of the 3x3 cells around it, correction and error."""
    extra = -estimate.shape[-1] % CELL
    planes = torch.cat([estimate, correction, errors.expand_as(estimate)], 1)
    if extra:
        planes = functional.pad(planes, (0, extra, 0, extra), mode="replicate")
    detail, rest = functional.pixel_unshuffle(planes, CELL).split([CELL**2, 2 * CELL**2], 1)
    around = functional.avg_pool2d(detail.mean(1, keepdim=True), 3, 1, 1, count_include_pad=False)
    return torch.cat([detail - around, rest], 1).contiguous(memory_format=torch.channels_last)
