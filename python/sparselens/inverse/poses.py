"""The eight ways to turn and mirror a picture."""

from sparselens._arrays import Array

_POSES = [
    (False, 1, 1),
    (True, -1, -1),
    (False, -1, 1),
    (True, 1, -1),
    (False, 1, -1),
    (False, -1, -1),
    (True, 1, 1),
    (True, -1, 1),
]


def in_pose(image: Array, pose: int) -> Array:
    """A view, so that adding a result to it also turns that result back."""
    transposed, down, across = _POSES[pose % 8]
    return (image.swapaxes(0, 1) if transposed else image)[::down, ::across]
