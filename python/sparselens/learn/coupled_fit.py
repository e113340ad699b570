"""Fit a `CoupledModel` to pairs of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens.coding import PreparedDictionary
from sparselens.learn.coupled import learn_coupled
from sparselens.learn.coupled_model import CoupledModel, sparse_codes, unit_rows

Pairs = tuple[Floats, Floats]
"""Poor rows and their good rows."""

_ALPHA, _SIGNALS_AN_ATOM, _ITERATIONS = 0.1, 40, 30
_FOLDS = 4
_RIDGES, _LINEAR_RIDGES = 4.0 ** np.arange(9), 10.0 ** np.arange(-10, 2.5, 0.5)


@dataclass(frozen=True)
class Design:
    n_features: int
    n_leading: int
    """The features that choose atoms."""
    n_terms: int
    n_atoms: int
    n_anchors: int
    """How many regressors are averaged for a row."""
    n_neighbours: int
    """How many regressors a training row serves."""
    whitening: float
    """From 0, where the features keep their variances, to 1, where all are equal."""
    symmetric: bool = False
    """Scaling a poor row by any number scales its good row by the same."""
    n_certain: int = 0
    """If given, the inputs after these may be of little use, and so get a ridge of their own."""


def fit_stage(
    sample: Pairs,
    batches: Iterable[Pairs],
    design: Design,
    view: Floats | None = None,
    seed: int = 0,
    threads: int = 0,
) -> CoupledModel:
    """One stage. `sample` gives the features and atoms, and all of `batches` the regressors.

    Features are the principal components of ``poor @ view``. Batches should be of different places:
    each is predicted from others, to choose how far the regressors may leave the linear map.
    """
    poor, good = sample
    centre = poor.mean(axis=0, dtype=float).astype(np.float32) * (not design.symmetric)
    projection, variances = _principal_features(poor - centre, view, design)
    features = _with_ones((poor - centre) @ projection, design)
    spreads = np.sqrt(np.mean(np.square(features), axis=0, dtype=float))
    spreads[spreads < 1e-12] = 1
    doubtful = np.pad(projection[design.n_certain :], [(0, 0), (0, 1)])
    penalties = [
        np.diag(np.append(variances.mean() / variances, 0) * spreads**2),
        variances.mean() * doubtful.T.astype(float) @ doubtful,
    ]
    linear = _linear_map(features, good, penalties[: 1 + bool(design.n_certain)])
    missed = good - features @ linear.astype(np.float32)
    basis = np.linalg.eigh(_products(missed, missed))[1].T[::-1][: design.n_terms]
    size = float(np.sqrt(np.mean(np.square(missed, dtype=float)) * missed.shape[1])) or 1.0
    to_terms = (basis.T / size).astype(np.float32)

    low, high, history = _learn_atoms(features, missed @ to_terms, design, seed, threads)
    empty = np.zeros((len(low), len(linear), len(basis)), np.float32)
    synthesis = np.vstack([linear, basis * size]).astype(np.float32)
    kernel = _native.AnchoredMap(projection, unit_rows(low), empty, synthesis, design.symmetric)
    moments = np.zeros((_FOLDS, len(low), len(linear), len(linear) + len(basis)))
    for number, (poor, good) in enumerate(batches):
        features, anchors = kernel.nearest(
            poor - centre, min(design.n_neighbours, len(low)), threads
        )
        features[:, -1] = not design.symmetric
        terms = (good - features @ synthesis[: len(linear)]) @ to_terms
        _add_moments(
            moments[number % _FOLDS], features / spreads.astype(np.float32), terms, anchors
        )

    arrays = centre, projection, low, high, _regressors(moments), spreads, synthesis
    about = {"alpha": _ALPHA, "symmetric": design.symmetric, "seed": seed}
    about["n_anchors"] = min(design.n_anchors, len(low))
    return CoupledModel(*(array[None].astype(np.float32) for array in arrays), history, about)  # type: ignore[call-arg, arg-type]


def stacked(stages: list[CoupledModel], **about: object) -> CoupledModel:
    names = [field.name for field in fields(CoupledModel) if field.name != "about"]
    arrays = {name: np.concatenate([getattr(stage, name) for stage in stages]) for name in names}
    return replace(stages[0], **arrays, about=stages[0].about | about)


def some_of(batches: Iterable[Pairs], share: float, seed: int) -> Pairs:
    """A random share of the rows."""
    rng, parts = np.random.default_rng(seed), []
    for poor, good in batches:
        chosen = rng.random(len(poor)) < share
        parts.append((poor[chosen], good[chosen]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _principal_features(poor: Floats, view: Floats | None, design: Design) -> Pairs:
    view = np.eye(poor.shape[1]) if view is None else view
    variances, axes = np.linalg.eigh(view.T @ _products(poor, poor) @ view / len(poor))
    variances, axes = variances[::-1][: design.n_features], axes[:, ::-1][:, : design.n_features]
    # Directions that hold only rounding must not be magnified.
    real = variances > 1e-12 * variances[0]
    variances = np.where(real, variances, variances[0] or 1)
    gains = real * (variances / variances[0]) ** (-design.whitening / 2) / np.sqrt(variances[0])
    return (view @ axes * gains).astype(np.float32), variances


def _with_ones(features: Floats, design: Design) -> Floats:
    return np.pad(features, [(0, 0), (0, 1)], constant_values=not design.symmetric)


def _products(left: Floats, right: Floats) -> Floats:
    starts = range(0, len(left), 8192)
    return sum(left[i : i + 8192].T.astype(float) @ right[i : i + 8192] for i in starts)  # type: ignore[return-value]


def _linear_map(features: Floats, good: Floats, penalties: list[Floats]) -> Floats:
    """Ridge regression, with the multiples of `penalties` that best predict held-out parts."""
    parts = zip(*(np.array_split(rows, 2 * _FOLDS) for rows in (features, good)), strict=True)
    folds = [(_products(x, x), _products(x, y)) for x, y in parts]
    gram, cross = (np.sum(sums, axis=0) for sums in zip(*folds, strict=True))

    def solve(gram: Floats, cross: Floats, shares: list[float]) -> Floats:
        ridge = len(features) * np.tensordot(shares, penalties, 1) + 1e-12 * np.eye(len(gram))
        return np.linalg.solve(gram + ridge, cross)

    def error(shares: list[float]) -> float:
        maps = [solve(gram - xx, cross - xy, shares) for xx, xy in folds]
        pairs = zip(maps, folds, strict=True)
        return sum(float(np.vdot(m, xx @ m - 2 * xy)) for m, (xx, xy) in pairs)

    shares = [_LINEAR_RIDGES[0]] * len(penalties)
    for k in reversed(range(len(penalties))):
        shares = min(([*shares[:k], new, *shares[k + 1 :]] for new in _LINEAR_RIDGES), key=error)
    return solve(gram, cross, shares)


def _learn_atoms(
    features: Floats, terms: Floats, design: Design, seed: int, threads: int
) -> tuple[Floats, Floats, Array]:
    leading = features[:, : min(design.n_leading, features.shape[1] - 1)]
    norms = np.linalg.norm(leading, axis=1).astype(float) + 1e-20
    # Rows are drawn by their size, so that atoms go where the errors are.
    odds = norms / norms.sum() if design.symmetric else None
    rows = np.random.default_rng(seed).choice(len(norms), _SIGNALS_AN_ATOM * design.n_atoms, p=odds)
    good = terms[rows] / (norms[rows, None] + 0.1 * norms.mean())
    good *= 0.5 / (np.sqrt(np.mean(np.sum(good**2, axis=1))) or 1)
    learned = learn_coupled(
        unit_rows(leading[rows]),
        good.astype(np.float32),
        design.n_atoms,
        _ALPHA,
        n_iter=_ITERATIONS,
        seed=seed,
        n_threads=threads or None,
    )
    # In use, codes come from the poor view alone, so the good atoms are fitted to such codes.
    codes = sparse_codes(features, PreparedDictionary(learned.low), _ALPHA, threads)
    gram = (codes.T @ codes).toarray().astype(float)
    ridge = 10 * np.mean(norms**2) + 1e-20
    high = np.linalg.solve(gram + ridge * np.eye(len(gram)), codes.T @ terms)
    return learned.low, high, learned.history


def _add_moments(moments: Floats, features: Floats, terms: Floats, anchors: Array) -> None:
    both, order = np.hstack([features, terms]), np.argsort(anchors.astype(np.int16), None, "stable")
    ends = np.cumsum(np.bincount(anchors.ravel(), minlength=len(moments)))
    for moment, (first, last) in zip(moments, pairwise([0, *ends]), strict=True):
        rows = both[order[first:last] // anchors.shape[1]]
        moment += rows[:, : len(moment)].T @ rows


def _regressors(moments: Floats) -> Floats:
    """With the ridge, and then the share of their size, that best predict the held-out folds."""
    count, total = moments.shape[2], moments.sum(axis=0)

    def solve(sums: Floats, ridge: float) -> Floats:
        return np.linalg.solve(sums[..., :count] + ridge * np.eye(count), sums[..., count:])

    def trial(ridge: float) -> tuple[float, float, float]:
        agreement = energy = 1e-30
        for fold in moments:
            regressors = solve(total - fold, ridge)
            agreement += np.vdot(regressors, fold[..., count:])
            energy += np.vdot(regressors, fold[..., :count] @ regressors)
        share = min(max(agreement / energy, 0), 1)
        return 2 * share * agreement - share**2 * energy, ridge, share

    _, ridge, share = max(map(trial, _RIDGES))
    return share * solve(total, ridge)
