"""Changes to the state's tables that keep its indexes and counters in step."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeVar

from msgspec.structs import replace
from rpds import HashTrieMap, HashTrieSet

from rota.projections.fold.demand import index_demand
from rota.projections.model.allocations import Allocation
from rota.projections.model.arrays import ArrayIndex
from rota.projections.model.job_state import JobState, is_under_way, waits_in
from rota.projections.model.jobs import is_array
from rota.projections.model.node_state import UNUSED
from rota.projections.model.paged import NO_ALLOCATIONS, NO_JOBS
from rota.projections.model.resources import NOTHING, Resources, claimed
from rota.projections.model.rosters import Roster, has_roster
from rota.projections.model.state import State

V = TypeVar("V")

_NO_IDS: HashTrieSet[str] = HashTrieSet()


def change_job(state: State, id: str, /, **changes: Any) -> State:
    return put_job(state, id, replace(state.jobs[id], **changes))


def put_job(state: State, id: str, job: JobState) -> State:
    waiting = recount(state.waiting, old := state.jobs.get(id), job)
    state = replace(state, jobs=state.jobs.insert(id, job), waiting=waiting)
    if old is not None and (old.wanted is not job.wanted or old.awaits_hold != job.awaits_hold):
        state = index_demand(state, old, job)
    return state if job.parent is None else index_child(state, job)


def recount(
    waiting: HashTrieMap[str, int], old: JobState | None, new: JobState | None
) -> HashTrieMap[str, int]:
    if (before := waits_in(old)) == (after := waits_in(new)):
        return waiting
    if before is not None:
        waiting = _put(waiting, before, waiting[before] - 1)
    return waiting if after is None else waiting.insert(after, waiting.get(after, 0) + 1)


def index_child(state: State, job: JobState) -> State:
    index, parent = state.children_under_way, str(job.parent)
    ids = index.get(parent, _NO_IDS)
    if (job.id in ids) == is_under_way(job):
        return state
    ids = ids.insert(job.id) if is_under_way(job) else ids.remove(job.id)
    return replace(state, children_under_way=_put(index, parent, ids))


def index_job(state: State, old: JobState | None, new: JobState) -> State:
    """Follow a change to what the job waits for, to its concurrency key or to its spec."""
    dependents, entry = state.dependents, (new.life, new.id)
    before, after = _unmet(old), _unmet(new)
    for id in before - after:
        dependents = _put(dependents, id, dependents[id].minus(entry))
    for id in after - before:
        dependents = dependents.insert(id, dependents.get(id, NO_JOBS).plus(entry))
    if new.live:
        state = _hold_key(_hold_key(state, old, False) if old else state, new, True)
    if has_roster(new.spec) and state.recording is None:
        roster = Roster.of(new, state.allocations_by_job.get(new.id, ()))
        state = replace(state, rosters=state.rosters.insert(new.id, roster))
    elif old is not None:
        state = replace(state, rosters=state.rosters.discard(new.id))
    if is_array(new.spec):
        array = ArrayIndex.of(new, state.allocations_by_job.get(new.id, ()))
        return replace(state, dependents=dependents, arrays=state.arrays.insert(new.id, array))
    return replace(state, dependents=dependents, arrays=state.arrays.discard(new.id))


def stop_waiting(state: State, job: JobState, dependency: str) -> State:
    rest = state.dependents[dependency].minus((job.life, job.id))
    return replace(state, dependents=_put(state.dependents, dependency, rest))


def _unmet(job: JobState | None) -> set[str]:
    if job is None or not job.is_gated:
        return set()
    return {each.job for each in job.dependencies if each.met_at is None}


def _hold_key(state: State, job: JobState, holds: bool) -> State:
    if job.spec.concurrency is None:
        return state
    ids = state.key_holders.get(key := job.spec.concurrency.key, _NO_IDS)
    ids = ids.insert(job.id) if holds else ids.remove(job.id)
    return replace(state, key_holders=_put(state.key_holders, key, ids))


def _put(index: HashTrieMap[str, V], key: str, entry: V) -> HashTrieMap[str, V]:
    """An index has no empty entries."""
    return index.insert(key, entry) if entry else index.discard(key)


def _arrays(
    state: State, job: str, old: Allocation | None, new: Allocation | None
) -> HashTrieMap[str, ArrayIndex]:
    if (array := state.arrays.get(job)) is None:
        return state.arrays
    return state.arrays.insert(job, array.after(state.jobs[job], old, new))


def _rosters(
    state: State, job: str, old: Allocation | None, new: Allocation | None
) -> HashTrieMap[str, Roster]:
    if (roster := state.rosters.get(job)) is None:
        return state.rosters
    return state.rosters.insert(job, roster.after(state.jobs[job], old, new))


def change_node(state: State, name: str, /, **changes: Any) -> State:
    nodes = state.nodes.insert(name, replace(state.nodes[name], **changes))
    return replace(state, nodes=nodes)


def add_allocation(state: State, new: Allocation) -> State:
    id, job, node = new.id, state.jobs[new.job], new.node
    placed = replace(job, live=job.live + 1, active=job.active + 1)
    if job.wanted is not NOTHING:
        rest = job.wanted.minus(claimed(new.claim).within(job.wanted))
        placed = replace(placed, wanted=NOTHING if rest == NOTHING else rest)
        state = index_demand(state, job, placed)
    return replace(
        state if job.live else _hold_key(state, job, True),
        arrays=_arrays(state, new.job, None, new),
        rosters=_rosters(state, new.job, None, new),
        allocations_by_id=state.allocations_by_id.insert(id, new),
        waiting=recount(state.waiting, job, None),
        jobs=state.jobs.insert(new.job, placed),
        allocations_by_job=state.allocations_by_job.insert(
            new.job, state.allocations_by_job.get(new.job, NO_ALLOCATIONS).plus(new)
        ),
        node_use=state.node_use.insert(node, state.node_use.get(node, UNUSED).plus(id, new.claim)),
        queue_use=_charge(state.queue_use, new, 1),
    )


def add_ended(state: State, ended: Allocation) -> State:
    """It is the newest of its job's."""
    by_job, on_node = state.allocations_by_job, state.ended_on.get(ended.node, _NO_IDS)
    return replace(
        state,
        allocations_by_id=state.allocations_by_id.insert(ended.id, ended),
        allocations_by_job=by_job.insert(
            ended.job, by_job.get(ended.job, NO_ALLOCATIONS).plus(ended)
        ),
        ended_on=state.ended_on.insert(ended.node, on_node.insert(ended.id)),
        arrays=_arrays(state, ended.job, None, ended),
        rosters=_rosters(state, ended.job, None, ended),
    )


