"""A connection to a scheduler, over which the commands run their jobs."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any
from warnings import warn

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker

from sparselens import __version__
from sparselens._notes import collecting_notes

_CONNECT_SECONDS, _IDLE_SECONDS = 4, 30
_TASKS_A_THREAD = 3


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    # Dask would log each failure that is also raised, and warn of every picture in a task.
    for name in ("distributed", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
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
        loaded = submit(_load, cloudpickle.dumps(function), __version__)
        try:
            self._result(loaded)
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                f"the scheduler and its workers need sparselens {__version__}, with the same "
                f"extras as this machine ({error.__cause__ or error})"
            ) from None
        waiting: deque[Future[Any]] = deque()
        source, threads = iter(items), self._threads()
        try:
            while True:
                room = max(0, _TASKS_A_THREAD * max(threads, 1) - len(waiting))
                waiting.extend(submit(_call, loaded, item) for item in islice(source, room))
                if not waiting:
                    return
                yield partial(self._noted_result, waiting.popleft())
                threads = self._threads()
        finally:
            for future in waiting:
                future.release()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return (outcome() for outcome in self.outcomes(function, items))

    def _threads(self) -> int:
        try:
            return sum(self.client.nthreads().values())
        except Exception:
            raise self._lost() from None

    def _noted_result(self, future: "Future[Any]") -> Any:
        result, notes = self._result(future)
        for warning in notes:
            warn(warning, stacklevel=1)
        return result

    def _result(self, future: "Future[Any]") -> Any:
        staffed = monotonic()
        try:
            while not future.done():
                try:
                    future.exception(timeout=1)
                except TimeoutError:
                    staffed = monotonic() if self._threads() else staffed
                if monotonic() - staffed > _IDLE_SECONDS:
                    raise ConnectionError(
                        f"the scheduler at {self.address} has had no workers for {_IDLE_SECONDS} "
                        f"seconds; start some with `dask worker {self.address}`"
                    )
            return future.result()
        except KilledWorker:
            raise MemoryError("each worker that took it died") from None
        except CancelledError:
            raise self._lost() from None

    def _lost(self) -> ConnectionError:
        return ConnectionError(f"lost the scheduler at {self.address}")


def _load(function: bytes, version: str) -> Any:
    if version != __version__:
        raise ImportError(f"a worker has {__version__}")
    return pickle.loads(function)


def _call(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Warning]]:
    with collecting_notes() as notes:
        return function(item), notes
