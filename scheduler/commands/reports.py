"""What nodes and users say about one allocation."""

from collections.abc import Sequence
from typing import Annotated, Any

from rota.projections import events
from rota.projections.errors import InvalidInputError
from rota.projections.model.allocations import Allocation, AllocationStatus, Failure, Slot
from rota.projections.model.jobs import runs_on_every_node, runs_to_completion
from rota.projections.model.policies import HealthCheck
from rota.projections.model.reasons import Reason, Trigger
from rota.scheduler.commands.command import Access, AllocationId, UserCommand
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.deployments import (
    note_failure,
    record_health,
    running_deployment,
    update_policy,
)
from rota.scheduler.reactions.retries import charge_failure, charge_preemption, displace, rule_for
from rota.scheduler.reactions.silence import bring_node_up, reconnect
from rota.scheduler.reactions.stopping import about
from rota.scheduler.reactions.triggers import evaluate, review_neighbours
from rota.scheduler.rules.limits import MAX_ERROR_NAMES, MAX_RESULT_BYTES
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation import arguments as check

_REPORTABLE = (AllocationStatus.RUNNING, AllocationStatus.COMPLETE, AllocationStatus.FAILED)
# What a kubelet says of a pod that a node's shutdown killed or turned away.
_SHUTDOWN_WORDINGS = (
    "pod was terminated in response to imminent node shutdown",
    "pod was rejected as the node is shutting down",
    "node is shutting, evicting pods",
    "node is in progress of shutting down",
)


def _reportable(status: AllocationStatus) -> AllocationStatus:
    if status not in _REPORTABLE:
        raise InvalidInputError(f"a node reports {', '.join(_REPORTABLE)}, and not {status!r}")
    return AllocationStatus(status)


def _reason_given(reason: object) -> str | None:
    return check.name(reason, "the reason") or None


def _error_names(names: object) -> tuple[str, ...]:
    if len(checked := check.names(names, "errors", "an error's name")) > MAX_ERROR_NAMES:
        raise InvalidInputError(f"errors has more than the limit of {MAX_ERROR_NAMES} names")
    return tuple(checked)


class Report(UserCommand, frozen=True, tag="report"):
    """One on an allocation that has ended, or one that says nothing new, is a no-op."""

    allocation: AllocationId
    status: Annotated[str, _reportable]
    healthy: Annotated[bool | None, check.flag, "healthy"] = None
    reason: Annotated[str | None, _reason_given] = None
    exit_code: Annotated[int | None, check.whole_number, "the exit code"] = None
    message: Annotated[str, check.message, "the message"] = ""
    result: Annotated[Any, check.data, "the result", MAX_RESULT_BYTES] = None
    errors: Annotated[Sequence[str], _error_names] = ()

    roles = ("agent",)

    def __post_init__(self) -> None:
        if self.result is not None and self.status == AllocationStatus.RUNNING:
            raise InvalidInputError("only a report of complete or failed can carry a result")

    async def authorize(self, access: Access) -> None:
        await access.check_allocation(self.allocation)

    def decide(self, tx: Transaction) -> str:
        old = tx.state.allocation(self.allocation)
        if not old.is_live:
            return old.job
        if old.status is AllocationStatus.UNKNOWN:
            bring_node_up(tx, old.node)
            finite = runs_to_completion(tx.state.jobs[old.job].spec)
            # A service's clean exit has not failed, but does not outrank a replacement either.
            done = self.status is AllocationStatus.COMPLETE and (finite or not old.replaced_by)
            if done or self.status is AllocationStatus.RUNNING:
                reconnect(tx, old, finished=done)
        if self.status is AllocationStatus.RUNNING:
            _running(tx, tx.state.allocation(old.id), self.healthy, self.message)
        else:
            _ended(tx, tx.state.allocation(old.id), self)
        return old.job


class StopAllocation(UserCommand, frozen=True, tag="stop_allocation"):
    allocation: AllocationId

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(access.state.allocation(self.allocation).job)

    def decide(self, tx: Transaction) -> str:
        allocation = tx.state.allocation(self.allocation)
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
    failed = failed or reason == Reason.TIME_LIMIT
    kind = events.AllocationFailed if failed else events.AllocationCompleted
    digest = None if news.result is None else tx.attach(allocation.job, bytes(news.result))
    position = tx.emit(
        kind(
            *about(allocation),
            reason=reason,
            exit_code=news.exit_code,
            message=news.message,
            result_digest=digest,
            errors=tuple(news.errors),
        )
    )
    if tx.state.nodes[allocation.node].colliding_ports:
        review_ports(tx, allocation.node)
    if failed and allocation.is_active and allocation.slot is not Slot.RELEASED:
        failure = Failure(reason, news.message, allocation.id, news.exit_code, tuple(news.errors))
        _charge(tx, allocation, failure, position)
    review_neighbours(tx, allocation.job, position)


def _charge(tx: Transaction, allocation: Allocation, failure: Failure, cause: int) -> None:
    if failure.reason == Reason.NODE_SHUTDOWN:
        charge_preemption(tx, allocation, cause)
        return
    charge_failure(tx, allocation, cause, rule_for(tx.state, allocation, failure))
    note_failure(tx, allocation)


def _reason(allocation: Allocation, news: Report) -> str:
    if allocation.reason and (
        allocation.slot is Slot.DENIED or allocation.reason == Reason.TIME_LIMIT
    ):
        return allocation.reason
    if news.reason is not None:
        return news.reason
    if news.status is AllocationStatus.COMPLETE:
        return Reason.COMPLETED
    message = news.message.lower()
    shutdown = any(wording in message for wording in _SHUTDOWN_WORDINGS)
    return Reason.NODE_SHUTDOWN if shutdown else Reason.TASK_FAILED
