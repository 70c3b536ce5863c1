"""Copying a store's file while it is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from rota.eventstore.errors import StoreFormatError
from rota.eventstore.sqlite.file import StoreFile, connect, explained
from rota.eventstore.sqlite.thread import ConnectionThread
from rota.eventstore.tasks import to_the_end

# Not `subjects`, in which SQLite 3.40 finds faults that are none. An audit checks that table.
_CHECKED = ("store", "entries", "attachments", "contents")


async def copy_file(store: str, target: Path) -> None:
    """Copy every page into `target`, as of one moment, and check the copy's structure."""

    def copy(db: sqlite3.Connection) -> None:
        with explained(f"the copy of {store}"), closing(connect(target, "mode=rwc")) as out:
            db.backup(out)  # in one step, since a write between two would make it start again
            for table in _CHECKED:
                if (verdict := out.execute(f"PRAGMA quick_check({table})").fetchone()[0]) != "ok":
                    raise StoreFormatError(f"{store} is damaged: {' '.join(verdict.split())}")

    file = StoreFile(store, Path(os.path.realpath(store)), timeout=10)
    thread = ConnectionThread(store, file.connect_reader)
    try:
        await to_the_end(thread.start())
        await thread.run(copy)
    finally:
        await to_the_end(thread.finish())
