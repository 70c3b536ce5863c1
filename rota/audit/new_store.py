"""A store to be filled, of which nothing is left if that fails."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from rota.eventstore import AppendConflictError, EventStore, SqliteStore, open_store
from rota.eventstore.tasks import to_the_end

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
