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
    """The result of `learn_filters`.

    Give it to `learn_filters` as `init` to resume exactly where it stopped. `sparselens.save`
    writes it to a file.

    Attributes
    ----------
    filters : ndarray, shape (n_filters, height, width) or (n_filters, height, width, channels)
        The filters, each of unit norm, in the form that `conv_lasso` takes.
    dictionary : ndarray, shape (n_filters, n_features)
        The same filters, flattened to one per row.
    history : structured ndarray, shape (n_steps,)
        One record per step. The fields ``objective``, ``error`` (the squared residual) and
        ``nonzeros`` are means over pixels. The fields ``unused`` and ``replaced`` count filters.
    about : dict
        The name of the learner, its settings, and the shape of a filter.
    state : dict of ndarray
        What the learner needs in order to resume. If it is empty, `init` only gives the starting
        filters.

    Examples
    --------
    >>> import numpy as np
    >>> import sparselens as sl
    >>> image = np.random.default_rng(0).standard_normal((24, 24))
    >>> model = sl.learn_filters([image], 4, (3, 5), alpha=1.0, n_iter=2)
    >>> model.filters.shape, model.dictionary.shape
    ((4, 3, 5), (4, 15))
    >>> np.linalg.norm(model.dictionary, axis=1).round(3)
    array([1., 1., 1., 1.])
    """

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
    """Learn filters for convolutional sparse coding.

    It lowers the objective of `conv_lasso`, with masked boundaries, over filters of unit norm. Each
    step codes a few random crops of the images, and then updates the filters.

    Parameters
    ----------
    images : sequence of array_like, each of shape (height, width) or (height, width, channels)
        The training images, which may differ in size but not in their channels. They are neither
        scaled nor filtered here, so remove their low frequencies first, for example with
        `split_frequencies`. Any object with a length and an index will do, so a sequence that reads
        files on demand need not fit in memory. A 2-D array is one image.
    n_filters : int
        Number of filters to learn.
    size : int or tuple of two ints
        The side of a square filter, or its (height, width).
    alpha : float
        Positive weight of the l1 penalty on the coefficient maps.
    n_iter : int, default 200
        Number of steps to run in this call.
    batch_size : int, default 4
        Number of crops per step, each from an image drawn at random.
    init : array_like or LearnedFilters, optional
        The starting filters, of shape (n_filters, height, width) with any channels last, or an
        earlier result, from which it resumes exactly. By default the filters start as noise that
        fades towards their edges.
    seed : int, default 0
        Seed of the random choices. One seed gives one result at any number of threads.
    callback : callable, optional
        Called as ``callback(steps_done, snapshot)`` after each step. ``snapshot()`` returns the
        result so far, for example to save a checkpoint.
    n_threads : int, optional
        Number of threads. By default, every core that the process may use.

    Returns
    -------
    LearnedFilters
        ``filters`` holds the filters, with the images' channels if they have any, and ``history``
        has one record per step.

    Examples
    --------
    >>> import sparselens as sl
    >>> from skimage import data
    >>> _, detail = sl.split_frequencies(data.camera()[100:148, 200:248] / 255)
    >>> model = sl.learn_filters([detail], 8, 5, alpha=0.05, n_iter=10, batch_size=1)
    >>> model.filters.shape
    (8, 5, 5)
    >>> bool(model.history["objective"][-1] < model.history["objective"][0])
    True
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
