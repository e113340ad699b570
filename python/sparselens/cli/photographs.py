"""`upscale`, `enhance` and `fuse`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparselens.cli.batch import improve_each, showing_progress, write_like
from sparselens.cli.cubes import PairMethod
from sparselens.cli.options import Format, Image, Output, Scale, Threads, Variable
from sparselens.cli.training import training_files

OwnModel = Annotated[
    Path | None, Option("--model", help="From this job's `train`. By default, a shipped one.")
]


def upscale(
    image: Image,
    scale: Scale,
    output: Output,
    method: Annotated[
        str | None, Option(help="default, yang, convolutional, srcnn or bicubic.")
    ] = None,
    model: OwnModel = None,
    variable: Variable = None,
    extension: Format = None,
    threads: Threads = None,
) -> None:
    """Enlarge a picture."""
    import sparselens as sl
    from sparselens.apps.upscaling import choose_upscaler

    method, loaded = choose_upscaler(scale, method, model)
    options: dict[str, Any] = {"method": method, "model": loaded}

    def improve(values: Any, file: Path, progress: Any) -> Any:
        return sl.upscale(values, scale, progress=progress, n_threads=threads, **options)

    improve_each(image, output, extension, variable, improve, (model,))


def enhance(
    image: Image,
    output: Output,
    method: PairMethod = None,
    model: OwnModel = None,
    variable: Variable = None,
    extension: Format = None,
    threads: Threads = None,
) -> None:
    """Correct a shot that is too dark or too bright."""
    import sparselens as sl
    from sparselens.apps.coupled import model_for

    loaded = model_for("enhance", model)

    def improve(values: Any, file: Path, progress: Any) -> Any:
        return sl.enhance(values, method=method, model=loaded, progress=progress, n_threads=threads)

    improve_each(image, output, extension, variable, improve, (model,), keeps_units=False)


def fuse(
    images: Annotated[list[Path], Argument(help="Aligned exposures, or a folder of them.")],
    output: Output,
    model: Annotated[Path | None, Option(help="From `train filters`.")] = None,
    threads: Threads = None,
) -> None:
    """Merge several exposures into one picture."""
    import sparselens as sl
    from sparselens.io.images import check_writable

    check_writable(output)
    pictures = {
        str(file): sl.io.read_picture(file) for file in training_files(images, output, model)
    }
    shots = {name: picture.masked() for name, picture in pictures.items()}
    with showing_progress("Tiles") as progress:
        fused = sl.fuse(shots, model=model, progress=progress, n_threads=threads)
    like = min(pictures.values(), key=lambda picture: picture.alpha is None)
    write_like(output, fused, like.for_display())
