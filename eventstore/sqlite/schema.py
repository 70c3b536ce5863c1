"""The tables of a SQLite store."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from rota.eventstore.checks import FORMAT_VERSION, SALT_BYTES

APPLICATION_ID = int.from_bytes(b"Rota")
BLOCK_SIZE = 1024

_TABLES = (
    "CREATE TABLE store (salt BLOB NOT NULL)",
    """CREATE TABLE entries (
        position INTEGER PRIMARY KEY,
        time_us INTEGER NOT NULL,
        type TEXT NOT NULL,
        subjects TEXT NOT NULL,
        causes TEXT NOT NULL,
        actor TEXT NOT NULL,
        ends_commit INTEGER NOT NULL,
        payload TEXT NOT NULL,
        hash BLOB NOT NULL
    )""",
    "CREATE INDEX entries_by_time ON entries (time_us)",
    "CREATE INDEX entries_by_type ON entries (type)",
    # Sorted by subject alone, each append would dirty a page for every subject, all over a growing
    # table. Sorted by block of positions first, it touches only the last few pages.
    """CREATE TABLE subjects (
        subject TEXT NOT NULL,
        position INTEGER NOT NULL,
        block INTEGER NOT NULL,
        PRIMARY KEY (block, subject, position)
    ) WITHOUT ROWID""",
    """CREATE TABLE attachments (
        digest TEXT NOT NULL UNIQUE,
        owner TEXT NOT NULL,
        content_id INTEGER NOT NULL
    )""",
    # When rows are deleted, SQLite moves their neighbours between pages and leaves copies that
    # even secure_delete misses. So this table only grows, and erasing writes zeros in place.
    "CREATE TABLE contents (id INTEGER PRIMARY KEY, content BLOB NOT NULL)",
    "CREATE INDEX attachments_by_owner ON attachments (owner)",
    """CREATE TABLE snapshots (
        position INTEGER NOT NULL,
        number INTEGER NOT NULL,
        chunk BLOB NOT NULL,
        PRIMARY KEY (position, number)
    )""",
    """CREATE TABLE lease (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        holder TEXT NOT NULL,
        token TEXT NOT NULL,
        expires REAL NOT NULL
    )""",
    "CREATE TABLE heartbeats (name TEXT PRIMARY KEY, time_us INTEGER NOT NULL) WITHOUT ROWID",
)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock at the start, where SQLite can wait for it without a deadlock."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def is_blank(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()


def create_tables(db: sqlite3.Connection) -> None:
    with transaction(db):
        if not is_blank(db):
            return  # another process was first
        for statement in _TABLES:
            db.execute(statement)
        db.execute("INSERT INTO store VALUES (?)", [secrets.token_bytes(SALT_BYTES)])
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
