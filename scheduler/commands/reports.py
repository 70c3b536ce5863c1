"""What nodes and users say about one allocation."""

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import runs_on_every_node, runs_to_completion
from rota.projections.model.policies import HealthCheck
from rota.projections.model.reasons import Reason, Trigger
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.deployments import record_health, running_deployment, update_policy
from rota.scheduler.reactions.retries import about, charge_failure, charge_preemption, displace
from rota.scheduler.reactions.silence import bring_node_up, reconnect
from rota.scheduler.reactions.triggers import evaluate, review_neighbours
from rota.scheduler.transaction import Transaction

# What a kubelet says of a pod that a node's shutdown killed or turned away.
_SHUTDOWN_WORDINGS = (
    "pod was terminated in response to imminent node shutdown",
    "pod was rejected as the node is shutting down",
    "node is shutting, evicting pods",
    "node is in progress of shutting down",
)


class Report(Value, frozen=True, kw_only=True):
    """`result` is JSON."""

    status: AllocationStatus
    healthy: bool | None = None
    reason: str | None = None
    exit_code: int | None = None
    message: str = ""
    result: bytes | None = None


def report(tx: Transaction, id: str, news: Report) -> str:
    """A report on an allocation that has ended, or one that says nothing new, is a no-op."""
    allocation = tx.state.allocation(id)
    if not allocation.is_live:
        return allocation.job
    if allocation.status is AllocationStatus.UNKNOWN:
        bring_node_up(tx, allocation.node)
        finite = runs_to_completion(tx.state.jobs[allocation.job].spec)
        # A service's clean exit has not failed, but does not outrank a replacement either.
        done = news.status is AllocationStatus.COMPLETE and (finite or not allocation.replaced_by)
        if done or news.status is AllocationStatus.RUNNING:
            reconnect(tx, allocation, finished=done)
    if news.status is AllocationStatus.RUNNING:
        _running(tx, tx.state.allocation(id), news.healthy, news.message)
    else:
        _ended(tx, tx.state.allocation(id), news)
    return allocation.job


def stop_allocation(tx: Transaction, id: str) -> str:
    allocation = tx.state.allocation(id)
    if allocation.is_active:
        displace(tx, allocation, Reason.REQUESTED)
        if not runs_on_every_node(tx.state.jobs[allocation.job].spec):
            evaluate(tx, allocation.job, Trigger.ALLOC_STOP)
    return allocation.job


def _running(tx: Transaction, allocation: Allocation, healthy: bool | None, message: str) -> None:
    if allocation.status is AllocationStatus.PENDING:
        tx.emit(events.AllocationStarted(*about(allocation)))
    if allocation.healthy is not None or not allocation.is_active:
        return
    if healthy is None and running_deployment(tx.state, allocation):
        policy = update_policy(tx.state.jobs[allocation.job], allocation.group)
        healthy = True if policy.health_check is HealthCheck.RUNNING else None
    if healthy is not None:
        record_health(tx, allocation, healthy, message)


def _ended(tx: Transaction, allocation: Allocation, news: Report) -> None:
    # One that was stopped with no retry left has failed, however politely it exits.
    failed = news.status is AllocationStatus.FAILED or allocation.slot is Slot.DENIED
    reason = _reason(allocation, news)
    kind = events.AllocationFailed if failed else events.AllocationCompleted
    position = tx.emit(
        kind(
            *about(allocation),
            reason=reason,
            exit_code=news.exit_code,
            message=news.message,
            result_digest=None if news.result is None else tx.attach(allocation.job, news.result),
        )
    )
    if tx.state.nodes[allocation.node].colliding_ports:
        review_ports(tx, allocation.node)
    if failed and allocation.is_active and allocation.slot is not Slot.RELEASED:
        _charge(tx, allocation, reason, position)
    review_neighbours(tx, allocation.job, position)


def _charge(tx: Transaction, allocation: Allocation, reason: str, cause: int) -> None:
    if reason == Reason.NODE_SHUTDOWN:
        charge_preemption(tx, allocation, cause)
        return
    charge_failure(tx, allocation, cause)
    if allocation.healthy is None and running_deployment(tx.state, allocation):
        record_health(tx, allocation, False)


def _reason(allocation: Allocation, news: Report) -> str:
    if allocation.slot is Slot.DENIED and allocation.reason:
        return allocation.reason
    if news.reason is not None:
        return news.reason
    if news.status is AllocationStatus.COMPLETE:
        return Reason.COMPLETED
    message = news.message.lower()
    shutdown = any(wording in message for wording in _SHUTDOWN_WORDINGS)
    return Reason.NODE_SHUTDOWN if shutdown else Reason.TASK_FAILED
