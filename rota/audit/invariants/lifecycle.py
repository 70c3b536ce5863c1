"""Rules for how allocations, jobs, evaluations and leaders come, change and go."""

from rota.audit.invariants.transition import Breaches, Transition, comes_back
from rota.projections import events
from rota.projections.model.allocations import NEXT_STATUSES, Slot
from rota.projections.model.state import State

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
            yield from _check_version(transition, event)
        case events.LeaderElected() if event.epoch <= before.epoch:
            yield "epoch", f"epoch {event.epoch} follows epoch {before.epoch}"
        case events.LeaderElected() if event.rules < before.rules:
            yield "rules", f"the planning rules go back from {before.rules} to {event.rules}"
        case events.ResultsRestored():
            life = before.jobs[event.job].life
            for run in event.runs:
                is_past = life < run.position < after.position and run.id == f"a{run.position}"
                if not is_past or run.id in before.allocations_by_id:
                    yield "identity", f"{run.id} is no retired run of job {event.job!r}"
        case events.Retired():
            yield from _check_retired(before, event)
        case events.JobRetired():
            job = before.jobs[event.job]
            if job.outcome is None or job.live or job.evaluation or job.follow_ups:
                yield "retired", f"job {job.id!r} is retired before it is over"


def _check_version(
    transition: Transition, event: events.JobSubmitted | events.JobStopped
) -> Breaches:
    before, _, after = transition
    old, job = before.jobs.get(event.job), after.jobs[event.job]
    if job.id != event.job:
        yield "identity", f"job {event.job!r} gets the spec of another"
    if comes_back(transition):
        if not event.version or job.life >= after.position:
            yield "version", f"job {event.job!r} is retried, but starts a new life"
    elif event.version != (due := old.version + 1 if old else 0):
        yield "version", f"job {event.job!r} gets version {event.version}, and not {due}"
    elif getattr(event, "life", job.life) != (old.life if old else after.position):
        yield "version", f"job {event.job!r} gets the life of another"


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
