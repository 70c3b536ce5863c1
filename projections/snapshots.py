"""States saved beside the log, so that reading it need not start from the beginning.

A snapshot is a cache. It holds the primary tables in chunks and a header that ties them to the
log's hash. One that is damaged, in another shape or from another log is passed over.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from hashlib import sha256
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
from anyio.lowlevel import checkpoint
from msgspec.structs import replace
from rpds import HashTrieMap, HashTrieSet

from rota.eventstore.contract import EventStore
from rota.eventstore.entry import Tip
from rota.eventstore.errors import StoreFormatError
from rota.projections.allocations import Allocation
from rota.projections.amounts import NOTHING, Amounts, claimed
from rota.projections.config import Config
from rota.projections.evaluations import Evaluation
from rota.projections.frozen import Value
from rota.projections.job_state import JobState
from rota.projections.node_state import UNUSED, NodeState, NodeUse
from rota.projections.receipts import RememberedKey
from rota.projections.state import State

CHUNK_ROWS = 500
_FOLD_VERSION = 1  # raise it when the fold fills the same fields differently


class _Chunk(Value, frozen=True):
    nodes: tuple[NodeState, ...] = ()
    jobs: tuple[JobState, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()
    allocations_by_id: tuple[Allocation, ...] = ()
    keys: tuple[RememberedKey, ...] = ()


class _Scalars(Value, frozen=True):
    position: int
    time: datetime
    epoch: int
    config: Config
    opened_position: int
    eased_position: int
    capacity: Amounts
    draining: tuple[str, ...]
    system_jobs: tuple[str, ...]
    holds: tuple[str, ...]


_KEYS = {
    "nodes": "name",
    "jobs": "id",
    "evaluations": "id",
    "allocations_by_id": "id",
    "keys": "key",
}


async def save_snapshot(store: EventStore, state: State, tip: Tip) -> None:
    chunks = []
    for chunk in _encode(state):
        chunks.append(chunk)
        await checkpoint()
    await store.save_snapshot(state.position, [await _seal(chunks, tip.hash), *chunks])


async def load_snapshot(store: EventStore, position: int) -> State | None:
    """The state saved at `position`, or None if that snapshot cannot be used."""
    entries = await store.read(after=position - 1, until=position)
    try:
        stored = await store.load_snapshot(position)
        if not entries or len(stored) < 2 or stored[0] != await _seal(stored[1:], entries[0].hash):
            return None
        state = await _decode(stored[1:])
    except (msgspec.DecodeError, StoreFormatError):
        return None
    return state if state.position == position else None


async def _seal(chunks: Sequence[bytes], log_hash: bytes) -> bytes:
    digest = sha256(_shape() + log_hash)
    for chunk in chunks:
        digest.update(chunk)
        await checkpoint()
    return digest.digest()


@cache
def _shape() -> bytes:
    """Changes whenever a struct in a snapshot gains, loses or renames a field."""
    _, definitions = msgspec.json.schema_components([_Chunk, _Scalars])
    fields = {name: sorted(each.get("properties", ())) for name, each in definitions.items()}
    return msgspec.json.encode([_FOLD_VERSION, fields], order="sorted")


def _encode(state: State) -> Iterator[bytes]:
    yield msgspec.json.encode(_Scalars(*(getattr(state, f) for f in _Scalars.__struct_fields__)))
    for table in _KEYS:
        rows = iter(getattr(state, table).values())
        while batch := tuple(islice(rows, CHUNK_ROWS)):
            yield msgspec.json.encode(_Chunk(**{table: batch}))


async def _decode(chunks: Sequence[bytes]) -> State:
    scalars = msgspec.json.decode(chunks[0], type=_Scalars)
    tables: dict[str, HashTrieMap[str, Any]] = dict.fromkeys(_KEYS, HashTrieMap())
    allocations: list[Allocation] = []
    for data in chunks[1:]:
        chunk = msgspec.json.decode(data, type=_Chunk)
        allocations += chunk.allocations_by_id
        for table, key in _KEYS.items():
            if rows := getattr(chunk, table):
                tables[table] = tables[table].update({getattr(row, key): row for row in rows})
        await checkpoint()
    state = replace(State(**msgspec.structs.asdict(scalars)), **tables)
    return await _with_indexes(state, allocations)


async def _with_indexes(state: State, allocations: list[Allocation]) -> State:
    by_job: defaultdict[str, list[str]] = defaultdict(list)
    by_node: defaultdict[str, list[str]] = defaultdict(list)
    node_use: dict[str, NodeUse] = {}
    queue_use: dict[str, Amounts] = {}
    allocations.sort(key=attrgetter("position"))
    for number, each in enumerate(allocations):
        by_job[each.job].append(each.id)
        by_node[each.node].append(each.id)
        if each.is_live:
            node_use[each.node] = node_use.get(each.node, UNUSED).plus(each.id, each.claim)
        if each.is_active:
            queue_use[each.queue] = queue_use.get(each.queue, NOTHING).plus(claimed(each.claim))
        if number % CHUNK_ROWS == 0:
            await checkpoint()
    return replace(
        state,
        job_index=_index(by_job.items()),
        node_index=_index(by_node.items()),
        node_use=HashTrieMap(node_use),
        queue_use=HashTrieMap(queue_use),
    )


def _index(groups: Iterable[tuple[str, list[str]]]) -> HashTrieMap[str, HashTrieSet[str]]:
    return HashTrieMap({key: HashTrieSet(ids) for key, ids in groups})
