"""Copying the beginning of a log into a new store."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

from rota.eventstore import Attachment, Entry, EventStore
from rota.projections.model.state import State
from rota.projections.reading.records import from_microseconds
from rota.projections.reading.snapshots import SNAPSHOT_EVERY, save_snapshot


async def last_whole_commit(store: EventStore, position: int) -> int:
    """Where the last commit that is whole at `position` ends. No engine saw a state within one."""
    while page := await store.read(until=position, newest_first=True):
        for entry in page:
            if entry.ends_commit:
                return entry.position
        position = page[-1].position - 1
    return 0


async def time_of(store: EventStore, state: State) -> datetime:
    """The empty state has no time of its own, so it takes that of the log's first entry."""
    first = [] if state.position else await store.read(limit=1)
    return from_microseconds(first[0].time_us) if first else state.time


async def copy_log(source: EventStore, copy: EventStore, state: State, *, secrets: bool) -> None:
    """Fill `copy` up to `state`. The attachments go along only with `secrets`."""
    async with aclosing(_contents(source, state.position, secrets)) as contents:
        await copy.restore(contents, salt=source.salt)
    if state.position >= SNAPSHOT_EVERY:
        await save_snapshot(copy, state, await copy.tip())


async def _contents(
    source: EventStore, until: int, secrets: bool
) -> AsyncGenerator[Entry | Attachment, None]:
    async for page in source.scan(until=until):
        for entry in page:
            yield entry
    if secrets:
        async for attachment in source.attachments():
            yield attachment
