"""The learned sparse prior: a cascade of convolutional dictionaries."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats

CELL = 4
"""The prior works on cells of CELL x CELL samples."""


@dataclass(frozen=True, eq=False)
class SparsePrior:
    """Stages that each improve an estimate between two data steps.

    A stage embeds each cell in features ``h``. Each of its layers finds non-negative sparse codes
    ``c = max(analysis * h - thresholds, 0)`` and adds ``synthesis * c`` to ``h``, where ``*`` is a
    3x3 correlation over cells. The features then give a change to the estimate.
    """

    embedding: Floats
    """(stages, 3 * CELL**2 + 1, features): detail, correction, error and a constant."""
    analysis: Floats
    """(stages, layers, 3, 3, features, features), from features to codes."""
    thresholds: Floats
    """(stages, layers, features)."""
    synthesis: Floats
    """(stages, layers, 3, 3, features, features), from codes to features."""
    readout: Floats
    """(stages, features, CELL**2)."""
    history: Array = field(default_factory=lambda: np.zeros(0, [("gain_db", float)]))
    """For each training batch, the gain over the Wiener estimate."""
    about: dict[str, Any] = field(default_factory=dict)
    """How it was trained, and on what."""

    def __post_init__(self) -> None:
        stages, layers, features = self.thresholds.shape
        filters = (stages, layers, 3, 3, features, features)
        shapes = [
            (stages, 3 * CELL**2 + 1, features),
            filters,
            filters,
            (stages, features, CELL**2),
        ]
        if shapes != [
            w.shape for w in (self.embedding, self.analysis, self.synthesis, self.readout)
        ]:
            raise ValueError("the shapes of the prior's weights do not agree")

    @cached_property
    def kernel(self) -> _native.SparsePrior:
        weights = self.embedding, self.analysis, self.thresholds, self.synthesis, self.readout
        return _native.SparsePrior(*(np.ascontiguousarray(w, np.float32) for w in weights))
