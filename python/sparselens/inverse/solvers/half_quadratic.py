"""Restore through any operator, by half-quadratic splitting (Zhang et al., 2021).

Each round fits the data near the estimate, and then takes the fit for a picture with white noise,
which the prior removes. The noise that it assumes falls from round to round.
"""

from dataclasses import dataclass

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import NoiseModel, Operator, Prior
from sparselens.inverse.solvers.least_squares import data_step

_LEARNING_NOISE = 0.1
"""A prior that adapts to the picture takes its noise for at least this share of its spread."""


@dataclass(frozen=True)
class Schedule:
    """Levels are shares of the picture's standard deviation. None was chosen on test pictures."""

    rounds: int
    first: float
    least: float
    """The last level for data without noise."""
    last: float
    """The last level for noisy data, as a multiple of its noise."""
    trust: float
    """The weight of the estimate beside the data, when their noises are equal."""
    momentum: float


FOR_BLUR = Schedule(rounds=10, first=0.6, least=0.03, last=2.0, trust=0.25, momentum=0.2)
FOR_MOSAICS = Schedule(rounds=16, first=1.0, least=0.03, last=1.0, trust=0.25, momentum=0.55)
FOR_REDUCTION = Schedule(rounds=12, first=0.3, least=0.04, last=1.0, trust=0.25, momentum=0.6)
FOR_ANY = Schedule(rounds=24, first=0.6, least=0.03, last=0.6, trust=0.25, momentum=0.4)

_AVERAGED = 4
_LEAST_WEIGHT = 1e-5


def half_quadratic(
    operator: Operator,
    noise: NoiseModel,
    prior: Prior,
    start: Floats,
    spread: float,
    schedule: Schedule = FOR_ANY,
) -> Floats:
    """The picture behind the measurements, from `start`. `spread` is its standard deviation."""
    if spread == 0:
        return start
    prior = prior.adapted_to(start, max(noise.sigma / operator.gain, _LEARNING_NOISE * spread))
    last = max(schedule.least * spread, schedule.last * noise.sigma / operator.gain)
    levels = np.geomspace(max(schedule.first * spread, last), last, schedule.rounds)
    estimate = near = fitted = start
    total = np.zeros_like(start)
    for number, level in enumerate(levels):
        weight = max(schedule.trust * (noise.sigma / level) ** 2, _LEAST_WEIGHT * operator.gain**2)
        fitted = data_step(operator, noise, near, float(weight), fitted)
        earlier, estimate = estimate, prior.denoise(fitted, level, [number])
        near = estimate + (schedule.momentum if number else 0) * (estimate - earlier)
        # Each round sees the picture turned another way, so the last few have different errors.
        if number >= schedule.rounds - _AVERAGED:
            total += estimate
    return total / _AVERAGED
