"""Attachments and output, whose bytes lie in rows that are overwritten and used again."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from rota.eventstore.contract import ONE_DIGEST, ONE_RUN
from rota.eventstore.entry import Piece
from rota.eventstore.rows import escape, piece_columns, to_json
from rota.eventstore.sqlite.schema import format_of

# The smallest vacant row that holds the content and is not far too large, or else a new one.
_ROOM = """coalesce(
    (SELECT id FROM slots WHERE used IS NULL
     AND size BETWEEN length(NEW.content) AND 2 * length(NEW.content) + 64 ORDER BY size LIMIT 1),
    (SELECT coalesce(max(id), 0) + 1 FROM contents))"""
_STREAM = "output WHERE run = NEW.run AND stream = NEW.stream"

# A row put into one of these views is a call, so that a whole write can be one statement.
# Spaces pad a row, since a running process of the first release reads all of it as JSON.
VIEWS = f"""
CREATE TEMP VIEW filling (id, content) AS SELECT 0, 0;
CREATE TEMP TRIGGER fill INSTEAD OF INSERT ON filling BEGIN
    UPDATE slots SET used = length(NEW.content) WHERE id = NEW.id;
    UPDATE contents
    SET content = CAST(NEW.content || printf('%*s', length(content) - length(NEW.content), '')
                       AS BLOB)
    WHERE id = NEW.id;
    INSERT INTO contents SELECT NEW.id, NEW.content WHERE changes() = 0;
END;

CREATE TEMP VIEW attaching (digest, owner, content) AS SELECT 0, 0, 0;
CREATE TEMP TRIGGER attach_one INSTEAD OF INSERT ON attaching
WHEN NOT EXISTS (SELECT 1 FROM attachments WHERE digest = NEW.digest) BEGIN
    INSERT INTO attachments VALUES (NEW.digest, NEW.owner, {_ROOM});
    INSERT INTO filling SELECT content_id, NEW.content FROM attachments WHERE digest = NEW.digest;
END;

CREATE TEMP VIEW erasing (name, position) AS SELECT 0, 0;
CREATE TEMP TRIGGER erase INSTEAD OF INSERT ON erasing BEGIN
    DELETE FROM attachments
    WHERE instr(NEW.name, '{ONE_DIGEST}') = 1 AND digest = substr(NEW.name, {len(ONE_DIGEST) + 1});
    DELETE FROM output WHERE instr(NEW.name, '{ONE_RUN}') = 1
    AND run = CAST(substr(NEW.name, {len(ONE_RUN) + 1}) AS INTEGER);
    REPLACE INTO erasures SELECT NEW.name, NEW.position
    WHERE instr(NEW.name, '{ONE_DIGEST}') != 1 AND instr(NEW.name, '{ONE_RUN}') != 1;
END;

CREATE TEMP VIEW adding (run, owner, stream, start, stop, keep, content)
AS SELECT 0, 0, 0, 0, 0, 0, 0;
CREATE TEMP TRIGGER add_piece INSTEAD OF INSERT ON adding
WHEN NOT EXISTS (SELECT 1 FROM {_STREAM} AND stop > NEW.start)
AND NOT EXISTS (SELECT 1 FROM erasures WHERE owner = NEW.owner AND position >= NEW.run) BEGIN
    DELETE FROM {_STREAM} AND stop <= NEW.stop - NEW.keep;
    INSERT INTO output
    VALUES (NEW.run, NEW.owner, NEW.stream, NEW.start, NEW.stop, NEW.keep, {_ROOM});
    INSERT INTO filling SELECT content_id, NEW.content FROM {_STREAM} AND stop = NEW.stop;
END;
"""

_ITEMS = [f"json_extract(value, '$[{number}]')" for number in range(8)]
_ADD_PIECES = f"""
INSERT INTO adding
SELECT {", ".join(_ITEMS[:6])}, substr(?2, {_ITEMS[6]}, {_ITEMS[7]}) FROM json_each(?1)
"""


HOLDINGS = """
SELECT owner, (SELECT max(position) FROM leftovers WHERE owner = held.owner), digest, run FROM (
    SELECT owner, digest, NULL AS run FROM attachments
    WHERE owner IN (SELECT value FROM json_each(?1))
    UNION SELECT owner, NULL, run FROM output WHERE owner IN (SELECT value FROM json_each(?1))
) AS held
"""

ADD_LEFTOVERS = f"REPLACE INTO leftovers SELECT {', '.join(_ITEMS[:3])} FROM json_each(?)"
DROP_LEFTOVERS = "DELETE FROM leftovers WHERE position IN (SELECT value FROM json_each(?))"

OWNERS = """
SELECT owner FROM attachments WHERE owner BETWEEN ?1 AND ?2
UNION SELECT owner FROM output WHERE owner BETWEEN ?1 AND ?2 ORDER BY 1
"""


def join(parts: Sequence[bytes]) -> tuple[bytes, list[int]]:
    """One blob, and where `substr` finds each part in it."""
    # substr() of an empty blob would be NULL, so a byte comes first. SQL counts from 1.
    return b"".join([b"\0", *parts]), list(accumulate(map(len, parts), initial=2))


def adding(pieces: Sequence[Piece]) -> Callable[[sqlite3.Connection], None]:
    joined, starts = join([each.content for each in pieces])
    rows = to_json(
        [(*piece_columns(p), at, len(p.content)) for p, at in zip(pieces, starts, strict=False)]
    )
    return lambda db: db.execute(_ADD_PIECES, (rows, joined)).close()


def select(
    db: sqlite3.Connection, columns: str, table: str, rest: str, *values: object
) -> list[tuple[Any, ...]]:
    """Rows of `attachments` or `output`, each with its content last."""
    if table != "attachments" and format_of(db) == 1:
        return []
    used, joined = _with_contents(db, table)
    query = f"SELECT {columns}, CAST(content AS BLOB), {used} FROM {joined} {rest}"
    return [(*row, content[:size]) for *row, content, size in db.execute(query, values)]


def by_digest(db: sqlite3.Connection, digests: Sequence[str]) -> dict[str, bytes]:
    """They come out as one row, since each row waits for the GIL."""
    used, joined = _with_contents(db, "attachments")
    query = f"""
    SELECT json_group_array(json_array(asked.key, hex(content), {used}))
    FROM json_each(?) AS asked CROSS JOIN {joined} WHERE digest = asked.value"""
    [(rows,)] = db.execute(query, (to_json(list(map(escape, digests))),))
    return {digests[at]: bytes.fromhex(text)[:size] for at, text, size in json.loads(rows)}


def _with_contents(db: sqlite3.Connection, table: str) -> tuple[str, str]:
    """The column that says how much of a row is used, and the tables to select from."""
    joined = f"{table} CROSS JOIN contents ON contents.id = content_id"
    # A store that was opened read-only may be in format 1, or have been migrated since.
    if format_of(db) == 1:
        return "NULL", joined
    return "used", f"{joined} LEFT JOIN slots ON slots.id = content_id"
