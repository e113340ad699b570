"""`demosaic`."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, check_result
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.imageops.tiles import TiledImage, Window, by_tiles
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.mosaic import Mosaic, band_at, first_estimate, spread_bands
from sparselens.inverse.solvers.half_quadratic import FOR_MOSAICS, half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.priors import load_prior

_TILE, _MARGIN, _MOST_SIZE = 512, 32, 8
_MISFIT = 0.04
"""What the components leave out of a spectrum counts as noise of this share of the spread."""


def demosaic(
    image: ArrayLike,
    size: int = 5,
    *,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """The cube behind a snapshot mosaic, whose band b is at (b // size, b % size) of each tile.

    The measured values stay as they are. The other arguments are those of `denoise`.
    """
    tiled, prior = TiledImage(image), load_prior(None, model, thread_count(n_threads))
    as_count(size, "size", 2, _MOST_SIZE)
    if tiled.shape[2] != 1 or min(tiled.shape[:2]) < size:
        raise ValueError(
            f"a mosaic has one channel and at least {size}x{size} pixels; got {np.shape(image)}"
        )
    check_result(*tiled.shape[:2], size**2)

    def work(window: Window) -> Floats:
        rows, columns = (slice(span.start - span.start % size, span.stop) for span in window)
        mosaic = tiled[rows, columns][..., 0]
        cube = first_estimate(mosaic, size)
        if spread := float(cube.std(axis=(0, 1)).mean()):
            operator = Mosaic(cube, size)
            start, noise = operator.from_bands(cube), WhiteNoise(mosaic, _MISFIT * spread)
            found = half_quadratic(operator, noise, prior, start, spread, FOR_MOSAICS)
            cube = found @ operator.to_bands + spread_bands(mosaic - operator.forward(found), size)
        return cube[window[0].start % size :, window[1].start % size :]

    cube = np.zeros((*tiled.shape[:2], size**2), tiled.dtype)
    by_tiles(work, cube, _TILE, _MARGIN, progress)
    measured = tiled.stored / tiled.top
    if tiled.no_data is not None:
        measured = np.where(tiled.no_data, np.nan, measured)
    np.put_along_axis(cube, band_at(cube.shape, size)[..., None], measured, 2)
    return cube
