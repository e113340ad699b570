"""The three parts of an inverse problem. Every solver takes any of each. Arrays are float32."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sparselens._arrays import Array, Floats


class Operator(ABC):
    """The base class of linear forward models, which map a picture to its measurements.

    A subclass must set `shape`, and define `forward` and `adjoint`. It may define `fit` if it can
    solve the data step exactly, or `precondition` to speed up the conjugate gradients that solve it
    otherwise, and it may override the other attributes. Its methods take and return float32 arrays.
    Pass an instance to `restore`, which checks it with the dot test.

    Attributes
    ----------
    shape : tuple of int
        The shape of the pictures that `forward` takes.
    gain : float
        The largest singular value, roughly. By default it is estimated by power iteration on first
        use.
    cg_steps : int
        The largest number of conjugate-gradient iterations in one data step; 25 by default.
    part : slice or ndarray
        For a solver that uses ordered subsets, the rows of the measurements that this operator
        predicts. By default, all of them.

    Examples
    --------
    An operator that keeps every second row of a picture:

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> class EvenRows(sl.Operator):
    ...     shape = (48, 48)
    ...
    ...     def forward(self, image):
    ...         return image[::2]
    ...
    ...     def adjoint(self, measurements):
    ...         image = np.zeros(self.shape, np.float32)
    ...         image[::2] = measurements
    ...         return image
    >>> truth = data.camera()[120:168, 220:268] / 255
    >>> rows = EvenRows().forward(truth)
    >>> picture = sl.restore(rows, EvenRows(), truth.shape, sigma=0)
    >>> sl.compare(truth, picture).psnr > sl.compare(truth, rows.repeat(2, axis=0)).psnr + 2
    True
    """

    shape: tuple[int, ...]
    part: slice | Array = slice(None)
    cg_steps = 25

    @abstractmethod
    def forward(self, image: Floats) -> Floats:
        """Compute the noise-free measurements of a picture. A subclass must define it.

        Parameters
        ----------
        image : ndarray of float32
            A picture of the operator's `shape`. It must not be modified.

        Returns
        -------
        ndarray of float32
            The measurements, which may have any shape.
        """

    @abstractmethod
    def adjoint(self, measurements: Floats) -> Floats:
        """Apply the transpose of `forward`. A subclass must define it.

        Parameters
        ----------
        measurements : ndarray of float32
            Values in the shape that `forward` returns.

        Returns
        -------
        ndarray of float32
            Their back-projection, of the operator's `shape`.
        """

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats | None:
        """Solve the data step exactly. A subclass may define it.

        The data step finds the picture x that minimises
        ``||measurements - forward(x)||^2 + weight * ||x - near||^2``.

        Parameters
        ----------
        measurements : ndarray of float32
            The values to fit, in the shape that `forward` returns.
        near : ndarray of float32
            The solver's current estimate, of the operator's `shape`.
        weight : float
            Positive weight of the distance from `near`.

        Returns
        -------
        ndarray of float32 or None
            The minimiser. None, which the base class returns, leaves the data step to conjugate
            gradients.
        """
        return None

    def precondition(self, residual: Floats, weight: float) -> Floats:
        """Apply an approximate inverse of ``A'A + weight * I``. A subclass may define it.

        Here A is `forward` and A' is `adjoint`. It is the preconditioner of conjugate gradients, so
        it must be linear, symmetric and positive definite.

        Parameters
        ----------
        residual : ndarray of float32
            An array of the operator's `shape`.
        weight : float
            The weight of the data step, which `fit` defines.

        Returns
        -------
        ndarray of float32
            The preconditioned residual, of the same shape. The base class returns `residual`
            unchanged.
        """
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
