"""A progress bar for long work. It is drawn only on a terminal, and leaves nothing behind."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_QUIET_SECONDS = 0.5  # work that is over sooner shows no bar


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and how much there is in all."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, show_from = bar.add_task(description), monotonic() + _QUIET_SECONDS

    def report(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if monotonic() >= show_from and sys.stderr.isatty():
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
