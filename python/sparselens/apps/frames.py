"""What lets a job on one picture take a stack, or channels that it must not mix."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from sparselens._arrays import Array, Floats, as_real
from sparselens._notes import Progress
from sparselens.imageops.resampling import fill_smoothly
from sparselens.io.picture import Picture, as_picture
from sparselens.io.stacks import frame_by_frame, plane_by_plane
from sparselens.io.tags import has_classes

_Job = TypeVar("_Job", bound=Callable[..., Floats])
_FAINT = 1 / 16
"""A pixel with under this share of a neighbour's opacity is left out of an enlargement."""


def over_frames(job: _Job) -> _Job:
    """The job gets arrays: one plane, or channels that belong together, as `channels` says.

    It has the parameters `image`, `channels` and `progress`. Its `mask`, if it has one, may be a
    stack too.
    """
    parameters = signature(job)

    @wraps(job)
    def repeated(*args: Any, **options: Any) -> Floats:
        given = parameters.bind(*args, **options).arguments
        image, progress = given.pop("image"), given.pop("progress", None)
        picture = as_picture(image, "image", given.pop("channels", None))
        repeats, masks = plane_by_plane(picture), []
        if repeats and np.ndim(given.get("mask", 0)) > 2:
            mask = as_real(given.pop("mask"), "mask")
            mask = mask[..., 0] if mask.shape[2:] == (1,) else mask
            masks = [Picture(mask, axes=picture.axes[: mask.ndim], channels="independent")]

        def work(frame: Picture, *mask: Picture, progress: Progress | None) -> Floats:
            own: dict[str, Any] = given | {"channels": frame.channels, "progress": progress}
            own |= {"mask": mask[0].stored} if mask else {}
            values = frame.values() if isinstance(image, Picture) else frame.stored
            if "scale" in own and has_classes(frame.tags):
                # A number between two classes would be a third.
                return as_real(values, "image").repeat(own["scale"], 0).repeat(own["scale"], 1)
            if "mask" in own:
                return job(values, **own)
            # One plane of a stack may be empty, but a lone array that is must be a mistake.
            live = partial(_on_live_bands, job, own, bool(repeats) or frame.stored is not values)
            return where_visible(live, values, frame.alpha, _FAINT if "scale" in own else 0)

        return frame_by_frame(work, picture, masks, progress, repeats).whole()

    return cast(_Job, repeated)


def filled_alpha(picture: Picture, observed: Array) -> Array:
    """A hole that is filled gets the opacity of what lies around it."""
    assert picture.alpha is not None
    alpha, known = np.atleast_3d(picture.alpha), np.atleast_3d(np.atleast_3d(observed).all(2))
    filled = fill_smoothly(alpha, known) + 0.5 * (alpha.dtype.kind != "f")
    return np.where(known, alpha, filled.astype(alpha.dtype))[..., 0]


def _on_live_bands(
    job: Callable[..., Floats], options: dict[str, Any], may_be_empty: bool, values: Array
) -> Floats:
    """A band or a plane with no data at all is left out, and is NaN in the result."""
    bands = np.atleast_3d(values)
    # Most pictures show in one pixel that no band is empty.
    dead = np.isnan(as_real(bands[:1, :1], "image"))[0, 0]
    if dead.any():
        dead = np.isnan(as_real(bands, "image")).all(axis=(0, 1))
    if not dead.any() or (dead.all() and not may_be_empty):
        return job(values, **options)
    if dead.all():
        return job(np.zeros(values.shape, values.dtype), **options) * np.nan
    live = job(bands[..., ~dead], **options | {"channels": "spectral"})
    result = np.full((*live.shape[:2], len(dead)), np.nan, live.dtype)
    result[..., ~dead] = live
    return result


def where_visible(
    job: Callable[[Array], Floats], values: Array, alpha: Array | None, faint: float = 0
) -> Floats:
    """As with premultiplied alpha, the colour of a transparent pixel reaches no other."""
    if alpha is None or alpha.min() > faint * alpha.max() or not alpha.any():
        return job(values)
    from scipy.ndimage import maximum_filter

    hidden = np.atleast_3d(alpha <= faint * maximum_filter(alpha, 3))
    colours = np.atleast_3d(as_real(values, "image"))
    result = job(np.where(hidden, np.nan, colours))
    if result.shape == colours.shape:
        result = np.where(hidden, colours, result)
    else:
        scale = len(result) // len(colours)
        unseen = (hidden & ~np.isnan(colours)).repeat(scale, 0).repeat(scale, 1)
        result = np.where(unseen, fill_smoothly(result, ~np.isnan(result)), result)
    return result if values.ndim == 3 else result[..., 0]
