"""Printing. Whatever users wrote stays text: no escapes or markup reach the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rota.explain.wording.words import printable

_UNBOUNDED = 10_000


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
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("-" if cell is None else str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNBOUNDED, highlight=False).print(table)
