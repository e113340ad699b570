"""Pictures on another grid, and holes filled smoothly from a coarser one."""

import numpy as np

from sparselens._arrays import Array, Floats


def interpolated(values: Floats, places: Floats, axis: int) -> Floats:
    """Linearly, at these places along an axis. Beyond its ends, the last values repeat."""
    places = np.clip(places, 0, values.shape[axis] - 1)
    below, above = (values.take(f(places).astype(int), axis) for f in (np.floor, np.ceil))
    above -= below
    above *= (places % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
    above += below
    return above


def resized(plane: Floats, shape: tuple[int, ...], kind: str = "BICUBIC") -> Floats:
    """As float32, by one of Pillow's filters, which also smooth what they reduce."""
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.array(picture.resize((shape[1], shape[0]), Image.Resampling[kind]))


def halved(values: Array) -> Floats:
    """The means of 2x2 cells over the first two axes. An odd last row or column counts twice."""
    for axis in (0, 1):
        values = values.swapaxes(0, axis)
        sums = values[::2].astype(np.float32)
        sums[: len(values) // 2] += values[1::2]
        sums[: len(values) // 2] /= 2
        values = sums.swapaxes(0, axis)
    return values


def doubled(values: Floats, shape: tuple[int, ...]) -> Floats:
    """Bilinear interpolation back to the `shape` that was halved."""
    for axis in (1, 0):
        values = values.swapaxes(0, axis)
        finer = np.repeat(0.75 * values, 2, axis=0)
        finer[2::2] += 0.25 * values[:-1]
        finer[1:-1:2] += 0.25 * values[1:]
        finer[0], finer[-1] = values[0], values[-1]
        values = finer[: shape[axis]].swapaxes(0, axis)
    return values


def fill_smoothly(image: Floats, observed: Array) -> Floats:
    """Fill (height, width, channels) by push and pull through a pyramid (Gortler et al., 1996).

    `observed` has that shape, or a single channel. A channel with nothing observed gets zeros.
    """
    values = np.where(observed, image, 0).astype(np.float32, copy=False)
    np.copyto(values, _pull(values, observed), where=~observed)
    return values


def _pull(sums: Floats, weights: Array) -> Floats:
    """What the coarser levels say of each value of this one."""
    coarse, share = halved(sums), halved(weights)
    means = coarse / np.maximum(share, 1e-30)
    if max(means.shape[:2]) > 1 and share.min() < 0.25:
        sure = np.minimum(4 * share, 1)
        means = sure * means + (1 - sure) * _pull(sure * means, sure)
    return doubled(means, sums.shape)


def zoomed(plane: Floats, scale: float) -> Floats:
    return resized(plane, tuple(round(n * scale) for n in plane.shape))


def crop_centre(image: Floats, height: int, width: int) -> Floats:
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def shifted(values: Floats, axis: int, shift: float, zoom: float) -> Floats:
    """Linear interpolation at ``place + shift``, with `zoom` times the samples."""
    places = (np.arange(round(values.shape[axis] * zoom)) + 0.5) / zoom - 0.5
    return interpolated(values, places + shift, axis)
