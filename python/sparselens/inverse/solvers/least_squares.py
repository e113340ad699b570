"""The data step of any operator: its own if it has one, and otherwise by conjugate gradients."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.protocols import NoiseModel, Operator


def data_step(
    operator: Operator, noise: NoiseModel, near: Floats, weight: float, last: Floats
) -> Floats:
    """`Operator.fit` under this noise. `last` is the answer to a similar problem."""
    measurements = noise.as_white(operator, last)
    if (exact := operator.fit(measurements, near, weight)) is not None:
        return exact
    right = operator.adjoint(measurements - operator.forward(last)) + weight * (near - last)
    return last + conjugate_gradients(
        lambda x: operator.adjoint(operator.forward(x)) + weight * x,
        right,
        operator.cg_steps,
        lambda residual: operator.precondition(residual, weight),
    )


def conjugate_gradients(
    apply: Callable[[Floats], Floats],
    right: Floats,
    steps: int,
    precondition: Callable[[Floats], Floats],
    tolerance: float = 1e-3,
) -> Floats:
    from scipy.sparse.linalg import LinearOperator, cg

    def flat(function: Callable[[Floats], Floats]) -> LinearOperator:
        def matvec(values: Floats) -> Floats:
            return function(values.reshape(right.shape)).ravel()

        return LinearOperator((right.size, right.size), matvec, dtype=right.dtype)

    size = np.abs(right).max() or 1
    scaled = right.ravel() / size
    solution = cg(flat(apply), scaled, rtol=tolerance, maxiter=steps, M=flat(precondition))
    return size * solution[0].reshape(right.shape)
