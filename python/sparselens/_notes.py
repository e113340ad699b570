"""Warnings that a task can hand back to the machine that asked for it.

`warnings.catch_warnings` cannot do that on a worker, whose threads run several tasks at once.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[Warning]] = ContextVar("collected")


def note(warning: Warning, stacklevel: int = 1) -> None:
    if (notes := _collected.get(None)) is None:
        warnings.warn(warning, stacklevel=stacklevel + 1)
    else:
        notes.append(warning)


@contextmanager
def collecting_notes() -> Iterator[list[Warning]]:
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)
