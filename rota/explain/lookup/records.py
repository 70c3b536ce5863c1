"""Small questions to a log, which the explanations share."""

import re
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any, TypeVar, cast

from rota.projections import events
from rota.projections.fold import EVENT_TYPES
from rota.projections.model.config import Config
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader, When
from rota.projections.reading.records import Record

E = TypeVar("E", bound=events.Event)
Kinds = Collection[type[events.Event]]

_ALLOCATION_ID = re.compile(r"a([1-9][0-9]{0,17})")


def type_names(*kinds: type[events.Event]) -> list[str]:
    """Those of the kinds and of their subtypes, so that a new event is found with its family."""
    return [each.__name__ for each in EVENT_TYPES if issubclass(each, kinds)]


async def first(records: AsyncIterator[Record], most: int) -> list[Record]:
    found: list[Record] = []
    while len(found) < most and (record := await anext(records, None)):
        found.append(record)
    return found


async def latest(
    log: LogReader, until: int, kinds: Kinds | None = None, *, most: int = 1, **filters: Any
) -> list[Record]:
    """The last records of these kinds that pass the `filters`, newest first."""
    types = None if kinds is None else type_names(*kinds)
    return await first(log.records(until=until, types=types, newest_first=True, **filters), most)


async def last_position(log: LogReader, until: int, kinds: Kinds, **filters: Any) -> int | None:
    return next((each.position for each in await latest(log, until, kinds, **filters)), None)


async def backwards(
    log: LogReader, until: When, kind: type[E], **filters: Any
) -> AsyncIterator[tuple[int, E]]:
    """The events of one kind that pass the `filters`, with their positions, newest first."""
    records = log.records(until=until, types=type_names(kind), newest_first=True, **filters)
    async for record in records:
        yield record.position, cast(E, record.event)


async def submission_of(log: LogReader, job: str, until: When) -> events.JobSubmitted | None:
    """The job's last. Those of its children concern it too, and are passed over."""
    async for _, event in backwards(log, until, events.JobSubmitted, job=job):
        if event.job == job:
            return event
    return None


async def last_change(log: LogReader, state: State, setting: Callable[[Config], object]) -> Record:
    """The record that gave a setting the value that it has, which must not be the default."""
    found = state.position
    async for position, event in backwards(log, state.position, events.ConfigChanged):
        if setting(event.config) != setting(state.config):
            break
        found = position
    return await log.record(found)


def position_of(id: str) -> int:
    """Where an allocation, evaluation or deployment began: its id is a letter and that position.

    One of Nomad's ids does not tell, and gives 0.
    """
    return int(id[1:]) if id[1:].isdecimal() else 0


async def placement_record(log: LogReader, id: str, until: int) -> Record | None:
    """An id of Rota's holds the position of its placement, and one of Nomad's is looked up."""
    if (match := _ALLOCATION_ID.fullmatch(id)) is None:
        records = await latest(log, until, [events.AllocationPlaced], allocation=id, most=8)
    else:
        records = [await log.record(int(match[1]))] if int(match[1]) <= until else []
    placed = (each for each in records if isinstance(each.event, events.AllocationPlaced))
    return next((each for each in placed if getattr(each.event, "allocation", "") == id), None)


async def placement_of(log: LogReader, id: str, until: int) -> events.AllocationPlaced | None:
    record = await placement_record(log, id, until)
    return cast(events.AllocationPlaced, record.event) if record else None


def name_of(placed: events.AllocationPlaced) -> str:
    return f"{placed.job}.{placed.group}[{placed.index}]"
