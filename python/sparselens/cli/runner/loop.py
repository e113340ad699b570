"""Run a job's tasks in turn, here or on a cluster, and go on past those that fail."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from sparselens._notes import collecting_notes
from sparselens.cli.options import Failure, report
from sparselens.cli.runner.progress import showing_progress

if TYPE_CHECKING:
    from sparselens.distributed.cluster import Cluster
    from sparselens.io.tasks import Job, Task


class Failures(list[tuple[BaseException, Path]]):
    """Collects the files that fail. At the end of its block, it names each and fails too."""

    def __enter__(self) -> "Failures":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        for failure in self:
            report(*failure)
        if self and kind is None:
            raise Exit(1)

    @contextmanager
    def of(self, file: Path) -> Iterator[None]:
        try:
            yield
        except Failure as error:
            is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            if is_full or isinstance(error, ConnectionError):
                # Every other file would fail in the same way.
                raise
            self.append((error.with_traceback(None), file))


def run_each(
    job: "Job",
    tasks: list["Task"],
    total: int,
    cluster: "Cluster | None",
    failures: Failures,
    finish: Callable[["Task", Any], None],
) -> None:
    """Give `finish` each task that succeeds, with its result. `total` counts skipped files too."""
    with showing_progress("Files") as count_files, showing_progress("Working", total == 1) as count:
        outcomes = (
            cluster.run_tasks(job, tasks)
            if cluster
            else (partial(job, task, count) for task in tasks)
        )
        for done, task in enumerate(tasks, total - len(tasks)):
            count_files(done, total)
            outcome, results = next(outcomes), []
            with failures.of(task.source), collecting_notes() as notes:
                results.append(outcome())
            for result in results:
                for warning in notes:
                    subject = f"{task.source}: " if total > 1 else ""
                    print(f"note: {subject}{warning}", file=sys.stderr)
                finish(task, result)
        count_files(total, total)
