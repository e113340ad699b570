"""Solve a positive definite system that is given as a function."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Floats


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
