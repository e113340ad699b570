"""Measure the noise in a picture."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Array, Floats
from sparselens.coding import dct_dictionary
from sparselens.imageops.colour import to_planes

_PATCH, _MOST_VALUES, _ENOUGH = 8, 1 << 21, 200
_FLAT_SHARE = 0.08


def measure_noise(image: Array, split: Callable[[Array], Floats] = to_planes) -> Floats:
    """The noise's standard deviation in each plane that `split` makes of a picture's channels.

    As in Ponomarenko et al. (2007), patches are chosen by their low frequencies and measured by
    their high ones, so that the choice does not bias the measure.
    """
    side = min(_PATCH, *image.shape[:2])
    if side < 2:
        return np.zeros(image.shape[2])
    patches = sample_patches(image, side, max(_ENOUGH, _MOST_VALUES // (side**2 * image.shape[2])))
    # Clipped values hold less noise than the rest.
    fill = patches.reshape(len(patches), -1)
    clipped = ((fill == fill.min()) | (fill == fill.max())).any(axis=1)
    if np.count_nonzero(~clipped) >= _ENOUGH:
        patches = patches[~clipped]
    planes = split(patches)
    rows = planes.reshape(len(planes), -1, side**2)
    energies = ((rows - rows[..., :1]) @ dct_dictionary(side, side**2).T.astype(np.float32)) ** 2
    order = np.add.outer(np.arange(side), np.arange(side)).ravel()
    low, high = (order > 0) & (order < side), order >= side
    coarse, fine = (energies @ (band / band.sum()).astype(np.float32) for band in (low, high))
    return np.array([_flattest(*plane) for plane in zip(coarse, fine, strict=True)])


def sample_patches(image: Array, side: int, most: int) -> Array:
    """(count, side, side, channels): patches from all over the picture."""
    windows = sliding_window_view(image, (side, side), (0, 1))
    places = windows.shape[0] * windows.shape[1]
    count = min(-(-places // 8), most)
    chosen = np.sort(np.random.default_rng(0).choice(places, count, replace=False))
    return np.moveaxis(windows[np.divmod(chosen, windows.shape[1])], 1, -1)


def _flattest(coarse: Floats, fine: Floats) -> float:
    varied = coarse > 0
    coarse, fine, every = coarse[varied], fine[varied], len(varied)
    if not len(coarse):
        return 0.0
    count = max(int(_FLAT_SHARE * len(coarse)), min(len(coarse), 16))
    flattest = np.argsort(coarse)[:count]
    variance = float(fine[flattest].mean())
    if 2 * len(coarse) < every and coarse[flattest].mean() > 2 * variance:
        return 0.0
    return variance**0.5
