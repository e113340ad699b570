"""Stationary Gaussian models of a picture, in units of its contrast.

Contrast is the RMS difference between neighbouring samples.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Floats

Covariance = Callable[[Floats], Floats]
"""The covariance of two samples as a function of their distance."""


def power_law(distance: Floats) -> Floats:
    """Natural pictures: a spectrum that falls as ``f**-2.7``, around an unknown mean."""
    exponent, reach = 0.7, 200.0
    return (1 + np.exp(-((distance / reach) ** exponent))) / (2 * reach**-exponent)


def white(distance: Floats) -> Floats:
    """Independent samples, which gives Tikhonov's regularised least squares."""
    return np.where(distance == 0, 8.0, 0.0)


def between_blocks(covariance: Covariance, size: int, rows: int = 0, columns: int = 0) -> Floats:
    """Covariance of a square block with the one `rows` below and `columns` to its right."""
    lags = np.arange(1 - size, size)
    kernel = covariance(np.hypot.outer(lags + rows * size, lags + columns * size))
    return sliding_window_view(kernel, (size, size))[::-1, ::-1].reshape(size**2, size**2)
