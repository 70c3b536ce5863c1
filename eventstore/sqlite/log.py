"""Appending to and reading the log, each in one SQL statement.

Python gives up the GIL for every step of a statement, and a busy event loop is slow to hand it
back. So a whole append goes in as one row, and a whole page comes out as one.
"""

import sqlite3
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import add, attrgetter

from rota.eventstore.checks import HASH_BYTES, SEPARATOR, conflict
from rota.eventstore.entry import Attachment, Entry, Tip
from rota.eventstore.rows import columns, decode_page, decode_singly, decode_tip, escape, to_json
from rota.eventstore.sqlite import contents
from rota.eventstore.sqlite.schema import BLOCK_SIZE

_CONFLICT = "the log ends elsewhere"
_header = attrgetter("position", "time_us", "type", "subjects", "causes", "actor", "ends_commit")

# A row put into this view is an append. `entries` and `attachments` are JSON arrays whose items
# point into `bytes`. Both objects are temporary, so the file itself holds plain tables only.
_APPEND_VIEW = f"""
CREATE TEMP VIEW appends (position, hash, entries, attachments, erase, bytes)
AS SELECT 0, 0, 0, 0, 0, 0;

CREATE TEMP TRIGGER append INSTEAD OF INSERT ON appends BEGIN
    SELECT RAISE(ABORT, '{_CONFLICT}')
    WHERE NEW.position != coalesce((SELECT max(position) FROM entries), 0)
       OR NEW.hash != coalesce(
            (SELECT hash FROM entries WHERE position = NEW.position), zeroblob({HASH_BYTES}));

    INSERT INTO entries
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
           json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]'),
           json_extract(value, '$[6]'),
           CAST(substr(NEW.bytes, json_extract(value, '$[7]'), json_extract(value, '$[8]'))
                AS TEXT),
           substr(NEW.bytes, json_extract(value, '$[7]'), -{HASH_BYTES})
    FROM json_each(NEW.entries);

    INSERT OR IGNORE INTO subjects
    SELECT subject.value, entries.position, entries.position / {BLOCK_SIZE}
    FROM entries, json_each(entries.subjects) AS subject
    WHERE entries.position > NEW.position;

    INSERT INTO erasing SELECT value, NEW.position FROM json_each(NEW.erase);

    INSERT INTO attaching
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'),
           substr(NEW.bytes, json_extract(value, '$[2]'), json_extract(value, '$[3]'))
    FROM json_each(NEW.attachments);
END;
"""

_APART = f"'{SEPARATOR.decode()}'"
_PAGE = f"""
    count(*), CAST(group_concat(position) AS BLOB), CAST(group_concat(time_us) AS BLOB),
    CAST(group_concat(type, {_APART}) AS BLOB), CAST(group_concat(subjects, {_APART}) AS BLOB),
    CAST(group_concat(causes, {_APART}) AS BLOB), CAST(group_concat(actor, {_APART}) AS BLOB),
    CAST(group_concat(ends_commit) AS BLOB), CAST(group_concat(payload, {_APART}) AS BLOB),
    CAST(group_concat(hex(hash), {_APART}) AS BLOB)
"""

_TIP = """
SELECT CAST(salt AS BLOB), position, CAST(hash AS BLOB)
FROM store LEFT JOIN entries ON position = (SELECT max(position) FROM entries)
"""

_BLOCKS_IN_RANGE = f"""
    WITH RECURSIVE blocks (number) AS (
        SELECT :after / {BLOCK_SIZE}
        UNION ALL
        SELECT (SELECT min(block) FROM subjects WHERE block > number) FROM blocks
        WHERE number < :until / {BLOCK_SIZE}
    ) SELECT number FROM blocks
"""

_LISTED = "json_each(CASE WHEN json_valid(entries.subjects) THEN entries.subjects ELSE '[]' END)"
_FIRST_INDEX_FAULT = f"""
SELECT CAST(min(position) AS INTEGER) FROM (
    SELECT entries.position FROM entries, {_LISTED} AS listed
    WHERE NOT EXISTS (
        SELECT 1 FROM subjects WHERE block = entries.position / {BLOCK_SIZE}
        AND subject = listed.value AND position = entries.position)
    UNION ALL
    SELECT position FROM subjects
    WHERE block != position / {BLOCK_SIZE} OR NOT EXISTS (
        SELECT 1 FROM entries, {_LISTED} AS listed
        WHERE entries.position = subjects.position AND listed.value = subjects.subject)
)
"""


