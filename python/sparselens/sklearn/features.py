"""Features of whole pictures, as a scikit-learn transformer."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sparselens._arrays import Floats
from sparselens._runtime import thread_count
from sparselens.apps.classify.pictures import prepared
from sparselens.learn.hierarchy import PATHS, Hierarchy, Path


class MultipathFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Multipath hierarchical matching pursuit: a row of features for each picture of a list.

    The pictures may differ in size, and be grey or colour. `paths` is a sequence of tuples of
    `sparselens.learn.hierarchy.Layer`.
    """

    def __init__(
        self, paths: Sequence[Path] = PATHS, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.paths = paths
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[ArrayLike], y: object = None) -> Self:
        pictures = [prepared(image, f"picture {k}") for k, image in enumerate(X)]
        seed = int(check_random_state(self.random_state).randint(2**31))
        learned = Hierarchy.learned(pictures, self.paths, seed, thread_count(self.n_jobs))
        self.dictionaries_ = learned.dictionaries
        return self

    def transform(self, X: Iterable[ArrayLike]) -> Floats:
        check_is_fitted(self)
        hierarchy = Hierarchy(self.paths, self.dictionaries_, thread_count(self.n_jobs))
        return np.array([hierarchy.describe(prepared(x, f"picture {k}")) for k, x in enumerate(X)])
