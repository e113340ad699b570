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
    """Learn a dictionary for incoherent sampling (DLIS) with a given sensing matrix.

    The atoms are learned to recover signals from noisy measurements, and to be incoherent with the
    sensing matrix A. Each step simulates the measurements of a batch X, finds their codes C by the
    lasso (eq. 3 of the paper), and moves the dictionary D to the minimum of
    ``||X - C D||^2 / batch_size + delta * ||D A.T||^2`` (eq. 5).

    Unless `literal` is set, it departs from the paper in these ways. The atoms start as signals,
    the update is damped and uses running statistics, and unused and duplicate atoms are replaced.
    Each signal's mean is fitted without a penalty, so the atoms describe only the rest: to code
    with them, add one constant atom with a weight of 0.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features)
        The clean training signals, one per row.
    sensing : array_like, sparse matrix or LinearOperator
        The sensing matrix A, of shape (n_measurements, n_features).
    n_atoms : int
        Number of atoms to learn.
    delta : float, default 1e-3
        Weight of the coherence penalty. It is multiplied by the mean square of the signals, and the
        rows of A are scaled to unit norm in the penalty.
    snr : float, default 40
        Signal-to-noise ratio of the simulated measurements, in dB. Infinity adds no noise.
    alpha : float, optional
        Weight of the lasso's l1 penalty, which is half the paper's lambda. By default, three times
        the variance of the noise divided by the RMS of the signals.
    n_iter : int, default 100
        Number of batches to run in this call.
    batch_size : int, optional
        Number of signals per batch. By default ``4 * n_atoms``, and at least 256.
    literal : bool, default False
        Run the paper's Algorithm 1 as written: from random atoms, with none of the changes above,
        and with A and `delta` unscaled. Most of its atoms fall out of use.
    p : float, default 2
        From 2 to 16. The penalty is ``N * mean(|D A.T|**p)**(2 / p)``, over the N entries of
        ``D A.T``. With 2 that is the squared Frobenius norm, and a larger value puts more weight on
        the most coherent pairs.
    init : array_like of shape (n_atoms, n_features), or LearnedDictionary, optional
        The starting atoms, or an earlier result of this learner, from which it resumes exactly. By
        default the starting atoms are drawn from the signals.
    seed : int, default 0
        Seed of the random choices. One seed gives one result at any number of threads.
    callback : callable, optional
        Called as ``callback(steps_done, snapshot)`` after each step. ``snapshot()`` returns the
        result so far, for example to save a checkpoint.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    LearnedDictionary
        ``dictionary`` has shape (n_atoms, n_features), with one atom of unit norm per row, and
        ``history`` has one record per step.

    References
    ----------
    Tosic, Shroff and Berkner, "Dictionary learning for incoherent sampling with application to
    plenoptic imaging", ICASSP, 2013.

    Examples
    --------
    A larger `delta` gives atoms that are less coherent with the sensing matrix.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> rng = np.random.default_rng(0)
    >>> signals, sensing = rng.normal(size=(500, 16)), rng.normal(size=(8, 16))
    >>> weak, strong = (sl.dlis(signals, sensing, 20, delta=d, n_iter=10) for d in (0, 1))
    >>> sl.coherence(sensing, strong.dictionary) < sl.coherence(sensing, weak.dictionary)
    True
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
    """Compute the mutual coherence of a sensing matrix and a dictionary.

    Parameters
    ----------
    sensing : array_like, sparse matrix or LinearOperator
        The sensing matrix A, of shape (n_measurements, n_features).
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D, one atom per row. The atoms need not have unit norm.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    float
        The largest absolute cosine between a row of `sensing` and an atom, from 0 to 1. A row of
        zeros counts as orthogonal to everything.

    Examples
    --------
    Every cosine between a single pixel and a constant 4x4 patch is 1/4.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> round(sl.coherence(np.eye(16), np.ones((1, 16))), 3)
    0.25
    """
    atoms = as_rows(dictionary, "dictionary", np.float64)
    return _native.coherence(dense_sensing(sensing), atoms, thread_count(n_threads))


def dlis_gradient(
    signals: ArrayLike, codes: ArrayLike, dictionary: ArrayLike, sensing: Sensing, delta: float
) -> Floats:
    """Compute the gradient of the DLIS objective with respect to the dictionary.

    The objective is ``||X - C D||^2 / n_signals + delta * ||D A.T||^2``, and its gradient is eq. 6
    of the paper.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features)
        The signals X, one per row.
    codes : array_like or sparse matrix, shape (n_signals, n_atoms)
        Their codes C, which are held fixed.
    dictionary : array_like, shape (n_atoms, n_features)
        The dictionary D at which the gradient is taken, one atom per row.
    sensing : array_like, sparse matrix or LinearOperator
        The sensing matrix A, of shape (n_measurements, n_features).
    delta : float
        Weight of the coherence penalty. Unlike in `dlis`, neither it nor A is rescaled.

    Returns
    -------
    ndarray, shape (n_atoms, n_features)
        The gradient, in float64.

    References
    ----------
    Tosic, Shroff and Berkner, "Dictionary learning for incoherent sampling with application to
    plenoptic imaging", ICASSP, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from sparselens.learn import dlis_gradient
    >>> rng = np.random.default_rng(0)
    >>> X, C, D, A = (rng.normal(size=shape) for shape in [(50, 8), (50, 5), (5, 8), (4, 8)])
    >>> expected = 2 * C.T @ (C @ D - X) / 50 + 2 * 0.1 * D @ A.T @ A
    >>> np.allclose(dlis_gradient(X, C, D, A, delta=0.1), expected)
    True
    """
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
    """Find the dictionary that minimises the DLIS objective for fixed codes.

    It minimises ``||X - C D||^2 / n_signals + delta * ||D A.T||^2``, which is eq. 5 of the paper,
    plus ``damping * ||D - dictionary||^2``.

    Parameters
    ----------
    signals : array_like, shape (n_signals, n_features)
        The signals X, one per row.
    codes : array_like or sparse matrix, shape (n_signals, n_atoms)
        Their codes C, which are held fixed.
    dictionary : array_like, shape (n_atoms, n_features)
        The previous dictionary, towards which `damping` pulls the result.
    sensing : array_like, sparse matrix or LinearOperator
        The sensing matrix A, of shape (n_measurements, n_features).
    delta : float
        Weight of the coherence penalty. Unlike in `dlis`, neither it nor A is rescaled.
    damping : float, default 0.0
        Weight of the distance from the previous dictionary. Give a positive value if some atom is
        not used by any code.

    Returns
    -------
    ndarray, shape (n_atoms, n_features)
        The new dictionary D, in float64. Its atoms are not normalised.

    References
    ----------
    Tosic, Shroff and Berkner, "Dictionary learning for incoherent sampling with application to
    plenoptic imaging", ICASSP, 2013.

    Examples
    --------
    The gradient vanishes at the result.

    >>> import numpy as np
    >>> from sparselens.learn import dlis_gradient, dlis_update
    >>> rng = np.random.default_rng(0)
    >>> X, C, D, A = (rng.normal(size=shape) for shape in [(50, 8), (50, 5), (5, 8), (4, 8)])
    >>> best = dlis_update(X, C, D, A, delta=0.1)
    >>> np.allclose(dlis_gradient(X, C, best, A, delta=0.1), 0)
    True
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
