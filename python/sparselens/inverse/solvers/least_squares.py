"""The data step of any operator: its own if it has one, and otherwise by conjugate gradients."""

from sparselens._arrays import Floats
from sparselens.inverse.operators.linear import conjugate_gradients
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
