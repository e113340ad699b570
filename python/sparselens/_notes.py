"""What a job tells its caller as it runs: its progress, and warnings.

A task hands its warnings back to the machine that asked for it. `warnings.catch_warnings` cannot do
that on a worker, whose threads run several tasks at once.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[Warning]] = ContextVar("collected")
Progress = Callable[[int, int], None]
"""Called with the parts done and the parts in all."""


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
