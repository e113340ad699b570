"""The default prior: a small convolutional network, shaped as unrolled sparse coding."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sparselens import _native
from sparselens._arrays import Array, Floats
from sparselens._model import Model
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Identity
from sparselens.inverse.priors.planes import PlanePrior
from sparselens.inverse.solvers.unrolled import unrolled

CELL = 4
"""The prior works on cells of CELL x CELL samples."""

LENSLET, GREY, GUIDED = range(3)
"""The heads, by the error that each removes: that of a lenslet camera's linear estimate; white
noise; and white noise in a colour plane, given the brightness. A prior has the first few."""
_FAINT = 22
"""The network was trained on noise above about 1/22 of the step between neighbouring samples. Its
own error would exceed fainter noise, so it fades out there."""
PULL = 0.25
"""The share of the way back to the noisy plane that a data step goes."""
GUIDE_WINDOW = 9


@dataclass(frozen=True, eq=False)
class SparsePrior(Model):
    """Stages that each improve an estimate between two data steps.

    A stage embeds each cell in features ``h``. Each of its layers finds non-negative sparse codes
    ``c = max(analysis * h - thresholds, 0)`` and adds ``synthesis * c`` to ``h``, where ``*`` is a
    3x3 correlation over cells. The features then give a change to the estimate. Every job shares
    the dictionaries; a head holds the few weights that depend on the kind of error.
    """

    KIND = "prior"

    embedding: Floats
    """(heads, stages, 3 * CELL**2 + 1, features): detail, correction, hint and a constant."""
    analysis: Floats
    """(stages, layers, 3, 3, features, features), from features to codes."""
    thresholds: Floats
    """(heads, stages, layers, features)."""
    synthesis: Floats
    """(stages, layers, 3, 3, features, features), from codes to features."""
    readout: Floats
    """(heads, stages, features, CELL**2)."""
    history: Array = field(default_factory=lambda: np.zeros(0, [("gain_db", float)]))
    """For each training batch, the gain over the first estimate."""
    about: dict[str, Any] = field(default_factory=dict)
    """How it was trained, and on what."""

    def __post_init__(self) -> None:
        heads, stages, layers, features = self.thresholds.shape
        filters = (stages, layers, 3, 3, features, features)
        shapes = [
            (heads, stages, 3 * CELL**2 + 1, features),
            filters,
            filters,
            (heads, stages, features, CELL**2),
        ]
        if shapes != [
            w.shape for w in (self.embedding, self.analysis, self.synthesis, self.readout)
        ]:
            raise ValueError("the shapes of the prior's weights do not agree")

    @property
    def n_heads(self) -> int:
        return len(self.thresholds)

    @cached_property
    def kernel(self) -> _native.SparsePrior:
        weights = self.embedding, self.analysis, self.thresholds, self.synthesis, self.readout
        return _native.SparsePrior(*(np.ascontiguousarray(w, np.float32) for w in weights))


@dataclass(frozen=True)
class NetworkPrior(PlanePrior):
    network: SparsePrior
    threads: int = 0

    def denoise_plane(self, noisy: Floats, guide: Floats | None) -> Floats:
        head, hint = GREY, np.zeros_like(noisy)
        if guide is not None and self.network.n_heads > GUIDED:
            from scipy.ndimage import uniform_filter

            head, hint = GUIDED, guide - uniform_filter(guide, GUIDE_WINDOW, mode="nearest")
        problem = Identity(noisy.shape), WhiteNoise(noisy, 1), self.network.kernel
        first = noisy.copy(), np.zeros_like(noisy)
        clean = unrolled(*problem, head, 1 / PULL - 1, *first, hint, self.threads)
        contrast = np.std(np.diff(noisy[::4], prepend=noisy[::4, :1]))
        if contrast < _FAINT / 4:
            return clean
        return noisy + (clean - noisy) / np.float32(1 + (contrast / _FAINT) ** 4)
