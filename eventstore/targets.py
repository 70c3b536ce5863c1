"""From what a user typed to the store that it names."""

import os
import re

from rota.eventstore.contract import EventStore
from rota.eventstore.errors import StoreError
from rota.eventstore.memory import MemoryStore
from rota.eventstore.postgres.store import PostgresStore
from rota.eventstore.postgres.url import SCHEMES
from rota.eventstore.sqlite.store import SqliteStore

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+._-]+)://")


def open_store(
    target: str | os.PathLike[str] | EventStore, *, read_only: bool = False, create: bool = True
) -> EventStore:
    """The store, not yet opened, for a path, ":memory:" or a postgresql:// URL.

    An `EventStore` is returned as it is. The options do not apply to it, nor to ":memory:".
    """
    if isinstance(target, EventStore):
        return target
    if target == ":memory:":
        return MemoryStore()
    if isinstance(target, str) and (scheme := _SCHEME.match(target)):
        if scheme[0] in SCHEMES:
            return PostgresStore(target, read_only=read_only, create=create)
        # Only the scheme is shown, since the rest may hold a password.
        raise StoreError(f"a store is a path, :memory: or a postgresql:// URL, not {scheme[0]}")
    return SqliteStore(target, read_only=read_only, create=create)
