"""Arrays on another grid."""

import numpy as np

from sparselens._arrays import Floats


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
