"""How far a picture may be sharpened as it is enlarged.

The coupled model undoes bicubic reduction. A picture that was reduced another way, or whose finest
detail is only rounding, would get false detail from it. So a small network looks at a sample of the
picture's patches, and weighs the model's detail against a few linear filters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparselens._arrays import Array, Floats

PATCH, _MOST_PATCHES = 7, 2048


class Shares(NamedTuple):
    """The weights of what is added to bicubic interpolation."""

    detail: float
    """What the coupled model adds."""
    misfit: float
    """The picture, less the reduction of the model's estimate."""
    peaks: float
    """`peaks_of` the picture."""
    finest: float
    """`peaks_of` those peaks."""
    colour: float
    """`peaks_of` the differences of the colours from their luma."""


def shares_for(image: Array, scale: int, weights: Sequence[Floats]) -> Shares:
    """For (height, width, channels), in any units."""
    patches, facts = described(image, scale)
    norms = np.linalg.norm(patches, axis=1)
    if not norms.any():
        return Shares(0, 0, 0, 0, 0)
    filters, inner, inner_bias, outer, outer_bias, last, last_bias, choices = weights
    sizes = np.abs(_product(patches / (norms[:, None] + 1e-20), filters))
    # Errors are squared, so the strong patches matter most; but the weak ones show the noise.
    votes = np.stack([norms / norms.sum(), norms**2 / np.sum(norms**2)])
    features = np.maximum(_product(sizes, inner) + inner_bias, 0)
    pooled = [np.log(votes @ sizes**2 + 1e-6), votes @ features]
    hidden = np.maximum(np.einsum("i,ij", np.append(pooled, facts), outer) + outer_bias, 0)
    scores = hidden @ last + last_bias
    # A mean of a few learned choices stays within bounds, however odd the picture.
    odds = np.exp(scores - scores.max())
    return Shares(*(odds @ choices / odds.sum()).tolist())


def described(image: Array, scale: int, most: int = _MOST_PATCHES) -> tuple[Floats, Floats]:
    """Patches as rows of zero mean and at most unit range, and a few facts of the picture."""
    if min(image.shape[:2]) < PATCH:
        short = [(0, max(0, PATCH - extent)) for extent in image.shape[:2]]
        image = np.pad(image, [*short, (0, 0)], "symmetric")
    windows = sliding_window_view(image, (PATCH, PATCH), (0, 1))
    places = windows.shape[0] * windows.shape[1]
    chosen = np.random.default_rng(0).choice(places, min(places, most), replace=False)
    channels = np.arange(len(chosen)) % image.shape[2]
    patches = windows[*np.divmod(chosen, windows.shape[1]), channels].reshape(len(chosen), -1)
    patches = np.subtract(patches, patches[:, :1], dtype=np.result_type(patches, np.float32))
    patches = (patches / (np.abs(patches).max() or 1)).astype(np.float32)
    step = np.abs(patches).min(initial=1, where=patches != 0)
    patches -= patches.mean(axis=1, keepdims=True)
    rounding = step / (step + patches.std())
    facts = [rounding, rounding**0.5, 1 / min(scale, 4), scale == 3, min(places, 4096) ** -0.25]
    return patches, np.array(facts, np.float32)


def _product(rows: Floats, matrix: Floats) -> Floats:
    """In parts too small to wake BLAS's threads, which would then spin on the kernels' cores."""
    return np.concatenate([rows[top : top + 128] @ matrix for top in range(0, len(rows), 128)])


def peaks_of(plane: Floats) -> Floats:
    """The plane, less its binomial mean over 3x3 pixels."""
    smooth = np.pad(plane, 1, "edge")
    for _ in range(2):
        smooth = smooth[1:] + smooth[:-1]
        smooth = smooth[:, 1:] + smooth[:, :-1]
    return plane - smooth / 16
