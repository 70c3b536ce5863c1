"""The command that moves a job which nothing will move by itself."""

import shlex
from collections.abc import Iterator, Sequence

from rota.explain.results import Finding
from rota.explain.why import waiting
from rota.explain.why.gates import Gate, key_holders, never_ends
from rota.explain.wording.words import listed
from rota.projections.model.allocations import Slot
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.job_state import JobState, JobStatus, OutcomeStatus, is_erased
from rota.projections.model.reasons import Check, Reason
from rota.projections.model.state import State
from rota.scheduler.reactions.deployments import groups_short_of_canaries
from rota.scheduler.rules.retry_rules import could_ever_hold
from rota.scheduler.rules.slots import held_by_deployment

# A code for the cause, what is to be done about it, and the command, if one does that.
Remedy = tuple[str, str, str | None]

_LEFT_UNDONE = ("failed_indexes", "replacement_owed", "vacant")
_SUBMIT = "rota submit STORE FILE"


def findings(
    state: State, job: JobState, gate: Gate | None, found: Sequence[Finding]
) -> list[Finding]:
    """`found` are the job's other findings. One that waits is moved by moving its root cause."""
    if gate is not None and gate.root is not job:
        remedies = _for_awaited(state, gate.root)
    else:
        remedies = _for_ended(job, found) if job.outcome else _for_stuck(state, job, found)
    for cause, advice, command in remedies:
        text = f"{advice}: `{command}`." if command else f"{advice}."
        return [Finding("remedy", text, facts={"cause": cause, "command": command})]
    return []


def _command(verb: str, job: str) -> str:
    return f"rota {verb} STORE {'-- ' * job.startswith('-')}{shlex.quote(job)}"


def _for_awaited(state: State, root: JobState) -> Iterator[Remedy]:
    if never_ends(root):
        yield (
            "never_ends",
            f"Nothing is meant to end {root.id} but a stop",
            _command("stop", root.id),
        )
    if state.config.paused and root.evaluation is not None:
        yield "paused", "To resume scheduling", waiting.RESUME
    if root.outcome is None:
        yield from _for_stuck(state, root, ())


def _for_ended(job: JobState, found: Sequence[Finding]) -> Iterator[Remedy]:
    if job.stopped or job.outcome is OutcomeStatus.SUCCEEDED:
        return
    retry, why = _command("retry", job.id), job.given_up
    if is_erased(job):
        yield "redacted", "Its content is gone, so it must be submitted again", _SUBMIT
    elif why is not None and why.reason == Reason.EXPIRED:
        yield "expired", "To run it, submit it with a later expires_at", _SUBMIT
    elif why is not None and why.dependency is not None:
        for facts in (each.facts for each in found if each.code == "dependency_failed"):
            if job.outcome is not OutcomeStatus.FAILED:
                continue
            if first := facts.get("to_retry"):
                advice = f"Retrying {first} revives it and the jobs that it let down"
                yield "dependency_failed", advice, _command("retry", first)
            elif "to_retry" in facts:
                yield "dependency_failed", "To wait for the new job, submit it again", _SUBMIT
            elif facts["outcome"] != OutcomeStatus.SUCCEEDED:
                advice = f"Retrying {facts['root']} revives the jobs that it let down"
                yield "dependency_failed", advice, _command("retry", facts["root"])
    elif why is not None or any(each.code in _LEFT_UNDONE for each in found):
        yield "over", "To run again what did not succeed", retry


def _for_stuck(state: State, job: JobState, found: Sequence[Finding]) -> Iterator[Remedy]:
    if job.stopped:
        return
    owed = [each for each in state.open_allocations(job.id) if each.slot is Slot.OWED]
    if is_erased(job):
        yield "redacted", f"No more of {job.id} can start until it is submitted again", _SUBMIT
    if waiting.wait_of(state, job) is waiting.Wait.KEY:
        holders = key_holders(state, job)
        if all(never_ends(state.jobs[id]) for id in holders):
            advice = f"{holders[0]} keeps the key until it is stopped"
            yield "key_never_freed", advice, _command("stop", holders[0])
        return
    yield from _for_deployment(state, job, any(held_by_deployment(job, each) for each in owed))
    yield from _for_unplaced(state, job)
    if job.evaluation is None and any(e.code in ("vacant", "replacement_owed") for e in found):
        yield "not_evaluated", "To fill its place now", _command("evaluate", job.id)
    if job.status is JobStatus.DEAD and job.deployment and job.deployment.is_running:
        advice = f"Nothing of {job.id} runs, and only its deployment keeps it from ending"
        yield "deployment_stalled", advice, _command("stop", job.id)


def _for_deployment(state: State, job: JobState, holds_a_replacement: bool) -> Iterator[Remedy]:
    if (deployment := job.current_deployment) is None:
        return
    if deployment.status is DeploymentStatus.FAILED:
        yield "deployment_failed", "Only a new version takes the rollout further", _SUBMIT
    if not deployment.is_running or any(each.is_behind for each in deployment.groups):
        return
    if short := groups_short_of_canaries(state, job.id, deployment):
        cause = f"A canary of {listed(short)} has gone since it was healthy"
        yield "canary_lost", f"{cause}, so only a new version takes the rollout further", _SUBMIT
    elif any(each.awaits_promotion for each in deployment.groups):
        yield "promotion", "The canaries wait to be promoted", _command("promote", job.id)
    elif holds_a_replacement:
        advice = "To replace what failed without waiting for the deployment"
        yield "held_by_deployment", advice, _command("retry", job.id)


def _for_unplaced(state: State, job: JobState) -> Iterator[Remedy]:
    for shortfall in waiting.roomless(job.shortfalls):
        checks = {each.check: each.detail for each in shortfall.rejections}
        spec = job.spec if shortfall.version is None else job.spec_of(shortfall.version)
        group = spec.group(shortfall.group)
        holder = checks.get(Check.HELD_FOR_GANG) or checks.get(Check.HELD_FOR_JOB, "")
        if holder in state.holds:
            yield (
                "held",
                f"The hold ends when {holder} starts or is stopped",
                _command("stop", holder),
            )
        elif group is None or could_ever_hold(state, spec, group, shortfall.memory_factor):
            continue
        elif Check.OLD_AGENT in checks:
            yield "old_agent", f"Upgrade an agent, so that its node can take {job.id}", None
        else:
            cause = (
                f"No node could hold group {group.name} of {job.id} even if the cluster were idle"
            )
            advice = (
                "add a node that suits it, raise any limit of its queue, ask for less, or stop it"
            )
            yield "never_fits", f"{cause}; {advice}", _command("stop", job.id)
