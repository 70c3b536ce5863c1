"""Printing. Whatever users wrote stays text: no escapes or markup reach the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from rota.explain.wording.words import printable

_UNBOUNDED = 10_000
_LONG_TABLE = 200  # rich lays out about a thousand rows a second
_QUIET_SECONDS = 0.5  # work that is over sooner shows no bar


def say(text: object = "") -> None:
    print(printable(str(text)))


def complain(text: object) -> None:
    print(f"rota: {printable(str(text))}", file=sys.stderr)


def warn(text: str) -> None:
    complain(f"warning: {text}")


def print_json(value: object, *, indent: int | None = 2) -> None:
    """In ASCII, so that no character of it means anything to a terminal."""
    print(json.dumps(msgspec.to_builtins(value), indent=indent))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    if len(lines) > _LONG_TABLE:
        widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
        for line in (headings, *lines):
            print("  ".join(map(str.ljust, line, widths)).rstrip())
        return
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    Console(width=None if sys.stdout.isatty() else _UNBOUNDED, highlight=False).print(table)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that is drawn only on a terminal. Tell the function how much is done, of how much."""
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
