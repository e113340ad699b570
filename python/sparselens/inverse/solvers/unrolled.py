"""The loop of an unrolled network: its stages, with a data step between each two."""

import numpy as np

from sparselens import _native
from sparselens._arrays import Floats
from sparselens.inverse.protocols import NoiseModel, Operator
from sparselens.inverse.solvers.least_squares import data_step


def unrolled(
    operator: Operator,
    noise: NoiseModel,
    network: _native.SparsePrior,
    head: int,
    weight: float,
    estimate: Floats,
    correction: Floats,
    hint: Floats,
    threads: int,
) -> Floats:
    """Improve `estimate`, which a data step has just moved by `correction`. It is overwritten.

    The planes are in the units of the `head`, and `hint` is what that expects to be told beside
    them. `weight` is that of the data steps with which it was trained.
    """
    run = network.start(head, *estimate.shape)
    for stage in range(network.stages):
        if stage:
            fitted = data_step(operator, noise, estimate, weight, estimate)
            estimate, correction = fitted, np.subtract(fitted, estimate, out=estimate)
        run.improve(estimate, correction, hint, threads)
    return estimate
