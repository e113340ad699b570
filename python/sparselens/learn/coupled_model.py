"""The model that maps a poor view of a signal to a good one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens._model import Model
from sparselens.coding import PreparedDictionary


@dataclass(frozen=True, eq=False)
class CoupledModel(Model):
    """Stages that each map rows to rows. Every array has the stages as its first axis.

    A row x has the features ``f = [(x - centre) @ projection, 1]``, and gives ``[f, t] @
    synthesis``: a linear map, and terms ``t`` for what that misses. The leading features are the
    poor view of a coupled dictionary, and the terms are its good view. So ``t`` comes from their
    sparse codes, or else from the regressors of the atoms nearest to them.
    """

    KIND = "coupled model"
    EXACT = ("centre", "projection", "spreads", "synthesis")

    centre: Floats
    projection: Floats
    low: Floats
    high: Floats
    regressors: Floats
    """(stages, atoms, features, terms), for features of unit variance."""
    spreads: Floats
    """The features' standard deviations."""
    synthesis: Floats
    history: Array
    """That of `learn_coupled`, for each stage in turn."""
    about: dict[str, Any] = field(default_factory=dict)
    """The job that it is for, and what it takes and gives."""

    def __post_init__(self) -> None:
        stages, atoms, features, terms = self.regressors.shape
        shapes = self.projection.shape, self.low.shape[:2], self.high.shape, self.spreads.shape
        if (*shapes, self.synthesis.shape[:2]) != (
            (*self.centre.shape, features - 1),
            (stages, atoms),
            (stages, atoms, terms),
            (stages, features),
            (stages, features + terms),
        ):
            raise ValueError("the shapes of the coupled model's weights do not agree")

    def __len__(self) -> int:
        return len(self.centre)

    def apply(
        self, rows: Floats, stage: int = 0, method: str = "default", threads: int = 0
    ) -> Floats:
        if self.centre[stage].any():
            rows = rows - self.centre[stage]
        if method != "sparse":
            return self.kernels[stage].apply(rows, self.about["n_anchors"], threads)
        features = rows @ self.projection[stage]
        codes = sparse_codes(features, self._prepared[stage], self.about["alpha"], threads)
        parts = [features, np.ones_like(features[:, :1]), codes @ self.high[stage]]
        return np.hstack(parts) @ self.synthesis[stage]

    @cached_property
    def kernels(self) -> list[_native.AnchoredMap]:
        regressors = self.regressors / self.spreads[:, None, :, None]
        stages = zip(self.projection, self.low, regressors, self.synthesis, strict=True)
        return [
            _native.AnchoredMap(projection, unit_rows(low), own, synthesis, self.about["symmetric"])
            for projection, low, own, synthesis in stages
        ]

    @cached_property
    def _prepared(self) -> list[PreparedDictionary]:
        return [PreparedDictionary(atoms) for atoms in self.low]


def sparse_codes(features: Floats, low: PreparedDictionary, alpha: float, threads: int) -> Any:
    """Codes of the leading features, with the penalty scaled to each row's norm."""
    leading = features[:, : low.shape[1]]
    codes = low.lasso(unit_rows(leading), alpha, tol=1e-2, n_threads=threads or None).codes
    codes.data *= np.repeat(np.linalg.norm(leading, axis=1), np.diff(codes.indptr))
    return codes


def unit_rows(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-20))
