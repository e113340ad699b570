"""`compress` and `decompress`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sparselens as sl
from sparselens.cli.options import Image, Output, Variable
from sparselens.cli.runner.batch import Batch, over_files, over_pictures
from sparselens.cli.runner.folders import outputs_for
from sparselens.cli.runner.loop import Loop
from sparselens.cli.runner.series import write_noting

_SUFFIX = ".splz"


@over_files
def compress(
    batch: Batch,
    image: Image,
    output: Annotated[
        Path, Option("--output", "-o", help=f"NAME{_SUFFIX}, or for a folder another folder.")
    ],
    bpp: Annotated[
        float | None, Option(help="The most bits a pixel, for the whole file. By default about 1.")
    ] = None,
    method: Annotated[str | None, Option(help="default or convolutional.")] = None,
    variable: Variable = None,
) -> None:
    """Compress a picture to a given size."""
    from sparselens.io.files import writing
    from sparselens.io.images import images_in, is_picture, joined, open_series
    from sparselens.io.tasks import Task

    if is_picture(output) and not image.is_dir():
        raise ValueError(f"{output} would not be a {output.suffix} file; name it {_SUFFIX}")
    targets = outputs_for(image, images_in, output, _SUFFIX if image.is_dir() else None)
    threads = batch.threads

    def job(task: Task, progress: Any) -> None:
        with open_series(task.source, variable) as series:
            if len(found := joined(series)) > 1:
                raise ValueError(f"a compressed file holds one series, but this has {len(found)}")
            data = sl.compress(found[0], bpp, method=method, n_threads=threads)
        with writing(task.target) as compressed:
            compressed.write(data)

    batch.write_each(Loop(list(targets), lambda file: Task(file, targets[file])), job)


@over_pictures
def decompress(
    batch: Batch,
    source: Annotated[
        Path, Argument(help=f"A compressed picture, or a folder of {_SUFFIX} files.")
    ],
    output: Output,
) -> None:
    """Turn a compressed file back into a picture."""
    import numpy as np

    from sparselens.apps.compress import decompress_picture
    from sparselens.io.images import check_writable, images_in
    from sparselens.io.stacks import Result
    from sparselens.io.streams import Stream
    from sparselens.io.tasks import Task

    chosen = batch.extension or ("png" if source.is_dir() else None)
    targets = outputs_for(source, partial(images_in, suffixes=[_SUFFIX]), output, chosen)
    threads = batch.threads

    def task_of(file: Path) -> Task:
        check_writable(target := targets[file])
        # In a folder, a picture that a PNG cannot hold becomes a TIFF.
        tiff = target.with_suffix(".tif") if chosen != batch.extension else None
        return Task(file, target, extra=tiff)

    def job(task: Task, progress: Any) -> None:
        image, like = decompress_picture(task.source.read_bytes(), n_threads=threads)
        is_plain = like.stored.dtype.name in ("uint8", "uint16") and not np.isnan(image.min())
        fits = is_plain and like.no_data is None and (like.channels == "colour" or image.ndim == 2)
        write_noting(
            task.target if fits else task.extra or task.target, [Result(Stream.of(image), like)]
        )

    batch.write_each(Loop(list(targets), task_of), job)