def prepare_appends(db: sqlite3.Connection) -> None:
    db.executescript(contents.VIEWS + _APPEND_VIEW)


@dataclass(frozen=True, repr=False)  # it holds secrets, and aiosqlite logs arguments
class Packed:
    """An append, as a row for the view."""

    after: Tip
    values: tuple[object, ...]


def pack(
    after: Tip,
    entries: Sequence[Entry],
    attachments: Sequence[Attachment],
    erase: Collection[str],
) -> Packed:
    parts = [*[e.hash + e.payload for e in entries], *[a.content for a in attachments]]
    joined, starts = contents.join(parts)
    attached = [
        (escape(each.digest), escape(each.owner), start, len(each.content))
        for each, start in zip(attachments, starts[len(entries) :], strict=False)
    ]
    lists = _rows(entries, starts), to_json(attached), to_json([escape(o) for o in erase])
    return Packed(after, (after.position, after.hash, *lists, joined))


def _rows(entries: Sequence[Entry], starts: Sequence[int]) -> str:
    """Each entry's columns, and where its payload is. Its hash lies just before that."""
    places = [(at + HASH_BYTES, len(e.payload)) for e, at in zip(entries, starts, strict=False)]
    # JSON spells every character that a name must have escaped with a backslash, or refuses it.
    with suppress(UnicodeEncodeError):
        if "\\" not in (plain := to_json(list(map(add, map(_header, entries), places)))):
            return plain
    return to_json(list(map(add, map(columns, entries), places)))


def append(db: sqlite3.Connection, packed: Packed) -> None:
    try:
        db.execute("INSERT INTO appends VALUES (?, ?, ?, ?, ?, ?)", packed.values)
    except sqlite3.IntegrityError as error:
        if str(error) == _CONFLICT:
            raise conflict(packed.after) from None
        raise


def salt_and_tip(db: sqlite3.Connection, name: str) -> tuple[bytes, Tip]:
    return decode_tip(name, db.execute(_TIP).fetchall())


def select_page(*, by_subject: bool, by_type: bool, newest_first: bool) -> str:
    """The query for a page, with the parameters after, until, subject, types and limit."""
    direction = "DESC" if newest_first else "ASC"
    where = "WHERE position > :after AND position <= :until"
    if by_type:
        where += " AND type IN (SELECT value FROM json_each(:types))"
    first = f"ORDER BY position {direction} LIMIT :limit"
    if by_subject:
        return f"""
            SELECT entries.* FROM subjects CROSS JOIN entries USING (position)
            {where} AND subject = :subject AND block IN ({_BLOCKS_IN_RANGE})
            ORDER BY block {direction}, subjects.position {direction} LIMIT :limit
        """
    if by_type:
        # Choose from the index alone, so that only the rows of the page are fetched.
        chosen = f"SELECT position FROM entries INDEXED BY entries_by_type {where} {first}"
        return f"SELECT * FROM entries WHERE position IN ({chosen})"
    if newest_first:
        return f"SELECT * FROM entries {where} {first}"
    # The way of every replay. With no LIMIT of its own, SQLite need not copy each row.
    last = f"SELECT max(position) FROM (SELECT position FROM entries {where} {first})"
    return f"SELECT * FROM entries WHERE position > :after AND position <= ({last})"


def read(db: sqlite3.Connection, name: str, query: str, values: dict[str, object]) -> list[Entry]:
    """The entries that a query from `select_page` finds, in no promised order."""
    try:
        return decode_page(db.execute(f"SELECT {_PAGE} FROM ({query})", values).fetchall()[0])
    except (ValueError, sqlite3.DataError):
        # A row is damaged, or the page is longer than SQLite's longest string.
        singly = f"SELECT position, {_PAGE} FROM ({query}) GROUP BY position"
        return decode_singly(name, db.execute(singly, values).fetchall())


def first_index_fault(db: sqlite3.Connection) -> int | None:
    position: int | None = db.execute(_FIRST_INDEX_FAULT).fetchall()[0][0]
    return position
