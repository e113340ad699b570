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
    """Recover a full-resolution cube from the mosaic of a snapshot spectral camera.

    The sensor is covered by a repeating square tile of filters. The cube is represented by a few
    principal components of the picture's own spectra, so a new sensor needs no training. Spectral
    crosstalk between the filters is not corrected.

    Parameters
    ----------
    image : array_like, shape (height, width)
        The mosaic. Band b must lie at row ``b // size`` and column ``b % size`` of each tile of
        filters. uint8 values are divided by 255 and uint16 values by 65535; other types are taken
        as they are.
    size : int, default 5
        The width of the tile of filters in pixels, from 2 to 8.
    model : SparsePrior, LearnedDictionary, LearnedFilters or path, optional
        The prior, from `train_patches` or `learn_filters`, or its file. By default, the shipped
        small convolutional network.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of parts of the picture finished and the
        number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray, shape (height, width, size**2)
        The cube, in which the measured values stay as they are. It is float32 if `image` is, and
        float64 otherwise.

    Raises
    ------
    ValueError
        If the mosaic has several channels or is smaller than one tile, or if `size` is out of
        range.

    Examples
    --------
    Make a scene of four bands, and keep one band at each pixel.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> rgb = data.astronaut()[80:128, 200:248] / 255
    >>> truth = np.dstack([rgb, rgb.mean(axis=2)])
    >>> rows, columns = np.indices((48, 48))
    >>> mosaic = truth[rows, columns, 2 * (rows % 2) + columns % 2]
    >>> cube = sl.demosaic(mosaic, size=2)
    >>> cube.shape, sl.compare(truth, cube).psnr > 30
    ((48, 48, 4), True)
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
        # The components pass through zero, so they would otherwise depend on the black level.
        mosaic -= (level := np.float32(mosaic.mean(dtype=float)))
        cube = first_estimate(mosaic, size)
        if spread := float(cube.std(axis=(0, 1)).mean()):
            operator = Mosaic(cube, size)
            start, noise = operator.from_bands(cube), WhiteNoise(mosaic, _MISFIT * spread)
            found = half_quadratic(operator, noise, prior, start, spread, FOR_MOSAICS)
            cube = found @ operator.to_bands + spread_bands(mosaic - operator.forward(found), size)
        return cube[window[0].start % size :, window[1].start % size :] + level

    cube = np.zeros((*tiled.shape[:2], size**2), tiled.dtype)
    by_tiles(work, cube, _TILE, _MARGIN, progress)
    measured = tiled.stored / tiled.top
    if tiled.no_data is not None:
        measured = np.where(tiled.no_data, np.nan, measured)
    np.put_along_axis(cube, band_at(cube.shape, size)[..., None], measured, 2)
    return cube
