"""Run a job on one file, or on each picture in a folder."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sparselens.cli.options import Failure, protect, report

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from sparselens._arrays import Floats
    from sparselens.inverse.tiles import Progress
    from sparselens.io import Picture

_LOSSY = (".jpg", ".jpeg", ".bmp")


@contextmanager
def showing_progress(description: str, wanted: bool = True) -> Iterator["Progress"]:
    """A bar that appears once there is more than one thing to do."""
    bars: list[Bar] = []

    def advance(done: int, total: int) -> None:
        if wanted and total != 1 and not bars:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
            bars.append(Progress(*columns, console=Console(stderr=True), redirect_stdout=False))
            bars[0].add_task(description)
            bars[0].start()
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield advance
    finally:
        for bar in bars:
            bar.stop()


def for_each_file(files: Sequence[Path], job: Callable[[Path, "Progress"], None]) -> None:
    """Go on past a bad file. At the end, name each one and fail."""
    failures = []
    with (
        showing_progress("Files") as count_files,
        showing_progress("Working", len(files) == 1) as count_tiles,
    ):
        for done, file in enumerate(files):
            count_files(done, len(files))
            try:
                job(file, count_tiles)
            except Failure as error:
                failures.append((error.with_traceback(None), file))
        count_files(len(files), len(files))
    for failure in failures:
        report(*failure)
    if failures:
        raise typer.Exit(1)


def for_each_image(
    source: Path,
    output: Path,
    extension: str | None,
    job: Callable[[Path, Path, "Progress"], None],
    other_inputs: tuple[Path | None, ...] = (),
) -> None:
    """Call ``job(input, output, progress)``, where each output is a picture."""
    from sparselens.io.images import check_writable, images_in

    targets = outputs_for(source, images_in, output, extension, other_inputs)
    for target in targets.values():
        check_writable(target)
    for_each_file(list(targets), lambda file, progress: job(file, targets[file], progress))


def improve_each(
    source: Path,
    output: Path,
    extension: str | None,
    variable: str | None,
    improve: Callable[["Floats", Path, "Progress"], "Floats"],
    other_inputs: tuple[Path | None, ...] = (),
    keeps_units: bool = True,
) -> None:
    """Write ``improve(values, file, progress)`` of each picture, keeping what its file had."""
    from sparselens.io.images import read_picture, values_of

    def job(file: Path, target: Path, progress: "Progress") -> None:
        picture = read_picture(file, variable)
        result = improve(values_of(picture, file), file, progress)
        like = picture.for_grid(len(result) / len(picture.stored))
        write_like(target, result, like if keeps_units else like.for_display())

    for_each_image(source, output, extension, job, other_inputs)


def write_like(target: Path, image: "Floats", like: "Picture") -> None:
    from sparselens.io.images import holds_alpha, write_image

    write_image(target, image, like=like)
    if like.alpha is not None and not holds_alpha(target):
        print(f"note: {target} has no alpha; PNG and TIFF keep it", file=sys.stderr)


def outputs_for(
    source: Path,
    files_in: Callable[[Path], list[Path]],
    output: Path,
    extension: str | None,
    other_inputs: tuple[Path | None, ...] = (),
) -> dict[Path, Path]:
    """The output of a file, or of each file in a folder. None replaces an input."""
    if not source.is_dir():
        if extension is not None:
            raise ValueError("--format is for folders; a file's extension picks its format")
        targets = {source: output}
    elif output.is_file() or (output.is_dir() and output.samefile(source)):
        raise ValueError(
            f"{source} is a folder, so the output must be another folder; got {output}"
        )
    else:
        suffixes = {file: _suffix_for(file, extension) for file in files_in(source)}
        claims = Counter((file.stem + suffix).casefold() for file, suffix in suffixes.items())
        targets = {}
        for file, suffix in suffixes.items():
            shared = claims[(file.stem + suffix).casefold()] > 1 and suffix != file.suffix
            targets[file] = output / ((file.name if shared else file.stem) + suffix)
        if len(set(targets.values())) < len(targets):
            raise ValueError(f"{source}: two of its files would have the same output; rename one")
    for file, target in targets.items():
        protect(target, file, *other_inputs)
    return targets


def _suffix_for(file: Path, extension: str | None) -> str:
    if extension:
        return f".{extension.lstrip('.')}"
    return ".png" if file.suffix.lower() in _LOSSY else file.suffix
