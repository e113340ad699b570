"""Repeat a job over the axes that it does not understand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from sparselens._arrays import Array, full_scale_of
from sparselens._notes import Progress
from sparselens.io.picture import Picture
from sparselens.io.streams import Part, Stream


@dataclass(frozen=True)
class Result:
    """Floats in the scale of ``like.values()``, and the picture whose metadata they keep."""

    values: Stream
    like: Picture
    in_counts: bool = False
    """They are in the units of ``like.rows()`` instead."""


def repeats_of(picture: Picture) -> tuple[int, ...]:
    """The lengths of the axes that lie outside a frame, which is a picture with its channels."""
    is_joint = "C" in picture.axes or picture.channels != "independent"
    return picture.shape[2 : len(picture.shape) - is_joint]


def as_bands(picture: Picture, axes: str = "TZI") -> Picture:
    """For a job that needs bands. In a file without channels, its pages are taken for them."""
    is_paged = len(picture.axes) == 3 and picture.axes[2] in axes
    return replace(picture, channels="spectral") if is_paged else picture


def arranged_as(other: Picture, picture: Picture) -> Picture:
    """A bare array that has the shape of a stack's file has that stack's axes too."""
    in_file = tuple(picture.shape[picture.axes.index(axis)] for axis in picture.layout)
    is_bare = not other.tags and other.shape == in_file and picture.axes[2:] not in ("", "C")
    if not is_bare or (len(other.shape) == 3 and other.shape == picture.shape):
        return other
    stored = other.stored.transpose([picture.layout.index(axis) for axis in picture.axes])
    return Picture(stored, axes=picture.axes, layout=picture.layout, channels=picture.channels)


def frames_of(picture: Picture) -> Iterator[Picture]:
    return map(picture.frame, np.ndindex(repeats_of(picture)))


def frame_by_frame(
    work: Callable[..., Array],
    picture: Picture,
    partners: Sequence[Picture] = (),
    progress: Progress | None = None,
    repeats: tuple[int, ...] | None = None,
) -> Stream:
    """``work(frame, *frames_of_partners, progress=...)`` for each frame, made when it is needed.

    The axes of `repeats` follow the height and width of what `work` returns. A partner, such as a
    mask, has the first of those axes, or none if it serves for every frame.
    """
    repeats = repeats_of(picture) if repeats is None else repeats
    total, depths = prod(repeats), [_shared_axes(one, picture, repeats) for one in partners]

    def block_at(key: tuple[int, ...]) -> Array:
        others = [one.frame(key[:depth]) for one, depth in zip(partners, depths, strict=True)]
        result = work(picture.frame(key), *others, progress=progress if total == 1 else None)
        return np.expand_dims(result, tuple(range(2, 2 + len(key))))

    # The shape of the whole is known only from a frame's result.
    made = [block_at((0,) * len(repeats))]
    sides, rest = made[0].shape[:2], made[0].shape[2 + len(repeats) :]

    def parts() -> Iterator[Part]:
        for done, key in enumerate(np.ndindex(repeats)):
            yield (0, 0, *key, *(0 for _ in rest)), made.pop() if made else block_at(key)
            if progress and total > 1:
                progress(done + 1, total)

    return Stream((*sides, *repeats, *rest), made[0].dtype, parts)


def plane_by_plane(picture: Picture) -> tuple[int, ...]:
    """The `repeats` of a job that takes independent channels one at a time."""
    return picture.shape[2:] if picture.channels == "independent" else repeats_of(picture)


def repeats_in_file(picture: Picture) -> tuple[int, ...]:
    """The same, where the file keeps each plane apart. Otherwise a frame's are written together."""
    is_apart = picture.layout.endswith("YX") and picture.alpha is None
    return plane_by_plane(picture) if is_apart else repeats_of(picture)


def _shared_axes(partner: Picture, picture: Picture, repeats: tuple[int, ...]) -> int:
    own = partner.shape[2 : len(partner.shape) - (partner.channels == "colour")]
    if partner.shape[2:] == picture.shape[2:]:
        return len(repeats)
    if own != repeats[: len(own)]:
        raise ValueError(
            f"a stack of shape {partner.shape} ({partner.axes}) does not match "
            f"one of shape {picture.shape} ({picture.axes})"
        )
    return len(own)


def range_of(picture: Picture) -> tuple[float, float]:
    """The least and the largest of its `values`."""
    low, high = np.inf, -np.inf
    for frame in frames_of(picture) if 0 not in picture.shape else ():
        values = frame.masked()
        if (found := np.ma.compressed(values) if np.ma.isMaskedArray(values) else values).size:
            ends = [
                float(f.reduce(found, None)) / full_scale_of(found.dtype)
                for f in (np.fmin, np.fmax)
            ]
            low, high = float(np.fmin(low, ends[0])), float(np.fmax(high, ends[1]))
    return (low, high) if low <= high else (0.0, 0.0)


def white_of(pictures: Sequence[Picture], peak: float | None = None) -> float:
    """The peak that they share, in the scale of their `values`. `peak` is in the first's units."""
    if peak is None:
        largest = max(range_of(picture)[1] for picture in pictures)
        return max(picture.peak_for(largest) for picture in pictures)
    if not 0 < peak < np.inf:
        raise ValueError(f"peak must be positive; got {peak}")
    # No integer picture peaks at one count, so that much is a share of its type's range.
    return peak if peak <= 1 else peak / pictures[0].count_scale
