"""How events change jobs and their deployments."""

from datetime import datetime

from msgspec.structs import asdict, replace

from rota.projections import events
from rota.projections.fold.demand import WAITS_NO_MORE
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import (
    add_ended,
    change_allocation,
    change_job,
    change_node,
    drop_job,
    index_job,
    put_job,
    stop_waiting,
)
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.deployments import Deployment, DeploymentStatus, GroupProgress
from rota.projections.model.job_state import JobState, JobVersion
from rota.projections.model.jobs import Job, digests_of, traits
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import Claim
from rota.projections.model.state import State

_BRING_CONTENT = (events.Origin.SUBMIT, events.Origin.RETRY)
_NO_CLAIM = Claim(0, 0, 0)


@folds(events.JobSubmitted)
def _submitted(state: State, event: events.JobSubmitted) -> State:
    id, position = event.job, state.position
    added = JobVersion(event.version, event.spec)
    if (old := state.jobs.get(id)) is None:
        job = JobState(
            spec=event.spec,
            version=event.version,
            versions=(added,),
            life=event.life,
            queued_position=position,
            changed_position=position,
            parent=event.parent,
            next_launch=event.next_launch,
        )
    else:
        if id in state.holds or (old.active and _yields_more(event.spec, old.spec)):
            state = replace(state, opened_position=position)
        job = replace(
            old,
            spec=event.spec,
            version=event.version,
            versions=(*(v for v in old.versions if v.version not in event.forgets), added),
            queued_position=position if old.stopped or old.outcome else old.queued_position,
            changed_position=position,
            stopped=False,
            redacted=False,
            erased=old.erased and _still_erased(old, event),
            next_launch=event.next_launch,
            outcome=None,
            finished_at=None,
        )
    job = replace(
        job,
        results_since=old.results_since if old and event.keeps_finished else event.version,
        dependencies=event.dependencies,
        unmet=sum([each.met_at is None for each in event.dependencies]),
        starts_at=event.starts_at,
        expires_at=event.expires_at,
        given_up=None,
        **WAITS_NO_MORE,
    )
    if traits(event.spec).is_daemon and id not in state.system_jobs:
        state = replace(state, system_jobs=(*state.system_jobs, id))
    return index_job(put_job(state, id, job), old, job)


def _still_erased(old: JobState, event: events.JobSubmitted) -> tuple[str, ...]:
    """A submission brings its content, and the same content has the same digest."""
    back = digests_of(event.spec) if event.origin in _BRING_CONTENT else ()
    return tuple(each for each in old.erased if each not in back)


def _yields_more(new: Job, old: Job) -> bool:
    """Victims are judged by their job's current spec, so a new version can make room."""
    return new.priority < old.priority or new.preemptible > old.preemptible


@folds(events.JobStopped)
def _stopped(state: State, event: events.JobStopped) -> State:
    job = state.jobs[event.job]
    state = replace(state, system_jobs=tuple(id for id in state.system_jobs if id != job.id))
    return change_job(
        _waiting_no_more(state, job),
        job.id,
        stopped=True,
        version=event.version,
        versions=(*job.versions, JobVersion(event.version, job.spec)),
        changed_position=state.position,
        next_launch=None,
        shortfalls=(),
    )


@folds(events.JobGivenUp)
def _given_up(state: State, event: events.JobGivenUp) -> State:
    state = _waiting_no_more(state, state.jobs[event.job])
    return change_job(
        state, event.job, given_up=event.why, changed_position=state.position, shortfalls=()
    )


def _waiting_no_more(state: State, job: JobState) -> State:
    for each in job.dependencies if job.is_gated else ():
        if each.met_at is None:
            state = stop_waiting(state, job, each.job)
    return state


@folds(events.DependencyMet)
def _dependency_met(state: State, event: events.DependencyMet) -> State:
    job = state.jobs[event.job]
    all_of_them, (at, met) = list(job.dependencies), job.dependency_on(event.dependency)
    all_of_them[at] = replace(met, met_at=event.met_at)
    state = stop_waiting(state, job, event.dependency)
    return change_job(state, job.id, dependencies=tuple(all_of_them), unmet=job.unmet - 1)


@folds(events.StartTimeReached)
def _start_time_reached(state: State, event: events.StartTimeReached) -> State:
    return change_job(state, event.job, starts_at=None)


@folds(events.JobRetried)
def _retried(state: State, event: events.JobRetried) -> State:
    return state


