"""Progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sparselens._notes import Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar


@contextmanager
def showing_progress(description: str, wanted: bool = True) -> Iterator[Progress]:
    """A bar that appears once there is more than one thing to do."""
    bars: list[Bar] = []

    def advance(done: int, total: int) -> None:
        if wanted and total != 1 and not bars:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
            bars.append(Progress(*columns, console=Console(stderr=True), redirect_stdout=False))
            bars[0].add_task(description)
            bars[0].start()
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield advance
    finally:
        for bar in bars:
            bar.stop()
