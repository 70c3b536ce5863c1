"""Sentences about jobs and deployments."""

from rota.explain import codes
from rota.explain.sentences.wording import word
from rota.explain.words import counted, listed, moment, saying
from rota.projections import events as ev
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.reasons import Reason


def _submitted(e: ev.JobSubmitted) -> str:
    parent = f" from {e.parent}" if e.parent else ""
    groups = listed(f"{group.count:,} of {group.name}" for group in e.spec.groups)
    what = f"The {e.spec.type} job {e.job} {codes.ORIGINS[e.origin]}{parent}"
    return f"{what}: version {e.version}, with {groups}"


def _finished(e: ev.JobFinished) -> str:
    if e.outcome is OutcomeStatus.SUCCEEDED:
        return f"The job {e.job} succeeded"
    if e.reason == Reason.JOB_STOPPED:
        return f"The job {e.job} is over, having been stopped"
    verb = "failed" if e.outcome is OutcomeStatus.FAILED else "stopped"
    return f"The job {e.job} {verb}, as {codes.reason_clause(e.reason)}{saying(e.message)}"


def _launch(e: ev.LaunchDecided) -> str:
    launch = f"The launch of {e.job} for {moment(e.scheduled_for)}"
    return (
        f"{launch} made {e.child}"
        if e.child
        else f"{launch} was skipped, as an earlier child was in its way"
    )


def _deployment(e: ev.DeploymentEvent) -> str:
    return f"Deployment {e.deployment} of {e.job}"


def _deployment_started(e: ev.DeploymentStarted) -> str:
    canaries = sum(each.canaries for each in e.rollouts)
    first = f", with {counted(canaries, 'canary', 'canaries')} first" if canaries else ""
    wanted = counted(sum(each.desired for each in e.rollouts), "allocation")
    return f"{_deployment(e)} began to roll version {e.version} out to {wanted}{first}"


def _promoted(e: ev.DeploymentPromoted) -> str:
    how = " automatically" if e.automatic else ""
    return f"{_deployment(e)} was promoted{how} for {listed(e.groups)}"


def _deployment_ended(e: ev.DeploymentEnded) -> str:
    verbs = {DeploymentStatus.SUCCESSFUL: "succeeded", DeploymentStatus.FAILED: "failed"}
    verb = verbs.get(e.status, "was cancelled")
    return f"{_deployment(e)} {verb}, as {codes.DEPLOYMENT_REASONS[e.reason]}"


WORDINGS = (
    word(ev.JobSubmitted, _submitted),
    word(ev.JobStopped, lambda e: f"The job {e.job} was stopped"),
    word(ev.JobFinished, _finished),
    word(ev.JobRedacted, lambda e: f"The attachments of {e.job} were erased"),
    word(ev.JobRetired, lambda e: f"The job {e.job} was retired from the state"),
    word(ev.LaunchDecided, _launch),
    word(
        ev.RoomHeld, lambda e: f"Room is held for the gang {e.job}, so later work waits behind it"
    ),
    word(ev.RoomReleased, lambda e: f"Room is no longer held for the gang {e.job}"),
    word(ev.DeploymentStarted, _deployment_started),
    word(
        ev.DeploymentDeadlineSet,
        lambda e: f"{_deployment(e)} needs progress in {e.group} by {moment(e.deadline)}",
    ),
    word(ev.DeploymentPromoted, _promoted),
    word(ev.DeploymentEnded, _deployment_ended),
)
