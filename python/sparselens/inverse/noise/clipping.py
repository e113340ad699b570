"""Find where noise was clipped, and undo the bias that this leaves (Foi, 2009)."""

from math import erfc

import numpy as np

from sparselens._arrays import Array, Floats

_REACH, _STEPS = 4, 1024
"""The bias is tabulated up to this many standard deviations from an end, in so many steps."""


def clipped_ends(image: Array, sigma: float) -> list[tuple[float, int]]:
    """The values at which white noise of `sigma` was cut off, each with the sign that leads inward.

    Photon counts pile up at zero too, but their means are true, so that is not such an end.
    """
    sample = image[:: 1 + len(image) // 512]
    low, high = float(sample.min()), float(sample.max())
    if not 0 < sigma < (high - low) / 3:
        return []
    ends = [(low, 1), (high, -1)]
    return [(end, sign) for end, sign in ends if _is_clipped_at(sample, end, sigma)]


def unclipped(means: Floats, sigma: float, end: float, sign: int) -> Floats:
    """The values whose noisy copies, clipped at `end`, have these means."""
    scores = np.linspace(0, _REACH, _STEPS + 1)
    # Importing SciPy's would take longer than denoising a small picture.
    below = np.array([erfc(-score / 2**0.5) / 2 for score in scores])
    clipped = scores * below + np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
    table = (sign * sigma * (np.interp(scores, clipped, scores) - scores)).astype(np.float32)
    places = np.clip((means - end) * (sign * _STEPS / _REACH / sigma) + 0.5, 0, _STEPS)
    return (np.maximum if sign > 0 else np.minimum)(means + table[places.astype(np.uint16)], end)


def _is_clipped_at(sample: Array, end: float, sigma: float) -> bool:
    at_end = sample == end
    # A white page or a black bar is at the end all over; noise reaches it only here and there.
    leaves = at_end[:, 1:-1] & ~at_end[:, 2:]
    lone = np.count_nonzero(leaves & ~at_end[:, :-2])
    if lone <= max(1e-4 * sample.size, 4):
        return False
    heights = np.abs(sample[:, 2:][leaves].astype(float) - end)
    # Noise about a value within the range is cut off at most half of the time. Beside such a
    # pixel it is as strong as anywhere, and spans many levels, where counts are mostly a few.
    return bool(
        lone > 0.4 * len(heights)
        and heights.mean() > sigma / 2
        and np.mean(heights < 1.5 * heights.min()) < 0.2
        and lone > np.count_nonzero(np.abs(sample - np.float64(end)) == heights.min())
    )
