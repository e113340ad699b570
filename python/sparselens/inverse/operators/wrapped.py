"""A user's matrix or object as an operator, and the test that every operator must pass."""

from inspect import getattr_static
from math import prod
from typing import Any

import numpy as np

from sparselens._arrays import Floats, as_real
from sparselens.inverse.protocols import Operator

_DOT_TOLERANCE = 1e-3
_HINTS = ("gain", "cg_steps", "precondition")


class Wrapped(Operator):
    """A matrix or LinearOperator on flattened pictures, or any object with forward and adjoint."""

    def __init__(self, operator: Any, shape: tuple[int, ...], measured: tuple[int, ...]) -> None:
        from scipy.sparse.linalg import aslinearoperator

        self.shape, self.measured, self._fit = shape, measured, getattr(operator, "fit", None)
        if hasattr(operator, "forward") and hasattr(operator, "adjoint"):
            self._forward, self._adjoint = operator.forward, operator.adjoint
            return
        if len(getattr(operator, "shape", ())) != 2:
            raise ValueError(
                "operator must be a matrix, a LinearOperator, or have forward and adjoint"
            )
        if tuple(operator.shape) != (prod(measured), prod(shape)):
            raise ValueError(
                f"operator has shape {tuple(operator.shape)}, but {prod(measured)} measurements "
                f"of a picture of shape {shape} need {(prod(measured), prod(shape))}"
            )
        linear = aslinearoperator(operator)
        self._forward = lambda image: linear.matvec(image.ravel())
        self._adjoint = lambda values: linear.rmatvec(values.ravel())

    def forward(self, image: Floats) -> Floats:
        return _checked(self._forward(image.copy()), self.measured, "forward")

    def adjoint(self, measurements: Floats) -> Floats:
        try:
            return _checked(self._adjoint(measurements.copy()), self.shape, "adjoint")
        except NotImplementedError:
            raise ValueError("the operator has no adjoint: give it an rmatvec") from None

    def fit(self, measurements: Floats, near: Floats, weight: float) -> Floats | None:
        fitted = self._fit and self._fit(measurements.copy(), near.copy(), weight)
        return None if fitted is None else _checked(fitted, self.shape, "fit")


def as_operator(operator: Any, shape: tuple[int, ...], measured: tuple[int, ...]) -> Operator:
    """A user's operator, with a check on all that it returns. It gives the shape `measured`."""
    is_subclass, own = isinstance(operator, Operator), getattr(operator, "shape", None)
    if is_subclass and not np.array_equal(own, shape):  # type: ignore[arg-type]
        raise ValueError(f"the operator's shape is {own}, but the picture's is {shape}")
    dot_test(linear := Wrapped(operator, shape, measured))
    for name in _HINTS if is_subclass else ():
        if getattr_static(operator, name) is not getattr_static(Operator, name):
            setattr(linear, name, getattr(operator, name))
    return linear


def dot_test(operator: Operator) -> None:
    """Refuse an operator whose adjoint is not the transpose of its forward."""
    rng = np.random.default_rng(0)
    image = rng.standard_normal(operator.shape, np.float32)
    seen = operator.forward(image).astype(float)
    # A probe that leans toward `seen` makes the products large, so their error shows.
    probe = (seen + rng.normal(0, np.sqrt(np.mean(seen**2)), seen.shape)).astype(np.float32)
    there, back = np.vdot(seen, probe), np.vdot(image.astype(float), operator.adjoint(probe))
    # An error confined to the borders is small here, and small in the picture.
    if abs(there - back) > max(_DOT_TOLERANCE, 4 / min(operator.shape[:2]) ** 1.5) * abs(there):
        raise ValueError(
            f"the operator fails the dot test: <Ax, y> is {there:.6g} but <x, A'y> is {back:.6g}; "
            "its adjoint must be the transpose of its forward"
        )


def _checked(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = as_real(values, f"the operator's {name}")
    if array.size != prod(shape):
        raise ValueError(f"the operator's {name} gave shape {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"the operator's {name} gave NaN or infinity")
    return array.astype(np.float32).reshape(shape)
