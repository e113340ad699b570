"""Open files so that a failure names the file and loses nothing."""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


class Refused(ValueError):
    """A file that was understood, and is not acceptable."""


class _Named(ValueError):
    """Its message has the file's name."""


@contextmanager
def reading(path: FilePath, kind: str) -> Iterator[BinaryIO]:
    with opening(path) as file, naming(path, kind):
        yield file


@contextmanager
def opening(path: FilePath) -> Iterator[BinaryIO]:
    with open(path, "rb") as file:
        if not file.peek(1):
            raise ValueError(f"{path}: the file is empty")
        yield file


@contextmanager
def naming(path: FilePath, kind: str) -> Iterator[None]:
    """Turn whatever a file's decoder raises into a ValueError that names the file."""
    try:
        yield
    except (MemoryError, _Named):
        raise
    except Refused as error:
        raise _Named(f"{path}: {error}") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError(f"to map {path}") from None
        raise _Named(f"{path}: truncated, damaged or not {kind} ({error})") from error


@contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the file is whole and on disk."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with _nameless_until_whole(partial) as file:
            yield file
            file.flush()
            os.fsync(io.BufferedWriter.fileno(file))
        if target.is_file():
            shutil.copymode(target, partial)
        partial.replace(target)
    except ConnectionError:
        raise
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


class _Checked(io.BufferedWriter):
    """Given a descriptor, Pillow writes to it directly, and takes a short write for a whole one."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def _nameless_until_whole(path: Path) -> Iterator[_Checked]:
    """So a killed process leaves nothing behind. NFS and macOS have no such files."""
    with ExitStack() as stack:
        try:
            own_files = os.open("/proc/self/fd", os.O_RDONLY)
            stack.callback(os.close, own_files)
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except (AttributeError, OSError):
            nameless = None
        opener = None if nameless is None else lambda *_: nameless
        yield stack.enter_context(_Checked(io.FileIO(path, "x", opener=opener)))
        if nameless is not None:
            os.link(str(nameless), path, src_dir_fd=own_files, follow_symlinks=True)
