"""`denoise`, `inpaint` and `deblur`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sparselens as sl
from sparselens.cli.options import Channels, Image, Output, Variable
from sparselens.cli.runner.batch import Batch, over_pictures
from sparselens.cli.runner.series import for_each_series, improved

if TYPE_CHECKING:
    from sparselens._arrays import Array
    from sparselens.io.picture import Picture
    from sparselens.io.tasks import Task

Sigma = Annotated[
    float | None,
    Option(help="The noise, as a fraction of full scale, such as 0.1. By default it is measured."),
]
Method = Annotated[
    str | None,
    Option(help="default, ksvd (learned on the picture) or convolutional."),
]
PriorFile = Annotated[
    Path | None, Option("--model", help="From `train patches`. By default, a shipped one.")
]


@over_pictures
def denoise(
    batch: Batch,
    image: Image,
    output: Output,
    sigma: Sigma = None,
    method: Method = None,
    model: PriorFile = None,
    passes: Annotated[
        int | None, Option(min=1, help="1 is fastest; more are a little better. By default 2.")
    ] = None,
    channels: Channels = None,
    variable: Variable = None,
) -> None:
    """Remove noise."""
    options = _prior_options(method, model, batch.threads)
    batch.improve_each(image, partial(sl.denoise, sigma=sigma, passes=passes, **options))


@over_pictures
def inpaint(
    batch: Batch,
    image: Image,
    mask: Annotated[
        Path,
        Option(help="White where the picture is good and black where it is not; or a folder."),
    ],
    output: Output,
    holes: Annotated[
        str | None, Option(help="The mask's shade for what to fill: black, by default, or white.")
    ] = None,
    sigma: Annotated[float, Option(help="The noise of the good pixels, to remove too.")] = 0,
    method: Method = None,
    model: PriorFile = None,
    channels: Channels = None,
    variable: Variable = None,
) -> None:
    """Fill missing pixels."""
    from sparselens.apps.frames import filled_alpha
    from sparselens.io.images import images_in
    from sparselens.io.stacks import arranged_as, frame_by_frame, frames_of

    options = _prior_options(method, model, batch.threads)
    options |= {"sigma": sigma, "holes": "black"}
    if not mask.is_dir():
        # A wrong mask fails once, not for each file of a folder.
        with _open_masks(mask) as masks, _about(mask):
            if mask.suffix.lower() != ".npy" or len(masks[0].shape) == 2:
                _observed(next(frames_of(masks[0])), holes)

    def fill(frame: "Picture", own: "Picture", progress: Any) -> Any:
        return sl.inpaint(frame, _observed(own, holes), progress=progress, **options)

    def opacity(frame: "Picture", own: "Picture", progress: Any) -> Any:
        return filled_alpha(frame, _observed(own, holes))

    def job(task: "Task", progress: Any) -> None:
        with _open_masks(task.inputs[1]) as masks:
            # One mask serves every series.
            left = iter(masks) if len(masks) > 1 else repeat(masks[0])

            def work(picture: "Picture", progress: Any) -> Any:
                if (found := next(left, None)) is None:
                    raise ValueError(f"{task.partner} has too few series: {len(masks)}")
                own = [arranged_as(found, picture)]
                result = improved(fill, channels, picture, progress, own)
                if result.like.alpha is None:
                    return result
                alpha = frame_by_frame(opacity, picture, own).whole()
                return replace(result, like=replace(picture, alpha=alpha))

            for_each_series(work, variable, task, progress)

    batch.for_each_image(image, job, partners=images_in(mask) if mask.is_dir() else mask)


@over_pictures
def deblur(
    batch: Batch,
    image: Image,
    kernel: Annotated[Path, Option(help="The blur, as a picture, an array or a table.")],
    output: Output,
    sigma: Sigma = None,
    method: Method = None,
    model: PriorFile = None,
    channels: Channels = None,
    variable: Variable = None,
) -> None:
    """Undo a known blur."""
    options, psf = _prior_options(method, model, batch.threads), _read_kernel(kernel)
    batch.improve_each(image, partial(sl.deblur, kernel=psf, sigma=sigma, **options))


def _prior_options(method: str | None, model: Path | None, threads: int | None) -> dict[str, Any]:
    from sparselens.io.models import choose_model
    from sparselens.io.priors import METHODS, is_prior

    # A wrong method or model fails once, not for each file of a folder.
    loaded = choose_model(model, "patches", METHODS, method, is_prior)[1]
    return {"method": method, "model": loaded, "n_threads": threads}


def _read_kernel(path: Path) -> "Array":
    """Paint programs save a kernel in colour, or on a transparent layer."""
    import numpy as np

    from sparselens.apps.restoration.kernel import as_kernel
    from sparselens.io.tables import is_table, read_numbers

    picture = sl.io.Picture(read_numbers(path)) if is_table(path) else sl.io.read_picture(path)
    values = picture.values().mean(axis=2) if picture.channels == "colour" else picture.values()
    if picture.alpha is not None and np.ptp(picture.alpha):
        # Paint of one shade shows only in its opacity.
        values = picture.alpha * (values if np.ptp(values[picture.alpha > 0]) else 1.0)
    with _about(path):
        as_kernel(values)
    return values


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _open_masks(path: Path) -> AbstractContextManager[list["Picture"]]:
    from sparselens.io.images import open_series
    from sparselens.io.tables import is_table, read_numbers

    return nullcontext([sl.io.Picture(read_numbers(path))]) if is_table(path) else open_series(path)


def _observed(mask: "Picture", holes: str | None) -> "Array":
    from sparselens.apps.restoration.mask import is_painted, observed_in

    # Three channels may also be a mask for each of a picture's.
    colour = mask.channels == "colour" and is_painted(mask.stored)
    return observed_in(mask.stored, holes, alpha=mask.alpha, colour=colour)
