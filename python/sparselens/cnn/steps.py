"""The solver's data steps in PyTorch, on batches of simulated measurements."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from sparselens.inverse.prior import GREY, GUIDED
from sparselens.inverse.white_noise import GUIDE_WINDOW, PULL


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
