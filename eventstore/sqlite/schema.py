"""The tables of a SQLite store."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from rota.eventstore.checks import FORMAT_VERSION, SALT_BYTES

APPLICATION_ID = int.from_bytes(b"Rota")
BLOCK_SIZE = 1024

_FORMAT_1 = (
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
    # even secure_delete misses. So no row here is deleted or resized, only overwritten.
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

_VACATE = """
    REPLACE INTO slots SELECT id, length(content), NULL FROM contents WHERE id = OLD.content_id;
    UPDATE contents SET content = zeroblob(length(content)) WHERE id = OLD.content_id;
"""

# These only add, so that a process of the first release that has the store open can go on.
_FORMAT_2 = (
    # The rows of `contents` that were erased. `used` is NULL until one is filled again.
    "CREATE TABLE slots (id INTEGER PRIMARY KEY, size INTEGER NOT NULL, used INTEGER)",
    "CREATE INDEX vacant_slots ON slots (size) WHERE used IS NULL",
    """INSERT INTO slots SELECT id, length(content), NULL FROM contents
    WHERE id NOT IN (SELECT content_id FROM attachments)""",
    """CREATE TABLE output (
        run INTEGER NOT NULL,
        owner TEXT NOT NULL,
        stream TEXT NOT NULL,
        start INTEGER NOT NULL,
        stop INTEGER NOT NULL,
        keep INTEGER NOT NULL,
        content_id INTEGER NOT NULL,
        PRIMARY KEY (run, stream, stop)
    ) WITHOUT ROWID""",
    "CREATE INDEX output_by_owner ON output (owner)",
    "CREATE TABLE erasures (owner TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE leftovers (
        position INTEGER PRIMARY KEY, time_us INTEGER NOT NULL, owner TEXT NOT NULL
    )""",
    "CREATE INDEX leftovers_by_owner ON leftovers (owner)",
    """CREATE TABLE base (
        position INTEGER PRIMARY KEY,
        location TEXT NOT NULL,
        catalogue BLOB NOT NULL,
        state BLOB NOT NULL
    )""",
    f"CREATE TRIGGER attachment_gone AFTER DELETE ON attachments BEGIN {_VACATE} END",
    f"CREATE TRIGGER output_gone AFTER DELETE ON output BEGIN {_VACATE} END",
    """CREATE TRIGGER owner_erased AFTER INSERT ON erasures BEGIN
        DELETE FROM attachments WHERE owner = NEW.owner;
        DELETE FROM output WHERE owner = NEW.owner;
    END""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# Such a process knows no output, and its redactions must erase that too.
_FOR_THE_FIRST_RELEASE = """
CREATE TRIGGER redacted AFTER INSERT ON entries WHEN NEW.type = 'JobRedacted' BEGIN
    REPLACE INTO erasures
    VALUES (substr(json_extract(NEW.subjects, '$[0]'), length('job:') + 1), NEW.position - 1);
END
"""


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
        for statement in (*_FORMAT_1, *_FORMAT_2):
            db.execute(statement)
        db.execute("INSERT INTO store VALUES (?)", [secrets.token_bytes(SALT_BYTES)])
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchall()[0][0])


def migrate(db: sqlite3.Connection) -> None:
    if format_of(db) == 1:
        with transaction(db):
            if format_of(db) == 1:  # or another process was first
                for statement in (*_FORMAT_2, _FOR_THE_FIRST_RELEASE):
                    db.execute(statement)
