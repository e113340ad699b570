"""`deblur`: undo a known blur."""

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats
from sparselens._notes import Progress
from sparselens._runtime import default_threads, thread_count
from sparselens.apps.frames import over_frames
from sparselens.apps.restoration.kernel import as_kernel
from sparselens.imageops.colour import spread_of
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.inverse.noise.estimation import noise_under_blur
from sparselens.inverse.noise.models import WhiteNoise
from sparselens.inverse.operators.basic import Blur
from sparselens.inverse.solvers.half_quadratic import FOR_BLUR, half_quadratic
from sparselens.io.models import ModelSource
from sparselens.io.picture import Picture
from sparselens.io.priors import load_prior

_TILE, _MARGIN = 640, 48
_LEAST_BLUR_NOISE = 0.005
"""No kernel is exact, so measured noise counts as at least this share of the picture's spread."""


@over_frames
def deblur(
    image: ArrayLike | Picture,
    kernel: ArrayLike,
    sigma: float | None = None,
    *,
    method: str | None = None,
    model: ModelSource = None,
    channels: str | None = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Deconvolve a picture whose blur kernel is known.

    The scene just outside the frame is solved for too, so no boundary condition is assumed.

    Parameters
    ----------
    image : array_like or Picture, shape (height, width) or (height, width, channels)
        uint8 values are divided by 255 and uint16 values by 65535; other types are taken as they
        are. Masked values and NaN are missing data, and are NaN in the result. A `Picture` may be a
        stack, whose frames are processed one at a time.
    kernel : array_like, shape (kernel_height, kernel_width)
        The point spread function, no larger than the picture and the same for every channel. It is
        divided by its sum, centred, and applied as ``scipy.ndimage.convolve`` applies it.
    sigma : float, optional
        The standard deviation of the noise, as a fraction of full scale. By default it is measured
        at the frequencies that the kernel suppresses. Give a larger value if the result shows
        ringing.
    method : {"default", "ksvd", "convolutional"}, optional
        The prior: a small convolutional network, sparse coding of patches in a K-SVD dictionary, or
        convolutional sparse coding. By default, the method that `model` is for, or else "default".
    model : SparsePrior, LearnedDictionary, LearnedFilters or path, optional
        A model from `train_patches` or `learn_filters`, or its file. Without one, "ksvd" learns its
        atoms on the picture itself, and the other methods use their shipped models.
    channels : {"colour", "spectral", "independent"}, optional
        What the channels are. Independent ones are processed one at a time. By default a `Picture`
        says; an array's are colour if there are three, and spectral if there are more than four.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of tiles finished and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The sharpened picture, in the shape of `image`. It is float32 if `image` is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If the kernel is larger than the picture or has no positive sum, if a value is not finite,
        or if `model` is for another job or method.

    Examples
    --------
    Undo a horizontal motion blur of seven pixels.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from scipy import ndimage
    >>> from skimage import data
    >>> sharp = data.camera()[100:164, 200:264] / 255
    >>> kernel = np.ones((1, 7)) / 7
    >>> noise = np.random.default_rng(0).normal(0, 0.005, sharp.shape)
    >>> blurred = ndimage.convolve(sharp, kernel) + noise
    >>> restored = sl.deblur(blurred, kernel, sigma=0.005)
    >>> sl.compare(sharp, restored).psnr > sl.compare(sharp, blurred).psnr + 5
    True
    """
    tiled = TiledImage(image)
    tiled.check_sigma(sigma)
    psf, threads = as_kernel(kernel), thread_count(n_threads)
    if psf.shape[0] > tiled.shape[0] or psf.shape[1] > tiled.shape[1]:
        sides = tiled.shape[:2]
        raise ValueError(f"the kernel has shape {psf.shape}, larger than the image's {sides}")
    prior = load_prior(method, model, threads)
    spread = spread_of(tiled.sample())
    if sigma is None:
        sigma = max(noise_under_blur(tiled.stored, psf) / tiled.top, _LEAST_BLUR_NOISE * spread)

    def work(window: Window) -> Floats:
        blurred = tiled[window]
        operator = Blur(psf, blurred.shape, threads or default_threads())
        start = np.pad(blurred, operator.padding, "symmetric")
        noise = WhiteNoise(blurred, sigma)
        return half_quadratic(operator, noise, prior, start, spread, FOR_BLUR)[operator.frame]

    return tiled.by_tiles(work, _TILE, _MARGIN + max(psf.shape), progress)
