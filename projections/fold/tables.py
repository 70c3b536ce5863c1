"""Changes to the state's tables that keep its indexes and counters in step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace
from rpds import HashTrieMap, HashTrieSet

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState, is_under_way
from rota.projections.model.node_state import UNUSED
from rota.projections.model.paged_allocations import NO_ALLOCATIONS
from rota.projections.model.resources import NOTHING, Resources, claimed
from rota.projections.model.state import State

_NO_IDS: HashTrieSet[str] = HashTrieSet()


def change_job(state: State, id: str, /, **changes: Any) -> State:
    return put_job(state, id, replace(state.jobs[id], **changes))


def put_job(state: State, id: str, job: JobState) -> State:
    state = replace(state, jobs=state.jobs.insert(id, job))
    return state if job.parent is None else index_child(state, job)


def index_child(state: State, job: JobState) -> State:
    index, parent = state.children_under_way, str(job.parent)
    ids = index.get(parent, _NO_IDS)
    if (job.id in ids) == is_under_way(job):
        return state
    ids = ids.insert(job.id) if is_under_way(job) else ids.remove(job.id)
    index = index.insert(parent, ids) if ids else index.remove(parent)
    return replace(state, children_under_way=index)


def change_node(state: State, name: str, /, **changes: Any) -> State:
    nodes = state.nodes.insert(name, replace(state.nodes[name], **changes))
    return replace(state, nodes=nodes)


def add_allocation(state: State, new: Allocation) -> State:
    id, job, node = new.id, state.jobs[new.job], new.node
    return replace(
        state,
        allocations_by_id=state.allocations_by_id.insert(id, new),
        jobs=state.jobs.insert(new.job, replace(job, live=job.live + 1, active=job.active + 1)),
        allocations_by_job=state.allocations_by_job.insert(
            new.job, state.allocations_by_job.get(new.job, NO_ALLOCATIONS).plus(new)
        ),
        node_use=state.node_use.insert(node, state.node_use.get(node, UNUSED).plus(id, new.claim)),
        queue_use=_charge(state.queue_use, new, 1),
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
    table, allocations_by_job, ended_on = (
        state.allocations_by_id,
        state.allocations_by_job,
        state.ended_on,
    )
    for id in ids:
        old, table = table[id], table.remove(id)
        paged, others = allocations_by_job[old.job].minus(old), ended_on[old.node].remove(id)
        allocations_by_job = (
            allocations_by_job.insert(old.job, paged)
            if paged.pages
            else allocations_by_job.remove(old.job)
        )
        ended_on = ended_on.insert(old.node, others) if others else ended_on.remove(old.node)
    return replace(
        state, allocations_by_id=table, allocations_by_job=allocations_by_job, ended_on=ended_on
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
    return change_job(state, ended.job, live=state.jobs[ended.job].live - 1)


def _charge(
    queues: HashTrieMap[str, Resources], allocation: Allocation, times: int
) -> HashTrieMap[str, Resources]:
    queue = allocation.queue
    total = queues.get(queue, NOTHING).plus(claimed(allocation.claim), times)
    return queues.insert(queue, total) if total != NOTHING else queues.discard(queue)
