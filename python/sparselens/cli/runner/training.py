"""What the `train` commands share: their options, progress and checkpoints."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

import sparselens as sl
from sparselens.cli.options import Threads, Variable, with_options
from sparselens.cli.runner.progress import showing_progress

if TYPE_CHECKING:
    from sparselens._arrays import Floats
    from sparselens._model import Model


@dataclass(frozen=True)
class Training:
    """Its fields are options of every `train` command."""

    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")]
    variable: Variable = None
    credit: Annotated[str | None, Option(help="Whose pictures these are; kept in the model.")] = (
        None
    )
    threads: Threads = None
    compact = False
    earlier = cast(Any, None)

    def read(self, files: list[Path]) -> dict[str, "Floats"]:
        from sparselens.io.frames import read_frames

        frames = ((file, *one) for file in files for one in read_frames(file, self.variable))
        return {f"{file}{place}": frame.values() for file, place, frame in frames}

    def credited(self, model: "Model") -> "Model":
        credit = self.credit or (self.earlier and self.earlier.about.get("credit"))
        return replace(model, about=model.about | {"credit": credit}) if credit else model

    def write(self, model: "Model") -> None:
        sl.save(self.credited(model), self.output, compact=self.compact)
        print(f"Wrote {self.output}")

    def run(self, train: Callable[..., "Model"], *data: Any, **options: Any) -> Any:
        """Call a learner that reports its progress, and write its model."""
        with showing_progress("Training") as progress:
            model = train(*data, **options, progress=progress, n_threads=self.threads)
        self.write(model)
        return model


@dataclass(frozen=True)
class Compactable(Training):
    compact: Annotated[
        bool, Option("--compact", help="Write float16, without the state that --resume needs.")
    ] = False


@dataclass(frozen=True)
class Resumable(Compactable):
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint, or else from the output.")
    ] = False
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 30
    seed: Annotated[int | None, Option(min=0, help="By default 0.")] = None

    @cached_property
    def earlier(self) -> Any:
        """The model to go on from, if any."""
        if self._checkpoint.exists() and not self.resume:
            raise ValueError(
                f"{self._checkpoint} holds an unfinished run; add --resume, or delete it"
            )
        files = [file for file in (self._checkpoint, self.output) if self.resume and file.exists()]
        return sl.load(files[0]) if files else None

    def run_steps(
        self, total: int | None, train: Callable[..., "Model"], *data: Any, **options: Any
    ) -> None:
        """Call a learner that takes a callback, with checkpoints, and write its model."""
        saved_at = -self.checkpoint_seconds

        def callback(done: int, snapshot: Callable[[], "Model"]) -> None:
            nonlocal saved_at
            advance(done, total or 0)
            if monotonic() - saved_at >= self.checkpoint_seconds:
                sl.save(self.credited(snapshot()), self._checkpoint)
                print(f"Iteration {done} of {total}: wrote {self._checkpoint}", file=sys.stderr)
                saved_at = monotonic()

        with showing_progress("Training") as advance:
            model = train(*data, **options, callback=callback, n_threads=self.threads)
        self.write(model)
        self._checkpoint.unlink(missing_ok=True)

    @property
    def _checkpoint(self) -> Path:
        return self.output.with_name(f"{self.output.stem}.checkpoint.npz")


def trains(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of its first parameter, `job`: some kind of `Training`."""
    kind = command.__annotations__["job"]

    def with_job(**options: Any) -> None:
        command(kind(**{one.name: options.pop(one.name) for one in fields(kind)}), **options)

    return with_options(with_job, command, kind)
