"""Where a command's outputs go. None replaces an input."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

_LOSSY = (".jpg", ".jpeg", ".bmp")


def protect(outputs: Iterable[Path], *inputs: Path | None) -> None:
    """Refuse outputs that would replace an input or a folder."""
    from sparselens.io.images import files_read, files_written

    def identities(files: Iterable[Path]) -> dict[tuple[int, int], Path]:
        return {((s := file.stat()).st_dev, s.st_ino): file for file in files if file.exists()}

    written = identities(file for output in outputs for file in files_written(output))
    read = identities(file for path in inputs if path and written for file in files_read(path))
    for identity, target in written.items():
        if target.is_dir():
            raise ValueError(f"{target} is a folder; give the name of a file")
        if identity in read:
            raise ValueError(f"{target} is also an input; give another output")


def input_files(sources: list[Path], output: Path, *others: Path | None) -> list[Path]:
    """The files named and the pictures in the folders named, none of which is the output."""
    from sparselens.io.images import files_in

    protect([output], *(files := files_in(sources)), *others)
    return files


def plot_beside(output: Path, kind: str, chosen: Path | None) -> Path:
    plot = chosen or output.with_name(f"{output.stem}.{kind}.png")
    if plot.resolve() == output.resolve():
        raise ValueError("--plot needs a file of its own")
    return plot


def outputs_for(
    source: Path,
    files_in: Callable[[Path], list[Path]],
    output: Path,
    extension: str | None,
    other_inputs: Sequence[Path] = (),
) -> dict[Path, Path]:
    """The output of a file, or of each file in a folder."""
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
    protect(targets.values(), *targets, *other_inputs)
    return targets


def _suffix_for(file: Path, extension: str | None) -> str:
    if extension:
        return f".{extension.lstrip('.')}"
    return ".png" if file.suffix.lower() in _LOSSY else file.suffix
