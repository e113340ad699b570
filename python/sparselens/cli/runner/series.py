"""From the series of a file to those of its output, a frame at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparselens._notes import Progress, note

if TYPE_CHECKING:
    from sparselens.io.picture import Picture
    from sparselens.io.stacks import Result
    from sparselens.io.tasks import Task


def for_each_series(
    work: Callable[["Picture", Progress | None], "Result"],
    variable: str | None,
    task: "Task",
    progress: Progress | None,
    *,
    needs_bands: bool = False,
) -> None:
    """Write ``work(picture, progress)`` of each series."""
    from sparselens.io.images import joined, open_series
    from sparselens.io.output import gathered
    from sparselens.io.picture import as_picture
    from sparselens.io.stacks import as_bands

    with open_series(task.source, variable) as series:
        pictures = [as_picture(one, str(task.source)) for one in series]
        if needs_bands:
            pictures = [as_bands(one) for one in joined(pictures)]
        with gathered(work(one, progress) for one in pictures) as results:
            write_noting(task.target, results)
    if task.source.with_suffix(".tfw").is_file():
        note(UserWarning(f"{task.target} has no world file; put the coordinates in the TIFF first"))


def improved(
    improve: Callable[..., Any],
    channels: str | None,
    picture: "Picture",
    progress: Progress | None,
    partners: Sequence["Picture"] = (),
) -> "Result":
    import numpy as np

    from sparselens.io.picture import as_picture
    from sparselens.io.stacks import Result, frame_by_frame, repeats_in_file

    if channels not in (None, "colour") and picture.alpha is not None and "C" in picture.axes:
        stored = np.concatenate([picture.stored, np.expand_dims(picture.alpha, -1)], axis=-1)
        picture = replace(picture, stored=stored, alpha=None, channels="")
    told = as_picture(picture, "the picture", channels)
    return Result(frame_by_frame(improve, told, partners, progress, repeats_in_file(told)), picture)


def write_noting(target: Path, results: list["Result"]) -> None:
    """Write, and say what the format has no place for."""
    from sparselens.io.images import check_writable
    from sparselens.io.output import write_results
    from sparselens.io.storage import WITH_ALPHA
    from sparselens.io.tags import has_map

    stored = write_results(target, results)
    name, like = check_writable(target), results[0].like
    if stored.is_rescaled and not like.is_rescaled and like.top == 1:
        span = f"{stored.zero:g} to {stored.zero + stored.full_scale:g}"
        note(UserWarning(f"{target} shows {span} as black to white, and records that scale"))
    if like.alpha is not None and name not in WITH_ALPHA:
        note(UserWarning(f"{target} has no alpha; PNG and TIFF keep it"))
    if any(has_map(like.tags, own) for own in {"tiff", "envi"} - {name}) and name != "npy":
        note(UserWarning(f"{target} has no map coordinates; the input's own format keeps them"))
