"""Run a job on one file or on each file of a folder, here or on a cluster."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sparselens.cli.options import Format, Threads, with_options
from sparselens.cli.runner.folders import outputs_for
from sparselens.cli.runner.loop import Loop
from sparselens.cli.runner.series import for_each_series, improved

if TYPE_CHECKING:
    from sparselens._arrays import Floats
    from sparselens.distributed.cluster import Cluster
    from sparselens.io.tasks import Job


Improve = Callable[..., "Floats"]


@dataclass
class _Machines:
    threads: Threads = None
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="A Dask scheduler's, as HOST:PORT. By default, this machine."
        ),
    ] = None


@dataclass
class _Folders(_Machines):
    extension: Format = None


def over_files(command: Callable[..., None], shared: type = _Machines) -> Callable[..., None]:
    """Give a command the options of `shared`, and a `Batch` as its first argument."""

    def with_batch(
        threads: int | None, scheduler: str | None, extension: str | None = None, **options: Any
    ) -> None:
        with ExitStack() as stack:
            cluster = None
            if scheduler is not None:
                from sparselens.distributed.cluster import connect

                # A worker already runs a task on each of its cores.
                cluster, threads = stack.enter_context(connect(scheduler)), threads or 1
            command(Batch(command.__name__, options, extension, threads, cluster), **options)

    return with_options(with_batch, command, shared)


over_pictures = partial(over_files, shared=_Folders)
"""For a command that writes pictures, which also gets ``--format``."""


@dataclass(frozen=True)
class Batch:
    """A job may go to another machine, so it must not refer to this, or to any file of its own."""

    command: str
    options: dict[str, Any]
    extension: str | None
    threads: int | None
    cluster: "Cluster | None"

    def improve_each(self, source: Path, improve: Improve) -> None:
        """Write ``improve(frame, progress=...)`` of each frame, keeping what else a file had."""
        each = partial(improved, improve, self.options["channels"])
        self.for_each_image(source, partial(for_each_series, each, self.options["variable"]))

    def for_each_image(
        self,
        source: Path,
        job: "Job",
        partners: list[Path] | Path | None = None,
        extension: str | None = None,
        extra: Path | None = None,
    ) -> None:
        """Run a job whose target is a picture. `extension` is a folder's default one.

        Each file's partner is the one of `partners` that has its name, or the one path given.
        """
        from sparselens.io.images import check_writable, files_in, images_in, partner_of
        from sparselens.io.tasks import Task

        extension = self.extension or (extension if source.is_dir() else None)
        others = files_in([path for path in self._paths() if path not in (source, extra)])
        targets = outputs_for(source, images_in, self.options["output"], extension, others)
        for target in targets.values():
            check_writable(target)

        def task_of(file: Path) -> Task:
            partner = partner_of(file, partners) if isinstance(partners, list) else partners
            return Task(file, targets[file], partner, extra)

        self.write_each(Loop(list(targets), task_of), job)

    def write_each(self, loop: Loop, job: "Job") -> None:
        """Run a job that writes files. A folder that was stopped goes on where it was."""
        from sparselens.cli.runner.journal import Journal

        if loop.total == 1:
            return loop.run(job, self.cluster, lambda task, result: None)
        settings = repr([self.command, self.extension, sorted(self.options.items())])
        journal = Journal(self.options["output"], settings, filter(Path.is_file, self._paths()))
        loop.tasks = journal.pending(loop.tasks)
        loop.run(job, self.cluster, lambda task, result: journal.add(task))
        journal.discard()

    def _paths(self) -> list[Path]:
        """The files and folders that the command reads."""
        given = [value for name, value in self.options.items() if name != "output"]
        values = [one for value in given for one in (value if isinstance(value, list) else [value])]
        # Text may name a file too, as --wavelengths does.
        return [
            Path(v) for v in values if isinstance(v, Path) or (isinstance(v, str) and isfile(v))
        ]
