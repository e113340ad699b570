"""The eight ways to flip and turn a picture."""

from typing import NamedTuple

from sparselens._arrays import Array


class Orientation(NamedTuple):
    transposed: bool
    down: int
    """1, or -1 to reverse the rows. It follows the transposition, as does `across`."""
    across: int

    def __call__(self, image: Array) -> Array:
        """A view, so that adding a result to it also turns that result back."""
        return (image.swapaxes(0, 1) if self.transposed else image)[:: self.down, :: self.across]


ORIENTATIONS = [Orientation(t, i, j) for t in (False, True) for j in (1, -1) for i in (1, -1)]
_MOST_UNLIKE = (0, 7, 1, 6, 2, 3, 4, 5)
"""In this order, the first few differ most from each other."""
_EXIF = {2: 2, 3: 3, 4: 1, 5: 4, 6: 6, 7: 7, 8: 5}


def oriented(image: Array, number: int) -> Array:
    """In each of the orientations in turn, as `number` counts up."""
    return ORIENTATIONS[_MOST_UNLIKE[number % 8]](image)


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF or TIFF orientation."""
    return ORIENTATIONS[_EXIF.get(orientation, 0)](pixels)
