"""Options that several commands share, and how a command fails."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from sparselens.optics import Response

Output = Annotated[
    Path, Option("--output", "-o", help="Where to write. The extension picks the format.")
]
CameraFile = Annotated[
    Path | None, Option("--camera", help="A camera's TOML file. By default, the reference camera.")
]
MatrixFile = Annotated[
    Path | None,
    Option(
        "--matrix",
        help="In place of a camera, one block's (pixels, samples) matrix, as .npy or TIFF.",
    ),
]
Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Threads = Annotated[int | None, Option(min=1, help="By default, every core.")]
Format = Annotated[
    str | None,
    Option(
        "--format", help="For a folder, the outputs' extension. By default each input's, or png."
    ),
]

Failure = (ValueError, OSError, MemoryError, ImportError)
"""What bad input, or the machine, can cause. Anything else is a bug, and shows its traceback."""


def report(error: BaseException, subject: Path | None = None) -> None:
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        message = "there is not enough memory"
    else:
        message = str(error)
    prefix = f"{subject}: " if subject and str(subject) not in message else ""
    print(f"error: {prefix}{message}", file=sys.stderr)


def response_from(camera: Path | None, matrix: Path | None) -> "Response":
    from sparselens.apps.plenoptic import response_of
    from sparselens.io.images import read_array

    return response_of(camera, None if matrix is None else read_array(matrix))


def protect(output: Path, *inputs: Path | None) -> None:
    """Refuse an output that would replace an input or a folder."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder; give the name of a file")
    for source in inputs:
        if source and output.exists() and source.exists() and output.samefile(source):
            raise ValueError(f"{output} is also an input; give another output")
