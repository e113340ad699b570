"""Jobs on files. The files travel with their tasks, so the workers need no shared disk."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sparselens.distributed.cluster import Cluster
from sparselens.io.tasks import Contents, Job, Task


def run_tasks(cluster: Cluster, job: Job, tasks: list[Task]) -> Iterator[Callable[[], Any]]:
    """For each task in turn, a call that waits for it, writes its outputs and gives its result."""
    outcomes = cluster.outcomes(partial(_run, job), map(_packed, tasks))
    return (partial(_finish, task, one) for task, one in zip(tasks, outcomes, strict=True))


def _packed(task: Task) -> Callable[[Job], tuple[Any, Contents]] | OSError:
    """A file that cannot be read fails in its turn, like any other bad file."""
    try:
        return partial(task.run_on, task.read())
    except OSError as error:
        return error


def _run(job: Job, packed: Callable[[Job], Any] | OSError) -> Any:
    if isinstance(packed, OSError):
        raise packed
    return packed(job)


def _finish(task: Task, outcome: Callable[[], tuple[Any, Contents]]) -> Any:
    result, contents = outcome()
    task.write(contents)
    return result
