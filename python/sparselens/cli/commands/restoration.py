"""`denoise`, `inpaint` and `deblur`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sparselens as sl
from sparselens.cli.options import Image, Output, Variable
from sparselens.cli.runner.batch import Batch, improve_file, over_pictures

if TYPE_CHECKING:
    from sparselens._arrays import Array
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
    sigma: Annotated[float, Option(help="The noise of the good pixels, to remove too.")] = 0,
    method: Method = None,
    model: PriorFile = None,
    variable: Variable = None,
) -> None:
    """Fill missing pixels."""
    from sparselens.io.images import images_in

    options = _prior_options(method, model, batch.threads)
    masks = images_in(mask) if mask.is_dir() else None
    shared: Any = None if masks else _read_plain(mask, "mask")

    def job(task: "Task", progress: Any) -> None:
        observed = _read_plain(task.partner, "mask") if task.partner else shared
        improve = partial(sl.inpaint, mask=observed, sigma=sigma, **options)
        improve_file(improve, variable, True, task, progress)

    batch.for_each_image(image, job, partners=masks)


@over_pictures
def deblur(
    batch: Batch,
    image: Image,
    kernel: Annotated[Path, Option(help="The blur, centred, as a picture or .npy.")],
    output: Output,
    sigma: Sigma = None,
    method: Method = None,
    model: PriorFile = None,
    variable: Variable = None,
) -> None:
    """Undo a known blur."""
    options, psf = _prior_options(method, model, batch.threads), _read_plain(kernel, "kernel")
    batch.improve_each(image, partial(sl.deblur, kernel=psf, sigma=sigma, **options))


def _prior_options(method: str | None, model: Path | None, threads: int | None) -> dict[str, Any]:
    from sparselens.io.models import choose_model
    from sparselens.io.priors import METHODS, is_prior

    # A wrong method or model fails once, not for each file of a folder.
    loaded = choose_model(model, "patches", METHODS, method, is_prior)[1]
    return {"method": method, "model": loaded, "n_threads": threads}


def _read_plain(path: Path, kind: str) -> "Array":
    """A mask or a kernel. Paint programs save those in colour, which says nothing."""
    from sparselens._arrays import full_scale_of
    from sparselens.io.images import read_picture

    picture = read_picture(path)
    if picture.alpha is not None and picture.alpha.min() < full_scale_of(picture.alpha.dtype):
        raise ValueError(f"{path}: a transparent {kind} is ambiguous; save it as white on black")
    is_painted = picture.stored.shape[2:] == (3,) and path.suffix.lower() not in (".npy", ".mat")
    return picture.stored.mean(axis=2) if is_painted else picture.stored
