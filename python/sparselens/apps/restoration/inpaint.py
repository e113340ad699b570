"""`inpaint`: fill the missing parts of a picture."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Array, Floats, as_real, require_finite, row_bands
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.imageops.colour import spread_of
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Mask
from sparselens.inverse.solvers.half_quadratic import half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 640, 48


def inpaint(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    sigma: float = 0.0,
    method: str | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Fill the parts of a picture where `mask` is false. They may hold anything, even NaN.

    `mask` has the picture's shape, or its height and width. Numbers count as true above half of
    their largest. The observed values stay as they are, unless `sigma` gives their noise. The other
    arguments are those of `denoise`.
    """
    observed = _as_mask(mask, np.shape(image))
    tiled = TiledImage(image, ~observed)
    tiled.check_sigma(sigma)
    prior = load_prior(method, model, thread_count(n_threads))
    spread = spread_of(tiled.sample())

    def work(window: Window) -> Floats:
        start = tiled[window]
        if sigma == 0 and observed[window].all():
            return start
        operator = Mask(np.broadcast_to(observed[window], start.shape))
        return half_quadratic(operator, WhiteNoise(start, sigma), prior, start, spread)

    result = tiled.by_tiles(work, _TILE, _MARGIN, progress)
    if sigma == 0:
        given, filled = np.atleast_3d(np.ma.getdata(image)), np.atleast_3d(result)
        for rows in row_bands(filled.shape):
            kept = observed[rows] & ~np.isnan(filled[rows])
            np.divide(given[rows], tiled.top, out=filled[rows], where=kept)
    return result


def _as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    values = as_real(mask, "mask")
    if values.shape not in (shape, shape[:2], (*shape[:2], 1)) or values.size == 0:
        raise ValueError(f"the mask has shape {values.shape}, but the image has shape {shape}")
    require_finite(values, "mask")
    observed = np.atleast_3d(values if values.dtype == bool else values > values.max() / 2)
    if not observed.any():
        raise ValueError("the mask marks nothing as observed: it must be white, or true, there")
    return observed