@folds(events.ResultsRestored)
def _results_restored(state: State, event: events.ResultsRestored) -> State:
    job = state.jobs[event.job]
    for run in event.runs:
        restored = Allocation(
            **asdict(run),
            job=job.id,
            version=job.version,
            queue=job.spec.queue,
            claim=_NO_CLAIM,
            status=AllocationStatus.COMPLETE,
            reason=Reason.COMPLETED,
        )
        state = add_ended(state, restored)
    return state


@folds(events.JobFinished)
def _finished(state: State, event: events.JobFinished) -> State:
    return change_job(
        state,
        event.job,
        outcome=event.outcome,
        finished_at=state.time,
        finished_position=state.position,
    )


@folds(events.JobRedacted)
def _redacted(state: State, event: events.JobRedacted) -> State:
    if (job := state.jobs.get(event.job)) is None:
        return state
    erased = sorted({digest for each in job.versions for digest in digests_of(each.spec)})
    return change_job(state, event.job, redacted=True, erased=tuple(erased))


@folds(events.AttachmentsExpired)
def _expired(state: State, event: events.AttachmentsExpired) -> State:
    return replace(state, expired_position=state.position)


@folds(events.JobRetired)
def _retired(state: State, event: events.JobRetired) -> State:
    return drop_job(state, event.job)


@folds(events.LaunchDecided)
def _launch_decided(state: State, event: events.LaunchDecided) -> State:
    last_child = event.child or state.jobs[event.job].last_child
    return change_job(state, event.job, next_launch=event.next_launch, last_child=last_child)


@folds(events.RoomHeld)
def _held(state: State, event: events.RoomHeld) -> State:
    return change_job(replace(state, holds=(*state.holds, event.job)), event.job, hold=event.hold)


@folds(events.RoomReleased)
def _released(state: State, event: events.RoomReleased) -> State:
    holds = tuple(id for id in state.holds if id != event.job)
    if not event.nodes:
        return replace(state, holds=holds, opened_position=state.position)
    for name in event.nodes:
        if name in state.nodes:
            state = change_node(state, name, opened_position=state.position)
    return change_job(replace(state, holds=holds), event.job, hold=None)


@folds(events.DeploymentStarted)
def _deployment_started(state: State, event: events.DeploymentStarted) -> State:
    groups = tuple(
        GroupProgress(group=each.group, desired=each.desired, canaries=each.canaries)
        for each in event.rollouts
    )
    deployment = Deployment(id=event.deployment, version=event.version, groups=groups)
    return change_job(state, event.job, deployment=deployment)


@folds(events.DeploymentDeadlineSet)
def _deadline_set(state: State, event: events.DeploymentDeadlineSet) -> State:
    return change_progress(state, event.job, event.deployment, event.group, deadline=event.deadline)


@folds(events.DeploymentPromoted)
def _promoted(state: State, event: events.DeploymentPromoted) -> State:
    for id in event.canaries:
        state = change_allocation(state, id, canary=False)
    deployment = _deployment(state, event)
    groups = tuple(
        replace(each, promoted=True) if each.group in event.groups else each
        for each in deployment.groups
    )
    return change_job(state, event.job, deployment=replace(deployment, groups=groups))


@folds(events.DeploymentEnded)
def _deployment_ended(state: State, event: events.DeploymentEnded) -> State:
    deployment = replace(_deployment(state, event), status=event.status, reason=event.reason)
    versions = state.jobs[event.job].versions
    if event.status is DeploymentStatus.SUCCESSFUL:
        versions = tuple(
            replace(each, stable=True) if each.version == deployment.version else each
            for each in versions
        )
    return change_job(state, event.job, deployment=deployment, versions=versions)


def change_progress(
    state: State,
    job: str,
    deployment_id: str,
    group: str,
    *,
    placed: int = 0,
    healthy: int = 0,
    unhealthy: int = 0,
    deadline: datetime | None = None,
) -> State:
    """Add to a group's counts, if that deployment is still the job's latest."""
    deployment = state.jobs[job].deployment
    if deployment is None or deployment.id != deployment_id:
        return state
    groups = tuple(
        replace(
            each,
            placed=each.placed + placed,
            healthy=each.healthy + healthy,
            unhealthy=each.unhealthy + unhealthy,
            deadline=deadline or each.deadline,
        )
        if each.group == group
        else each
        for each in deployment.groups
    )
    return change_job(state, job, deployment=replace(deployment, groups=groups))


def _deployment(state: State, event: events.DeploymentEvent) -> Deployment:
    deployment = state.jobs[event.job].deployment
    if deployment is None or deployment.id != event.deployment:
        raise ValueError(f"{event.deployment} is not the latest deployment of {event.job!r}")
    return deployment
