"""Small questions to a log, which the explanations share."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from rota.projections import events
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

_ALLOCATION_ID = re.compile(r"a([1-9][0-9]{0,17})")


async def latest(
    log: LogReader,
    until: int,
    kinds: Collection[type[events.Event]] | None = None,
    *,
    most: int = 1,
    **filters: Any,
) -> list[Record]:
    """The last records of these kinds that pass the `filters`, newest first."""
    types = None if kinds is None else [kind.__name__ for kind in kinds]
    found = []
    async for record in log.records(until=until, types=types, newest_first=True, **filters):
        found.append(record)
        if len(found) >= most:
            break
    return found


async def last_position(
    log: LogReader, until: int, kinds: Collection[type[events.Event]], **filters: Any
) -> int | None:
    return next((each.position for each in await latest(log, until, kinds, **filters)), None)


def position_of(id: str) -> int:
    """Where an allocation, evaluation or deployment began: its id is a letter and that position."""
    return int(id[1:])


async def placement_of(log: LogReader, id: str, until: int) -> events.AllocationPlaced | None:
    """An allocation's id holds the position of its placement."""
    if (match := _ALLOCATION_ID.fullmatch(id)) is None or int(match[1]) > until:
        return None
    event = (await log.record(int(match[1]))).event
    return event if isinstance(event, events.AllocationPlaced) else None


def name_of(placed: events.AllocationPlaced) -> str:
    return f"{placed.job}.{placed.group}[{placed.index}]"


class NameCache:
    """The names of the allocations that records mention. It holds only recent ones."""

    _CAPACITY = 50_000

    def __init__(self, log: LogReader) -> None:
        self._log = log
        self._known: dict[str, str] = {}

    async def names(self, records: Iterable[Record]) -> dict[str, str]:
        found = {}
        for record in records:
            if isinstance(event := record.event, events.AllocationPlaced):
                self._remember(event)
            for id in _mentioned(event):
                if id not in self._known:
                    self._remember(await placement_of(self._log, id, record.position))
                if (name := self._known.get(id)) is not None:
                    found[id] = name
        return found

    def _remember(self, placed: events.AllocationPlaced | None) -> None:
        if len(self._known) >= self._CAPACITY:
            self._known = dict(list(self._known.items())[self._CAPACITY // 2 :])
        if placed is not None:
            self._known[placed.allocation] = name_of(placed)


def _mentioned(event: events.Event) -> list[str]:
    ids: list[str | None] = [getattr(event, "allocation", None)]
    if isinstance(event, events.AllocationPlaced):
        ids += event.waits_for
    elif isinstance(event, events.PortCollisionDetected):
        ids += [hold.holder for hold in event.colliding]
    elif isinstance(event, events.PlanRejected):
        ids += [id for each in event.refusals for id in (each.subject, each.misfit.holder)]
    return [id for id in ids if id is not None]
