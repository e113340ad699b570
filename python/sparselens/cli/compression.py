"""`compress` and `decompress`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparselens.cli.batch import for_each_file, outputs_for, write_like
from sparselens.cli.options import Format, Image, Output, Threads, Variable

_SUFFIX = ".splz"


def compress(
    image: Image,
    output: Annotated[Path, Option("--output", "-o", help=f"The file to write, as NAME{_SUFFIX}.")],
    bpp: Annotated[
        float | None, Option(help="The most bits a pixel, for the whole file. By default about 1.")
    ] = None,
    method: Annotated[str | None, Option(help="default or convolutional.")] = None,
    variable: Variable = None,
    threads: Threads = None,
) -> None:
    """Compress a picture to a given size."""
    import sparselens as sl
    from sparselens.io.files import writing
    from sparselens.io.images import images_in, is_picture

    if is_picture(output) and not image.is_dir():
        raise ValueError(f"{output} would not be a {output.suffix} file; name it {_SUFFIX}")
    targets = outputs_for(image, images_in, output, _SUFFIX if image.is_dir() else None)

    def job(file: Path, progress: Any) -> None:
        data = sl.compress(
            sl.io.read_picture(file, variable), bpp, method=method, n_threads=threads
        )
        with writing(targets[file]) as compressed:
            compressed.write(data)

    for_each_file(list(targets), job)


def decompress(
    source: Annotated[
        Path, Argument(help=f"A compressed picture, or a folder of {_SUFFIX} files.")
    ],
    output: Output,
    extension: Format = None,
    threads: Threads = None,
) -> None:
    """Turn a compressed file back into a picture."""
    from sparselens.apps.compression import decompress_picture
    from sparselens.io.images import check_writable, images_in

    chosen = extension or ("png" if source.is_dir() else None)
    targets = outputs_for(source, partial(images_in, suffixes=[_SUFFIX]), output, chosen)

    def job(file: Path, progress: Any) -> None:
        check_writable(target := targets[file])
        image, like = decompress_picture(file.read_bytes(), n_threads=threads)
        is_plain = like.stored.dtype.name in ("uint8", "uint16") and like.no_data is None
        if chosen != extension and not (is_plain and image.shape[2:] in ((), (3,))):
            target = target.with_suffix(".tif")
        write_like(target, image, like)

    for_each_file(list(targets), job)
