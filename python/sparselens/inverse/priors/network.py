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
    """The weights of the default prior, a small convolutional network.

    The network is shaped as unrolled sparse coding. It has several stages, each of which improves
    an estimate between two data steps. A stage embeds each cell of 4x4 pixels in a vector of
    features ``h``. Each of its layers finds non-negative sparse codes
    ``c = max(analysis * h - thresholds, 0)`` and adds ``synthesis * c`` to ``h``, where ``*`` is a
    3x3 correlation over the cells. The final features give a correction to the estimate.

    All jobs share the `analysis` and `synthesis` filters. A *head* holds the few weights that
    depend on the kind of error to remove. There are up to three, in this order: for the error of a
    plenoptic camera's linear estimate, for white noise, and for white noise in a colour plane whose
    brightness is known.

    `train_patches` and `train_plenoptic` return one when their method is "default", and `load`
    reads one from a file. Pass it to a job as `model`.

    Attributes
    ----------
    embedding : ndarray, shape (n_heads, n_stages, 49, n_features)
        Maps a cell to its features. The inputs are 16 values each of the estimate's detail, the
        data step's correction and a hint image, and then a constant.
    analysis : ndarray, shape (n_stages, n_layers, 3, 3, n_features, n_features)
        The filters from features to codes.
    thresholds : ndarray, shape (n_heads, n_stages, n_layers, n_features)
        The threshold of each code.
    synthesis : ndarray, shape (n_stages, n_layers, 3, 3, n_features, n_features)
        The filters from codes to features.
    readout : ndarray, shape (n_heads, n_stages, n_features, 16)
        Maps the features to the correction of a cell.
    history : structured ndarray
        One record per training batch. Its field ``gain_db`` is the gain over the first estimate, in
        dB.
    about : dict
        How the network was trained, and on what.
    n_heads : int
        Number of heads.

    Examples
    --------
    Load the shipped network, count its parameters, and pass it to a job.

    >>> from importlib.resources import files
    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> prior = sl.load(files("sparselens") / "models" / "prior.npz")
    >>> shared = prior.analysis.size + prior.synthesis.size
    >>> heads = prior.embedding.size + prior.thresholds.size + prior.readout.size
    >>> prior.n_heads, shared + heads
    (3, 924480)
    >>> image = data.camera()[100:164, 200:264]
    >>> np.allclose(sl.denoise(image, 0.05, model=prior), sl.denoise(image, 0.05))
    True
    """

    KIND = "prior"

    embedding: Floats
    analysis: Floats
    thresholds: Floats
    synthesis: Floats
    readout: Floats
    history: Array = field(default_factory=lambda: np.zeros(0, [("gain_db", float)]))
    about: dict[str, Any] = field(default_factory=dict)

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
