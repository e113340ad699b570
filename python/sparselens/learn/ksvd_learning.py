"""K-SVD: a dictionary for codes with a fixed number of atoms."""

from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import as_count, as_rows
from sparselens._runtime import thread_count
from sparselens.learn.training import Callback, Init, LearnedDictionary, run_steps, starting_state


def ksvd(
    signals: ArrayLike,
    n_atoms: int,
    n_nonzero: int,
    *,
    n_iter: int = 40,
    max_error: float | None = None,
    incoherence: float = 0.0,
    init: Init = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> LearnedDictionary:
    """Lower ``||X - C D||^2 + incoherence * ||X||^2 * (the mean |cosine| between two atoms)``.

    Each of the `n_iter` passes codes all the signals by `omp` with the forward rule, and then
    refits each atom together with its codes. Unused and twin atoms are replaced. Without
    `incoherence`, an atom that serves for two is also split, in place of one that is nearly spare.
    A signal takes fewer than `n_nonzero` atoms if its residual falls to a norm of `max_error`.
    `init` and `callback` are as in `dlis`.
    """
    rows, threads = as_rows(signals, "signals"), thread_count(n_threads)
    steps = range(as_count(n_iter, "n_iter"))
    n_nonzero, seed = as_count(n_nonzero, "n_nonzero"), as_count(seed, "seed")
    state, history = starting_state(init, "ksvd")
    learner = _native.make_ksvd(
        rows, as_count(n_atoms, "n_atoms"), n_nonzero, incoherence, seed, max_error, state, threads
    )
    about = {
        "learner": "ksvd",
        "n_nonzero": n_nonzero,
        "max_error": None if max_error is None else float(max_error),
        "incoherence": float(incoherence),
        "seed": seed,
    }
    reports = (learner.step(threads) for _ in steps)
    return run_steps(learner, reports, history, about, rows.dtype, callback)
