"""States saved beside the log, so that reading it need not start from the beginning.

A snapshot is a cache. It holds the primary tables in deflated chunks, and a header that ties them
to the log's hash. One that is damaged, in another shape or from another log is passed over.
"""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from itertools import chain, islice, pairwise
from operator import attrgetter
from typing import Any

import msgspec
from anyio.lowlevel import checkpoint
from msgspec.structs import replace
from rpds import HashTrieMap, HashTrieSet

from rota.eventstore.contract import EventStore
from rota.eventstore.entry import Tip
from rota.eventstore.errors import ArchivedError, StoreFormatError
from rota.projections.fold.demand import index_demand
from rota.projections.fold.tables import index_child, index_job
from rota.projections.model.allocations import Allocation
from rota.projections.model.config import Config
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState, JobVersion, waits_in
from rota.projections.model.jobs import Job, is_array
from rota.projections.model.node_state import NodeState, NodeUse
from rota.projections.model.paged import PagedAllocations
from rota.projections.model.receipts import RememberedKey
from rota.projections.model.recording import Recording, Sighting
from rota.projections.model.resources import NOTHING, Resources, all_claimed
from rota.projections.model.rosters import has_roster
from rota.projections.model.state import State
from rota.projections.reading.records import from_microseconds

CHUNK_ROWS = 250
_JOBS_IN_A_SLICE = 25
_HEADER_BYTES = 64
SNAPSHOT_EVERY = 15_000
_SOONER, _EVENTS_A_SECOND = 4, 1500
UNUSABLE = (msgspec.DecodeError, zlib.error, StoreFormatError, ArchivedError)
_RECENT_TIME, _RECENT_GAPS, _WIDENING = timedelta(days=3), 100, 4
_WIDEST = 10  # in gaps, so that reaching any past state takes a bounded replay
_VERSION = 3  # raise it when the fold fills the same fields differently, or the encoding changes


class _StoredJob(Value, frozen=True):
    """`versions` is taken out of `job`, so that the current spec need not be there again."""

    job: JobState
    versions: tuple[tuple[int, Job | None, bool], ...]

    @classmethod
    def of(cls, job: JobState) -> _StoredJob:
        versions = [
            (each.version, None if each.spec == job.spec else each.spec, each.stable)
            for each in job.versions
        ]
        return cls(replace(job, versions=()), tuple(versions))

    def whole(self) -> JobState:
        versions = [
            JobVersion(n, spec or self.job.spec, stable) for n, spec, stable in self.versions
        ]
        return replace(self.job, versions=tuple(versions))


