"""The solver's data steps in PyTorch, on batches of simulated measurements."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from sparselens.inverse.prior import GREY, GUIDED, LENSLET
from sparselens.inverse.white_noise import GUIDE_WINDOW, PULL
from sparselens.inverse.wiener import WienerFilters


class Step(Protocol):
    """Pictures are (batch, 1, side, side)."""

    head: int
    first: Tensor
    hint: Tensor

    def correction(self, estimate: Tensor) -> Tensor: ...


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
