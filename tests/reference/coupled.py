"""ADMM for coupled dictionaries, and anchored regression, in NumPy. Signals and atoms are rows."""

from itertools import pairwise

import numpy as np


class Admm:
    def __init__(self, low, high, low_atoms, high_atoms, alpha, penalties=(0.4, 0.4, 0.8)):
        self.sl, self.sh, self.alpha, self.c = low, high, alpha, penalties
        self.dl, self.dh = low_atoms.astype(low.dtype), high_atoms.astype(low.dtype)
        for name in ("wh", "wl", "p", "q", "y1", "y2", "y3"):
            setattr(self, name, np.zeros((len(low), len(low_atoms)), low.dtype))

    def lagrangian(self):
        gaps = self.p - self.wh, self.q - self.wl, self.wh - self.wl
        terms = zip(gaps, (self.y1, self.y2, self.y3), self.c, strict=True)
        return self.objective() + sum(np.sum(y * g + c / 2 * g**2) for g, y, c in terms)

    def objective(self):
        fits = np.sum((self.wh @ self.dh - self.sh) ** 2) + np.sum(
            (self.wl @ self.dl - self.sl) ** 2
        )
        return fits / 2 + self.alpha * (np.abs(self.p).sum() + np.abs(self.q).sum())

    def update_wh(self):
        c1, _, c3 = self.c
        self.wh = codes_near(
            self.sh, self.dh, self.y1 - self.y3 + c1 * self.p + c3 * self.wl, c1 + c3
        )

    def update_wl(self):
        _, c2, c3 = self.c
        self.wl = codes_near(
            self.sl, self.dl, self.y2 + self.y3 + c2 * self.q + c3 * self.wh, c2 + c3
        )

    def update_p(self):
        self.p = soft(self.wh - self.y1 / self.c[0], self.alpha / self.c[0])

    def update_q(self):
        self.q = soft(self.wl - self.y2 / self.c[1], self.alpha / self.c[1])

    def update_dh(self):
        descend(self.dh, self.wh, self.sh)

    def update_dl(self):
        descend(self.dl, self.wl, self.sl)

    def step(self):
        for name in ("wh", "wl", "p", "q", "dh", "dl"):
            getattr(self, f"update_{name}")()
        self.y1 += self.c[0] * (self.p - self.wh)
        self.y2 += self.c[1] * (self.q - self.wl)
        self.y3 += self.c[2] * (self.wh - self.wl)


def codes_near(signals, atoms, pull, rho):
    """Woodbury's identity keeps the products as narrow as the signals."""
    pull /= rho
    gram = atoms.T @ atoms + rho * np.eye(atoms.shape[1], dtype=atoms.dtype)
    pull += (signals - pull @ atoms) @ np.linalg.solve(gram, atoms.T)
    return pull


def soft(values, threshold):
    values -= np.clip(values, -threshold, threshold)
    return values


def descend(atoms, codes, signals):
    gram, wanted = codes.T @ codes, codes.T @ signals
    for k, atom in enumerate(atoms):
        atom += (wanted[k] - gram[k] @ atoms) / gram[k, k]
        atom /= max(1, np.linalg.norm(atom))


def anchored(model, rows, stage=0):
    """One matrix product for the rows of each anchor."""
    features = (rows - model.centre[stage]) @ model.projection[stage]
    low = model.low[stage]
    scores = features[:, : low.shape[1]] @ (low / np.linalg.norm(low, axis=1, keepdims=True)).T
    if model.about["symmetric"]:
        np.abs(scores, out=scores)
    features = np.pad(features, [(0, 0), (0, 1)], constant_values=1)
    regressors = model.regressors[stage] / model.spreads[stage, :, None]
    terms = np.zeros((len(rows), regressors.shape[2]), np.float32)
    for _ in range(model.about["n_anchors"]):
        nearest = scores.argmax(axis=1).astype(np.int16)
        scores[np.arange(len(rows)), nearest] = -np.inf
        order = np.argsort(nearest, kind="stable")
        ends = np.cumsum(np.bincount(nearest, minlength=len(low)))
        for regressor, (first, last) in zip(regressors, pairwise([0, *ends]), strict=True):
            terms[order[first:last]] += features[order[first:last]] @ regressor
    return np.hstack([features, terms / model.about["n_anchors"]]) @ model.synthesis[stage]