class _Chunk(Value, frozen=True):
    nodes: tuple[NodeState, ...] = ()
    jobs: tuple[_StoredJob, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()
    allocations_by_id: tuple[Allocation, ...] = ()
    keys: tuple[RememberedKey, ...] = ()
    sightings: tuple[Sighting, ...] = ()


class _Scalars(Value, frozen=True):
    position: int
    time: datetime
    epoch: int
    rules: int
    config: Config
    opened_position: int
    eased_position: int
    capacity: Resources
    draining: tuple[str, ...]
    system_jobs: tuple[str, ...]
    holds: tuple[str, ...]
    expired_position: int
    recording: Recording | None = None


_KEYS = {
    "nodes": "name",
    "jobs": "id",
    "evaluations": "id",
    "allocations_by_id": "id",
    "keys": "key",
    "sightings": "key",
}


def snapshot_gap(state: State) -> int:
    """Events from one snapshot to the next. A large state waits longer, to keep saving cheap."""
    return max(SNAPSHOT_EVERY, len(state.allocations_by_id) // 2, len(state.jobs) // 2)


def is_snapshot_due(state: State, position: int, time: datetime) -> bool:
    """Given the last one. They come closer together while the log grows slowly."""
    gap, events = snapshot_gap(state), state.position - position
    has_rested = (state.time - time).total_seconds() >= gap / _EVENTS_A_SECOND
    return events >= gap or (has_rested and events * _SOONER >= gap)


async def save_snapshot(store: EventStore, state: State, tip: Tip) -> None:
    chunks = []
    for chunk in encode_state(state):
        chunks.append(zlib.compress(chunk, level=1))
        await checkpoint()
    await store.save_snapshot(state.position, [await _seal(chunks, tip.hash), *chunks])


async def load_snapshot(store: EventStore, position: int) -> State | None:
    """The state saved at `position`, or None if that snapshot cannot be used."""
    try:
        state = await decode_state(await snapshot_chunks(store, position))
    except UNUSABLE:
        return None
    return state if state.position == position else None


async def snapshot_chunks(store: EventStore, position: int) -> Iterator[bytes]:
    entries = await store.read(after=position - 1, until=position)
    stored = await store.load_snapshot(position)
    if not entries or len(stored) < 2 or stored[0] != await _seal(stored[1:], entries[0].hash):
        raise StoreFormatError(f"the snapshot at position {position} cannot be used")
    return map(zlib.decompress, stored[1:])


async def thin_snapshots(store: EventStore, state: State) -> None:
    """Keep the recent ones. Beyond those, the gaps between them widen in step with their age."""
    gap, kept = snapshot_gap(state), (await store.cut_point()).position
    for position, following in pairwise(await store.snapshot_positions()):
        if position <= kept:
            continue
        age = (state.position - position) / (_RECENT_GAPS * gap)
        for entry in await store.read(after=position - 1, until=position):
            age = max(age, (state.time - from_microseconds(entry.time_us)) / _RECENT_TIME)
        if age < 1:
            return
        if following - kept <= gap * min(_WIDENING * age, _WIDEST):
            await store.drop_snapshot(position)
        else:
            kept = position


def is_outdated(stored: Sequence[bytes]) -> bool:
    """Whether its header says that another release saved it, in another shape."""
    return bool(stored) and len(stored[0]) == _HEADER_BYTES and not stored[0].startswith(_shape())


async def _seal(chunks: Sequence[bytes], log_hash: bytes) -> bytes:
    """The header: the digest of the shape, and that of everything."""
    digest = sha256(_shape() + log_hash)
    for number, chunk in enumerate(chunks, 1):
        digest.update(chunk)
        if number % CHUNK_ROWS == 0:
            await checkpoint()
    return _shape() + digest.digest()


@cache
def _shape() -> bytes:
    """Changes whenever a struct in a snapshot gains, loses or renames a field."""
    _, definitions = msgspec.json.schema_components([_Chunk, _Scalars])
    fields = {name: sorted(each.get("properties", ())) for name, each in definitions.items()}
    return sha256(msgspec.json.encode([_VERSION, fields], order="sorted")).digest()


def encode_state(state: State) -> Iterator[bytes]:
    yield msgspec.json.encode(_Scalars(*(getattr(state, f) for f in _Scalars.__struct_fields__)))
    for table in _KEYS:
        rows = _rows(state, table)
        while batch := tuple(islice(rows, CHUNK_ROWS)):
            yield msgspec.json.encode({table: batch})


def _rows(state: State, table: str) -> Iterator[object]:
    if (
        table == "allocations_by_id"
    ):  # the allocations_by_job hold the same, and are far quicker to walk
        return chain.from_iterable(state.allocations_by_job.values())
    rows = getattr(state, table).values()
    return map(_StoredJob.of, rows) if table == "jobs" else iter(rows)


async def decode_state(chunks: Iterable[bytes]) -> State:
    slices = decoding(chunks)
    while (state := next(slices)) is None:
        await checkpoint()
    return state


def decoding(chunks: Iterable[bytes]) -> Iterator[State | None]:
    """None after each slice of work, then the state. A field that is not there has its default."""
    chunks = iter(chunks)
    given = msgspec.json.decode(next(chunks, b""), type=dict)
    scalars = msgspec.convert(msgspec.json.decode(next(encode_state(State()))) | given, _Scalars)
    state = State(**msgspec.structs.asdict(scalars))
    tables: dict[str, HashTrieMap[str, Any]] = dict.fromkeys(_KEYS, HashTrieMap())
    by_job: defaultdict[str, list[Allocation]] = defaultdict(list)
    by_node: defaultdict[str, list[Allocation]] = defaultdict(list)
    to_index: list[JobState] = []
    waiting = Counter[str]()
    for data in chunks:
        chunk = msgspec.json.decode(data, type=_Chunk)
        for each in chunk.allocations_by_id:
            by_job[each.job].append(each)
            by_node[each.node].append(each)
        jobs = [each.whole() for each in chunk.jobs]
        waiting.update(filter(None, map(waits_in, jobs)))
        for job in jobs:
            state = state if job.parent is None else index_child(state, job)
            state = index_demand(state, None, job) if job.evaluation else state
            if job.unmet or job.spec.concurrency or is_array(job.spec) or has_roster(job.spec):
                to_index.append(job)
        for table, key in _KEYS.items():
            if rows := jobs if table == "jobs" else getattr(chunk, table):
                tables[table] = tables[table].update({getattr(row, key): row for row in rows})
        yield None
    state = replace(state, **tables, waiting=HashTrieMap(waiting))
    state = yield from _indexed_by_job(state, by_job)
    state = yield from _indexed_by_node(state, by_node)
    for number, job in enumerate(sorted(to_index, key=attrgetter("life"))):
        state = index_job(state, None, job)
        if number % _JOBS_IN_A_SLICE == 0:
            yield None
    yield state


def _indexed_by_job(
    state: State, by_job: Mapping[str, list[Allocation]]
) -> Generator[None, None, State]:
    allocations_by_job, queue_use = state.allocations_by_job, dict[str, Resources]()
    for groups in _in_slices(by_job):
        paged = {job: PagedAllocations.of(allocations) for job, allocations in groups.items()}
        allocations_by_job, claims = allocations_by_job.update(paged), defaultdict(list)
        for each in chain.from_iterable(groups.values()):
            if each.is_active:
                claims[each.queue].append(each.claim)
        for queue, own in claims.items():
            queue_use[queue] = queue_use.get(queue, NOTHING).plus(all_claimed(own))
        yield
    return replace(state, allocations_by_job=allocations_by_job, queue_use=HashTrieMap(queue_use))


def _indexed_by_node(
    state: State, by_node: Mapping[str, list[Allocation]]
) -> Generator[None, None, State]:
    node_use, ended_on = state.node_use, state.ended_on
    for groups in _in_slices(by_node):
        for node, allocations in groups.items():
            if live := {each.id: each.claim for each in allocations if each.is_live}:
                node_use = node_use.insert(node, NodeUse.of(live))
            if ended := [each.id for each in allocations if each.id not in live]:
                ended_on = ended_on.insert(node, HashTrieSet(ended))
        yield
    return replace(state, node_use=node_use, ended_on=ended_on)


def _in_slices(groups: Mapping[str, list[Allocation]]) -> Iterator[dict[str, list[Allocation]]]:
    """A few groups at a time, each with its oldest allocation first."""
    some, size = {}, 0
    for key, allocations in groups.items():
        some[key] = sorted(allocations, key=attrgetter("position"))
        if (size := size + len(allocations)) >= CHUNK_ROWS:
            yield some
            some, size = {}, 0
    yield some
