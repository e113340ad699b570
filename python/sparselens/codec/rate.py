"""Find the finest quantisation step whose streams fit a budget."""

from collections.abc import Callable, Iterable, Sequence
from math import exp, log
from operator import methodcaller

import numpy as np

from sparselens import _native
from sparselens.codec.maps import MapEncoder

Map = Callable[..., Iterable[bytes]]

BIT_WORTH = 0.13
"""The squared error, in steps, that a bit must save."""
_COARSEST = 1e3
_CLOSE_ENOUGH, _ATTEMPTS = 0.997, 24
_SEARCH_AGAIN = 1.15
"""Blocks and classes are chosen anew once the step has moved by this ratio."""
_SLOPE = 1.1
"""How the size typically falls with the step, in logarithms."""


def fit_budget(
    encoders: Sequence[_native.PlaneEncoder | MapEncoder],
    fullness: Callable[[list[bytes]], float],
    step: float,
    finest: float,
    run: Map,
) -> tuple[float, list[bytes]]:
    """The step and the streams whose `fullness` is closest below 1, or else the smallest ones."""
    searched, too_fine, best = None, None, None
    for attempt in range(_ATTEMPTS):
        step = float(np.float32(min(max(step, finest), _COARSEST)))
        search = searched is None or abs(log(step / searched)) > log(_SEARCH_AGAIN)
        searched = step if search else searched
        streams = list(map(bytes, run(methodcaller("encode", step, BIT_WORTH, search), encoders)))
        full = fullness(streams)
        if full > 1:
            too_fine = (step, full)
        elif best is None or step < best[0]:
            best = (step, full, streams)
        if (
            _CLOSE_ENOUGH <= full <= 1
            or step >= _COARSEST
            or (full <= 1 and step <= 1.001 * finest)
        ):
            break
        if best and too_fine and best[0] < 1.0005 * too_fine[0]:
            break
        target = log((1 + _CLOSE_ENOUGH) / 2)
        if best and too_fine:
            share = (log(too_fine[1]) - target) / log(too_fine[1] / best[1])
            step = too_fine[0] * (best[0] / too_fine[0]) ** min(max(share, 0.1), 0.9)
        else:
            # The size flattens toward both ends, so each miss on one side strides further.
            step *= exp(min(max((log(full) - target) / _SLOPE * 1.5**attempt, -3), 3))
    if best is None and step < _COARSEST:
        return fit_budget(encoders, fullness, _COARSEST, finest, run)
    return (best[0], best[2]) if best else (step, streams)
