"""A connection to a scheduler, over which the commands run their jobs.

The files travel with their tasks, so the workers need no shared disk.
"""

import logging
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import islice
from time import monotonic, sleep
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker
from distributed.comm.addressing import get_address_host_port

from sparselens import __version__
from sparselens._notes import collecting_notes, note
from sparselens.io.tasks import Contents, Job, Task

_CONNECT_SECONDS, _IDLE_SECONDS = 4, 30
_TASKS_A_THREAD = 3


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    # Dask would log each failure that is also raised, and warn of every picture in a task.
    logging.disable(logging.ERROR)
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.NOTSET)
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        )
        try:
            get_address_host_port(address)
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"cannot reach a Dask scheduler at {address} ({error.__cause__ or error}); "
                "start one with `dask scheduler`, or leave out --scheduler to run on this machine"
            ) from None
        with client:
            yield Cluster(client, address)


class Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self.client, self.address = client, address

    def outcomes(
        self, function: Callable[[Any], Any], items: Iterable[Any]
    ) -> Iterator[Callable[[], Any]]:
        """For each item in turn, a call that returns ``function(item)`` or raises what it raised.

        Items are drawn only a few ahead of the results. Dask repeats the work of a lost worker.
        """
        submit = partial(self.client.submit, pure=False)
        self._check_installs()
        loaded = submit(pickle.loads, cloudpickle.dumps(function))
        waiting: deque[tuple[Future[Any], str | None]] = deque()
        source = iter(items)
        try:
            while True:
                threads = self._threads()
                busy = Counter(worker for future, worker in waiting if not future.done())
                room = _TASKS_A_THREAD * max(sum(threads.values()), 1) - len(waiting)
                for item in islice(source, max(room, 0)):
                    # Left to itself, Dask would queue them all where the function is.
                    worker = min(threads, key=lambda one: busy[one] / threads[one], default=None)
                    busy[worker] += 1
                    place = {"workers": [worker], "allow_other_workers": True} if worker else {}
                    waiting.append((submit(_call, loaded, item, **place), worker))
                if not waiting:
                    return
                yield partial(self._result, waiting.popleft()[0])
        finally:
            for future, _ in waiting:
                future.release()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return (outcome() for outcome in self.outcomes(function, items))

    def run_tasks(self, job: Job, tasks: list[Task]) -> Iterator[Callable[[], Any]]:
        """For each in turn, a call that waits for it, writes its outputs and gives its result."""
        outcomes = self.outcomes(partial(_run, job), map(_packed, tasks))
        return (partial(_finish, task, one) for task, one in zip(tasks, outcomes, strict=True))

    def _check_installs(self) -> None:
        """A worker that lacked the package would die of its first task, and say nothing here."""
        self._wait(self._has_workers)
        try:
            found = self.client.run(version, "sparselens", on_error="return")
            found[self.address] = ImportError()
            with suppress(ImportError):
                found[self.address] = self.client.run_on_scheduler(version, "sparselens")
        except OSError:
            raise self._lost() from None
        for address, theirs in found.items():
            # Any other error is that of a worker that has just been lost.
            if isinstance(theirs, str | ImportError) and theirs != __version__:
                has = f"sparselens {theirs}" if isinstance(theirs, str) else "no sparselens"
                raise ImportError(f"{address} has {has}; install {__version__} there, as here")

    def _has_workers(self) -> bool:
        if not (found := bool(self._threads())):
            sleep(0.2)
        return found

    def _wait(self, is_done: Callable[[], bool]) -> None:
        """`is_done` takes up to a second to find out."""
        staffed = monotonic()
        while not is_done():
            staffed = monotonic() if self._threads() else staffed
            if monotonic() - staffed > _IDLE_SECONDS:
                raise ConnectionError(
                    f"the scheduler at {self.address} has had no workers for {_IDLE_SECONDS} "
                    f"seconds; start some with `dask worker {self.address}`"
                )

    def _threads(self) -> dict[str, int]:
        try:
            return self.client.nthreads()
        except Exception:
            raise self._lost() from None

    def _result(self, future: "Future[Any]") -> Any:
        def is_done() -> bool:
            with suppress(TimeoutError):
                future.exception(timeout=1)
            return future.done()

        try:
            self._wait(is_done)
            result, notes = future.result()
        except KilledWorker:
            raise MemoryError("each worker that took it died") from None
        except CancelledError:
            raise self._lost() from None
        for warning in notes:
            note(warning)
        return result

    def _lost(self) -> ConnectionError:
        return ConnectionError(f"lost the scheduler at {self.address}")


def _call(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Warning]]:
    with collecting_notes() as notes:
        return function(item), notes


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
