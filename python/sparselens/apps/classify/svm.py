"""A linear SVM, trained by scikit-learn and kept as a plain matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens._model import Weights
from sparselens._runtime import require_extra


def fit_svm(features: Floats, targets: Array, penalty: float, count: int | None = None) -> Floats:
    """(features + 1, classes), with the intercepts last. A class without examples never wins."""
    require_extra("sklearn", "scikit-learn", "sklearn")
    from sklearn.svm import LinearSVC

    weights = np.zeros((features.shape[1] + 1, count or targets.max() + 1), np.float32)
    weights[-1], present = -1e4, np.unique(targets)
    if len(present) == 1:
        weights[-1, present] = 0
        return weights
    svm = LinearSVC(C=penalty, tol=1e-3, max_iter=20_000, random_state=0).fit(features, targets)
    fitted = np.c_[svm.coef_, svm.intercept_].T
    weights[:, present] = np.c_[-fitted, fitted] if len(present) == 2 else fitted
    return weights


def scores_of(features: Floats, svm: Floats) -> Floats:
    return features @ svm[:-1] + svm[-1]


def held_out_confusion(
    features: Floats, targets: Array, splits: Iterable[tuple[Array, Array]], penalty: float
) -> Array:
    count = targets.max() + 1
    confusion = np.zeros((count, count), int)
    # A linear SVM sees only products of features, and few examples span few dimensions.
    if len(features) < features.shape[1]:
        values, vectors = np.linalg.eigh((features @ features.T).astype(float))
        features = vectors * np.sqrt(np.maximum(values, 0))
    for seen, held in splits:
        if seen.any() and held.any():
            svm = fit_svm(features[seen], targets[seen], penalty, count)
            np.add.at(confusion, (targets[held], scores_of(features[held], svm).argmax(axis=1)), 1)
    return confusion


def classifier_of(arrays: list[Floats], confusion: Array, about: dict[str, Any]) -> Weights:
    accuracy = np.array([np.trace(confusion) / max(confusion.sum(), 1)], [("accuracy", float)])
    return Weights.of(arrays, accuracy, **about, confusion=confusion.tolist())
