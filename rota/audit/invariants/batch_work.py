"""Rules for work that finishes: how much runs and fails, for how long, and what runs again."""

from collections.abc import Sequence

from rota.audit.invariants.ledger import Ledger
from rota.audit.invariants.transition import RETRIES, Breaches, Transition, comes_back
from rota.projections import events
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.durations import kept
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job, JobType
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State


def check(transition: Transition, ledger: Ledger) -> Breaches:
    before, event, after = transition
    match event:
        case events.AllocationPlaced():
            yield from _check_placed(before, event, ledger)
        case events.AllocationStopped(reason=Reason.TIME_LIMIT):
            yield from _check_overdue(after, before.allocations_by_id[event.allocation])
        case events.AllocationReleased() | events.AllocationStopped(slot=Slot.RELEASED):
            yield from _check_released(before, before.allocations_by_id[event.allocation], event)
        case events.AllocationCompleted():
            if before.allocations_by_id[event.allocation].reason == Reason.TIME_LIMIT:
                yield "time_limit", f"{event.allocation} passed its time limit, and does not fail"
        case events.JobSubmitted():
            yield from _check_kept(before.jobs.get(event.job), event)
        case events.JobGivenUp() if event.why.allocation is None:
            job = before.jobs[event.job]
            if event.why.reason == Reason.MAX_FAILURES and not failed_too_often(job, ledger):
                yield "max_failures", f"job {job.id!r} is given up within its max_failures"


def check_commit(transitions: Sequence[Transition]) -> Breaches:
    """Only a retry renews budgets, and brings back jobs and their results."""
    first = transitions[0].event
    retried = first.job if isinstance(first, events.JobRetried) else None
    back = set[str]()
    for transition in transitions:
        event = transition.event
        if isinstance(event, events.JobSubmitted) and event.origin in RETRIES:
            if retried is None or (event.origin is events.Origin.RETRY) != (event.job == retried):
                yield "retry", f"job {event.job!r} comes back, but no retry asks for that"
            elif event.job != retried and not _was_let_down(transition.before, event.job):
                yield "retry", f"job {event.job!r} is revived, but no dependency had ended it"
            if comes_back(transition):
                back.add(event.job)
        elif isinstance(event, events.ResultsRestored) and event.job not in back:
            yield "retry", f"job {event.job!r} gets results that it never lost"
        elif isinstance(event, events.AllocationRetried | events.AllocationReleased):
            renews = isinstance(event, events.AllocationRetried) or event.reason is Reason.RETRIED
            if renews and event.job != retried:
                yield "retry", f"{event.allocation} gets fresh budgets, but no retry asks for that"


def failed_too_often(job: JobState, ledger: Ledger) -> bool:
    for group in job.spec.groups:
        if group.max_failures is not None:
            counted = (each.version for each in job.versions if each.version >= job.results_since)
            if sum(ledger.denied(job.id, group.name, v) for v in counted) > group.max_failures:
                return True
    return False


def _check_placed(state: State, placed: events.AllocationPlaced, ledger: Ledger) -> Breaches:
    job = state.jobs[placed.job]
    if job.spec.type is not JobType.BATCH or (group := job.spec.group(placed.group)) is None:
        return
    if group.max_running is not None and ledger.live_in(job.id, group.name) >= group.max_running:
        yield "max_running", f"{placed.allocation} passes the max_running of {group.max_running}"
    version = ledger.done_under(job.id, group.name, placed.index)
    if version is not None and version >= job.results_since:
        yield "finished_work", f"{placed.allocation} runs index {placed.index}, which has succeeded"


def _check_released(
    state: State, last: Allocation, event: events.AllocationReleased | events.AllocationStopped
) -> Breaches:
    """An index that gives its place up runs again. The first release let a plan ask for that."""
    job = state.jobs[last.job]
    if job.spec.type is not JobType.BATCH or job.stopped or state.rules == 1:
        return
    group = job.spec.group(last.group)
    stands = last.version >= job.results_since and group is not None and last.index < group.count
    if not stands or last.is_live or event.reason is Reason.RECONNECTED:
        return
    if last.slot is Slot.HELD and last.has_succeeded:
        yield "finished_work", f"{last.id} has succeeded, and gives its place up"
    elif last.slot is Slot.DENIED and event.reason is not Reason.RETRIED:
        yield "budget", f"{last.id} has failed for good, and gives its place up"


def _check_overdue(state: State, run: Allocation) -> Breaches:
    group = state.jobs[run.job].spec_of(run.version).group(run.group)
    limit = kept(group.time_limit) if group else None
    if limit is None or run.started_at is None or state.time < run.started_at + limit:
        yield "time_limit", f"{run.id} is stopped for a time limit that it has not reached"


def _check_kept(old: JobState | None, event: events.JobSubmitted) -> Breaches:
    if event.origin in RETRIES:
        if not event.keeps_finished:
            yield "finished_work", f"the retry of job {event.job!r} forgets what had succeeded"
    elif event.keeps_finished and (old is None or _work(old.spec) != _work(event.spec)):
        yield "finished_work", f"job {event.job!r} keeps the results of other work"


def _work(job: Job) -> object:
    return job.sealed, [(each.name, each.count, each.tasks, each.sealed) for each in job.groups]


def _was_let_down(state: State, id: str) -> bool:
    """Of a job that has been retired, the state tells nothing."""
    job = state.jobs.get(id)
    return job is None or bool(job.given_up and job.given_up.dependency and not job.stopped)
