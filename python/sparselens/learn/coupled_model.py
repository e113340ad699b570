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
    """A trained map from low-quality inputs to high-quality outputs, in one or more stages.

    `train_upscale`, `train_spectral` and `train_enhance` return one, and `upscale`, `spectral` and
    `enhance` take it as `model`. ``len(model)`` is its number of stages.

    In each stage, an input row x has the features ``f = [(x - centre) @ projection, 1]``, and the
    output is ``[f, t] @ synthesis``. That is a linear map of the features, plus correction terms t
    for what the linear map misses. A coupled dictionary relates the leading features to these
    terms. So t comes either from the sparse code of those features, or from the regressors of the
    atoms nearest to them, which is anchored regression.

    Attributes
    ----------
    centre : ndarray, shape (n_stages, n_inputs)
        The offset that is subtracted from each input.
    projection : ndarray, shape (n_stages, n_inputs, n_features - 1)
        The map from a centred input to its scaled principal components.
    low : ndarray, shape (n_stages, n_atoms, n_leading)
        The atoms that code the leading features. They are also the anchors.
    high : ndarray, shape (n_stages, n_atoms, n_terms)
        The matching atoms of the correction terms.
    regressors : ndarray, shape (n_stages, n_atoms, n_features, n_terms)
        For each atom, the linear map from ``f / spreads`` to the correction terms.
    spreads : ndarray, shape (n_stages, n_features)
        The root mean square of each feature in the training data.
    synthesis : ndarray, shape (n_stages, n_features + n_terms, n_outputs)
        The map from the features and the correction terms to the output.
    history : structured ndarray, shape (n_steps,)
        The histories of `learn_coupled` for the stages, one after another.
    about : dict
        The job that the model is for, its settings, and what it takes and gives.

    References
    ----------
    Timofte, De Smet and Van Gool, "A+: adjusted anchored neighborhood regression for fast
    super-resolution", ACCV, 2014.

    Examples
    --------
    Learn to brighten a dark photograph.

    >>> import sparselens as sl
    >>> from skimage import data
    >>> good = data.astronaut()[::8, ::8] / 255
    >>> model = sl.train_enhance([0.3 * good], [good], n_atoms=8)
    >>> isinstance(model, sl.CoupledModel), len(model)
    (True, 1)
    >>> bool(abs(sl.enhance(0.3 * good, model=model) - good).mean() < 0.02)
    True
    """

    KIND = "coupled model"
    EXACT = ("centre", "projection", "spreads", "synthesis")

    centre: Floats
    projection: Floats
    low: Floats
    high: Floats
    regressors: Floats
    spreads: Floats
    synthesis: Floats
    history: Array
    about: dict[str, Any] = field(default_factory=dict)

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
