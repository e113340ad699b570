"""Measure a sensor image's brightness, contrast and noise, without reconstructing it."""

from dataclasses import dataclass

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats, to_blocks
from sparselens.lightfield.flat.system import ReducedSystem, between_blocks, power_law

_MOST_SUPERPIXELS, _MOST_PROBES = 400, 192
_WEAK, _LEAST_WEAK = 2, 24
"""A direction is weak when its signal is below this multiple of the noise."""
_IMPLAUSIBLE = 3
"""Fine detail seldom has this many times the contrast that the lenslets' means imply."""
_LEVELS = np.arange(0, 120, 0.5)
LEVEL_STEP, _HIGHEST_LEVEL = 3, 75
"""Filters are designed for these steps of SNR. Past the highest, errors of the model dominate."""


@dataclass(frozen=True)
class Levels:
    mean: float
    contrast: float
    noise: float
    level: int
    """The SNR in dB that a typical picture would have with this ratio of noise to contrast."""
    bias: float
    """The square of the mean superpixel's error in the weak directions, over what noise gives."""


def measure_levels(
    sensor: Floats, system: ReducedSystem, noise: float | None, threads: int, is_real: bool = False
) -> Levels:
    """Fit ``variance = (contrast * gain)**2 + noise**2`` across the system's directions.

    The strong directions give the contrast. The weak ones hold only noise, which they measure
    unless `noise` is given. A real frame may hold more than any flat object in focus could give;
    that then counts as noise too.
    """
    size = system.superpixel_size
    shape = np.array(sensor.shape) // size
    count = int(shape.prod())
    cells = np.unravel_index(_spread(count, _MOST_SUPERPIXELS), tuple(shape))
    superpixels = sensor.reshape(shape[0], size, shape[1], size)[cells[0], :, cells[1]]
    # Half the probes are the strongest directions, where the gains change fastest.
    strong = min(_MOST_PROBES // 2, len(system.pixel_gains))
    probes = np.r_[:strong, strong + _spread(len(system.pixel_gains) - strong, strong)]
    seen = _native.row_products(
        superpixels.reshape(-1, size**2), system.pixel_basis[probes], threads
    )

    # What a uniform object gives each superpixel, from those of its neighbours that exist.
    exist = [np.stack([i < n - 1, i >= 0, i > 0], 1) for i, n in zip(cells, shape, strict=True)]
    flat = np.einsum("ca,cb,abk->ck", *exist, system.flat[:, :, probes])
    gains = system.typical_gains[probes]
    weight = np.sum(flat[:, 0] ** 2) + 1e-6 * gains[0] ** 2
    mean = float(np.sum(seen[:, 0] * flat[:, 0]) / weight)
    variances = np.mean((seen - mean * flat) ** 2, axis=0)

    # The first direction holds the blocks' means, which say little about detail.
    detail = slice(min(1, len(probes) - 1), None)
    ratios = system.noise_at(0) * 10 ** (-_LEVELS / 20)
    variances, gains = variances[detail], gains[detail]
    contrasts, best = _fit(variances, gains, ratios)
    weak = gains < _WEAK * ratios[best]
    if noise is None and np.count_nonzero(weak) >= _LEAST_WEAK:
        # Pictures seldom keep their contrast down to the finest detail, so that is fitted apart.
        fine_contrasts, fine_best = _fit(variances[weak], gains[weak], ratios)
        noise = fine_contrasts[fine_best] * ratios[fine_best]
    if noise is not None:
        best = int(np.argmin(np.abs(contrasts * ratios - noise)))
    noise, contrast = float(contrasts[best] * ratios[best]), float(contrasts[best])
    if (
        is_real
        and min(shape) > 2
        and contrast > _IMPLAUSIBLE * (coarse := coarse_contrast(sensor, system))
    ):
        noise = max(noise, float(np.sqrt(max(np.max(variances - (coarse * gains) ** 2), 0))))
        best = int(np.argmin(np.abs(np.log(coarse * ratios / noise))))
        contrast = noise / ratios[best]
    level = LEVEL_STEP * round(_LEVELS[best] / LEVEL_STEP)
    # The noise is known far better than the contrast, so the contrast takes up the rounding.
    contrast *= 10 ** ((level - _LEVELS[best]) / 20)
    contrast, level = float(max(contrast, 1e-4 * abs(mean))), min(level, _HIGHEST_LEVEL)
    offsets = np.mean(seen - mean * flat, axis=0)[detail][weak]
    expected = variances[weak] - offsets**2 + (contrast * system.noise_at(level)) ** 2 / 2
    bias = (
        np.sum(offsets**2 / (expected + 1e-70))
        / max(len(offsets), _LEAST_WEAK)
        * (min(len(seen), 100) - 1)
    )
    return Levels(mean, contrast, noise, level, float(bias))


def coarse_contrast(sensor: Floats, system: ReducedSystem) -> float:
    """The contrast that the differences between neighbouring blocks' means imply."""
    gain = system.flat.sum(axis=(0, 1)) @ system.pixel_basis.sum(axis=1)
    means = to_blocks(sensor, system.superpixel_size).sum(axis=2) / gain
    own, beside = (between_blocks(power_law, system.block_size, 0, n).mean() for n in (0, 1))
    steps = np.mean([np.mean(np.diff(means, axis=axis) ** 2) for axis in (0, 1)])
    return float(np.sqrt(steps / (2 * (own - beside)))) + 1e-30


def _fit(variances: Floats, gains: Floats, ratios: Floats) -> tuple[Floats, int]:
    """The likeliest contrast at each ratio of noise to contrast, and the likeliest ratio."""
    expected = np.add.outer(ratios**2, gains**2)
    contrasts = np.sqrt(np.mean(variances / expected, axis=1)) + 1e-30
    return contrasts, int(np.argmin(2 * np.log(contrasts) + np.mean(np.log(expected), axis=1)))


def _spread(count: int, most: int) -> Array:
    """Up to `most` indices below `count`, spread evenly but without a period."""
    if count <= most:
        return np.arange(count)
    jitter = np.arange(most) * 0.618034 % 1
    return ((np.arange(most) + jitter) * (count / most)).astype(int)
