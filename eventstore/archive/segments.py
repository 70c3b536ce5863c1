"""A run of entries as JSON Lines in xz. Their hashes follow from those at the two ends."""

import lzma
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from rota.eventstore.entry import Entry, Tip, chain
from rota.eventstore.merkle import Tree

_NULL = Raw(b"null")


class Segment(Struct, frozen=True):
    """`peaks` are those of the log's Merkle tree at `before`."""

    before: Tip
    peaks: list[bytes]
    entries: list[Entry]


class _Header(Struct):
    rota_segment: int
    first: int
    last: int
    hash_before: str
    hash_after: str
    peaks_before: list[str]


class _Line(Struct, gc=False, omit_defaults=True):
    position: int
    time_us: int
    type: str
    subjects: tuple[str, ...]
    causes: tuple[int, ...]
    actor: str
    ends_commit: bool
    event: Raw
    event_text: str | None = None  # for a payload that a line cannot hold as it is


def compress(content: bytes) -> bytes:
    return lzma.compress(content, preset=2)


def encode_segment(before: Tip, tree: Tree, entries: Sequence[Entry]) -> bytes:
    """`ValueError` means that the entries do not follow from `before`."""
    last, peaks = entries[-1], [each.hex() for each in tree.peaks]
    header = _Header(
        1, entries[0].position, last.position, before.hash.hex(), last.hash.hex(), peaks
    )
    lines = []
    for entry in entries:
        if not entry.follows(before):
            raise ValueError(f"the hash chain breaks at position {before.position + 1}")
        before, payload = entry.tip, entry.payload
        fits = b"\n" not in payload and payload == payload.strip()
        event = (Raw(payload), None) if fits else (_NULL, payload.decode())
        lines.append(_Line(*msgspec.structs.astuple(entry)[:7], *event))
    return compress(msgspec.json.Encoder().encode_lines([header, *lines]))


def decode_segment(content: bytes) -> Segment:
    """Damage raises `ValueError`."""
    try:
        first, _, rest = lzma.decompress(content).partition(b"\n")
        header = msgspec.json.decode(first, type=_Header)
        lines = msgspec.json.Decoder(_Line).decode_lines(rest)
    except (lzma.LZMAError, msgspec.DecodeError) as error:
        raise ValueError(error) from error
    tip = before = Tip(header.first - 1, bytes.fromhex(header.hash_before))
    entries = []
    for line in lines:
        entry = chain(
            tip,
            time_us=line.time_us,
            type=line.type,
            subjects=line.subjects,
            causes=line.causes,
            actor=line.actor,
            ends_commit=line.ends_commit,
            payload=bytes(line.event) if line.event_text is None else line.event_text.encode(),
        )
        entries.append(entry)
        tip = entry.tip
    if not entries or tip != Tip(header.last, bytes.fromhex(header.hash_after)):
        raise ValueError("its entries do not match its hashes")
    return Segment(before, [bytes.fromhex(each) for each in header.peaks_before], entries)
