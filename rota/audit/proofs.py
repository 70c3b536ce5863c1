"""One job's events, each with its inclusion proof under a root, to be checked without the store."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from anyio.lowlevel import checkpoint
from msgspec import Meta, Struct

from rota.audit.findings import parse_root
from rota.eventstore import Entry, StoreFormatError, Tip, chain, merkle
from rota.eventstore.merkle import Span, Tree
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.reading.records import (
    Record,
    decode_record,
    from_microseconds,
    to_microseconds,
)
from rota.projections.reading.whole_log import WholeLog

_Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
_SLICE = 100  # events between two turns for the host's loop


class ProvenEvent(Struct, frozen=True, forbid_unknown_fields=True):
    """Its fields and `previous_hash` give the entry's hash, and `path` leads on to the root."""

    position: int
    time: Annotated[datetime, Meta(tz=True)]
    type: str
    actor: str
    event: Any
    subjects: tuple[str, ...]
    causes: tuple[int, ...]
    ends_commit: bool
    previous_hash: _Hash
    path: tuple[_Hash, ...]

    def entry(self) -> Entry:
        return chain(
            Tip(self.position - 1, bytes.fromhex(self.previous_hash)),
            time_us=to_microseconds(self.time),
            type=self.type,
            subjects=self.subjects,
            causes=self.causes,
            actor=self.actor,
            ends_commit=self.ends_commit,
            payload=msgspec.json.encode(self.event),
        )


class Proof(Struct, frozen=True, forbid_unknown_fields=True):
    """It shows that these events are in the log with this root, and not that no others are."""

    rota_proof: Literal[1]
    """The version of this format."""
    job: str
    """The job's id."""
    root: str
    """The root that the events are proven under, as `SIZE:HEX`."""
    events: tuple[ProvenEvent, ...]
    """Each with the hashes that lead from it to the root."""

    def to_json(self) -> str:
        """In ASCII, so that it is safe on a terminal and in any encoding."""
        return json.dumps(msgspec.to_builtins(self), indent=1) + "\n"


class ProofCheck(Struct, frozen=True):
    """What `check_proof` found."""

    ok: bool
    """Whether every event is in the log with that root."""
    fault: str | None
    """What is wrong, if anything."""
    job: str
    """The job's id."""
    records: tuple[Record, ...] = ()
    """The proven events, and none if there is a fault."""

    def __bool__(self) -> bool:
        return self.ok


async def prove(log: WholeLog, job: str, root: str | None) -> Proof:
    size = end = (await log.tip()).position
    if root is not None and (size := parse_root(root)[0]) > end:
        raise ConflictError(f"the root is of {size} entries, and the log has only {end}")
    entries = [e async for page in log.scan(until=size, subject=f"job:{job}") for e in page]
    if not entries:
        raise NotFoundError(f"there is no job {job!r} up to position {size}")
    hashes = await _hashes(log, [each.position for each in entries], size)

    def hash_of(span: Span) -> str:
        return merkle.join([hashes[each] for each in merkle.complete_spans(*span)]).hex()

    if root is not None and parse_root(root)[1].hex() != hash_of((0, size)):
        raise ConflictError("the log does not extend that root")
    events: list[ProvenEvent] = []
    for entry, previous in zip(entries, [None, *entries], strict=False):
        path = tuple(map(hash_of, merkle.path_spans(entry.position - 1, size)))
        events.append(_proven(entry, await _hash_before(log, entry, previous), path))
        if len(events) % _SLICE == 0:
            await checkpoint()
    return Proof(1, job, f"{size}:{hash_of((0, size))}", tuple(events))


async def _hashes(log: WholeLog, positions: Sequence[int], size: int) -> dict[Span, bytes]:
    """Those of the complete spans in the proofs. It reads only the stretches that lead to them.

    A span before a leaf is a peak of the tree that ends there, and any other is met where it ends.
    """
    wanted, stops = set(merkle.complete_spans(0, size)), {*positions, size}
    for number, position in enumerate(positions):
        for sibling in merkle.path_spans(position - 1, size):
            wanted.update(spans := merkle.complete_spans(*sibling))
            stops.update(end for _, end in spans if end > position)
        if number % _SLICE == 0:
            await checkpoint()
    found: dict[Span, bytes] = {}

    def note(span: Span, hash: bytes) -> None:
        if span in wanted:
            found[span] = hash

    tree = Tree()
    for stop in sorted(stops):
        if stop - tree.size > 1 and (later := await log.tree_before(stop)).size > tree.size:
            tree = later
            for span, peak in zip(merkle.complete_spans(0, tree.size), tree.peaks, strict=True):
                note(span, peak)
        async for page in log.scan(after=tree.size, until=stop):
            for entry in page:
                tree.add(entry.hash, note)
        if tree.size != stop:
            raise StoreFormatError(f"the log is damaged: entries up to {stop} are missing")
    return found


async def _hash_before(log: WholeLog, entry: Entry, previous: Entry | None) -> bytes:
    if (at := entry.position - 1) == 0:
        return Tip().hash
    if previous is None or previous.position != at:
        [previous] = await log.read(after=at - 1, until=at)
    return previous.hash


def _proven(entry: Entry, previous_hash: bytes, path: tuple[str, ...]) -> ProvenEvent:
    decode_record(entry)  # so that damage gets its usual error
    proven = ProvenEvent(
        position=entry.position,
        time=from_microseconds(entry.time_us),
        type=entry.type,
        actor=entry.actor,
        event=msgspec.json.decode(entry.payload),
        subjects=entry.subjects,
        causes=entry.causes,
        ends_commit=entry.ends_commit,
        previous_hash=previous_hash.hex(),
        path=path,
    )
    if proven.entry() != entry:
        raise StoreFormatError(f"the entry at position {entry.position} does not match its hash")
    return proven


def check_proof(proof: Proof | str | PathLike[str], root: str) -> ProofCheck:
    """Check a proof, or the file that holds one, against a root that you trust, with no store."""
    size, wanted = parse_root(root)
    proof = proof if isinstance(proof, Proof) else _read(Path(proof))
    entries = [each.entry() for each in proof.events]
    if fault := _fault(proof, entries, size, wanted):
        return ProofCheck(False, fault, proof.job)
    return ProofCheck(True, None, proof.job, tuple(map(decode_record, entries)))


def _fault(proof: Proof, entries: Collection[Entry], size: int, root: bytes) -> str | None:
    if proof.root != f"{size}:{root.hex()}":
        return f"it was made under the root {proof.root}, which is not the one given"
    last = 0
    for proven, entry in zip(proof.events, entries, strict=True):
        path = [bytes.fromhex(each) for each in proven.path]
        if merkle.root_of_path(entry.hash, entry.position - 1, size, path) != root:
            return f"the event at position {entry.position} is not in the log with this root"
        if f"job:{proof.job}" not in entry.subjects:
            return f"the event at position {entry.position} is not about the job {proof.job!r}"
        if entry.position <= last:
            return f"the event at position {entry.position} is repeated, or out of order"
        last = entry.position
    return None if entries else "it holds no event"


def _read(path: Path) -> Proof:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Proof)
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not a proof: {error}") from None
