"""Which files of a folder are done, so that the same command goes on where it was stopped."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sparselens import __version__
from sparselens._cache import cache_folder
from sparselens.io.images import files_read, files_written
from sparselens.io.tasks import Task


class Journal:
    """A line a task, which holds only while its settings and its files stay as they were.

    It lies in the cache. If it cannot be kept, that only costs time.
    """

    def __init__(self, output: Path, settings: str, shared: Iterable[Path]) -> None:
        self.path = cache_folder() / f"{_digest(output.resolve())}.journal"
        self.settings = __version__, settings, _stamps(f for p in shared for f in files_read(p))
        self.lines: set[bytes] = set()
        with suppress(OSError):
            self.lines = set(self.path.read_bytes().split())

    def pending(self, tasks: list[Task]) -> list[Task]:
        left = [task for task in tasks if not self.lines or self._line(task) not in self.lines]
        if len(left) < len(tasks):
            print(f"Resuming: {len(tasks) - len(left)} of {len(tasks)} are done", file=sys.stderr)
        return left

    def add(self, task: Task) -> None:
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.write(b"\n" + self._line(task))

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _line(self, task: Task) -> bytes:
        files = [file for path in task.inputs for file in files_read(path)]
        files += [file for path in task.outputs for file in files_written(path)]
        return _digest((self.settings, _stamps(files))).encode()


def _stamps(files: Iterable[Path]) -> list[object]:
    found = {file.resolve(): file.stat() for file in files if file.exists()}
    return [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in found.items()]


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:32]
