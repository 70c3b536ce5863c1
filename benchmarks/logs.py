"""Appending and reading events: Rota's store, and the `eventsourcing` library's on SQLite.

Both are timed from event objects to a durable commit, and from the file back to event objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter, time_ns
from uuid import UUID

from benchmarks.instruments import Figures, require
from rota import History, events
from rota.eventstore import EventStore, Tip, chain, open_store
from rota.projections import Claim, PortBinding
from rota.projections.reading.records import encode_event

GROUP = 64
_PAGE = 500


@dataclass(frozen=True)
class Placed:
    """`AllocationPlaced` as an event of `eventsourcing`, with one aggregate for each job."""

    originator_id: UUID
    originator_version: int
    timestamp: datetime
    job: str
    node: str
    allocation: str
    group: str
    index: int
    version: int
    claim: dict[str, object]
    score: float


def _placed(number: int) -> events.AllocationPlaced:
    return events.AllocationPlaced(
        f"job{number // 1000}",
        f"n{number * 7 % 1000}",
        f"a{number}",
        group="app",
        index=number % 1000,
        version=0,
        claim=Claim(500, 512, 300, (PortBinding("http", 20_000 + number % 12_000),)),
        score=0.123456,
    )


def _groups(count: int) -> Iterator[list[events.AllocationPlaced]]:
    for first in range(0, count * GROUP, GROUP):
        yield [_placed(number) for number in range(first, first + GROUP)]


async def _append(store: EventStore, after: Tip, group: Sequence[events.Event]) -> Tip:
    tip, entries, time_us = after, [], time_ns() // 1000
    for event in group:
        entry = chain(
            tip,
            time_us=time_us,
            type=type(event).__name__,
            subjects=event.subjects(),
            causes=(after.position,),
            actor="scheduler",
            payload=encode_event(event),
        )
        entries.append(entry)
        tip = entry.tip
    await store.append(entries, after=after)
    return tip


async def rota_rates(target: str, groups: int) -> Figures:
    async with open_store(target) as store:
        tip, appending = Tip(), 0.0
        for group in _groups(groups):
            start = perf_counter()
            tip = await _append(store, tip, group)
            appending += perf_counter() - start
    async with History(target) as history:
        start, read = perf_counter(), 0
        async for _ in history.records():
            read += 1
        reading = perf_counter() - start
    require("events read", read, groups * GROUP)
    return {"appends_per_second": read / appending, "reads_per_second": read / reading}


def eventsourcing_rates(path: str, groups: int) -> Figures:
    import msgspec
    from eventsourcing.persistence import DatetimeAsISO, EventStore, JSONTranscoder, Mapper
    from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

    def converted(event: events.AllocationPlaced) -> Placed:
        fields = msgspec.to_builtins(event)
        del fields["type"]
        job = UUID(int=int(event.job.removeprefix("job")))
        return Placed(job, event.index, datetime.now(UTC), **fields)

    transcoder = JSONTranscoder()
    transcoder.register(DatetimeAsISO())
    mapper, datastore = Mapper[UUID](transcoder), SQLiteDatastore(path)
    recorder = SQLiteApplicationRecorder(datastore)
    recorder.create_table()
    store, appending = EventStore(mapper, recorder), 0.0
    for group in _groups(groups):
        theirs = [converted(event) for event in group]
        start = perf_counter()
        store.put(theirs)
        appending += perf_counter() - start
    start, read = perf_counter(), 0
    while page := recorder.select_notifications(read + 1, _PAGE):
        read += len([mapper.to_domain_event(each) for each in page])
    reading = perf_counter() - start
    datastore.close()
    require("events read", read, groups * GROUP)
    return {"appends_per_second": read / appending, "reads_per_second": read / reading}
