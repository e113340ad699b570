"""How likely a frame's superpixels are under given optics, with the picture integrated out.

The picture is Gaussian with a power-law spectrum. Each window of 2x2 superpixels is judged alone,
with a contrast and a noise of its own, so the result is a map.
"""

from dataclasses import dataclass

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.flat.system import power_law, principal_directions

_CELLS = list(np.ndindex(2, 2))
_RATIOS = np.geomspace(1e-11, 10, 61)
"""Of the noise's variance to that of the strongest direction."""
_LENSLET = 40
"""Samples, in the units of the covariance."""


def fields_of_blocks(blocks: Floats, basis: Floats) -> Floats:
    """(directions, height, width): what each direction of a superpixel sees of the object."""
    seen = (basis @ blocks)[::-1, ::-1]
    cells, samples = len(seen), round(seen.shape[3] ** 0.5)
    split = seen.reshape(cells, cells, len(basis), samples, samples).transpose(2, 0, 3, 1, 4)
    return split.reshape(len(basis), cells * samples, -1)


def strong_directions(blocks: Floats, count: int) -> Floats:
    """(count, pixels): orthonormal rows that hold most of what these blocks give."""
    from scipy.ndimage import gaussian_filter

    samples = round(blocks.shape[3] ** 0.5)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((*blocks.shape[:2], samples, samples, 2 * count + 20))
    pictures = 0.3 * noise + gaussian_filter(noise, samples / 12, axes=(2, 3)) * samples / 4
    seen = (blocks @ pictures.reshape(*blocks.shape[:2], samples**2, -1)).sum(axis=(0, 1))
    return np.linalg.svd(seen, full_matrices=False)[0][:, :count].T


@dataclass(frozen=True)
class WindowModel:
    """The principal directions of a window, but for its brightness, and their variances."""

    directions: Floats
    variances: Floats

    @classmethod
    def of(cls, fields: Floats, samples: int) -> "WindowModel":
        count, side = len(fields), fields.shape[1]
        lags = np.arange(1 - side - samples, side + samples) * _LENSLET / samples
        kernel = power_law(np.hypot.outer(lags, lags))
        # The covariance of each direction with the object, out to a lenslet beyond its field.
        spread = _convolved(fields, kernel - kernel.min())
        flat = fields.reshape(count, -1)

        def lagged(down: int, across: int) -> Floats:
            top, left = (1 + down) * samples, (1 + across) * samples
            return spread[:, top : top + side, left : left + side].reshape(count, -1) @ flat.T

        pairs = {lag: lagged(*lag) for lag in [(0, 0), (0, 1), (1, -1), (1, 0), (1, 1)]}
        pairs |= {(-i, -j): block.T for (i, j), block in pairs.items()}
        covariance = np.block([[pairs[k - i, m - j] for k, m in _CELLS] for i, j in _CELLS])
        even = np.tile(flat.sum(axis=1), len(_CELLS))[:, None]
        others = np.linalg.qr(even, "complete")[0][:, 1:]
        deviations, directions = principal_directions(others.T @ covariance @ others)
        return cls(others @ directions, (deviations / deviations[0]) ** 2)

    def surprise(
        self, windows: Floats, least_noise: float = 0.0, least_ratio: float = 0.0
    ) -> Floats:
        """Minus the log-likelihood of each window, over the number of its values."""
        ratios = _RATIOS[least_ratio <= _RATIOS]
        spreads = np.add.outer(self.variances, ratios)
        sizes = np.square(windows @ self.directions) @ (1 / spreads) / len(spreads) + 1e-60
        scales = np.maximum(sizes, least_noise**2 / ratios)
        costs = np.log(scales) + sizes / scales + np.log(spreads).mean(axis=0)
        # A soft minimum, so that the result is smooth in the optics.
        from scipy.special import logsumexp

        return -logsumexp(-len(spreads) / 2 * costs, axis=-1) / len(spreads)


def _convolved(fields: Floats, kernel: Floats) -> Floats:
    """The part of each convolution that the kernel covers whole."""
    from scipy import fft

    shape, side = [fft.next_fast_len(len(kernel), real=True)] * 2, fields.shape[1]
    full = fft.irfft2(fft.rfft2(fields, shape) * fft.rfft2(kernel, shape), shape)
    return full[:, side - 1 : len(kernel), side - 1 : len(kernel)]


def windows_of(superpixels: Floats, white: Floats, basis: Floats) -> Floats:
    """(rows - 1, columns - 1, values): each window less its brightness times the white pattern."""
    seen, pattern = superpixels @ basis.T, basis @ white
    rows, columns = (n - 1 for n in seen.shape[:2])
    windows = np.concatenate([seen[i : i + rows, j : j + columns] for i, j in _CELLS], axis=2)
    pattern = np.tile(pattern / np.linalg.norm(pattern), len(_CELLS)) / 2
    return windows - (windows @ pattern)[..., None] * pattern
