"""How entries are spelt in the rows of an SQL database."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rota.eventstore.checks import HASH_BYTES, LARGEST_INTEGER
from rota.eventstore.entry import Entry, Tip
from rota.eventstore.errors import StoreFormatError

ATTACHMENTS_PER_PAGE = 32

# PostgreSQL's text and SQLite's JSON functions cannot hold NUL, and UTF-8 has no surrogates.
_UNSTORABLE = re.compile("[\\\\\0\ud800-\udfff]")
_ESCAPED = re.compile(r"\\([0-9a-f]{4})")

_Header = tuple[int, int, str, tuple[str, ...], tuple[int, ...], str, bool]
_decode_header = msgspec.json.Decoder(_Header).decode
_encode = msgspec.json.Encoder().encode


def escape(name: str) -> str:
    """The stored form of a name. Nearly every name is stored as it is."""
    return _UNSTORABLE.sub(_code_point, name)


def _code_point(character: re.Match[str]) -> str:
    return f"\\{ord(character[0]):04x}"


def unescape(stored: str) -> str:
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), stored)


def to_json(value: object) -> str:
    return _encode(value).decode()


def clamp(number: int) -> int:
    """The nearest number that a database can compare with."""
    return max(-LARGEST_INTEGER, min(number, LARGEST_INTEGER))


def columns(entry: Entry) -> tuple[int, int, str, str, str, str, bool]:
    """The stored columns from `position` to `ends_commit`."""
    return (
        entry.position,
        entry.time_us,
        escape(entry.type),
        to_json([escape(subject) for subject in entry.subjects]),
        to_json(entry.causes),
        escape(entry.actor),
        entry.ends_commit,
    )


def decode_entry(header: bytes, payload: bytes, hash: bytes) -> Entry:
    """Undo `columns`, given as one JSON array. A damaged row raises `ValueError`."""
    if len(hash) != HASH_BYTES:
        raise ValueError(f"its hash is not {HASH_BYTES} bytes long")
    entry = Entry(*_decode_header(header), payload, hash)
    if b"\\" not in header:
        return entry
    return msgspec.structs.replace(
        entry,
        type=_unescape_exactly(entry.type),
        subjects=tuple(map(_unescape_exactly, entry.subjects)),
        actor=_unescape_exactly(entry.actor),
    )


def _unescape_exactly(stored: str) -> str:
    # A second spelling of a name would pass the hash check, yet hide the row from filters.
    name = unescape(stored)
    if escape(name) != stored:
        raise ValueError("a name is wrongly escaped")
    return name


def decode_tip(store: str, rows: Sequence[Sequence[Any]]) -> tuple[bytes, Tip]:
    """The salt and the tip, from what should be one row of salt, position and hash."""
    if len(rows) != 1:
        raise StoreFormatError(f"{store} is damaged: it has {len(rows)} salts")
    salt, position, hash = rows[0]
    if position is None:
        return salt, Tip()
    if len(hash) != HASH_BYTES:
        raise damaged(store, position, f"its hash is not {HASH_BYTES} bytes long")
    return salt, Tip(position, hash)


def encode_heartbeats(beats: Mapping[str, int]) -> str:
    return to_json({escape(name): time_us for name, time_us in beats.items()})


def decode_heartbeats(text: str) -> dict[str, int]:
    times = msgspec.json.decode(text, type=dict[str, int])
    return {unescape(name): time_us for name, time_us in times.items()} if "\\" in text else times


def damaged(store: str, position: int, cause: object) -> StoreFormatError:
    return StoreFormatError(f"{store}: the entry at position {position} is damaged: {cause}")
