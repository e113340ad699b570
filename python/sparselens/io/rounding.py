"""Whether rounding a result to whole counts would bias its dim areas."""

from collections.abc import Callable

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.io.picture import Picture

_BLOCK, _ENOUGH = 16, 512
"""The side of a block, and about how many to look at."""
_BIAS, _RELATIVE_BIAS, _ERRORS, _BIASED_SHARE = 0.06, 0.05, 1.5, 0.03
"""Rounding biases a block if it moves its mean by more than each of: that many counts, that share
of its height above the darkest block, and that many standard errors. It matters in this share."""


class Biased(Exception):
    """Rounding to whole counts would bias the dim areas of a result."""


def is_biased(exact: Floats, rounded: Floats, given: Callable[[], Array | None]) -> bool:
    """Noise of half a count would make rounding fair. A smoother result has none to do that."""
    rows, columns = (min(_BLOCK, n) for n in exact.shape[:2])
    down, across = len(exact) // rows, exact.shape[1] // columns
    step = 1 + int((exact.size / (rows * columns * _ENOUGH)) ** (0.5 if down > 1 else 1))

    def blocks(values: Array) -> Floats:
        cut = values[: down * rows, : across * columns].reshape(down, rows, across, columns, -1)
        return cut[::step, :, ::step].astype(float)

    means, moved = (blocks(one).mean(axis=(1, 3)) for one in (exact, rounded))
    least = np.maximum(_BIAS, _RELATIVE_BIAS * (means - np.fmin.reduce(means, (0, 1))))
    biased = np.abs(moved - means) > least
    if biased.mean() > _BIASED_SHARE and (counts := given()) is not None:
        # Only what the input measured can be lost, and its noise limits that.
        measured, noise = blocks(counts).mean(axis=(1, 3)), blocks(counts).std(axis=(1, 3))
        loss = np.abs(moved - measured) - np.abs(means - measured)
        biased &= loss > np.maximum(_BIAS, _ERRORS * noise / np.sqrt(rows * columns))
    return bool(biased.mean() > _BIASED_SHARE)


def counts_at(source: Picture, like: Picture, place: tuple[slice, ...]) -> Array | None:
    """The input's, on the output's grid. None if the output has other bands, or is cropped."""
    scale = like.shape[0] // max(source.shape[0], 1)
    if (*(scale * n for n in source.shape[:2]), *source.shape[2:]) != like.shape:
        return None
    rows, columns = (np.arange(span.start, span.stop) // scale for span in place[:2])
    return source.stored[(slice(None), slice(None), *place[2:])][rows][:, columns]
