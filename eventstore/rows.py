"""How entries are spelt in the rows of an SQL database."""

import re
from binascii import unhexlify
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from rota.eventstore.checks import HASH_BYTES, LARGEST_INTEGER, SEPARATOR
from rota.eventstore.contract import NOTE_ROWS
from rota.eventstore.entry import Entry, Holding, Leftover, Piece, Tip
from rota.eventstore.errors import StoreFormatError

ATTACHMENTS_PER_PAGE = 32

# PostgreSQL's text and SQLite's JSON functions cannot hold NUL, UTF-8 has no surrogates, and
# the separator parts the rows of a page.
_UNSTORABLE = re.compile(r"[\\\x00\x1e\ud800-\udfff]")
_ESCAPED = re.compile(r"\\([0-9a-f]{4})")

_decode_numbers = msgspec.json.Decoder(tuple[int, ...]).decode
_decode_names = msgspec.json.Decoder(tuple[str, ...]).decode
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


def decode_page(page: Sequence[Any]) -> list[Entry]:
    """Entries from a count of rows and their nine columns. Damage raises `ValueError`.

    Each column is the bytes of all its values: numbers joined by commas, and text and hex
    by the separator. One wide row is several times cheaper to fetch than many narrow ones.
    """
    count, *joined = page
    if not count:
        return []
    # Some releases of SQLite join one empty text into NULL.
    positions, times, types, subjects, causes, actors, ends, payloads, hashes = (
        column or b"" for column in joined
    )
    subject_lists = list(map(_decode_names, subjects.split(SEPARATOR)))
    if b"\\" in subjects:
        subject_lists = [tuple(map(_unescape_exactly, names)) for names in subject_lists]
    digests = list(map(unhexlify, hashes.split(SEPARATOR)))
    if set(map(len, digests)) != {HASH_BYTES}:
        raise ValueError(f"its hash is not {HASH_BYTES} bytes long")
    flags = _decode_numbers(b"[%b]" % ends)
    if not set(flags) <= {0, 1}:
        raise ValueError("ends_commit is neither 0 nor 1")
    fields: tuple[Sequence[Any], ...] = (
        _decode_numbers(b"[%b]" % positions),
        _decode_numbers(b"[%b]" % times),
        _split_names(types),
        subject_lists,
        list(map(_decode_numbers, causes.split(SEPARATOR))),
        _split_names(actors),
        list(map(bool, flags)),
        payloads.split(SEPARATOR),
        digests,
    )
    if set(map(len, fields)) != {count}:
        raise ValueError("a column does not hold one value")
    return list(map(Entry, *fields))


def decode_singly(store: str, rows: Iterable[Sequence[Any]]) -> list[Entry]:
    """Decode pages of one entry, each led by its position, so that damage can be named."""
    entries = []
    for position, *page in rows:
        try:
            entries += decode_page(page)
        except ValueError as error:
            raise damaged(store, position, error) from error
    return entries


def in_order(entries: list[Entry], *, newest_first: bool) -> list[Entry]:
    """SQL does not promise in which order an aggregate meets its rows."""
    return sorted(entries, key=attrgetter("position"), reverse=newest_first)


def _split_names(joined: bytes) -> list[str]:
    names = joined.decode().split(SEPARATOR.decode())
    return list(map(_unescape_exactly, names)) if b"\\" in joined else names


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


def piece_columns(piece: Piece) -> tuple[int, str, str, int, int, int]:
    """The stored columns from `run` to `keep`."""
    return piece.run, escape(piece.owner), escape(piece.stream), piece.start, piece.end, piece.keep


def decode_pieces(run: int, stream: str, rows: Iterable[Sequence[Any]]) -> list[Piece]:
    """From rows of the owner, and of the columns from `start` on."""
    return [Piece(run, unescape(owner), stream, *rest) for owner, *rest in rows]


def decode_holdings(rows: Iterable[Sequence[Any]]) -> dict[str, Holding]:
    """From rows of an owner, its last leftover, and either a digest or a run."""
    found: dict[str, Holding] = {}
    for owner, left_at, digest, run in rows:
        holding = found.setdefault(unescape(owner), Holding(left_at=left_at or 0))
        if digest is None:
            holding.runs.append(run)
        else:
            holding.digests.append(unescape(digest))
    return found


def encode_leftovers(leftovers: Iterable[Leftover]) -> str:
    return to_json([(each.position, each.time_us, escape(each.owner)) for each in leftovers])


def decode_leftovers(rows: Iterable[Sequence[Any]]) -> list[Leftover]:
    return [Leftover(position, time_us, unescape(owner)) for position, time_us, owner in rows]


def prefix_range(prefix: str) -> tuple[str, str]:
    """The stored names that start with it lie between these two."""
    return escape(prefix), escape(prefix) + "\U0010ffff"


def encode_heartbeats(beats: Mapping[str, int]) -> str:
    return to_json({escape(name): time_us for name, time_us in beats.items()})


def decode_heartbeats(text: str) -> dict[str, int]:
    times = msgspec.json.decode(text, type=dict[str, int])
    for row in NOTE_ROWS:
        times.pop(row, None)
    return {unescape(name): time_us for name, time_us in times.items()} if "\\" in text else times


def damaged(store: str, position: int, cause: object) -> StoreFormatError:
    return StoreFormatError(f"{store}: the entry at position {position} is damaged: {cause}")


def in_batches(digests: Collection[str]) -> list[list[str]]:
    """Few enough that the largest results of one batch still fit in an answer."""
    distinct, size = list(dict.fromkeys(digests)), 250
    return [distinct[at : at + size] for at in range(0, len(distinct), size)]
