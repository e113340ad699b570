"""The noise models that any job can use."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import NoiseModel, Operator


class WhiteNoise(NoiseModel):
    """Gaussian, and the same in every measurement."""

    def __init__(self, measurements: Floats, sigma: float) -> None:
        self.measurements, self.sigma = measurements, sigma

    def variance(self, predicted: Floats) -> Floats:
        return np.full_like(predicted, self.sigma**2 + 1e-30)

    def as_white(self, operator: Operator, estimate: Floats) -> Floats:
        return self.measurements


class PhotonNoise(NoiseModel):
    """Poisson's, for photons that each add `gain`, beside read noise of variance `base`."""

    def __init__(self, measurements: Floats, gain: float, base: float = 0.0) -> None:
        self.measurements, self.gain, self.base = measurements, gain, base

    def variance(self, predicted: Floats) -> Floats:
        return self.gain * np.maximum(predicted, 0) + (self.base + 1e-30)