def change_allocation(state: State, id: str, /, **changes: Any) -> State:
    old = state.allocations_by_id[id]
    new = replace(old, **changes)
    state = replace(
        state,
        allocations_by_id=state.allocations_by_id.insert(id, new),
        allocations_by_job=state.allocations_by_job.insert(
            new.job, state.allocations_by_job[new.job].changed(new)
        ),
        arrays=_arrays(state, new.job, old, new),
        rosters=_rosters(state, new.job, old, new),
    )
    if old.is_active and not new.is_active:
        queue_use = _charge(state.queue_use, old, -1)
        state = replace(state, queue_use=queue_use, eased_position=state.position)
        state = change_job(state, old.job, active=state.jobs[old.job].active - 1)
    elif old.queue != new.queue and old.is_active:
        queue_use = _charge(_charge(state.queue_use, old, -1), new, 1)
        state = replace(state, queue_use=queue_use, eased_position=state.position)
    if old.status is not new.status and old.is_live and not new.is_live:
        state = _vacate(state, old)
    return state


def drop_allocations(state: State, ids: Iterable[str]) -> State:
    """They have all ended."""
    for id in ids:
        old, by_job, ended_on = (
            state.allocations_by_id[id],
            state.allocations_by_job,
            state.ended_on,
        )
        state = replace(
            state,
            allocations_by_id=state.allocations_by_id.remove(id),
            allocations_by_job=_put(by_job, old.job, by_job[old.job].minus(old)),
            ended_on=_put(ended_on, old.node, ended_on[old.node].remove(id)),
            arrays=_arrays(state, old.job, old, None),
            rosters=_rosters(state, old.job, old, None),
        )
    return state


def drop_job(state: State, id: str) -> State:
    """All its allocations have ended."""
    table, ended_on = state.allocations_by_id, state.ended_on
    by_node: dict[str, list[str]] = {}
    for each in state.allocations_by_job.get(id, ()):
        table = table.remove(each.id)
        by_node.setdefault(each.node, []).append(each.id)
    for node, ids in by_node.items():
        ended = ended_on[node]
        rest = _NO_IDS if len(ended) == len(ids) else reduce(HashTrieSet.remove, ids, ended)
        ended_on = _put(ended_on, node, rest)
    return replace(
        index_demand(state, job, None) if (job := state.jobs[id]).wanted != NOTHING else state,
        jobs=state.jobs.remove(id),
        waiting=recount(state.waiting, job, None),
        allocations_by_id=table,
        allocations_by_job=state.allocations_by_job.discard(id),
        ended_on=ended_on,
        arrays=state.arrays.discard(id),
        rosters=state.rosters.discard(id),
    )


def _vacate(state: State, ended: Allocation) -> State:
    node, uses = ended.node, state.node_use
    use = uses[node].minus(ended.id, ended.claim)
    state = replace(
        state,
        node_use=uses.insert(node, use) if use.holders else uses.remove(node),
        ended_on=state.ended_on.insert(node, state.ended_on.get(node, _NO_IDS).insert(ended.id)),
    )
    state = change_node(state, node, opened_position=state.position)
    job = state.jobs[ended.job]
    return change_job(
        state if job.live > 1 else _hold_key(state, job, False), job.id, live=job.live - 1
    )


def _charge(
    queues: HashTrieMap[str, Resources], allocation: Allocation, times: int
) -> HashTrieMap[str, Resources]:
    queue = allocation.queue
    total = queues.get(queue, NOTHING).plus(claimed(allocation.claim), times)
    return queues.insert(queue, total) if total != NOTHING else queues.discard(queue)
