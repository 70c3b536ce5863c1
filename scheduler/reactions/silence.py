"""What a silent node means for its allocations, and what their return means."""

from collections.abc import Iterator
from datetime import timedelta

from rota.projections import events
from rota.projections.events import NodeCause
from rota.projections.model.allocations import Allocation, AllocationStatus, Failure, Slot
from rota.projections.model.jobs import Group, traits
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.policies import Disconnect, Reconcile
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.deployments import note_failure
from rota.scheduler.reactions.retries import charge_failure, charge_preemption, policy_of, rule_for
from rota.scheduler.reactions.stopping import about, dismiss
from rota.scheduler.reactions.triggers import (
    evaluate,
    evaluate_at,
    evaluate_for_node,
    review_neighbours,
)
from rota.scheduler.rules.rescheduling import decide_reschedule
from rota.scheduler.transaction import Transaction

_LEAST_KILL_TIMEOUT = timedelta(seconds=5)


def take_node_down(tx: Transaction, node: str, cause: NodeCause) -> None:
    holders = tx.state.holders(node)
    patience = {each.id: _lost_after(tx.state, each) for each in holders}
    status = NodeStatus.DISCONNECTED if any(patience.values()) else NodeStatus.DOWN
    tx.emit(events.NodeStatusChanged(node, status=status, cause=cause))
    for each in holders:
        if lost_after := patience[each.id]:
            _disconnect(tx, each, lost_after)
        elif each.status is not AllocationStatus.UNKNOWN:
            lose(tx, each.id)
    evaluate_for_node(tx, gained=False)


def bring_node_up(tx: Transaction, node: str) -> None:
    if tx.state.nodes[node].status is not NodeStatus.READY:
        tx.emit(events.NodeStatusChanged(node, status=NodeStatus.READY, cause=NodeCause.HEARTBEAT))
        evaluate_for_node(tx, gained=True)


def lose(tx: Transaction, id: str, trigger: Trigger = Trigger.NODE_UPDATE) -> None:
    """Give a live allocation up. That costs no attempt, unless a retry rule says so."""
    allocation = tx.state.allocations_by_id[id]
    job = tx.state.jobs[allocation.job].spec
    if not allocation.is_active or allocation.slot is Slot.RELEASED or traits(job).runs_once:
        lost = events.AllocationLost(
            *about(allocation), slot=allocation.slot, due_at=allocation.due_at
        )
        review_neighbours(tx, job.id, tx.emit(lost))
        return
    wait = _time_to_stop(tx.state, allocation)
    due_at = tx.now + wait if wait else None
    position = tx.emit(events.AllocationLost(*about(allocation), slot=Slot.OWED, due_at=due_at))
    if matched := rule_for(tx.state, allocation, Failure(Reason.NODE_LOST)):
        charge_failure(tx, allocation, position, matched, not_before=due_at)
        note_failure(tx, allocation)
    elif job.gang:
        charge_preemption(tx, allocation, position)
    else:
        evaluate_at(tx, job.id, due_at, trigger, position)
    review_neighbours(tx, job.id, position)


def expire_disconnect(tx: Transaction, allocation: Allocation) -> None:
    lose(tx, allocation.id, Trigger.MAX_DISCONNECT_TIMEOUT)
    node = tx.state.nodes[allocation.node]
    if node.status is NodeStatus.DISCONNECTED and not tx.state.use(node.name).holders:
        cause = NodeCause.DISCONNECT_EXPIRED
        tx.emit(events.NodeStatusChanged(node.name, status=NodeStatus.DOWN, cause=cause))


def reconnect(tx: Transaction, original: Allocation, *, finished: bool = False) -> None:
    """Keep either the allocation that came back or the one that took over from it."""
    rival = _rival(tx.state, original)
    wanted = original.is_active and (rival is not None or original.slot is not Slot.RELEASED)
    kept = wanted and (rival is None or finished or _prefers(tx.state, original, rival))
    position = tx.emit(events.AllocationReconnected(*about(original), kept=kept))
    if not kept:
        if original.is_active:
            dismiss(tx, original, Reason.RECONNECTED, position)
    elif rival is not None:
        dismiss(tx, rival, Reason.RECONNECTED, position)
    evaluate(tx, original.job, Trigger.RECONNECT, position)


def _disconnect(tx: Transaction, allocation: Allocation, lost_after: timedelta) -> None:
    position = tx.emit(
        events.AllocationDisconnected(*about(allocation), lost_at=tx.now + lost_after)
    )
    policy = policy_of(tx.state, allocation)
    if (
        policy is not None
        and tx.state.allocations_by_id[allocation.id].is_active  # unless its job was just given up
        and _disconnect_policy(tx.state, allocation).replace
        and decide_reschedule(policy, allocation.tracker, tx.now).verdict.retries
    ):
        charge_failure(tx, allocation, position)


def _rival(state: State, original: Allocation) -> Allocation | None:
    """Whichever allocation has the original's slot now."""
    if original.replaced_by is None:
        return None
    for each in _successors(state, original):
        same_slot = each.group == original.group and each.canary == original.canary
        if same_slot and each.slot is not Slot.RELEASED and each.id != original.id:
            return each
    return None


def _successors(state: State, original: Allocation) -> Iterator[Allocation]:
    """The end of its line. Then, since a line can be broken, all with its index, newest first."""
    last: Allocation | None = original
    while last is not None and last.slot is Slot.RELEASED and last.replaced_by is not None:
        last = state.allocations_by_id.get(last.replaced_by)
    if last is not None and last.index == original.index:
        yield last
    yield from reversed([e for e in state.allocations(original.job) if e.index == original.index])


def _prefers(state: State, original: Allocation, rival: Allocation) -> bool:
    """Whether the original is kept."""
    if original.version < rival.version or original.version < state.jobs[original.job].version:
        return False
    if not rival.is_active:
        return rival.slot is not Slot.HELD  # unless the rival has finished the work
    match _disconnect_policy(state, original).reconcile:
        case Reconcile.KEEP_REPLACEMENT:
            return False
        case Reconcile.KEEP_ORIGINAL | Reconcile.LONGEST_RUNNING:
            return True  # it was running before its rival was placed
        case Reconcile.BEST_SCORE:
            return rival.score <= original.score


def _lost_after(state: State, allocation: Allocation) -> timedelta | None:
    running = allocation.is_active and allocation.status is AllocationStatus.RUNNING
    return _disconnect_policy(state, allocation).lost_after if running else None


def _time_to_stop(state: State, allocation: Allocation) -> timedelta | None:
    """How long a node that is cut off takes to stop the allocation by itself, if it does."""
    group = _group(state, allocation)
    if not (group and group.disconnect and group.disconnect.stop_on_client_after):
        return None
    kill_timeout = max(_LEAST_KILL_TIMEOUT, *(task.kill_timeout for task in group.tasks))
    return group.disconnect.stop_on_client_after + kill_timeout


def _disconnect_policy(state: State, allocation: Allocation) -> Disconnect:
    group = _group(state, allocation)
    return (group and group.disconnect) or Disconnect()


def _group(state: State, allocation: Allocation) -> Group | None:
    return state.jobs[allocation.job].spec_of(allocation.version).group(allocation.group)
