"""Decorrelate a picture's channels. The transform is orthonormal, so white noise stays white."""

from functools import cache

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.coding import dct_dictionary


@cache
def channel_mixing(channels: int) -> Floats:
    """(planes, channels): the DCT, which gives RGB's brightness and two opponent colours."""
    return dct_dictionary((channels,), channels).astype(np.float32)


def to_planes(image: Array) -> Floats:
    """(..., channels) to (planes, ...)."""
    if image.shape[-1] == 1:
        return image[None, ..., 0].astype(np.float32, copy=False)
    mixing = channel_mixing(image.shape[-1])
    return np.tensordot(mixing, image.astype(np.float32, copy=False), (1, -1))


def from_planes(planes: Floats) -> Floats:
    if len(planes) == 1:
        return planes[0, ..., None]
    return np.tensordot(planes, channel_mixing(len(planes)), (0, 0))
