"""Run a job on one file, or on each picture in a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sparselens.cli.options import Failure, protect, report

if TYPE_CHECKING:
    from rich.progress import Progress

_LOSSLESS = (".png", ".tif", ".tiff", ".npy")


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    return Progress(*columns, console=Console(stderr=True))


def for_each_image(
    source: Path,
    output: Path,
    extension: str | None,
    job: Callable[[Path, Path], None],
    other_inputs: tuple[Path | None, ...],
) -> None:
    """Call ``job(input, output)``. A folder goes on past a bad file, and fails at the end."""
    from sparselens.io.images import check_writable

    if source.is_dir():
        pairs = _pair_with_outputs(source, output, extension)
    elif extension is not None:
        raise ValueError("--format is for folders; a file's extension picks its format")
    else:
        pairs = [(source, output)]
    for file, target in pairs:
        protect(target, file, *other_inputs)
        check_writable(target)

    failures = []

    def attempt(file: Path, target: Path) -> None:
        try:
            job(file, target)
        except Failure as error:
            failures.append((error.with_traceback(None), file))

    if source.is_dir():
        with progress_bar() as progress:
            for pair in progress.track(pairs, description="Pictures"):
                attempt(*pair)
    else:
        attempt(source, output)
    for failure in failures:
        report(*failure)
    if failures:
        raise typer.Exit(1)


def _pair_with_outputs(
    source: Path, output: Path, extension: str | None
) -> list[tuple[Path, Path]]:
    from sparselens.io.images import images_in

    if output.is_file() or (output.is_dir() and output.samefile(source)):
        raise ValueError(
            f"{source} is a folder, so the output must be another folder; got {output}"
        )
    claimed: dict[str, Path] = {}
    pairs = []
    for file in images_in(source):
        own = file.suffix if file.suffix.lower() in _LOSSLESS else ".png"
        name = file.stem + (f".{extension.lstrip('.')}" if extension else own)
        if (rival := claimed.setdefault(name.casefold(), file)) != file:
            raise ValueError(f"{rival} and {file} would both be written to {output / name}")
        pairs.append((file, output / name))
    return pairs
