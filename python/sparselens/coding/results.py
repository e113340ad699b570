"""What the solvers return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparselens._arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ConvergenceWarning(UserWarning):
    """A solver could not certify some of its results."""


@dataclass(frozen=True)
class LassoResult:
    codes: "csr_array"
    """(n_signals, n_atoms)."""
    gap: Floats
    """Each signal's duality gap: a bound on its objective's excess over the minimum."""
    converged: bool
    """Whether every signal met `tol`, and `max_error` if that was given."""
    alpha: Floats
    """Each signal's alpha. With `max_error`, it is infinite where zero codes meet the target."""


@dataclass(frozen=True)
class OmpResult:
    codes: "csr_array"
    """(n_signals, n_atoms)."""
    error: Floats
    """The norm of each residual, over the observed values."""
    converged: bool
    """Whether every signal met `max_error`, if that was given."""


@dataclass(frozen=True)
class QuantisedResult:
    codes: "csr_array"
    """(n_signals, n_atoms)."""
