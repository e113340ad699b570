"""The solver: data steps in turn with the stages of a learned prior."""

from typing import Protocol

from sparselens._arrays import Floats
from sparselens.inverse.prior import SparsePrior

_LEAST_ERROR = 0.3
"""The prior was trained on estimates with more error than this. It cannot improve much better
ones, so its share of the result falls with their error."""


class DataStep(Protocol):
    """An operator's side of the solver. Its pictures are float32, in units of contrast."""

    estimate: Floats
    correction: Floats
    threads: int

    def correct(self) -> None:
        """Move `estimate` toward the data, and leave the move in `correction`."""

    def expected_error(self) -> Floats:
        """The standard deviation of each sample's error in the first estimate."""


def apply_prior(step: DataStep, prior: SparsePrior) -> None:
    """Improve the step's estimate in place."""
    error = step.expected_error()
    share = (float(error.mean()) / _LEAST_ERROR) ** 2
    first = step.estimate.copy() if share < 1 else None
    run = prior.kernel.start(*step.estimate.shape)
    for _ in range(prior.kernel.stages):
        step.correct()
        run.improve(step.estimate, step.correction, error, step.threads)
    if first is not None:
        step.estimate[:] = first + share * (step.estimate - first)
