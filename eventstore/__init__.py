"""An append-only log of opaque entries: in memory, in SQLite or in PostgreSQL."""

from typing import TYPE_CHECKING

from rota.eventstore.lazy import lazy_names

if TYPE_CHECKING:
    from rota.eventstore.contract import EventStore
    from rota.eventstore.entry import (
        Attachment,
        Base,
        Cut,
        Entry,
        Holding,
        Leftover,
        Piece,
        Tip,
        chain,
    )
    from rota.eventstore.errors import (
        AppendConflictError,
        ArchivedError,
        RotaError,
        StoreError,
        StoreFormatError,
    )
    from rota.eventstore.memory import MemoryStore
    from rota.eventstore.postgres.store import PostgresStore
    from rota.eventstore.sqlite.store import SqliteStore
    from rota.eventstore.targets import open_store
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "AppendConflictError",
    "ArchivedError",
    "Attachment",
    "Base",
    "Cut",
    "Entry",
    "EventStore",
    "Holding",
    "Leftover",
    "MemoryStore",
    "Piece",
    "PostgresStore",
    "RotaError",
    "SqliteStore",
    "StoreError",
    "StoreFormatError",
    "Tip",
    "chain",
    "open_store",
]
