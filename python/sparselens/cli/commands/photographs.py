"""`upscale`, `enhance` and `fuse`."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sparselens as sl
from sparselens._notes import note
from sparselens.cli.commands.cubes import PairMethod
from sparselens.cli.options import Channels, Image, Output, Peak, Scale, Threads, Variable
from sparselens.cli.runner.batch import Batch, over_pictures
from sparselens.cli.runner.folders import input_files
from sparselens.cli.runner.progress import showing_progress
from sparselens.cli.runner.series import for_each_series, write_noting

if TYPE_CHECKING:
    from sparselens.io.picture import Picture
    from sparselens.io.stacks import Result
    from sparselens.io.streams import Stream
    from sparselens.io.tasks import Task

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
    channels: Channels = None,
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
    peak: Peak = None,
    method: PairMethod = None,
    model: OwnModel = None,
    channels: Channels = None,
    variable: Variable = None,
) -> None:
    """Correct a shot that is too dark or too bright."""
    from sparselens.apps.paired.enhance import enhanced, white_after
    from sparselens.apps.paired.training import METHODS
    from sparselens.io.models import choose_model
    from sparselens.io.picture import as_picture
    from sparselens.io.stacks import white_of

    (method, loaded), threads = choose_model(model, "enhance", METHODS, method), batch.threads

    def job(task: "Task", progress: Any) -> None:
        def work(picture: "Picture", progress: Any) -> "Result":
            white = white_of([picture], peak)
            if white != 1 and peak is None:
                note(UserWarning(_peak_taken(white, picture)))
            told = as_picture(picture, "the picture", channels)
            values = enhanced(told, white, method, loaded, progress, threads)
            return _in_units(values, picture, white_after(picture, white, peak), task.target)

        for_each_series(work, variable, task, progress)

    batch.for_each_image(image, job)


def fuse(
    images: Annotated[list[Path], Argument(help="Aligned exposures, or a folder of them.")],
    output: Output,
    peak: Peak = None,
    model: Annotated[Path | None, Option(help="From `train filters`.")] = None,
    channels: Channels = None,
    variable: Variable = None,
    threads: Threads = None,
) -> None:
    """Merge several exposures into one picture."""
    from sparselens.apps.fuse import fused, whites_of
    from sparselens.io.images import check_writable, open_series
    from sparselens.io.picture import as_picture

    check_writable(output)
    names, results = [str(file) for file in input_files(images, output, model)], []
    with ExitStack() as stack, showing_progress("Working") as progress:
        files = [stack.enter_context(open_series(name, variable)) for name in names]
        if len(set(map(len, files))) > 1:
            raise ValueError(f"the exposures have {', '.join(str(len(f)) for f in files)} series")
        for series in zip(*files, strict=True):
            shots = {n: as_picture(one, n, channels) for n, one in zip(names, series, strict=True)}
            like = min(series, key=lambda picture: picture.alpha is None)
            whites = whites_of(series, peak)
            taken = zip(whites, series, strict=True)
            for text in {_peak_taken(*one) for one in taken if one[0] != 1 and peak is None}:
                print(f"note: {text}", file=sys.stderr)
            white = whites[series.index(like)]
            values = fused(shots, whites, model, progress, threads)
            results.append(_in_units(values, like, white, output))
        write_noting(output, results)


def _peak_taken(white: float, picture: "Picture") -> str:
    return f"the input's white is taken to be {white * picture.count_scale:g}; --peak sets another"


def _in_units(values: "Stream", source: "Picture", white: float, target: Path) -> "Result":
    """A result from 0 to 1, as counts up to `white` that no longer measure the light."""
    from sparselens.io.images import check_writable
    from sparselens.io.stacks import Result
    from sparselens.io.storage import FOR_VIEWING

    name, like = check_writable(target), source.without_units()
    if name == "npy":
        return Result(values, like)
    if name in FOR_VIEWING or source.is_rescaled:
        like = like.shown_up_to(white)
    return Result(values.map(lambda _, block: block * white), like)
