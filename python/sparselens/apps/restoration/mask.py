"""Read a mask as people make them: painted, erased, labelled, or saved as JPEG."""

import numpy as np

from sparselens._arrays import Array, require_finite

HOLES = ("black", "white")

_FAINT = 1 / 8
"""A value this near to black or white, as a share of their difference, looks like it."""
_LEAST_WHITE = 128
"""Whole numbers that all lie below this are labels, and not shades of grey."""
_STROKES, _BLOBS = 0.15, 0.55
"""The least `_clumping` of each."""
_CHOICE = 'give --holes white or --holes black (in Python, holes="white" or "black")'


def observed_in(
    mask: Array, holes: str | None, *, alpha: Array | None = None, colour: bool = False
) -> Array:
    """Booleans that are true where a value was observed.

    `holes` is the shade that marks the holes: by default black, unless that is in doubt. `alpha`
    is the mask's opacity. `colour` says that its last axis is RGB, which the result then lacks.
    """
    if holes not in (None, *HOLES):
        raise ValueError(f'holes must be "black" or "white"; got {holes!r}')
    require_finite(mask, "mask")
    if alpha is not None and alpha.min() < alpha.max():
        observed = _from_layer(np.atleast_3d(mask), alpha.reshape(mask.shape[:2]), holes)
    else:
        observed = _from_shades(_shades(mask, holes) if colour else mask, holes)
    if not observed.any():
        good = "black, or false" if holes == "white" else "white, or true"
        raise ValueError(f"the mask marks nothing as observed: it must be {good}, there")
    return observed


def is_painted(mask: Array) -> bool:
    """Whether an array's three channels are the colours of marks, and not a mask each."""
    if mask.shape[2:] != (3,) or mask.dtype == bool:
        return False
    coloured = np.ptp(mask, axis=2) > _FAINT * mask.max()
    return not coloured.any() or _clumping(coloured) > _STROKES


def _shades(mask: Array, holes: str | None) -> Array:
    """A coloured mark is black on white, and white on black."""
    darkest, brightest = mask.min(axis=2), mask.max(axis=2)
    on_black = holes == "white" or darkest.max() <= brightest.max() / 2
    shades = brightest if on_black else darkest
    if shades.min() == shades.max() and (mask != mask[0, 0]).any():
        raise ValueError(f"the mask's marks must be on {'black' if on_black else 'white'}")
    return shades


def _from_shades(shades: Array, holes: str | None) -> Array:
    low, high = float(shades.min()), float(shades.max())
    if low == high:
        return np.full(shades.shape, (high > 0) != (holes == "white"))
    if shades.dtype.kind != "f" and high < _LEAST_WHITE:
        shades, low, high = shades > low, 0, 1
    white = (shades.astype(np.float32) - low) / (high - low)
    if np.mean((white > _FAINT) & (white < 1 - _FAINT)) > 0.5:
        raise ValueError("the mask is mostly neither black nor white; paint it on a blank picture")
    if holes is None and _is_few_marks(np.atleast_3d(white > 0.5).max(axis=2)):
        raise ValueError(
            f"the mask's white is only a few strokes or blobs, which may be the holes or all that "
            f"is good: {_CHOICE}"
        )
    return ~_touched(white if holes == "white" else 1 - white)


def _from_layer(mask: Array, alpha: Array, holes: str | None) -> Array:
    """The holes are either erased from a picture, or painted on a transparent layer."""
    opaque = alpha == alpha.max()
    paint = mask[opaque]
    sample = paint[:: 1 + len(paint) // 65536]
    colours, counts = np.unique(sample, axis=0, return_counts=True)
    if opaque.mean() > 0.5 or np.sort(counts)[-4:].sum() < 0.75 * len(sample):
        if len(colours) != 2 or np.ptp(colours, axis=1).any():
            return opaque
        if holes is None:
            raise ValueError(f"the mask has black, white and transparent parts: {_CHOICE}")
        return opaque & _from_shades(mask[..., 0], holes)
    commonest = colours[counts.argmax()]
    if commonest.min() > (1 - _FAINT) * max(mask.max(), _LEAST_WHITE * (mask.dtype.kind == "u")):
        return _from_shades(alpha, holes)
    return alpha == alpha.min()


def _touched(cover: Array) -> Array:
    """Where the marks cover any of a pixel. `cover` is from 0 to 1."""
    faint = np.count_nonzero((cover > 0) & (cover < _FAINT))
    # A brush's edge has every shade about as often. JPEG's ripples are nearly all faint.
    if faint <= 8 * np.count_nonzero(np.abs(cover - 0.5) < _FAINT):
        return cover > 0
    from scipy.ndimage import maximum_filter

    marked = cover > 1 / 3
    # The ripples hide the edge of a stroke, but a mask of scattered pixels has none to spare.
    wider = maximum_filter(marked, 3, axes=(0, 1))
    return wider if wider.mean() < 0.5 and _clumping(marked) > _STROKES else marked


def _is_few_marks(white: Array) -> bool:
    """As opposed to most of the picture, or to samples from all over it."""
    if white.mean() >= 0.5:
        return False
    from scipy.ndimage import distance_transform_cdt

    gap = distance_transform_cdt(~white)[~white].mean()
    # Without repeated rows and columns, whole lines and aligned blocks are single samples.
    rows, columns = (np.append(True, np.diff(white, axis=a).any(axis=1 - a)) for a in (0, 1))
    drawn = _clumping(white[rows][:, columns]) > _STROKES
    drawn |= white.mean() < 0.1 and _clumping(white) > _BLOBS
    return bool(gap > (2 if drawn else np.clip(np.sqrt(white.size) / 16, 3, 16)))


def _clumping(marked: Array) -> float:
    """How much more often than by chance the neighbour of a marked pixel is marked too."""
    pairs = np.count_nonzero(marked[1:] & marked[:-1])
    pairs += np.count_nonzero(marked[:, 1:] & marked[:, :-1])
    return float(pairs / (2 * np.count_nonzero(marked)) - marked.mean())
