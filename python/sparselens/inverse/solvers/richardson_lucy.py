"""Richardson-Lucy, and its quicker kin: ordered subsets (Hudson and Larkin, 1994) and momentum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import NoiseModel, Operator, Prior

_UNSEEN = 0.03
"""Damps the steps of those values of which the measurements see little."""
_MOMENTUM_LAG, _MOST_MOMENTUM = 1.5, 0.96


@dataclass
class OrderedSubsets:
    """Expectation maximisation. Neither the estimate nor the operator may be negative anywhere.

    With one subset, no momentum and photon noise, it is the method of Richardson and Lucy.
    """

    subsets: Sequence[Operator]
    noise: NoiseModel
    estimate: Floats
    """A prior may change it between two passes."""
    momentum: bool = True
    inside: tuple[slice, ...] = ()
    """The part of the estimate that lies within the frame."""
    axes: tuple[int, ...] | None = None
    """Those of one picture, if the estimate is a stack of them."""

    def __post_init__(self) -> None:
        self.passes, self._least = 0, np.float32(1e-6 * self.estimate.mean() + 1e-30)
        self._earlier: Floats | None = None
        self._sizes = self._step_sizes()

    def run_pass(self) -> None:
        """Use every measurement once."""
        if self.momentum:
            self._look_ahead()
        for operator in self.subsets:
            score = self.noise.score(operator.forward(self.estimate), operator.part)
            factors = operator.adjoint(score)
            factors *= self._sizes
            factors += 1
            self.estimate *= np.clip(factors, 0.2, 3, out=factors)
        self.passes += 1
        # Richardson-Lucy's passes do as much in nine as those of nine subsets in one.
        if len(self.subsets) > 1 or self.passes % 4 == 0:
            self.noise.refit(self.passes)

    def denoise(self, prior: Prior, sigma: float, turn: int) -> None:
        """No value falls by more than half, since the passes could not leave a zero."""
        self.estimate = np.maximum(prior.denoise(self.estimate, sigma, [turn]), self.estimate / 2)

    def carry_to(self, subsets: Sequence[Operator], moved: Callable[[Floats], Floats]) -> None:
        """Go on, with the momentum, on another grid. `moved` takes an estimate to it."""
        self.subsets, self.estimate = subsets, moved(self.estimate)
        self._earlier = None if self._earlier is None else moved(self._earlier)
        self._sizes = self._step_sizes()

    def _look_ahead(self) -> None:
        """Momentum on the logarithm keeps every value positive."""
        # Nothing else would stop the values that the frame does not see.
        most = 2 * self.estimate[self.inside].max() + self._least
        current = np.clip(self.estimate, self._least, most, out=self.estimate)
        ahead = np.ones_like(current)
        if self._earlier is not None:
            np.clip(np.divide(current, self._earlier, out=ahead), 0.4, 2.5, out=ahead)
            share = (self.passes - 1) / (self.passes - 1 + _MOMENTUM_LAG)
            ahead **= np.float32(min(share, _MOST_MOMENTUM))
        ahead *= current
        self._earlier, self.estimate = current, ahead

    def _step_sizes(self) -> Floats:
        """One over each value's sensitivity, in the subset where that is largest."""
        measured = self.noise.measurements
        each = (one.adjoint(np.ones_like(measured[one.part])) for one in self.subsets)
        seen = reduce(np.maximum, each)
        seen += _UNSEEN * seen.max(axis=self.axes, keepdims=True) + np.float32(1e-30)
        return np.reciprocal(seen, out=seen)
