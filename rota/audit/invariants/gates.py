"""Rules for what a job waits for: other jobs, its start time and its concurrency key."""

from collections.abc import Sequence

from rota.audit.invariants.ledger import Ledger
from rota.audit.invariants.transition import Breaches, Transition, comes_back
from rota.projections import events
from rota.projections.model.job_state import Dependency, GivenUp, JobState, OutcomeStatus, is_erased
from rota.projections.model.jobs import awaited
from rota.projections.model.policies import Ending
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State

_MEETS = {
    Ending.SUCCEEDED: (OutcomeStatus.SUCCEEDED,),
    Ending.FAILED: (OutcomeStatus.FAILED,),
    Ending.ENDED: tuple(OutcomeStatus),
}
_OPENINGS = (events.DependencyMet, events.StartTimeReached)


def check(transition: Transition, ledger: Ledger) -> Breaches:
    before, event, after = transition
    match event:
        case events.AllocationPlaced():
            yield from _check_start(before.jobs[event.job], event.allocation, after, ledger)
        case events.JobSubmitted():
            yield from _check_submitted(transition, event, ledger)
        case events.DependencyMet():
            _, met = after.jobs[event.job].dependency_on(event.dependency)
            if met.job != event.dependency or not _has_met(before, met):
                yield "dependency", f"{event.dependency!r} has not ended as {event.job!r} wants"
        case events.StartTimeReached():
            if (start := before.jobs[event.job].spec.start_at) is None or start > after.time:
                yield "start_time", f"the start time of job {event.job!r} has not come"
        case events.JobGivenUp():
            yield from _check_given_up(after, before.jobs[event.job], event.why)
        case events.JobRetired() if event.job in before.dependents:
            yield "dependency", f"job {event.job!r} is retired while others wait for it"


def check_commit(transitions: Sequence[Transition]) -> Breaches:
    """No job is left to wait for what is past."""
    state = transitions[-1].after
    for _, event, _ in transitions:
        if isinstance(event, _OPENINGS) and (job := state.jobs.get(event.job)):
            waits = job.unmet or job.starts_at or job.evaluation
            if not (waits or job.given_up or is_erased(job)):
                yield "forgotten", f"job {job.id!r} may start, and nothing will place it"
        elif isinstance(event, events.JobSubmitted) and (job := state.jobs.get(event.job)):
            for each in () if job.given_up else job.dependencies:
                if each.met_at is None and _life_of(state, each) is None:
                    yield "dependency", f"job {job.id!r} waits for {each.job!r}, which is gone"


def _check_start(job: JobState, id: str, state: State, ledger: Ledger) -> Breaches:
    spec = job.spec
    if job.given_up is not None:
        yield "stopped_job", f"{id} is placed for job {job.id!r}, which was given up"
    if spec.start_at is not None and spec.start_at > state.time:
        yield "start_time", f"{id} is placed before the start time of job {job.id!r}"
    if job.expires_at is not None and job.expires_at <= state.time:
        yield "expiry", f"{id} is placed after job {job.id!r} has expired"
    if ledger.live_of(job.id):
        return  # it has started, and holds its key
    if unmet := next((each for each in job.dependencies if each.met_at is None), None):
        yield "dependency", f"{id} is placed while job {job.id!r} waits for {unmet.job!r}"
    yield from _check_key(job, ledger)


def _check_key(job: JobState, ledger: Ledger) -> Breaches:
    """The job is about to take its key."""
    wanted = job.spec.concurrency
    if wanted is not None and (held := ledger.key_holders(wanted.key)) >= wanted.limit:
        taken = f"the key {wanted.key!r}, which {held} of {wanted.limit} jobs hold"
        yield "concurrency", f"job {job.id!r} takes {taken}"


def _runs_more_than_canaries(state: State, job: str) -> bool:
    """A new version abandons the canaries, later in its commit."""
    return any(each.is_active and not each.canary for each in state.allocations(job))


def _check_submitted(
    transition: Transition, event: events.JobSubmitted, ledger: Ledger
) -> Breaches:
    before, _, after = transition
    old, job, spec = before.jobs.get(event.job), after.jobs[event.job], event.spec
    if {(e.job, e.when) for e in event.dependencies} != {(e.job, e.when) for e in awaited(spec)}:
        yield "dependency", f"job {job.id!r} does not wait for the jobs that its spec names"
    # What was met stays met. Of a job that has been retired, the state tells nothing.
    earlier = set(event.dependencies if comes_back(transition) else old.dependencies if old else ())
    for each in event.dependencies:
        is_new = each.met_at is not None and each not in earlier
        if is_new and _life_of(before, each) and not _has_met(before, each):
            yield "dependency", f"{each.job!r} has not ended as {job.id!r} wants"
    if spec.start_at and spec.start_at > after.time and event.starts_at != spec.start_at:
        yield "start_time", f"job {job.id!r} does not wait for its start time"
    may_have_started = event.version > 0 and event.expires_at is None
    if event.expires_at != spec.expires_at and not may_have_started:
        yield "expiry", f"job {job.id!r} does not expire when its spec says"
    if job.is_gated and ledger.active_of(job.id) and _runs_more_than_canaries(after, job.id):
        yield "dependency", f"job {job.id!r} is made to wait while it runs"
    if spec.concurrency and ledger.key_of(job.id) != spec.concurrency.key and job.live:
        yield from _check_key(job, ledger)


def _check_given_up(state: State, job: JobState, why: GivenUp) -> Breaches:
    if why.reason == Reason.EXPIRED and why.allocation is None:
        if job.expires_at is None or job.expires_at > state.time:
            yield "expiry", f"job {job.id!r} expires, but it has started or still has time"
    elif why.dependency is not None:
        wanted = next((each for each in job.dependencies if each.job == why.dependency), None)
        if wanted is None or wanted.met_at is not None or _may_meet(state, wanted):
            yield "dependency", f"job {job.id!r} is given up, but {why.dependency!r} is no cause"
        elif (why.outcome is OutcomeStatus.FAILED) != (wanted.when == Ending.SUCCEEDED):
            yield "dependency", f"job {job.id!r} is let down, and must not end as {why.outcome}"


def _life_of(state: State, dependency: Dependency) -> JobState | None:
    job = state.jobs.get(dependency.job)
    return job if job is not None and job.life == dependency.life else None


def _has_met(state: State, dependency: Dependency) -> bool:
    if (job := _life_of(state, dependency)) is None:
        return False
    return job.outcome in _MEETS[dependency.when] and job.finished_position == dependency.met_at


def _may_meet(state: State, dependency: Dependency) -> bool:
    job = _life_of(state, dependency)
    return job is not None and job.outcome in (None, *_MEETS[dependency.when])
