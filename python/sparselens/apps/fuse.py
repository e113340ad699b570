"""`fuse`: one picture from several exposures of a still scene."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparselens._arrays import Floats
from sparselens._notes import Progress
from sparselens._runtime import thread_count
from sparselens.coding import split_frequencies
from sparselens.coding.convolutional import rough_codes
from sparselens.imageops.resampling import doubled, halved
from sparselens.imageops.sampling import Images, named
from sparselens.imageops.tiles import TiledImage, Window
from sparselens.io.models import ModelSource
from sparselens.io.picture import Picture, as_picture
from sparselens.io.priors import load_filters
from sparselens.io.stacks import frame_by_frame, plane_by_plane, white_of
from sparselens.io.streams import Stream

_TILE, _MARGIN = 512, 24
_ALPHA, _WINDOW = 0.03, 2.5


def fuse(
    images: Images,
    *,
    peak: float | None = None,
    model: ModelSource = None,
    progress: Progress | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Merge several exposures of a still scene into one well-exposed picture.

    At each place, the fine detail comes from the exposures whose convolutional sparse codes are
    largest there (Liu et al., 2016). The low frequencies are blended in an image pyramid, weighted
    by how well each picture is exposed (Mertens et al., 2007).

    Parameters
    ----------
    images : iterable of array_like, or mapping of str to array_like
        Two or more aligned exposures of one shape, (height, width) or (height, width, channels).
        Each may be a `Picture`, even of a stack. The keys of a mapping name the exposures in error
        messages.
    peak : float, optional
        The value of white, in the units of the array or the file. By default it is found as for
        `compare`, from all the exposures.
    model : LearnedFilters or path, optional
        Grey convolutional filters from `learn_filters` or the command ``train filters``, or their
        file. By default, the shipped filters.
    progress : callable, optional
        Called as ``progress(done, total)`` with the number of tiles finished and the number in all.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray
        The fused picture, in the shape of one exposure. It runs from 0 to 1 or, for a `Picture`, to
        its peak in the scale of its values. It is float32 if the first exposure is, and float64
        otherwise.

    Raises
    ------
    ValueError
        If there are fewer than two exposures, or if their shapes differ.

    References
    ----------
    Y. Liu, X. Chen, R. K. Ward and Z. J. Wang, "Image fusion with convolutional sparse
    representation", IEEE Signal Processing Letters, 2016.

    T. Mertens, J. Kautz and F. Van Reeth, "Exposure fusion", Pacific Graphics, 2007.

    Examples
    --------
    The fused picture shows the scene's structure better than either exposure.

    >>> import numpy as np
    >>> import sparselens as sl
    >>> from skimage import data
    >>> scene = data.camera()[100:196, 200:296] / 255
    >>> dark, bright = 0.4 * scene, np.minimum(2.5 * scene, 1)
    >>> fused = sl.fuse([dark, bright])
    >>> [sl.compare(scene, fused).ssim > sl.compare(scene, one).ssim for one in (dark, bright)]
    [True, True]
    """
    given = named(images, "exposure")
    shots = {name: as_picture(image, name) for name, image in given.items()}
    pictures = list(shots.values())
    whites = whites_of(pictures, peak)
    result = fused(shots, whites, model, progress, n_threads).whole()
    return result * whites[0] if isinstance(next(iter(given.values())), Picture) else result


def whites_of(shots: Sequence[Picture], peak: float | None) -> list[float]:
    """The peak of each. Those of one type share theirs, as the darker ones do not reach it."""
    kinds = [(shot.stored.dtype.kind == "f", shot.count_scale) for shot in shots]
    found = {
        kind: white_of([s for s, own in zip(shots, kinds, strict=True) if own == kind], peak)
        for kind in set(kinds)
    }
    return [found[kind] for kind in kinds]


def fused(
    shots: Mapping[str, Picture],
    peaks: list[float],
    model: ModelSource,
    progress: Progress | None,
    n_threads: int | None,
) -> Stream:
    """From 0 to 1, a frame at a time."""
    (first_name, first), *others = shots.items()
    for name, shot in others:
        if shot.shape != first.shape:
            raise ValueError(
                f"{first_name} has shape {first.shape}, but {name} has shape {shot.shape}"
            )
    if not others:
        raise ValueError(f"fuse needs at least two exposures; got only {first_name}")
    work = partial(_fuse, peaks=peaks, filters=load_filters(model), threads=thread_count(n_threads))
    return frame_by_frame(
        work, first, [shot for _, shot in others], progress, plane_by_plane(first)
    )


def _fuse(
    *frames: Picture, peaks: list[float], filters: Floats, threads: int, progress: Progress | None
) -> Floats:
    shots = [TiledImage(frame.masked()) for frame in frames]
    first = shots[0]

    def detail(window: Window) -> Floats:
        total: Any = 0
        weights: Any = 0
        for tiled, peak in zip(shots, peaks, strict=True):
            low, high = split_frequencies(tiled[window] / peak)
            # Where no exposure has codes, what little detail there is follows the exposure.
            weight = _activity(high.mean(axis=2), filters, threads) ** 4 + 1e-12 * _quality(low)
            total, weights = total + weight * high, weights + weight
        return total / weights

    result = first.by_tiles(detail, _TILE, _MARGIN, progress)
    everything = (slice(None), slice(None))
    smalls = [
        halved(split_frequencies(tiled[everything] / peak, 1.8)[0])
        for tiled, peak in zip(shots, peaks, strict=True)
    ]
    result += doubled(_blended(smalls, [_quality(x) for x in smalls]), first.shape).reshape(
        result.shape
    )
    return np.clip(result, 0, 1, out=result)


def _activity(high: Floats, filters: Floats, threads: int) -> Floats:
    found = rough_codes(high, filters, _ALPHA, 0, threads)
    sizes = abs(found.codes).sum(axis=1).reshape(found.shape[1:])
    top, left = (n // 2 for n in filters.shape[1:])
    centred = sizes[top - 1 + filters.shape[1] % 2 :, left - 1 + filters.shape[2] % 2 :]
    return split_frequencies(centred, _WINDOW)[0][: len(high), : high.shape[1], None]


def _quality(image: Floats) -> Floats:
    distance = np.mean((image - 0.5) ** 2, axis=2, keepdims=True)
    return np.exp(-distance / 0.04) * (0.15 + image.std(axis=2, keepdims=True)) + 1e-9


def _blended(images: list[Floats], weights: list[Floats]) -> Floats:
    """Each band of frequencies gets weights as smooth as itself, which leaves no halo."""
    total = np.sum(weights, axis=0)
    weights = [weight / total for weight in weights]
    if min(images[0].shape[:2]) < 4:
        return np.sum([w * image for w, image in zip(weights, images, strict=True)], axis=0)
    coarse, shares = (
        [halved(split_frequencies(x, 1.0)[0]) for x in xs] for xs in (images, weights)
    )
    result = doubled(_blended(coarse, shares), total.shape)
    for weight, image, small in zip(weights, images, coarse, strict=True):
        result += weight * (image - doubled(small, total.shape))
    return result
