"""`upscale`, `enhance` and `fuse`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sparselens as sl
from sparselens.cli.commands.cubes import PairMethod
from sparselens.cli.options import Image, Output, Scale, Threads, Variable
from sparselens.cli.runner.batch import Batch, over_pictures
from sparselens.cli.runner.folders import input_files, write_like
from sparselens.cli.runner.progress import showing_progress

OwnModel = Annotated[
    Path | None, Option("--model", help="From this job's `train`. By default, a shipped one.")
]


@over_pictures
def upscale(
    batch: Batch,
    image: Image,
    scale: Scale,
    output: Output,
    method: Annotated[
        str | None, Option(help="default, yang, convolutional, srcnn or bicubic.")
    ] = None,
    model: OwnModel = None,
    variable: Variable = None,
) -> None:
    """Enlarge a picture."""
    from sparselens.apps.paired.upscale import choose_upscaler

    method, loaded = choose_upscaler(scale, method, model)
    improve = partial(sl.upscale, scale=scale, method=method, model=loaded, n_threads=batch.threads)
    batch.improve_each(image, improve)


@over_pictures
def enhance(
    batch: Batch,
    image: Image,
    output: Output,
    method: PairMethod = None,
    model: OwnModel = None,
    variable: Variable = None,
) -> None:
    """Correct a shot that is too dark or too bright."""
    from sparselens.apps.paired.training import METHODS
    from sparselens.io.models import choose_model

    method, loaded = choose_model(model, "enhance", METHODS, method)
    improve = partial(sl.enhance, method=method, model=loaded, n_threads=batch.threads)
    batch.improve_each(image, improve, keeps_units=False)


def fuse(
    images: Annotated[list[Path], Argument(help="Aligned exposures, or a folder of them.")],
    output: Output,
    model: Annotated[Path | None, Option(help="From `train filters`.")] = None,
    variable: Variable = None,
    threads: Threads = None,
) -> None:
    """Merge several exposures into one picture."""
    from sparselens.io.images import check_writable

    check_writable(output)
    pictures = {
        str(file): sl.io.read_picture(file, variable) for file in input_files(images, output, model)
    }
    shots = {name: picture.masked() for name, picture in pictures.items()}
    with showing_progress("Tiles") as progress:
        fused = sl.fuse(shots, model=model, progress=progress, n_threads=threads)
    like = min(pictures.values(), key=lambda picture: picture.alpha is None)
    write_like(output, fused, like.for_display())
