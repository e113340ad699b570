"""The data step for a plane that holds white noise."""

import numpy as np

from sparselens._arrays import Floats
from sparselens.inverse.prior import GREY, GUIDED

PULL = 0.25
"""The share of the way back to the noisy plane that a data step goes."""
GUIDE_WINDOW = 9


class WhiteNoiseStep:
    """Holds an estimate of a plane whose noise has unit variance.

    `guide` is the clean brightness, in the same units, when the plane is one of colour.
    """

    def __init__(self, noisy: Floats, guide: Floats | None, threads: int) -> None:
        self.noisy, self.threads = noisy, threads
        self.estimate = noisy.copy()
        self.correction = np.empty_like(noisy)
        if guide is None:
            self.head, self.hint = GREY, np.zeros_like(noisy)
        else:
            from scipy.ndimage import uniform_filter

            self.head = GUIDED
            self.hint = guide - uniform_filter(guide, GUIDE_WINDOW, mode="nearest")

    def correct(self) -> None:
        np.subtract(self.noisy, self.estimate, out=self.correction)
        self.correction *= PULL
        self.estimate += self.correction
