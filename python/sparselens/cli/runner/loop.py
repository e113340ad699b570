"""Run a job's tasks in turn, here or on a cluster, and go on past those that fail."""

import errno
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from sparselens._notes import collecting_notes
from sparselens.cli.options import Failure, report
from sparselens.cli.runner.progress import showing_progress

if TYPE_CHECKING:
    from sparselens.distributed.cluster import Cluster
    from sparselens.io.tasks import Job, Task


class Loop:
    """The task of each file. After its run it names each file that failed, and fails too."""

    def __init__(self, files: Sequence[Path], task_of: Callable[[Path], "Task"]) -> None:
        self.total = len(files)
        self.tasks: list[Task] = []
        self._failures: list[tuple[BaseException, Path]] = []
        for file in files:
            with self._going_on(file):
                self.tasks.append(task_of(file))

    def run(self, job: "Job", cluster: "Cluster | None", finish: Callable[..., None]) -> None:
        """Give `finish` each task that succeeds and its result, in order."""
        tasks, total = self.tasks, self.total
        with ExitStack() as stack:
            stack.callback(self._report)
            count_files = stack.enter_context(showing_progress("Files"))
            count_parts = stack.enter_context(showing_progress("Working", total == 1))
            here = (partial(job, task, count_parts) for task in tasks)
            outcomes = cluster.run_tasks(job, tasks) if cluster else here
            for done, task in enumerate(tasks, total - len(tasks)):
                count_files(done, total)
                outcome, failed = next(outcomes), len(self._failures)
                with self._going_on(task.source), collecting_notes() as notes:
                    result = outcome()
                if len(self._failures) == failed:
                    for warning in notes:
                        subject = f"{task.source}: " if total > 1 else ""
                        print(f"note: {subject}{warning}", file=sys.stderr)
                    finish(task, result)
            count_files(total, total)
        if self._failures:
            raise Exit(1)

    @contextmanager
    def _going_on(self, file: Path) -> Iterator[None]:
        try:
            yield
        except Failure as error:
            is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            if is_full or isinstance(error, ConnectionError):
                # Every other file would fail in the same way.
                raise
            self._failures.append((error.with_traceback(None), file))

    def _report(self) -> None:
        for failure in self._failures:
            report(*failure)
