"""Training pictures: checking them, and sampling blocks from them."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from sparselens._arrays import Floats, as_image
from sparselens.imageops.orientation import ORIENTATIONS

Images = Iterable[ArrayLike] | Mapping[str, ArrayLike]
"""Pictures, or a mapping to them from the names that errors should use."""

_MOST_VALUES, _MOST_BLOCKS = 1 << 27, 200_000
_BLOCKS_A_BLOCK = 16
"""How many shifted, turned and mirrored blocks to take for each block's area of the pictures."""


def named(images: Images, noun: str = "picture") -> Mapping[str, ArrayLike]:
    if not isinstance(images, Mapping):
        images = {f"{noun} {number}": image for number, image in enumerate(images)}
    if not images:
        raise ValueError(f"there are no {noun}s")
    return images


def training_pictures(images: Images, least: int) -> list[Floats]:
    """The pictures as float32. Each must have `least` samples each way."""
    pictures = []
    for name, image in named(images).items():
        picture = as_image(image, name).astype(np.float32, copy=False)
        if min(picture.shape[:2]) < least:
            raise ValueError(f"{name} has shape {picture.shape}, smaller than {least}x{least}")
        pictures.append(picture)
    return pictures


def sample_blocks(pictures: list[Floats], size: int, seed: int) -> Floats:
    """Random blocks of grey pictures as rows, each turned and mirrored at random."""
    rng = np.random.default_rng(seed)
    places = np.array([(p.shape[0] - size + 1) * (p.shape[1] - size + 1) for p in pictures])
    area = sum(picture.size for picture in pictures)
    count = min(
        max(_BLOCKS_A_BLOCK * area // size**2, 8 * size**2), _MOST_VALUES // size**2, _MOST_BLOCKS
    )
    blocks = np.empty((count, size, size), np.float32)
    sources = rng.choice(len(pictures), count, p=places / places.sum())
    for block, source, (y, x, turn) in zip(blocks, sources, rng.random((count, 3)), strict=True):
        picture = pictures[source]
        top, left = (int(t * (n - size + 1)) for t, n in zip((y, x), picture.shape, strict=True))
        block[:] = ORIENTATIONS[int(8 * turn)](picture[top : top + size, left : left + size])
    return blocks.reshape(count, -1)
