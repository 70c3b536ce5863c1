"""What became of a job and its deployments."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rota.jobfiles.nomad import read_accepted
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import JobState, JobStatus, OutcomeStatus
from rota.projections.model.jobs import (
    Group,
    Job,
    JobType,
    Task,
    reschedule_policy,
    runs_to_completion,
)
from rota.projections.model.plans import Rollout
from rota.projections.model.reasons import Reason
from rota.projections.observations import JobStatusReported
from rota.recorder import nomad
from rota.recorder.translation.commit import Commit
from rota.scheduler.commands.sealing import seal_job
from rota.scheduler.rules.rescheduling import decide_reschedule

Carrier = TypeVar("Carrier", Job, Group, Task)

_KEPT_VERSIONS = 6
_ENDED = {each.value: each for each in DeploymentStatus if each is not DeploymentStatus.RUNNING}
_DEPLOYMENT_REASONS = {
    "Deployment completed successfully": DeploymentReason.HEALTHY,
    "Failed due to unhealthy allocations": DeploymentReason.UNHEALTHY,
    "Failed due to progress deadline": DeploymentReason.PROGRESS_DEADLINE,
    "Cancelled due to newer version of job": DeploymentReason.SUPERSEDED,
    "Cancelled because job is stopped": DeploymentReason.JOB_STOPPED,
}


def observe(commit: Commit, job: nomad.Job) -> None:
    known = commit.state.jobs.get(job.job)
    if (
        known is None
        or _is_stand_in(known)
        or (job.version != known.version and not job.stop)
        or (known.stopped and not job.stop)
    ):
        _submit(commit, job, known)
    known = commit.state.jobs[job.job]
    if job.stop and not (known.stopped and known.version == job.version):
        commit.emit(ev.JobStopped(job.job, version=job.version))


def observe_status(commit: Commit, job: nomad.Job) -> None:
    if (status := JobStatus(job.status)) is not commit.state.jobs[job.job].reported_status:
        commit.emit(JobStatusReported(job.job, status=status))


def ensure(commit: Commit, member: nomad.OfJob) -> None:
    """A job that was never seen gets a stand-in with no groups, until it is."""
    if member.job not in commit.state.jobs:
        spec, life = Job(member.job, groups=(), queue=member.namespace), commit.state.position + 1
        commit.emit(ev.JobSubmitted(member.job, spec=spec, version=0, life=life))
        commit.see(nomad.Job(member.job_id, member.namespace))


def finish_if_over(commit: Commit, id: str) -> None:
    """Nomad only calls a job dead. One that was stopped, or that has work to do, has an outcome."""
    job = commit.state.jobs.get(id)
    if job is None or job.outcome or job.reported_status is not JobStatus.DEAD or job.live:
        return
    if job.stopped:
        commit.emit(ev.JobFinished(id, outcome=OutcomeStatus.STOPPED, reason=Reason.JOB_STOPPED))
    elif runs_to_completion(job.spec) and not (job.evaluation or job.follow_ups):
        per_node = job.spec.type is JobType.SYSBATCH
        last = {(each.name, per_node and each.node): each for each in commit.state.allocations(id)}
        failed = [each for each in last.values() if each.status is AllocationStatus.FAILED]
        if any(_awaits_verdict(job, each) for each in failed):
            return
        if failed:
            commit.emit(ev.JobFinished(id, outcome=OutcomeStatus.FAILED, reason=Reason.TASK_FAILED))
        elif {each.reason for each in last.values()} == {Reason.COMPLETED}:
            succeeded = OutcomeStatus.SUCCEEDED
            commit.emit(ev.JobFinished(id, outcome=succeeded, reason=Reason.COMPLETED))


def _awaits_verdict(job: JobState, failed: Allocation) -> bool:
    """A job is dead for a moment between a failure and the evaluation that reschedules it."""
    group = job.spec.group(failed.group)
    policy = group and reschedule_policy(job.spec, group)
    if not policy or failed.slot is not Slot.HELD or failed.tracker.annotation is not None:
        return False
    failed_at = failed.ended_at or failed.placed_at
    return decide_reschedule(policy, failed.tracker, failed_at).verdict.retries


def retire(commit: Commit, id: str) -> None:
    """Its allocations have all ended."""
    if commit.state.jobs[id].outcome is None:
        commit.emit(ev.JobFinished(id, outcome=OutcomeStatus.STOPPED, reason=Reason.DELETED))
    commit.emit(ev.JobRetired(id))


def observe_deployment(commit: Commit, deployment: nomad.Deployment) -> None:
    """Only a job's latest is followed."""
    id, job = deployment.id, commit.state.jobs.get(deployment.job)
    groups = sorted((deployment.task_groups or {}).items())
    commit.see(deployment, version=deployment.job_version)
    if job is None:
        return
    latest = job.deployment and commit.sighting(nomad.Topic.DEPLOYMENT.key(job.deployment.id))
    if latest and latest.created > deployment.create_index:
        return
    if job.deployment is None or job.deployment.id != id:
        rollouts = tuple(Rollout(name, g.desired_total, g.desired_canaries) for name, g in groups)
        version = deployment.job_version
        commit.emit(ev.DeploymentStarted(job.id, id, version=version, rollouts=rollouts))
    if (known := commit.state.jobs[job.id].deployment) is None:
        return
    waiting = {each.group for each in known.groups if not each.promoted}
    if promoted := {name: group for name, group in groups if group.promoted and name in waiting}:
        placed = (each for group in promoted.values() for each in group.placed_canaries or ())
        canaries = tuple(each for each in placed if each in commit.state.allocations_by_id)
        commit.emit(ev.DeploymentPromoted(job.id, id, groups=tuple(promoted), canaries=canaries))
    if (status := _ENDED.get(deployment.status, known.status)) is not known.status:
        said = deployment.status_description.partition(" - ")[0]
        reason = _DEPLOYMENT_REASONS.get(said, DeploymentReason.UNSTATED)
        commit.emit(ev.DeploymentEnded(job.id, id, status=status, reason=reason))


