"""Learn filters for the convolutional lasso."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparselens import _native
from sparselens._arrays import (
    Array,
    Floats,
    as_count,
    as_real,
    float_type,
    require_finite,
    require_image,
)
from sparselens._runtime import thread_count
from sparselens.learn.training import Callback, LearnedDictionary, run_steps, starting_state

_CROP = 88


@dataclass(frozen=True, eq=False)
class LearnedFilters(LearnedDictionary):
    """Its `dictionary` has the filters as rows, and its `history` has means over pixels."""

    KIND = "filters"

    @property
    def filters(self) -> Floats:
        """(n_filters, height, width), and the channels if the images have them. Of unit norm."""
        return self.dictionary.reshape(-1, *self.about["shape"])


def learn_filters(
    images: Sequence[ArrayLike] | Array,
    n_filters: int,
    size: int | tuple[int, int],
    alpha: float,
    *,
    n_iter: int = 200,
    batch_size: int = 4,
    init: ArrayLike | LearnedDictionary | None = None,
    seed: int = 0,
    callback: Callback | None = None,
    n_threads: int | None = None,
) -> LearnedFilters:
    """Lower the objective of `conv_lasso`, with masked boundaries, over filters of unit norm.

    Each of the `n_iter` steps codes random crops of `batch_size` images. `images` is anything with
    a length and an index, so a sequence that reads files as it is asked need not fit in memory.
    They may differ in size, and are taken as they are. `init` and `callback` are as in `dlis`.
    """
    source: Any = [images] if getattr(images, "ndim", 0) == 2 else images
    if len(source) == 0 or as_count(batch_size, "batch_size") < 1:
        raise ValueError("there must be images to learn from, and a batch_size of at least 1")
    first = as_real(source[0], "image 0")
    height, width = (as_count(n, "size") for n in np.broadcast_to(size, 2))
    shape, dtype = (height, width, *first.shape[2:]), float_type(first)
    channels, seed = (*shape, 1)[2], as_count(seed, "seed")

    def batch(step: int) -> tuple[Floats, int, Array]:
        """Crops one above the other, too far apart for a filter to touch two."""
        rng, crops = np.random.default_rng([seed, step]), []
        for index in rng.integers(len(source), size=batch_size):
            crops.append(_crop(as_real(source[int(index)], "images"), f"image {index}", shape, rng))
        tops = np.cumsum([0] + [len(crop) + height - 1 for crop in crops])
        values = np.zeros((tops[-1] - height + 1, max(c.shape[1] for c in crops), channels), dtype)
        mask = np.zeros(values.shape, bool)
        for top, crop in zip(tops, crops, strict=False):
            place = np.s_[top : top + len(crop), : crop.shape[1]]
            values[place], mask[place] = crop, True
        return values.reshape(len(values), -1), channels, mask.reshape(len(values), -1)

    if init is None:
        init = _first_filters(as_count(n_filters, "n_filters"), shape, seed)
    if not isinstance(init, LearnedDictionary):
        init = np.reshape(init, (np.shape(init)[0], -1))
    state, history = starting_state(init, "filters")
    make = _native.make_filter_learner32 if dtype == np.float32 else _native.make_filter_learner64
    learner = make(as_count(n_filters, "n_filters"), (height, width, channels), alpha, seed, state)
    steps = range(len(history), len(history) + as_count(n_iter, "n_iter"))
    reports = (learner.step_on(*batch(step), thread_count(n_threads)) for step in steps)
    about = {"learner": "filters", "alpha": float(alpha), "shape": list(shape), "seed": seed}
    return run_steps(learner, reports, history, about, dtype, callback, LearnedFilters)


def _crop(image: Array, name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    require_image(image, name)
    if image.shape[2:] != shape[2:] or np.any(np.less(image.shape[:2], shape[:2])):
        raise ValueError(f"{name} has shape {image.shape}, which does not fit filters of {shape}")
    side = max(_CROP, 4 * max(shape[:2]))
    # Crops may hang over the edge, or the pixels there would seldom be drawn.
    top, left = (
        np.clip(rng.integers(-side // 4, max(n - side, 0) + side // 4), 0, max(n - side, 0))
        for n in image.shape[:2]
    )
    crop = np.atleast_3d(image[top : top + side, left : left + side])
    require_finite(crop, name)
    return crop


def _first_filters(count: int, shape: tuple[int, ...], seed: int) -> Floats:
    """Noise that fades toward the edges, so that the filters grow from their centres."""
    if count < 1 or min(shape) < 1:
        raise ValueError(f"n_filters and size must be at least 1; got {count} and {shape[:2]}")
    fade = np.outer(*(np.hanning(n + 2)[1:-1] for n in shape[:2]))
    noise = np.random.default_rng(seed).standard_normal((count, *shape))
    return noise * fade.reshape(*fade.shape, *[1] * len(shape[2:]))
