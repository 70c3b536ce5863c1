"""Printing. Whatever users wrote stays text: no escapes or markup reach the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from shutil import get_terminal_size
from time import monotonic

from rota.explain.wording.escaping import printable

_UNBOUNDED = 10_000
_LONG_TABLE = 200  # rich lays out about a thousand rows a second
_QUIET_SECONDS = 0.5  # work that is over sooner shows no bar


def say(text: object = "") -> None:
    print(printable(str(text)))


def complain(text: object) -> None:
    print(f"rota: {printable(str(text))}", file=sys.stderr)


def warn(text: str) -> None:
    complain(f"warning: {text}")


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The end of a complaint about a name, if it is a near miss."""
    from difflib import get_close_matches

    near = get_close_matches(typed, list(known), cutoff=0.65)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""


def print_json(value: object, *, indent: int | None = 2) -> None:
    """In ASCII, so that no character of it means anything to a terminal."""
    import msgspec

    print(json.dumps(msgspec.to_builtins(value), indent=indent))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    room = get_terminal_size().columns if sys.stdout.isatty() else _UNBOUNDED
    head, *body = ("  ".join(map(str.ljust, each, widths)).rstrip() for each in (headings, *lines))
    if len(lines) <= _LONG_TABLE and any(len(each) > room or not each.isascii() for each in body):
        _print_folded(headings, lines, room)
    else:
        print(f"\x1b[1m{head}\x1b[0m" if _is_styled() else head, *body, sep="\n")


def _is_styled() -> bool:
    is_unwanted = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return sys.stdout.isatty() and not is_unwanted


def _print_folded(headings: Sequence[str], lines: list[list[str]], room: int) -> None:
    """For cells that must be folded, or whose characters may be wide."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    Console(width=room, highlight=False, color_system="auto" if _is_styled() else None).print(table)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that is drawn only on a terminal. Tell the function how much is done, of how much."""
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeRemainingColumn,
    )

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