def _is_stand_in(job: JobState) -> bool:
    return not job.spec.groups and job.reported_status is None


def _submit(commit: Commit, job: nomad.Job, known: JobState | None) -> None:
    spec, problem = _spec(job)
    parent = nomad.qualified(job.namespace, job.parent_id) if job.parent_id else None
    launched = ev.Origin.DISPATCH if job.dispatched else ev.Origin.PERIODIC
    submitted = ev.JobSubmitted(
        job.job,
        spec=_sealed(commit, spec),
        version=job.version,
        life=known.life if known else commit.state.position + 1,
        origin=launched if parent and known is None else ev.Origin.SUBMIT,
        parent=parent if known is None else None,
        forgets=_outdated(commit, known, job.version) if known else (),
    )
    commit.emit(submitted)
    if problem:
        commit.pass_over(job.key, problem)


def _outdated(commit: Commit, job: JobState, version: int) -> tuple[int, ...]:
    old = {each.version for each in job.versions[: 1 - _KEPT_VERSIONS]}
    old -= {each.version for each in commit.state.allocations(job.id)} if old else old
    return tuple(sorted(old | {each.version for each in job.versions if each.version >= version}))


def _spec(job: nomad.Job) -> tuple[Job, str]:
    """As much as can be read of it, and what could not. A namespace is a queue."""
    data = msgspec.json.decode(job.whole)
    try:
        spec, unknown = read_accepted(data)
        problem = f"it has the unknown keys {', '.join(unknown)}" if unknown else ""
    except Exception:  # its message may quote a secret
        spec, problem = _outline(data), "only its type and its groups' counts could be read"
    if job.dispatched:  # the child of a parameterized job has that block too
        spec = replace(spec, parameterized=None)
    payload = data.get("Payload") or None
    return replace(spec, id=job.job, queue=job.namespace, payload=payload), problem


def _outline(data: dict[str, Any]) -> Job:
    listed = data.get("TaskGroups")
    groups = [
        Group(str(each.get("Name")), tasks=(), count=count if type(count) is int else 0)
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
        for count in [each.get("Count")]
    ]
    kind = next((each for each in JobType if each == data.get("Type")), JobType.SERVICE)
    return Job("", groups=groups, type=kind, extras={"job": data})


def _sealed(commit: Commit, job: Job) -> Job:
    """Nomad's users keep secrets in `meta` too."""

    def without_meta(carrier: Carrier) -> Carrier:
        if not carrier.meta:
            return carrier
        digest = commit.attach(job.id, msgspec.json.encode(carrier.meta, order="sorted"))
        return replace(carrier, meta={}, sealed={"meta": digest})

    groups = [replace(g, tasks=[without_meta(task) for task in g.tasks]) for g in job.groups]
    return seal_job(commit, without_meta(replace(job, groups=list(map(without_meta, groups)))))
