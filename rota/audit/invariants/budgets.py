"""Rules for who may be preempted, and for the two retry budgets along a line of replacements."""

from datetime import timedelta

from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.model.allocations import Slot
from rota.projections.model.jobs import Job, JobType
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State

_PRIORITY_GAP = 10
_EARLINESS = timedelta(seconds=1)  # replacements that are due within it are placed together


def check(transition: Transition) -> Breaches:
    before, event, after = transition
    match event:
        case events.AllocationPlaced() if event.replaces is not None:
            yield from _check_succession(before, event, event.replaces, after)
        case events.AllocationStopped(slot=Slot.OWED) if event.reason is not Reason.UPDATED:
            if before.allocations_by_id[event.allocation].slot is Slot.DENIED:
                yield "budget", f"{event.allocation} is to be replaced, but its retries are spent"
        case events.AllocationRetried() if before.allocations_by_id[event.allocation].is_active:
            yield "retry", f"{event.allocation} is retried while it runs"
        case events.AllocationPreempted(shares=None, was_backfill=False):
            yield from _check_victim(before, event)
        case events.PreemptionRetryDecided():
            id, limit = event.allocation, event.limit
            if event.count <= before.allocations_by_id[id].preemptions:
                yield "budget", f"the preemption of {id} is not counted"
            if event.verdict.retries and limit != "unlimited" and event.count > limit:
                yield "budget", f"{id} gets retry {event.count} of {limit} after preemption"


def _check_succession(
    before: State, placed: events.AllocationPlaced, previous: str, after: State
) -> Breaches:
    old, id = before.allocations_by_id[previous], placed.allocation
    if (old.job, old.group) != (placed.job, placed.group):
        yield "succession", f"{id} replaces {previous}, which is of another group"
    if old.replaced_by is not None:
        yield "succession", f"{id} replaces {previous}, as {old.replaced_by} did already"
    job = before.jobs[placed.job]
    same_work = job.spec.type is JobType.BATCH and old.version >= job.results_since
    goes_on = old.version == placed.version or (
        same_work
        and old.reason != Reason.UPDATED
        and _work(job.spec_of(old.version)) == _work(job.spec_of(placed.version))
    )
    if not goes_on or old.slot is Slot.RELEASED:
        return  # a new version may start a new line, and a place that was given up has none
    if old.slot is Slot.DENIED:
        yield "budget", f"{id} replaces {previous}, whose retries are spent"
    if old.due_at is not None and old.due_at > after.time + _EARLINESS:
        yield "budget", f"{id} replaces {previous} before its delay is over"
    attempts = old.tracker.total + (old.attempt_delay is not None and not old.attempt_is_free)
    if placed.tracker.total != attempts:
        yield "tracker", f"{id} counts {placed.tracker.total} reschedules, and not {attempts}"
    if placed.tracker.rule_uses != old.tracker.rule_uses:
        yield "tracker", f"{id} does not count what {previous} has used of its retry rules"
    if placed.tracker.memory_factor != old.tracker.memory_factor:
        yield "memory", f"{id} does not keep the memory that {previous} has grown to"
    if placed.preemptions != old.preemptions:
        yield "tracker", f"{id} counts {placed.preemptions} preemptions, and not {old.preemptions}"


def _work(job: Job) -> object:
    """What its runs are started with. A retry may mend that, and still keep what has finished."""
    groups = [(g.name, g.tasks, g.ports, g.disk_mb, g.sticky, g.meta, g.sealed) for g in job.groups]
    return job.gang, job.meta, job.sealed, groups


def _check_victim(before: State, event: events.AllocationPreempted) -> Breaches:
    victim, winner = before.jobs[event.job].spec, before.jobs[event.by_job].spec
    preempts = f"job {winner.id!r} preempts {event.allocation}"
    if not getattr(before.config.preemption, winner.type):
        yield "preemption", f"{preempts}, though preemption is off for {winner.type} jobs"
    if not victim.preemptible:
        yield "preemption", f"{preempts}, which is not preemptible"
    if winner.priority - victim.priority < _PRIORITY_GAP:
        yield "preemption", f"{preempts}, with priority {winner.priority} to {victim.priority}"
