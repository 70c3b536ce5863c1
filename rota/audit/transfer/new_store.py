"""A store to be filled, from an export or with the beginning of another log."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import datetime
from pathlib import Path

from rota.eventstore import (
    AppendConflictError,
    Attachment,
    Entry,
    EventStore,
    SqliteStore,
    open_store,
)
from rota.eventstore.archive.catalogue import Catalogue
from rota.eventstore.checks import cut_elsewhere
from rota.eventstore.contract import PAGE_SIZE
from rota.eventstore.entry import Base
from rota.eventstore.tasks import to_the_end
from rota.projections.model.state import State
from rota.projections.reading.records import from_microseconds
from rota.projections.reading.snapshots import SNAPSHOT_EVERY, save_snapshot
from rota.projections.reading.whole_log import WholeLog

Target = str | os.PathLike[str] | EventStore


@asynccontextmanager
async def new_store(target: Target) -> AsyncIterator[EventStore]:
    """The store, open and empty. A file that is made here is removed again on an error."""
    store, made = open_store(target), None
    is_file = isinstance(store, SqliteStore)
    if is_file and not isinstance(target, EventStore) and not os.path.lexists(target):
        made = Path(target)
    await store.open()
    try:
        if entries := (await store.tip()).position:
            raise AppendConflictError(
                f"the target store holds {entries} entries already; name a new or empty one"
            )
        yield store
    except AppendConflictError:  # what is in it is somebody else's
        made = None
        raise
    else:
        made = None
    finally:
        await to_the_end(store.close())
        if made is not None:
            for suffix in ("", "-wal", "-shm"):
                made.with_name(made.name + suffix).unlink(missing_ok=True)


async def time_of(store: EventStore, state: State) -> datetime:
    """The empty state has no time of its own, so it takes that of the log's first entry."""
    first = [] if state.position else await store.read(limit=1)
    return from_microseconds(first[0].time_us) if first else state.time


async def copy_log(source: WholeLog, copy: EventStore, state: State, *, secrets: bool) -> None:
    """Fill `copy` up to `state`. The attachments go along only with `secrets`.

    The copy is cut where the source is, unless it has secrets and the archive is at hand.
    """
    catalogue = await source.current_catalogue()
    cut = catalogue.tip.position
    if not 0 < cut <= state.position or (secrets and not await source.start()):
        async with aclosing(_contents(source, state.position, secrets)) as contents:
            await copy.restore(contents, salt=source.salt)
    else:
        async with aclosing(_contents(source, 0, secrets)) as contents:
            await copy.restore(contents, salt=source.salt)
        await _copy_from_base(source, copy, catalogue, state.position)
    if state.position >= SNAPSHOT_EVERY:
        await save_snapshot(copy, state, await copy.tip())


async def _copy_from_base(
    source: WholeLog, copy: EventStore, catalogue: Catalogue, until: int
) -> None:
    tip, location = catalogue.tip, (await source.cut_point()).location
    if (base := await source.load_base(after=tip.position - 1, until=tip.position)) is None:
        raise cut_elsewhere()
    await copy.cut(Base(catalogue.kept[-1], location, catalogue.encode(), base), after=0)
    waiting: list[Entry] = []
    async for page in source.scan(after=tip.position, until=until):
        waiting += page
        if whole := max((n for n, each in enumerate(waiting, 1) if each.ends_commit), default=0):
            await copy.append(waiting[:whole], after=tip)
            tip, waiting = waiting[whole - 1].tip, waiting[whole:]
    after = 0
    while rows := await source.leftovers(after=after, limit=PAGE_SIZE):
        await copy.change_leftovers([each for each in rows if each.position <= until], ())
        after = rows[-1].position


async def _contents(
    source: EventStore, until: int, secrets: bool
) -> AsyncGenerator[Entry | Attachment, None]:
    async for page in source.scan(until=until):
        for entry in page:
            yield entry
    if secrets:
        async for attachment in source.attachments():
            yield attachment
