"""A disk cache for arrays that take seconds to compute. Deleting it is always safe."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TypeVar

import numpy as np

from sparselens._arrays import Array

_LAYOUT = 4
"""Raise this whenever a cached computation changes."""
_MOST_BYTES = 2 << 30
_Record = TypeVar("_Record")


def cache_folder() -> Path:
    """The folder that SPARSELENS_CACHE names, or else the user's cache folder."""
    if chosen := os.environ.get("SPARSELENS_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("sparselens")


def digest(*arrays: Array) -> str:
    """Stands for these arrays in a key."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def cached(
    key: str,
    names: tuple[str, ...],
    compute: Callable[[], Mapping[str, Array]],
    *,
    in_short_steps: bool = False,
) -> Mapping[str, Array]:
    """The named arrays for `key`: mapped from disk, or else computed and stored."""
    name = hashlib.sha256(f"{_LAYOUT} {key}".encode()).hexdigest()[:32]
    entry = cache_folder() / f"{name}.arrays"
    try:
        stored = {name: _checked(entry / f"{name}.npy") for name in names}
    except (OSError, ValueError, EOFError):
        shutil.rmtree(entry, ignore_errors=True)
    else:
        with suppress(OSError):
            entry.touch()
        return stored

    if in_short_steps:
        arrays = compute()
    else:
        # LAPACK is deaf to Ctrl-C for seconds, so this thread only waits.
        helper = ThreadPoolExecutor(1)
        computed = helper.submit(compute)
        helper.shutdown(wait=False)
        arrays = computed.result()
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        _store(entry, arrays)
        _evict(entry)
    return arrays


def _checked(file: Path) -> Array:
    """A crash can leave a file of the right length with blocks of zeros."""
    if _checksum(file) != file.with_suffix(".crc").read_bytes():
        raise ValueError(f"{file} is damaged")
    return np.asarray(np.load(file, "r"))


def _checksum(file: Path) -> bytes:
    # libdeflate's CRC is three times as fast as zlib's.
    from imagecodecs import deflate_crc32

    with open(file, "rb") as opened, mmap(opened.fileno(), 0, access=ACCESS_READ) as mapped:
        return b"%08x" % deflate_crc32(mapped)


def _store(entry: Path, arrays: Mapping[str, Array]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    # Named like an entry, so that what a killed process leaves is evicted in its turn.
    with tempfile.TemporaryDirectory(entry.suffix, dir=entry.parent) as scratch:
        for name, array in arrays.items():
            np.save(file := Path(scratch, f"{name}.npy"), array)
            file.with_suffix(".crc").write_bytes(_checksum(file))
        os.rename(scratch, entry)


def _evict(newest: Path) -> None:
    total = 0
    for entry in sorted(newest.parent.glob("*.arrays"), key=os.path.getmtime, reverse=True):
        total += sum(file.stat().st_size for file in entry.iterdir())
        if total > _MOST_BYTES and entry != newest:
            shutil.rmtree(entry)


def cached_as(kind: type[_Record], key: str, compute: Callable[[], _Record]) -> _Record:
    """The same for a dataclass of arrays."""
    names = tuple(field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**cached(key, names, lambda: vars(compute())))
