"""DLIS in NumPy, around any lasso solver."""

import numpy as np


def objective(signals, codes, dictionary, sensing, delta):
    error = np.sum((signals - codes @ dictionary) ** 2) / len(signals)
    return error + delta * np.sum((dictionary @ sensing.T) ** 2)


def sylvester(gram, right, values, vectors):
    """Solve gram D + D P = right, where P has these eigenvalues and eigenvectors (columns)."""
    scales, basis = np.linalg.eigh(gram)
    rotated = basis.T @ right
    along = rotated @ vectors
    change = along / (scales[:, None] + values) - along / scales[:, None]
    return basis @ (rotated / scales[:, None] + change @ vectors.T)


class Learner:
    """The stable form, less the replacement of atoms. `lasso` returns sparse codes."""

    def __init__(self, signals, sensing, atoms, lasso, delta=1e-3, snr=40):
        self.signals, self.atoms, self.lasso = signals, atoms, lasso
        self.rng = np.random.default_rng(0)
        sample = signals[:: max(1, len(signals) // 1024)].astype(float)
        level = np.sqrt(np.mean(sample**2))
        self.noise = np.sqrt(np.mean((sample @ sensing.T) ** 2)) * 10 ** (-snr / 20)
        self.alpha = 3 * self.noise**2 / level

        flat = sensing.sum(axis=1) / np.linalg.norm(sensing.sum(axis=1))
        blind = sensing - np.outer(flat, flat @ sensing)
        values, vectors = np.linalg.eigh(blind.T @ blind)
        keep = values > min(1e-4 * values[-1], (0.05 * self.noise) ** 2 / sample.var(axis=1).mean())
        self.measure = vectors[:, keep] * np.sqrt(values[keep])

        unit = sensing / np.linalg.norm(sensing, axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(unit.T @ unit)
        keep = values > 1e-7 * values[-1]
        self.values, self.vectors = delta * level**2 * values[keep], vectors[:, keep]
        self.gram, self.right, self.steps = 0, 0, 0

    def step(self, batch_size):
        batch = self.signals[self.rng.integers(len(self.signals), size=batch_size)].astype(float)
        batch -= batch.mean(axis=1, keepdims=True)
        measured = batch @ self.measure
        measured += self.rng.normal(0, self.noise, measured.shape)
        codes = self.lasso(measured, self.atoms @ self.measure, self.alpha)
        error = np.sum((batch - codes @ self.atoms) ** 2) / batch_size

        share = 2 / (self.steps + 2)
        self.gram = (1 - share) * self.gram + share / batch_size * (codes.T @ codes).toarray()
        self.right = (1 - share) * self.right + share / batch_size * (codes.T @ batch)
        damping = 0.1 * np.trace(self.gram) / len(self.atoms)
        gram = self.gram + damping * np.eye(len(self.atoms))
        atoms = sylvester(gram, self.right + damping * self.atoms, self.values, self.vectors)
        self.atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
        self.steps += 1
        return error
