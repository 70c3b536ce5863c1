"""How a job's rollout stands, and what held it up."""

from rota.explain.lookup.records import backwards, latest, name_of, placement_of, position_of
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.wording import codes
from rota.explain.wording.words import counted, listed, moment, saying
from rota.projections import events as ev
from rota.projections.model.deployments import Deployment, DeploymentStatus, GroupProgress
from rota.projections.model.job_state import JobState
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader


async def findings(log: LogReader, state: State, job: JobState) -> list[Finding]:
    if (deployment := job.deployment) is None:
        return []
    found = []
    (submitted,) = await latest(log, state.position, [ev.JobSubmitted], job=job.id)
    if getattr(submitted.event, "origin", None) is ev.Origin.AUTO_REVERT:
        found += await _last_failure(log, job, submitted.position)
    if deployment.is_running:
        text, facts = f"{_title(deployment)} {_progress(deployment)}.", spelt_out(deployment)
        found += [Finding("deployment_running", text, position_of(deployment.id), facts)]
        found += await _unhealthy(log, job, deployment, state.position)
    elif deployment.status is DeploymentStatus.FAILED and not (
        found and deployment.version < job.version
    ):
        found += await _last_failure(log, job, state.position)
    return found


async def _last_failure(log: LogReader, job: JobState, until: int) -> list[Finding]:
    """It is read from the state at its end, since a revert's deployment takes its place."""
    for ended in await latest(log, until, [ev.DeploymentEnded], job=job.id):
        if failed := (await log.state_at(ended.position)).job(job.id).deployment:
            cause = await _unhealthy(log, job, failed, ended.position)
            return [_failed(job, failed, ended.position), *cause]
    return []


def _failed(job: JobState, deployment: Deployment, position: int) -> Finding:
    text = f"{_title(deployment)} failed"
    if deployment.reason is not None:
        text += f", as {codes.DEPLOYMENT_REASONS[deployment.reason]}"
    if behind := listed(_health(each) for each in deployment.groups if each.is_behind):
        text += f": it had {behind}"
    if deployment.version == job.version:
        text += "; the rollout stays halted until a new version"
    return Finding("deployment_failed", f"{text}.", position, spelt_out(deployment))


async def _unhealthy(
    log: LogReader, job: JobState, deployment: Deployment, until: int
) -> list[Finding]:
    """The last such verdict. It may come long before the deadline that fails the deployment."""
    if not any(each.unhealthy for each in deployment.groups):
        return []
    kind, start = ev.AllocationHealthReported, position_of(deployment.id)
    async for position, event in backwards(log, until, kind, job=job.id, after=start):
        if not event.healthy and (placed := await placement_of(log, event.allocation, until)):
            who = f"{'The canary ' if placed.canary else ''}{name_of(placed)} ({event.allocation})"
            text = f"{who} was unhealthy on {event.node}{saying(event.message)}."
            facts = {"allocation": event.allocation, "message": event.message}
            return [Finding("unhealthy", text, position, facts)]
    return []


def _title(deployment: Deployment) -> str:
    return f"Deployment {deployment.id} of version {deployment.version}"


def _progress(deployment: Deployment) -> str:
    clauses = []
    for each in deployment.groups:
        if each.is_behind:
            deadline = f" (deadline {moment(each.deadline)})" if each.deadline else ""
            clauses.append(f"has {_health(each)}{deadline}")
        elif each.awaits_promotion:
            clauses.append(f"waits for the healthy canaries of {each.group} to be promoted")
    return listed(clauses) or "has all that it needs healthy, and is about to end"


def _health(group: GroupProgress) -> str:
    goal = (
        counted(group.canaries, "canary", "canaries") if group.awaits_promotion else group.desired
    )
    unhealthy = f", with {group.unhealthy} unhealthy" if group.unhealthy else ""
    return f"{group.healthy} of {goal} healthy in {group.group}{unhealthy}"
