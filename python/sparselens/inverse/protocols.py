"""The three parts of an inverse problem. Every solver takes any of each. Arrays are float32."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sparselens._arrays import Array, Floats


class Operator(ABC):
    """A linear map from an array of `shape` to measurements."""

    shape: tuple[int, ...]
    part: slice | Array = slice(None)
    """The rows of the measurements that it gives, if it is one of several ordered subsets."""
    cg_steps = 25
    """Of conjugate gradients, in one data step."""

    @abstractmethod
    def forward(self, image: Floats) -> Floats:
        """The measurements of `image`, without noise. It must not change `image`."""

    @abstractmethod
    def adjoint(self, measurements: Floats) -> Floats:
        """The transpose of `forward`."""

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats | None:
        """The x that minimises ``||measurements - forward(x)||^2 + weight * ||x - near||^2``.

        This is the data step. None leaves it to conjugate gradients.
        """
        return None

    def precondition(self, residual: Floats, weight: float) -> Floats:
        """For conjugate gradients: roughly the inverse of ``A'A + weight``, on a picture."""
        return residual

    @cached_property
    def gain(self) -> float:
        """The largest singular value, roughly."""
        image = np.random.default_rng(0).normal(1, 1, self.shape).astype(np.float32)
        for _ in range(8):
            seen = self.forward(image / np.linalg.norm(image))
            gain = float(np.linalg.norm(seen))
            if gain == 0:
                raise ValueError("the operator gives zeros for every picture")
            image = self.adjoint(seen / gain) / gain
        return gain


class NoiseModel(ABC):
    """Measurements, and how far they scatter about what an operator predicts."""

    measurements: Floats

    @abstractmethod
    def variance(self, predicted: Floats) -> Floats:
        """Of each measurement, above zero, if its mean is `predicted`."""

    @cached_property
    def sigma(self) -> float:
        """The standard deviation of white noise that is as strong."""
        return float(np.sqrt(self.variance(self.measurements).mean()))

    @cached_property
    def photon(self) -> float:
        """The size of a photon whose noise would equal this one, at the brightest measurement."""
        top = float(np.abs(self.measurements).max()) or 1.0
        return float(self.variance(np.full_like(self.measurements, top)).min()) / top

    def score(self, predicted: Floats, part: slice | Array = slice(None)) -> Floats:
        """The gradient of the log-likelihood of this part of the measurements, times `photon`."""
        return (self.measurements[part] - predicted) * (self.photon / self.variance(predicted))

    def as_white(self, operator: Operator, estimate: Floats) -> Floats:
        """Measurements with white noise of `sigma` that pull `estimate` as these do.

        So an operator's data step serves for any noise. A measurement with less noise than `sigma`
        counts as having that much, or the step would overshoot.
        """
        predicted = operator.forward(estimate)
        steps = np.minimum(self.variance(predicted), self.sigma**2) / self.photon
        return predicted + steps * self.score(predicted)

    def refit(self, passes: int) -> None:  # noqa: B027
        """Update any unknowns of its own, after this many passes of a solver."""


class Prior(ABC):
    """What pictures look like, in the form of a denoiser."""

    @abstractmethod
    def denoise(self, image: Floats, sigma: Floats | float, turns: Sequence[int]) -> Floats:
        """Remove white noise from (height, width[, channels]).

        `sigma` is one standard deviation, or one for each of the planes of `imageops.colour`. The
        result is the mean over `turns`, each of which numbers a way to turn and shift the picture.
        """

    def adapted_to(self, image: Floats, sigma: float) -> "Prior":
        """The prior for this picture, whose noise is `sigma`. Most are the same for any."""
        return self
