"""A picture's channels: their brightness, and planes in which they are decorrelated.

The planes' transform is orthonormal, so white noise stays white.
"""

from functools import cache

import numpy as np

from sparselens._arrays import Array, Floats

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@cache
def channel_mixing(channels: int) -> Floats:
    """(planes, channels): the DCT, which gives RGB's brightness and two opponent colours."""
    return cosines(channels, channels).astype(np.float32)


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


def cosines(length: int, count: int) -> Floats:
    """(count, length): rows of unit norm. With as many as their length, they are the DCT-II."""
    waves = np.cos(np.outer(np.arange(count), np.arange(length) + 0.5) * np.pi / max(count, length))
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def grey(picture: Floats) -> Floats:
    return picture.mean(axis=2) if picture.ndim == 3 else picture


def luma(picture: Floats) -> Floats:
    return picture @ LUMA if picture.shape[2:] == (3,) else np.atleast_3d(picture).mean(axis=2)


def channels_of(image: Array) -> Array:
    """A view of a grey or colour picture as (channels, height, width)."""
    return np.moveaxis(np.atleast_3d(image), 2, 0)


def spread_of(image: Floats) -> float:
    """The standard deviation within a channel."""
    return float(np.sqrt(np.mean(np.var(image, axis=(0, 1), dtype=float))))
