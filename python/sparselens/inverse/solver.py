"""The solver: data steps in turn with the stages of a learned prior."""

from typing import Protocol

from sparselens._arrays import Floats
from sparselens.inverse.prior import SparsePrior


class DataStep(Protocol):
    """An operator's side of the solver. Its planes are float32, in the units of its head."""

    head: int
    estimate: Floats
    correction: Floats
    hint: Floats
    """What the head expects to be told beside the estimate."""
    threads: int

    def correct(self) -> None:
        """Move `estimate` toward the data, and leave the move in `correction`."""


def apply_prior(step: DataStep, prior: SparsePrior) -> None:
    """Improve the step's estimate in place."""
    run = prior.kernel.start(step.head, *step.estimate.shape)
    for _ in range(prior.kernel.stages):
        step.correct()
        run.improve(step.estimate, step.correction, step.hint, step.threads)
