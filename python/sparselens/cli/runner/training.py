"""What the `train` commands share: their options, progress and checkpoints."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sparselens.cli.runner.folders import protect
from sparselens.cli.runner.progress import showing_progress

if TYPE_CHECKING:
    from sparselens._arrays import Floats
    from sparselens._model import Model
    from sparselens.learn.training import Callback

ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Resume = Annotated[
    bool, Option("--resume", help="Go on from the checkpoint, or else from the output.")
]
CheckpointSeconds = Annotated[float, Option(min=0, help="Time between checkpoints.")]
Compact = Annotated[
    bool, Option("--compact", help="Write float16, without the state that --resume needs.")
]
Credit = Annotated[str | None, Option(help="Whose pictures these are; kept in the model.")]
RunSeed = Annotated[int | None, Option("--seed", min=0, help="By default 0.")]


def training_files(sources: list[Path], output: Path, *others: Path | None) -> list[Path]:
    """The files named and the pictures in the folders named, none of which is the output."""
    from sparselens.io.images import files_in

    files = files_in(sources)
    protect(output, *files, *others)
    return files


def read_each(files: list[Path], variable: str | None) -> dict[str, "Floats"]:
    from sparselens.io.images import read_image

    return {str(file): read_image(file, variable) for file in files}


def write_model(model: "Model", output: Path, compact: bool, credit: str | None) -> None:
    from sparselens.io.models import save

    if credit:
        model = replace(model, about=model.about | {"credit": credit})
    save(model, output, compact=compact)
    print(f"Wrote {output}")


def train_with_checkpoints(
    train: Callable[["Model | None", "Callback"], "Model"],
    total: int | None,
    output: Path,
    resume: bool,
    checkpoint_seconds: float,
    compact: bool,
    credit: str | None,
) -> None:
    """Run ``train(model_to_resume, callback)`` with a progress bar, and write its model."""
    from sparselens.apps.models import load
    from sparselens.io.models import save

    checkpoint = output.with_name(f"{output.stem}.checkpoint.npz")
    if checkpoint.exists() and not resume:
        raise ValueError(f"{checkpoint} holds an unfinished run; add --resume, or delete it")
    earlier = [file for file in (checkpoint, output) if resume and file.exists()]
    saved_at = -checkpoint_seconds

    def callback(done: int, snapshot: Callable[[], "Model"]) -> None:
        nonlocal saved_at
        advance(done, total or 0)
        if monotonic() - saved_at >= checkpoint_seconds:
            save(snapshot(), checkpoint)
            print(f"Iteration {done} of {total}: wrote {checkpoint}", file=sys.stderr)
            saved_at = monotonic()

    with showing_progress("Training") as advance:
        model = train(load(earlier[0]) if earlier else None, callback)
    write_model(model, output, compact, credit)
    checkpoint.unlink(missing_ok=True)
