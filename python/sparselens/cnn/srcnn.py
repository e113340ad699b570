"""SRCNN (Dong et al., 2016), trained here to give the difference from bicubic interpolation."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens._notes import Progress
from sparselens.cnn.unrolled import has_bfloat16

_GAIN = 8.0
_CROP, _BATCH, _RATE = 44, 16, 2.5e-3


def correction(weights: Sequence[Floats], bicubic: Floats, threads: int) -> Floats:
    if threads:
        torch.set_num_threads(threads)
    padded = np.pad(bicubic, _reach(weights), "symmetric")
    with torch.no_grad():
        return _network([torch.tensor(w) for w in weights], torch.tensor(padded)[None, None])[
            0, 0
        ].numpy()


def train(
    pairs: Sequence[tuple[Floats, Floats]],
    sizes: Sequence[int],
    n_iter: int,
    seed: int,
    progress: Progress | None,
    threads: int,
) -> tuple[list[Floats], list[float]]:
    """The weights, from (bicubic, truth) pairs; and each batch's gain in dB."""
    if threads:
        torch.set_num_threads(threads)
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    widths, weights = [1, 64, *[32] * (len(sizes) - 2), 1], []
    for size, (inputs, outputs) in zip(sizes, pairwise(widths), strict=True):
        spread = (0.1 if outputs == 1 else 1.2) / (size * inputs**0.5)
        filters = spread * torch.randn(outputs, inputs, size, size, generator=generator)
        weights += [filters.contiguous(memory_format=torch.channels_last), torch.zeros(outputs)]
    optimiser = torch.optim.Adam(
        [w.requires_grad_() for w in weights], _RATE, (0.9, 0.99), fused=True
    )
    reach, side = _reach(weights), min(_CROP, *(n for pair in pairs for n in pair[0].shape))
    if side <= 2 * reach:
        raise ValueError(f"filters of sizes {tuple(sizes)} need pictures over {2 * reach} across")
    areas = np.array([pair[0].size for pair in pairs])
    gains = []
    for step in range(n_iter):
        crops = []
        for index in rng.choice(len(pairs), _BATCH, p=areas / areas.sum()):
            top, left = (rng.integers(n - side + 1) for n in pairs[index][0].shape)
            crops.append([one[top : top + side, left : left + side] for one in pairs[index]])
        bicubic, truth = torch.tensor(np.array(crops)).split(1, dim=1)
        missing = (truth - bicubic)[..., reach : side - reach, reach : side - reach]
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16()):
            found = _network(weights, bicubic)
        loss = torch.log(functional.mse_loss(found.float(), missing) + 3e-4)
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = _RATE * min(1, (step + 1) / 50) * (1 - step / n_iter)
        optimiser.step()
        before, after = missing.square().mean(), (found - missing).square().mean().detach()
        gains.append(float(10 * torch.log10(before / (after + 1e-12) + 1e-12)))
        if progress:
            progress(step + 1, n_iter)
    return [w.detach().numpy() for w in weights], gains


def _network(weights: Sequence[Tensor], pictures: Tensor) -> Tensor:
    # The first filters have no mean, so brightness does not matter and may be removed.
    maps = _GAIN * (pictures - pictures.mean((2, 3), keepdim=True))
    filters = [weights[0] - weights[0].mean((2, 3), keepdim=True), *weights[2::2]]
    for number, (kernels, bias) in enumerate(zip(filters, weights[1::2], strict=True)):
        # With one channel in or out, a convolution is far slower than this matrix product.
        if number == 0:
            windows = (
                maps[:, 0].unfold(1, kernels.shape[2], 1).unfold(2, kernels.shape[2], 1).flatten(3)
            )
            maps = functional.linear(windows, kernels.flatten(1), bias).permute(0, 3, 1, 2).relu()
        elif number < len(filters) - 1:
            maps = functional.conv2d(maps, kernels, bias).relu()
        else:
            size, shape = kernels.shape[2], [n + kernels.shape[2] - 1 for n in maps.shape[2:]]
            spread = functional.linear(maps.permute(0, 2, 3, 1), kernels[0].flip(1, 2).flatten(1).T)
            summed = functional.fold(spread.flatten(1, 2).mT.float(), tuple(shape), size)
            maps = summed[..., size - 1 : maps.shape[2], size - 1 : maps.shape[3]] + bias
    return maps / _GAIN


def _reach(weights: Sequence[Floats | Tensor]) -> int:
    return sum(filters.shape[2] // 2 for filters in weights[::2])
