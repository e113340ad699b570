"""Run a job on one file or on each file of a folder, here or on a cluster."""

import errno
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from sparselens._notes import collecting_notes
from sparselens.cli.options import Failure, Threads, report
from sparselens.cli.outputs import outputs_for, write_like
from sparselens.cli.progress import showing_progress

if TYPE_CHECKING:
    from sparselens._arrays import Floats
    from sparselens.distributed.cluster import Cluster
    from sparselens.inverse.tiles import Progress
    from sparselens.io.tasks import Job, Task

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler's, as HOST:PORT. By default, this machine."),
]


def over_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--threads`` and ``--scheduler``, in place of its first parameter."""

    @wraps(command)
    def with_batch(threads: int | None, scheduler: str | None, **options: Any) -> None:
        with ExitStack() as stack:
            cluster = None
            if scheduler is not None:
                from sparselens.distributed.cluster import connect

                # A worker already runs a task on each of its cores.
                cluster, threads = stack.enter_context(connect(scheduler)), threads or 1
            command(Batch(command.__name__, options, threads, cluster), **options)

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in [("threads", Threads), ("scheduler", Scheduler)]
    ]
    own = list(inspect.signature(command).parameters.values())[1:]
    with_batch.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_batch.__annotations__ = {one.name: one.annotation for one in own + added}
    return with_batch


@dataclass(frozen=True)
class Batch:
    """A job may go to another machine, so it must not refer to this, or to any file of its own."""

    command: str
    options: dict[str, Any]
    threads: int | None
    cluster: "Cluster | None"

    def improve_each(
        self,
        source: Path,
        improve: Callable[..., "Floats"],
        partners: Callable[[Path], list[Path]] = lambda file: [],
        keeps_units: bool = True,
    ) -> None:
        """Write ``improve(values, *partners, progress)`` of each picture, keeping what it had."""
        from sparselens.io.images import read_picture, values_of

        variable = self.options["variable"]

        def job(file: Path, *others: Any) -> None:
            *partners, target, progress = others
            picture = read_picture(file, variable)
            result = improve(values_of(picture, file), *partners, progress)
            like = picture.for_grid(len(result) / len(picture.stored))
            write_like(target, result, like if keeps_units else like.for_display())

        self.for_each_image(source, job, partners)

    def for_each_image(
        self,
        source: Path,
        job: "Job",
        partners: Callable[[Path], list[Path]] = lambda file: [],
        extension: str | None = None,
        extra: Path | None = None,
    ) -> None:
        """Call ``job(input, *partners, output, progress)``, where each output is a picture.

        `extension` is a folder's default one. An `extra` output follows the first.
        """
        from sparselens.io.images import check_writable, files_in, images_in
        from sparselens.io.tasks import Task

        extension = self.options["extension"] or (extension if source.is_dir() else None)
        others = files_in([path for path in self._paths() if path not in (source, extra)])
        targets = outputs_for(source, images_in, self.options["output"], extension, others)
        for target in targets.values():
            check_writable(target)
        extras = [extra] if extra else []
        self.run(list(targets), lambda f: Task((f, *partners(f)), (targets[f], *extras)), job)

    def run(
        self,
        files: Sequence[Path],
        task_of: Callable[[Path], "Task"],
        job: "Job",
        show: Callable[[Path, Any], None] | None = None,
    ) -> None:
        """Go on past a bad file. At the end, name each one and fail.

        `show` gets each file and the job's result, in order. Without it, a folder can resume.
        """
        from sparselens.io.journal import Journal

        failures: list[tuple[BaseException, Path]] = []
        tasks, journal = [], None
        for file in files:
            try:
                tasks.append(task_of(file))
            except Failure as error:
                failures.append((error, file))
        if len(files) > 1 and not show:
            settings = repr([self.command, sorted(self.options.items())])
            shared = [path for path in self._paths() if path.is_file()]
            journal = Journal(self.options["output"], settings, shared)
            tasks, count = [task for task in tasks if task not in journal], len(tasks)
            if count > len(tasks):
                print(f"Resuming: {count - len(tasks)} of {count} are done", file=sys.stderr)

        with ExitStack() as stack:
            stack.callback(_report_each, failures)
            count_files = stack.enter_context(showing_progress("Files"))
            count_tiles = stack.enter_context(showing_progress("Working", len(files) == 1))
            outcomes = self._outcomes(job, tasks, count_tiles)
            for done, task in enumerate(tasks):
                count_files(len(files) - len(tasks) + done, len(files))
                outcome = next(outcomes)
                try:
                    with collecting_notes() as notes:
                        result = outcome()
                except Failure as error:
                    if _fails_every_file(error):
                        raise
                    failures.append((error.with_traceback(None), task.inputs[0]))
                    continue
                for warning in notes:
                    subject = f"{task.inputs[0]}: " if len(files) > 1 else ""
                    print(f"note: {subject}{warning}", file=sys.stderr)
                if show:
                    show(task.inputs[0], result)
                if journal:
                    journal.add(task)
            count_files(len(files), len(files))
        if failures:
            raise Exit(1)
        if journal:
            journal.discard()

    def _outcomes(
        self, job: "Job", tasks: list["Task"], progress: "Progress"
    ) -> Iterator[Callable[[], Any]]:
        if self.cluster is None:
            return (partial(job, *task.inputs, *task.outputs, progress) for task in tasks)
        from sparselens.distributed.files import run_tasks

        return run_tasks(self.cluster, job, tasks)

    def _paths(self) -> list[Path]:
        """The files and folders that the command reads."""
        paths = [value for name, value in self.options.items() if name != "output"]
        return [path for path in paths if isinstance(path, Path)]


def _report_each(failures: list[tuple[BaseException, Path]]) -> None:
    for failure in failures:
        report(*failure)


def _fails_every_file(error: BaseException) -> bool:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_full or isinstance(error, ConnectionError)
