"""Rules for how allocations, jobs, evaluations and leaders come, change and go."""

from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.model.allocations import NEXT_STATUSES, Slot
from rota.projections.model.state import State

_RETRIES = (events.Origin.RETRY, events.Origin.REVIVAL)
_STATUS_CHANGES = (
    events.AllocationStarted,
    events.AllocationEnded,
    events.AllocationLost,
    events.AllocationDisconnected,
    events.AllocationReconnected,
)


def check(transition: Transition) -> Breaches:
    before, event, after = transition
    match event:
        case events.AllocationPlaced():
            return
        case events.AllocationEvent():
            yield from _check_allocation(before, event, after)
        case events.EvaluationCreated():
            current = before.jobs[event.job].evaluation
            if event.evaluation in before.evaluations:
                yield "identity", f"there is an evaluation {event.evaluation} already"
            if event.wait_until is None and current is not None:
                yield "evaluation", f"job {event.job!r} gets an evaluation beside {current}"
        case events.JobSubmitted() | events.JobStopped():
            old = before.jobs.get(event.job)
            comes_back = old is None and getattr(event, "origin", None) in _RETRIES
            if not comes_back and event.version != (due := old.version + 1 if old else 0):
                yield "version", f"job {event.job!r} gets version {event.version}, and not {due}"
            if after.jobs[event.job].id != event.job:
                yield "identity", f"job {event.job!r} gets the spec of another"
        case events.LeaderElected() if event.epoch <= before.epoch:
            yield "epoch", f"epoch {event.epoch} follows epoch {before.epoch}"
        case events.LeaderElected() if event.rules < before.rules:
            yield "rules", f"the planning rules go back from {before.rules} to {event.rules}"
        case events.Retired():
            yield from _check_retired(before, event)
        case events.JobRetired():
            job = before.jobs[event.job]
            if job.outcome is None or job.live or job.evaluation or job.follow_ups:
                yield "retired", f"job {job.id!r} is retired before it is over"


def _check_allocation(before: State, event: events.AllocationEvent, after: State) -> Breaches:
    id = event.allocation
    old, new = before.allocations_by_id[id], after.allocations_by_id[id]
    if (old.job, old.node) != (event.job, event.node):
        yield (
            "identity",
            f"{id} is of job {old.job!r} on {old.node!r}, but the event says otherwise",
        )
    if isinstance(event, _STATUS_CHANGES) and new.status not in NEXT_STATUSES[old.status]:
        yield "status", f"{id} goes from {old.status} to {new.status}"
    if new.is_active and not old.is_active:
        yield "status", f"{id} is wanted again after it was stopped"


def _check_retired(before: State, event: events.Retired) -> Breaches:
    for id in event.allocations:
        allocation = before.allocations_by_id[id]
        if allocation.is_live or allocation.slot is not Slot.RELEASED:
            yield "retired", f"{id} is retired while it still counts"
    for id in event.evaluations:
        if before.evaluations[id].ended_at is None:
            yield "retired", f"evaluation {id} is retired before it has ended"
