"""Ordered-subsets expectation maximisation (Hudson and Larkin, 1994), with momentum."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from sparselens._arrays import Floats
from sparselens.lightfield.volume.likelihood import Likelihood
from sparselens.lightfield.volume.operator import ViewOperator

_UNSEEN = 0.03
"""Damps the steps of the margin's voxels, of which the frame sees little."""
_MOMENTUM_LAG, _MOST_MOMENTUM = 1.5, 0.96


class OrderedSubsets:
    """Holds `planes`, which are nowhere negative. A prior may change them between two passes.

    With one subset and no momentum, it is the method of Richardson and Lucy.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        subsets: Sequence[ViewOperator],
        planes: Floats,
        *,
        momentum: bool = True,
    ) -> None:
        self.likelihood, self.subsets, self.planes = likelihood, subsets, planes
        self.momentum, self.passes = momentum, 0
        self._earlier: Floats | None = None
        self._least = np.float32(1e-7 * likelihood.brightness + 1e-30)
        self._sizes = _step_sizes(subsets, likelihood.counts.shape[1:])

    def run_pass(self) -> None:
        """Use every view once."""
        if self.momentum:
            self._look_ahead()
        for operator in self.subsets:
            factors = self.likelihood.gradient(operator, self.planes)
            factors *= self._sizes
            factors += 1
            self.planes *= np.clip(factors, 0.2, 3, out=factors)
        self.passes += 1
        # Richardson-Lucy's passes do as much in nine as those of nine subsets in one.
        if len(self.subsets) > 1 or self.passes % 4 == 0:
            self.likelihood.refit(with_gains=self.passes > 1)

    def carried_to(
        self, subsets: Sequence[ViewOperator], moved: Callable[[Floats], Floats]
    ) -> "OrderedSubsets":
        """This solve, with its momentum, on other planes. `moved` takes the old ones to them."""
        new = OrderedSubsets(self.likelihood, subsets, moved(self.planes), momentum=self.momentum)
        new.passes = self.passes
        new._earlier = None if self._earlier is None else moved(self._earlier)
        return new

    def _look_ahead(self) -> None:
        """Momentum on the logarithm keeps every voxel positive."""
        # Nothing else would stop the voxels that the frame does not see.
        rows, columns = self.likelihood.views.grid
        most = 2 * self.planes[:, :rows, :columns].max() + self._least
        planes = np.clip(self.planes, self._least, most, out=self.planes)
        ahead = np.ones_like(planes)
        if self._earlier is not None:
            np.clip(np.divide(planes, self._earlier, out=ahead), 0.4, 2.5, out=ahead)
            share = (self.passes - 1) / (self.passes - 1 + _MOMENTUM_LAG)
            ahead **= np.float32(min(share, _MOST_MOMENTUM))
        ahead *= planes
        self._earlier, self.planes = planes, ahead


def _step_sizes(subsets: Sequence[ViewOperator], grid: tuple[int, ...]) -> Floats:
    """One over each voxel's sensitivity, in the subset where that is largest."""
    each = (one.adjoint(np.ones((len(one.views), *grid), np.float32)) for one in subsets)
    seen = reduce(np.maximum, each)
    seen += _UNSEEN * seen.max(axis=(1, 2), keepdims=True) + np.float32(1e-30)
    return np.reciprocal(seen, out=seen)
