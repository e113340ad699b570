"""Options that several commands share, and how a command fails."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from sparselens.optics import Camera, Response

Image = Annotated[Path, Argument(help="A picture, or a folder of them.")]
Variable = Annotated[str | None, Option(help="Which array of a MAT file to read.")]
Output = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        help="A file, whose extension picks the format; or for a folder, a folder.",
    ),
]
CameraFile = Annotated[
    Path | None, Option("--camera", help="A camera's TOML file. By default, the reference camera.")
]
MatrixFile = Annotated[
    Path | None,
    Option(
        "--matrix",
        help="In place of a camera, one block's (pixels, samples) matrix, as .npy, TIFF or CSV.",
    ),
]
Wavelengths = Annotated[
    str | None, Option(help="Of the bands: FROM:TO, a list with commas, or a file of numbers.")
]
Channels = Annotated[
    str | None,
    Option(help="colour, spectral or independent: whether to mix them. By default the file says."),
]
Peak = Annotated[
    float | None, Option(help="The value of white, in the file's units. By default it is found.")
]
Scale = Annotated[int, Option(help="How many times the pixels, each way.")]
Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Threads = Annotated[
    int | None, Option(min=1, help="By default, every core; on a cluster, one a task.")
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        help="For a folder, the outputs' extension. By default each input's, or png; for new cubes "
        "and volumes, tif.",
    ),
]

Failure = (ValueError, OSError, MemoryError, ImportError)
"""What bad input, or the machine, can cause. Anything else is a bug, and shows its traceback."""


def report(error: BaseException, subject: Path | None = None) -> None:
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        message = (
            f"there is not enough memory ({error})" if str(error) else "there is not enough memory"
        )
    else:
        message = str(error)
    prefix = f"{subject}: " if subject and str(subject) not in message else ""
    print(f"error: {prefix}{message}", file=sys.stderr)


def read_optics(camera: Path | None, matrix: Path | None) -> "Camera | Response":
    from sparselens.io.tables import read_numbers
    from sparselens.lightfield.cameras import optics_of

    return optics_of(camera, None if matrix is None else read_numbers(matrix))


def with_options(
    wrapper: Callable[..., None], command: Callable[..., None], shared: type
) -> Callable[..., None]:
    """Give `wrapper` the parameters of `command` but its first, and the fields of `shared`."""
    own = list(signature(command).parameters.values())[1:]
    own += [one.replace(kind=one.KEYWORD_ONLY) for one in signature(shared).parameters.values()]
    update_wrapper(wrapper, command)
    wrapper.__signature__ = Signature(own)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {one.name: one.annotation for one in own}
    return wrapper
