"""Printing. Whatever users wrote stays text: no escapes or markup reach the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNBOUNDED = 10_000


def plain(text: object) -> str:
    """The text on one line, with control characters spelt out."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in shown)


def say(text: object = "") -> None:
    print(plain(text))


def complain(text: object) -> None:
    print(f"rota: {plain(text)}", file=sys.stderr)


def warn(text: str) -> None:
    complain(f"warning: {text}")


def print_json(value: object, *, indent: int | None = 2) -> None:
    """In ASCII, so that no character of it means anything to a terminal."""
    print(json.dumps(msgspec.to_builtins(value), indent=indent))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain("-" if cell is None else cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNBOUNDED, highlight=False).print(table)
