"""Turning rows into a page's items without holding up the host's loop."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from anyio.lowlevel import checkpoint

from rota.explain.views import Json

Row = TypeVar("Row")

_BETWEEN_PAUSES = 25


async def items_of(rows: Iterable[Row], view: Callable[[Row], Json]) -> list[Json]:
    items = []
    for number, row in enumerate(rows, 1):
        items.append(view(row))
        if number % _BETWEEN_PAUSES == 0:
            await checkpoint()
    return items
