"""Problems with known answers."""

import numpy as np


def unit_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def sparse_codes(rng, count, n_atoms, n_nonzero):
    ranks = rng.random((count, n_atoms)).argsort(axis=1)
    return rng.standard_normal((count, n_atoms)) * (ranks < n_nonzero)


def planted(seed, snr=20):
    """The test of Aharon, Elad and Bruckstein: 1500 signals of 3 atoms, out of 50 of length 20."""
    rng = np.random.default_rng(seed)
    atoms = unit_rows(rng.uniform(-1, 1, (50, 20)))
    clean = sparse_codes(rng, 1500, 50, 3) @ atoms
    return rng.normal(clean, clean.std() * 10 ** (-snr / 20)), atoms


def recovered(atoms, learned):
    return np.mean(np.abs(atoms @ learned.T).max(axis=1) > 0.99)


def middles(lower, upper, width):
    """What a converter reports for each bin."""
    return np.where(np.isinf(lower), upper - width / 2, lower + width / 2)
