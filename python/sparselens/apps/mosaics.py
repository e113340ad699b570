"""`demosaic`."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_count, check_result
from sparselens._runtime import thread_count
from sparselens.apps.scene import Scene
from sparselens.inverse import splitting
from sparselens.inverse.mosaic import Mosaic, band_at, first_estimate, spread_bands
from sparselens.inverse.tiles import Progress, Window, by_tiles
from sparselens.io.models import ModelSource
from sparselens.io.priors import choose_prior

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
    scene, prior = Scene(image), choose_prior(None, model, thread_count(n_threads), 3)
    if not 2 <= as_count(size, "size") <= _MOST_SIZE:
        raise ValueError(f"size must be from 2 to {_MOST_SIZE}; got {size}")
    if scene.shape[2] != 1 or min(scene.shape[:2]) < size:
        raise ValueError(
            f"a mosaic has one channel and at least {size}x{size} pixels; got {np.shape(image)}"
        )
    check_result(*scene.shape[:2], size**2)

    def work(window: Window) -> Floats:
        rows, columns = (slice(span.start - span.start % size, span.stop) for span in window)
        mosaic = scene[rows, columns][..., 0]
        cube = first_estimate(mosaic, size)
        if spread := float(cube.std(axis=(0, 1)).mean()):
            operator = Mosaic(cube, size)
            start = operator.from_bands(cube)
            denoiser = prior(start, 0)
            found = splitting.split(
                operator, mosaic, _MISFIT * spread, start, spread, denoiser, splitting.FOR_MOSAICS
            )
            cube = found @ operator.to_bands + spread_bands(mosaic - operator.forward(found), size)
        return cube[window[0].start % size :, window[1].start % size :]

    cube = np.zeros((*scene.shape[:2], size**2), scene.dtype)
    by_tiles(work, cube, _TILE, _MARGIN, progress)
    measured = scene.stored / scene.top
    if scene.no_data is not None:
        measured = np.where(scene.no_data, np.nan, measured)
    np.put_along_axis(cube, band_at(cube.shape, size)[..., None], measured, 2)
    return cube
