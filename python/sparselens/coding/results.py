"""What the solvers return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparselens._arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ConvergenceWarning(UserWarning):
    """The warning that a solver did not reach its tolerance or its target error.

    The solver still returns its result, in which ``converged`` is False.

    Examples
    --------
    One atom cannot fit this signal to within `max_error`.

    >>> import warnings
    >>> import sparselens as sl
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     found = sl.omp([1.0, 1.0], [[1.0, 0.0]], max_error=0.1)
    >>> caught[0].category is sl.ConvergenceWarning, found.converged
    (True, False)
    """


@dataclass(frozen=True)
class LassoResult:
    """The result of `lasso`.

    Attributes
    ----------
    codes : scipy.sparse.csr_array, shape (n_signals, n_atoms)
        One code per row, so that ``codes @ dictionary`` approximates the signals.
    gap : ndarray, shape (n_signals,)
        Each signal's duality gap, which bounds how far its objective is above the minimum.
    converged : bool
        Whether every signal met `tol`, and `max_error` if that was given.
    alpha : ndarray, shape (n_signals,)
        The weight of the penalty for each signal. With `max_error` it is the weight that was found,
        and is infinite where a code of zeros already meets the target.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> found = sl.lasso([[3.0, 0.0], [0.1, 0.0]], np.eye(2), max_error=0.5)
    >>> found.codes.toarray().round(3).tolist()
    [[2.5, 0.0], [0.0, 0.0]]
    >>> found.alpha.round(3).tolist()
    [0.5, inf]
    """

    codes: "csr_array"
    gap: Floats
    converged: bool
    alpha: Floats


@dataclass(frozen=True)
class OmpResult:
    """The result of `omp`.

    Attributes
    ----------
    codes : scipy.sparse.csr_array, shape (n_signals, n_atoms)
        One code per row, so that ``codes @ dictionary`` approximates the signals.
    error : ndarray, shape (n_signals,)
        The Euclidean norm of each residual, over the observed values.
    converged : bool
        Whether every signal met `max_error`. It is True if `max_error` was not given.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> found = sl.omp([[9.0, 3.0, 4.0]], np.eye(3), n_nonzero=1)
    >>> found.codes.toarray().round(3), found.error.round(3)
    (array([[9., 0., 0.]]), array([5.]))
    """

    codes: "csr_array"
    error: Floats
    converged: bool


@dataclass(frozen=True)
class QuantisedResult:
    """The result of `recover_quantised`.

    Attributes
    ----------
    codes : scipy.sparse.csr_array, shape (n_signals, n_atoms)
        One code per row, so that ``codes @ dictionary`` estimates the signals. If only the signs of
        the measurements were known, each code has unit norm.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> sensing = np.random.default_rng(0).standard_normal((100, 16))
    >>> lower, upper = sl.quantise(7 * sensing[:, 5], bits=1)
    >>> found = sl.recover_quantised(lower, upper, np.eye(16), 1, sensing=sensing)
    >>> found.codes.indices.tolist(), found.codes.data.round(3).tolist()
    ([5], [1.0])
    """

    codes: "csr_array"
