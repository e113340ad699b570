"""Learned filters as a prior."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.coding import ConvLassoResult, conv_lasso, split_frequencies
from sparselens.inverse.denoisers import PlaneDenoiser

_ALPHA, _DEBIAS, _WIDTH = 3.5, 0.7, 2.0
_SCANS = 3


def with_filters(filters: Floats, threads: int) -> PlaneDenoiser:
    def denoise(noisy: Floats, guide: Floats | None) -> Floats:
        low, high = split_frequencies(noisy, _WIDTH)
        found = rough_codes(high, filters, _ALPHA, _DEBIAS, threads)
        return low + found.approximation[: len(low), : low.shape[1]]

    return denoise


def rough_codes(
    plane: Floats, filters: Floats, alpha: float, debias: float, threads: int
) -> ConvLassoResult:
    """A few scans, which are all that a picture needs. A small plane is padded with zeros."""
    short = np.maximum(np.subtract(filters.shape[1:], plane.shape), 0)
    padded = np.pad(plane, [(0, n) for n in short])
    return conv_lasso(
        padded, filters, alpha, tol=0, max_iter=_SCANS, debias=debias, n_threads=threads or None
    )
