"""Linear operators on pictures of shape (height, width, channels), and their data steps."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats, as_real

_DOT_TOLERANCE = 1e-3


class Operator:
    """Give a subclass `forward` and `adjoint`, and if there is a quicker way, `fit`."""

    shape: tuple[int, ...]
    cg_steps = 25

    def forward(self, image: Floats) -> Floats:
        raise NotImplementedError

    def adjoint(self, measurements: Floats) -> Floats:
        raise NotImplementedError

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

    def fit(self, measurements: Floats, near: Floats, weight: float, last: Floats) -> Floats:
        """Minimise ``||measurements - forward(x)||^2 + weight * ||x - near||^2``.

        `last` is the answer to a similar problem. This is the method of conjugate gradients.
        """
        right = self.adjoint(measurements - self.forward(last)) + weight * (near - last)
        return last + conjugate_gradients(
            lambda x: self.adjoint(self.forward(x)) + weight * x,
            right,
            self.cg_steps,
            lambda residual: self.precondition(residual, weight),
        )

    def precondition(self, residual: Floats, weight: float) -> Floats:
        return residual


class Mask(Operator):
    gain = 1.0

    def __init__(self, observed: Array) -> None:
        self.observed, self.shape = observed, observed.shape

    def forward(self, image: Floats) -> Floats:
        return np.where(self.observed, image, np.float32(0))

    def adjoint(self, measurements: Floats) -> Floats:
        return self.forward(measurements)

    def fit(self, measurements: Floats, near: Floats, weight: float, last: Floats) -> Floats:
        return near + self.forward(measurements - near) / np.float32(1 + weight)


class Blur(Operator):
    """Convolution with a kernel of unit sum.

    The picture is larger than its blurred copy, by what the kernel brings in from outside the
    frame. So nothing is assumed of the borders.
    """

    cg_steps, gain = 5, 1.0

    def __init__(self, kernel: Floats, blurred_shape: tuple[int, ...], threads: int) -> None:
        from scipy import fft

        sides = list(zip(blurred_shape, kernel.shape, strict=False))
        self.shape = (*(fft.next_fast_len(n + k + 7, True) for n, k in sides), blurred_shape[2])
        self.padding = [
            ((size - n) // 2, (size - n + 1) // 2)
            for size, n in zip(self.shape, blurred_shape, strict=True)
        ]
        self.frame = tuple(
            slice(before, before + n)
            for (before, _), (n, _) in zip(self.padding, sides, strict=False)
        )
        centred = np.zeros(self.shape[:2], np.float32)
        centred[: kernel.shape[0], : kernel.shape[1]] = kernel
        centred = np.roll(centred, [-(k // 2) for k in kernel.shape], (0, 1))
        self.response, self.workers = fft.rfft2(centred)[..., None], threads
        self.power = np.abs(self.response) ** 2

    def forward(self, image: Floats) -> Floats:
        return self._filter(image, self.response)[self.frame]

    def adjoint(self, measurements: Floats) -> Floats:
        return self._filter(np.pad(measurements, self.padding), self.response.conj())

    def precondition(self, residual: Floats, weight: float) -> Floats:
        return self._filter(residual, 1 / (self.power + np.float32(weight)))

    def _filter(self, image: Floats, response: Array) -> Floats:
        from scipy import fft

        spectrum = fft.rfft2(image, axes=(0, 1), workers=self.workers)
        spectrum *= response
        return fft.irfft2(spectrum, self.shape[:2], (0, 1), overwrite_x=True, workers=self.workers)


class Reduction(Operator):
    """Bicubic reduction of (height, width, 1). It is separable, so its data step is exact."""

    def __init__(self, down: Floats, across: Floats) -> None:
        self.matrices, self.shape = (down, across), (down.shape[1], across.shape[1], 1)
        (rows, self.left), (columns, self.right) = (np.linalg.eigh(m @ m.T) for m in self.matrices)
        self.power = np.outer(rows, columns)
        self.gain = float(np.sqrt(self.power.max()))

    def forward(self, image: Floats) -> Floats:
        return self.matrices[0] @ image[..., 0] @ self.matrices[1].T

    def adjoint(self, measurements: Floats) -> Floats:
        return (self.matrices[0].T @ measurements @ self.matrices[1])[..., None]

    def fit(self, measurements: Floats, near: Floats, weight: float, last: Floats) -> Floats:
        modes = self.left.T @ (measurements - self.forward(near)) @ self.right
        return near + self.adjoint(self.left @ (modes / (self.power + weight)) @ self.right.T)


class UsersOperator(Operator):
    """A matrix or LinearOperator on flattened pictures, or an object with forward and adjoint."""

    def __init__(self, operator: Any, shape: tuple[int, ...], measurements: Floats) -> None:
        from scipy.sparse.linalg import aslinearoperator

        self.shape, self.measured = (*shape, 1)[:3], measurements.shape
        self._fit = getattr(operator, "fit", None)
        self._shape = shape
        if hasattr(operator, "forward") and hasattr(operator, "adjoint"):
            self._forward, self._adjoint = operator.forward, operator.adjoint
        else:
            if not hasattr(operator, "shape") or len(operator.shape) != 2:
                raise ValueError(
                    "operator must be a matrix, a LinearOperator, or have forward and adjoint"
                )
            if tuple(operator.shape) != (measurements.size, prod(shape)):
                raise ValueError(
                    f"operator has shape {tuple(operator.shape)}, but {measurements.size} "
                    f"measurements of a picture of shape {shape} need "
                    f"{(measurements.size, prod(shape))}"
                )
            linear = aslinearoperator(operator)
            self._forward = lambda image: linear.matvec(image.ravel())
            self._adjoint = lambda values: linear.rmatvec(values.ravel())
        dot_test(self)

    def forward(self, image: Floats) -> Floats:
        return _checked(self._forward(image.reshape(self._shape).copy()), self.measured, "forward")

    def adjoint(self, measurements: Floats) -> Floats:
        try:
            return _checked(self._adjoint(measurements.copy()), self.shape, "adjoint")
        except NotImplementedError:
            raise ValueError("the operator has no adjoint: give it an rmatvec") from None

    def fit(self, measurements: Floats, near: Floats, weight: float, last: Floats) -> Floats:
        if self._fit is None:
            return super().fit(measurements, near, weight, last)
        fitted = self._fit(measurements.copy(), near.reshape(self._shape).copy(), weight)
        return _checked(fitted, self.shape, "fit")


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


def conjugate_gradients(
    apply: Callable[[Floats], Floats],
    right: Floats,
    steps: int,
    precondition: Callable[[Floats], Floats],
) -> Floats:
    from scipy.sparse.linalg import LinearOperator, cg

    def flat(function: Callable[[Floats], Floats]) -> LinearOperator:
        def matvec(values: Floats) -> Floats:
            return function(values.reshape(right.shape)).ravel()

        return LinearOperator((right.size, right.size), matvec, dtype=right.dtype)

    size = np.abs(right).max() or 1
    solution = cg(flat(apply), right.ravel() / size, rtol=1e-3, maxiter=steps, M=flat(precondition))
    return size * solution[0].reshape(right.shape)


def _checked(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = as_real(values, f"the operator's {name}")
    if array.size != prod(shape):
        raise ValueError(f"the operator's {name} gave shape {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"the operator's {name} gave NaN or infinity")
    return array.astype(np.float32).reshape(shape)
