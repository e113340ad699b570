"""Dictionary learning for incoherent sampling (DLIS), after Tosic, Shroff and Berkner (2013)."""

from math import isinf

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import Floats, as_count, as_rows
from sparselens._runtime import thread_count
from sparselens.coding.sensing import Sensing, dense_sensing
from sparselens.learn.training import Callback, Init, LearnedDictionary, run_steps, starting_state

_SKETCH_SIZE = 256


def dlis(
    signals: ArrayLike,
    sensing: Sensing,
    n_atoms: int,
    *,
    delta: float = 1e-3,
    snr: float = 40,
    alpha: float | None = None,
    n_iter: int = 100,
    batch_size: int | None = None,
    literal: bool = False,
    p: float = 2,
    init: Init = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> LearnedDictionary:
    """Learn atoms that recover signals from noisy measurements, and are incoherent with `sensing`.

    Each step measures a batch X, finds its codes C by the lasso (the paper's eq. 3), and moves the
    dictionary D to the minimum of ``||X - C D||^2 / batch_size + delta * ||D A.T||^2`` (eq. 5).

    By default each signal's mean is fitted without a penalty, so the atoms describe what is left:
    code with them and one constant atom of weight 0. The atoms start as signals, the update uses
    running statistics and is damped, and unused and twin atoms are replaced.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features)
        Clean signals.
    sensing : dense or sparse matrix or LinearOperator, shape (n_measurements, n_features)
    delta : float
        Weight of the penalty. A has unit rows in it, and it is scaled by the signals' mean square.
    snr : float
        Of the simulated measurements, in dB.
    alpha : float, optional
        Of the lasso; half the paper's lambda. By default, three times the noise's variance over
        the signals' RMS.
    n_iter : int
        Batches to run in this call.
    batch_size : int, optional
        By default ``4 * n_atoms``, and at least 256.
    literal : bool
        Run the paper's Algorithm 1 as written: from random atoms, with none of the defaults above,
        and with A and `delta` as they are. Most of its atoms fall out of use.
    p : float
        From 2 to 16. The penalty is ``N * mean(|D A.T|**p)**(2 / p)`` over the N entries, so a
        larger p bears on the most coherent pairs, and 2 gives the Frobenius norm.
    init : array_like or LearnedDictionary, optional
        Starting atoms, or an earlier result to resume from.
    callback : callable, optional
        ``callback(steps_done, snapshot)`` runs after each step; ``snapshot()`` is the result then.
    """
    rows, matrix = as_rows(signals, "signals"), dense_sensing(sensing)
    steps, threads = range(as_count(n_iter, "n_iter")), thread_count(n_threads)
    state, history = starting_state(init, "dlis")
    n_atoms, seed = as_count(n_atoms, "n_atoms"), as_count(seed, "seed")
    learner = _native.make_dlis(
        rows, matrix, n_atoms, delta, snr, alpha, batch_size, seed, literal, p, state, threads
    )
    about = {
        "learner": "dlis",
        "delta": float(delta),
        "snr": None if isinf(snr) else float(snr),
        "alpha": None if alpha is None else float(alpha),
        "batch_size": None if batch_size is None else int(batch_size),
        "literal": bool(literal),
        "p": float(p),
        "seed": seed,
        "sensing_shape": list(matrix.shape),
        "sensing_sketch": sensing_sketch(matrix).tolist(),
    }
    reports = (learner.step(threads) for _ in steps)
    return run_steps(learner, reports, history, about, rows.dtype, callback)


def coherence(sensing: Sensing, dictionary: ArrayLike, *, n_threads: int | None = None) -> float:
    """The largest absolute cosine between a row of `sensing` and an atom (the paper's eq. 2)."""
    atoms = as_rows(dictionary, "dictionary", np.float64)
    return _native.coherence(dense_sensing(sensing), atoms, thread_count(n_threads))


def dlis_gradient(
    signals: ArrayLike, codes: ArrayLike, dictionary: ArrayLike, sensing: Sensing, delta: float
) -> Floats:
    """The gradient in D of ``||X - C D||^2 / n_signals + delta * ||D A.T||^2`` (eq. 6)."""
    atoms = as_rows(dictionary, "dictionary", np.float64)
    return _native.dlis_gradient(*_problem(signals, codes, sensing), delta, atoms, 0)


def dlis_update(
    signals: ArrayLike,
    codes: ArrayLike,
    dictionary: ArrayLike,
    sensing: Sensing,
    delta: float,
    *,
    damping: float = 0.0,
) -> Floats:
    """The D that minimises that objective plus ``damping * ||D - dictionary||^2`` (eq. 5).

    Its atoms are not normalised. Unused atoms need some damping.
    """
    atoms = as_rows(dictionary, "dictionary", np.float64)
    return _native.dlis_update(*_problem(signals, codes, sensing), delta, atoms, damping, 0)


def sensing_sketch(matrix: Floats) -> Floats:
    """A few numbers, of unit norm, that are close for close matrices whatever their scales."""
    # A chirp stands in for random numbers, whose streams may change between NumPy's versions.
    probe = np.cos(np.arange(matrix.shape[1]) ** 2.0)
    sketch = matrix[:: -(-len(matrix) // _SKETCH_SIZE)] @ (probe - probe.mean())
    return sketch / (np.linalg.norm(sketch) or 1)


def _problem(
    signals: ArrayLike, codes: ArrayLike, sensing: Sensing
) -> tuple[Floats, Floats, Floats]:
    return (
        as_rows(signals, "signals", np.float64),
        as_rows(codes, "codes", np.float64),
        dense_sensing(sensing),
    )
