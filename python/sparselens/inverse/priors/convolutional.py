"""Learned filters as a prior."""

from dataclasses import dataclass

from sparselens._arrays import Floats
from sparselens.coding import split_frequencies
from sparselens.coding.convolutional import rough_codes
from sparselens.inverse.priors.planes import PlanePrior

_ALPHA, _DEBIAS, _WIDTH = 3.5, 0.7, 2.0


@dataclass(frozen=True)
class ConvolutionalPrior(PlanePrior):
    filters: Floats
    threads: int = 0

    def denoise_plane(self, noisy: Floats, guide: Floats | None) -> Floats:
        low, high = split_frequencies(noisy, _WIDTH)
        found = rough_codes(high, self.filters, _ALPHA, _DEBIAS, self.threads)
        return low + found.approximation[: len(low), : low.shape[1]]
