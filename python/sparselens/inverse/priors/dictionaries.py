"""Dictionaries as priors: of patches (Elad and Aharon, 2006), and of convolutional filters."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from sparselens._arrays import Floats
from sparselens.coding import PreparedDictionary, dct_dictionary, split_frequencies
from sparselens.coding.convolutional import rough_codes
from sparselens.imageops.colour import to_planes
from sparselens.imageops.patches import extract_patches, map_patches
from sparselens.inverse.priors.planes import PlanePrior
from sparselens.inverse.protocols import Prior
from sparselens.learn import ksvd

_PATCH, _ATOMS, _PASSES, _MOST_PATCHES = 8, 256, 10, 40_000
_ERROR_GAIN = 1.15
"""Elad and Aharon (2006) code each patch to this multiple of the noise's norm."""
_ALPHA, _DEBIAS, _WIDTH = 3.5, 0.7, 2.0


class DictionaryPrior(PlanePrior):
    """The mean of the sparse approximations of patches that lie `stride` apart."""

    def __init__(self, atoms: Floats, stride: int, threads: int = 0) -> None:
        self.atoms, self.stride, self.threads = atoms.astype(np.float32), stride, threads
        self.side, self.prepared = isqrt(atoms.shape[1]), PreparedDictionary(self.atoms)

    def denoise_plane(self, noisy: Floats, guide: Floats | None) -> Floats:
        padded = np.pad(noisy, [(0, max(0, self.side - n)) for n in noisy.shape], "symmetric")
        clean = map_patches(
            self._coded, padded, self.side, self.stride, n_threads=self.threads or None
        )
        return clean[: noisy.shape[0], : noisy.shape[1]]

    def _coded(self, patches: Floats) -> Floats:
        means, error = patches.mean(axis=1, keepdims=True), _ERROR_GAIN * self.side
        found = self.prepared.omp(
            patches - means, max_error=error, rule="forward", n_threads=self.threads or None
        )
        return found.codes @ self.atoms + means


class KsvdPrior(DictionaryPrior):
    """It starts from the DCT, and learns its atoms on the noisy picture itself."""

    def __init__(self, stride: int, threads: int = 0) -> None:
        super().__init__(dct_dictionary(_PATCH, _ATOMS + 1)[1:], stride, threads)

    def adapted_to(self, image: Floats, sigma: float) -> Prior:
        noisy = to_planes(np.atleast_3d(image))[0]
        if min(noisy.shape) < 4 * _PATCH or sigma == 0:
            return self
        stride = max(1, round((noisy.size / _MOST_PATCHES) ** 0.5))
        patches = extract_patches(noisy / np.float32(sigma), _PATCH, stride)
        patches -= patches.mean(axis=1, keepdims=True)
        learned = ksvd(
            patches,
            _ATOMS,
            _PATCH**2 // 2,
            n_iter=_PASSES,
            max_error=_ERROR_GAIN * _PATCH,
            init=dct_dictionary(_PATCH, _ATOMS + 1)[1:],
            n_threads=self.threads or None,
        )
        return DictionaryPrior(learned.dictionary, self.stride, self.threads)


@dataclass(frozen=True)
class ConvolutionalPrior(PlanePrior):
    filters: Floats
    threads: int = 0

    def denoise_plane(self, noisy: Floats, guide: Floats | None) -> Floats:
        low, high = split_frequencies(noisy, _WIDTH)
        found = rough_codes(high, self.filters, _ALPHA, _DEBIAS, self.threads)
        return low + found.approximation[: len(low), : low.shape[1]]
