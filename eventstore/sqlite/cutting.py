"""Replacing the beginning of the log with a base."""

import sqlite3

from rota.eventstore.checks import cut_elsewhere
from rota.eventstore.contract import TRIM_ENTRIES
from rota.eventstore.entry import Base
from rota.eventstore.rows import columns, escape
from rota.eventstore.sqlite.schema import BLOCK_SIZE, transaction

_BEGIN_WITH = """
INSERT INTO entries SELECT ?, ?, ?, ?, ?, ?, ?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM entries)
"""
_INDEX = f"""
INSERT OR IGNORE INTO subjects SELECT value, position, position / {BLOCK_SIZE}
FROM entries, json_each(subjects) WHERE position = ?
"""
_IS_READY = """
SELECT 1 FROM entries
WHERE position = ? AND hash = ? AND coalesce((SELECT position FROM base), 0) = ?
"""
_BOUNDS = "SELECT position, (SELECT min(position) FROM entries) FROM base"


def cut(db: sqlite3.Connection, base: Base, after: int) -> None:
    last = base.last
    with transaction(db):
        if db.execute(_BEGIN_WITH, (*columns(last), last.payload.decode(), last.hash)).rowcount:
            db.execute(_INDEX, [last.position])
        if not db.execute(_IS_READY, (last.position, last.hash, after)).fetchall():
            raise cut_elsewhere()
        db.execute("DELETE FROM base")
        row = (last.position, escape(base.location), base.catalogue, base.state)
        db.execute("INSERT INTO base VALUES (?, ?, ?, ?)", row)


def trim(db: sqlite3.Connection) -> bool:
    for position, first in db.execute(_BOUNDS).fetchall():
        kept = min(position, first + TRIM_ENTRIES)
        with transaction(db):
            for table in ("entries", "snapshots"):
                db.execute(f"DELETE FROM {table} WHERE position < ?", [kept])
            db.execute(
                f"DELETE FROM subjects WHERE block <= ?1 / {BLOCK_SIZE} AND position < ?1", [kept]
            )
            if kept == position:
                db.execute("DELETE FROM erasures WHERE position < ?", [kept])
        return bool(kept < position)
    return False
