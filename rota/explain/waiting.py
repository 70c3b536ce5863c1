"""Why a job waits: which checks turned how many nodes away, and what would have to change."""

from collections.abc import Iterator

from rota.explain.codes import TRIGGERS, rejection_clause
from rota.explain.lookup import last_position
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.words import counted, moment
from rota.projections import events as ev
from rota.projections.amounts import NOTHING
from rota.projections.evaluations import Evaluation, EvaluationStatus, Rejection, Shortfall
from rota.projections.history import LogReader
from rota.projections.job_state import JobState
from rota.projections.jobs import WHOLE_DEVICE
from rota.projections.reasons import Check, Trigger
from rota.projections.state import State
from rota.scheduler.demand import demand_of
from rota.scheduler.victims import may_preempt

_MOST_GROUPS, _MOST_CHECKS = 3, 5
_SIZES = {
    Check.CPU: ("cpu", ""),
    Check.MEMORY: ("memory_mb", " MB"),
    Check.DISK: ("disk_mb", " MB"),
}
_ROOM = {*_SIZES, Check.PORT, Check.DEVICES}


async def findings(log: LogReader, state: State, job: JobState) -> list[Finding]:
    found: list[Finding] = []
    if job.shortfalls:
        position = await last_position(log, state.position, [ev.EvaluationBlocked], job=job.id)
        for shortfall in job.shortfalls[:_MOST_GROUPS]:
            found += _unplaced(state, job, shortfall, position)
        if (more := len(job.shortfalls) - _MOST_GROUPS) > 0:
            text = f"Work of {counted(more, 'more group')} found no node."
            found.append(Finding("more_unplaced", text, position, {"groups": more}))
        found += _without_preemption(state, job)
    if (evaluation := state.evaluations.get(job.evaluation or "")) is not None:
        found += _evaluation(state, job, evaluation)
    for id in job.follow_ups:
        follow_up = state.evaluations[id]
        if follow_up.trigger is Trigger.FAILED_FOLLOW_UP and follow_up.wait_until:
            text = f"Its last evaluation failed; the next try is at {moment(follow_up.wait_until)}."
            found.append(Finding("evaluation_failed", text, follow_up.requested_position))
    if job.id in state.holds:
        position = await last_position(log, state.position, [ev.RoomHeld], job=job.id)
        text = "Room is held for it: later work of no higher priority waits until it is placed."
        found.append(Finding("room_held", text, position))
    return found


def _unplaced(
    state: State, job: JobState, shortfall: Shortfall, position: int | None
) -> Iterator[Finding]:
    text = f"No node was found for {shortfall.count:,} of group {shortfall.group}"
    if not state.nodes:
        text += ": the cluster has no nodes"
    yield Finding("unplaced", f"{text}.", position, spelt_out(shortfall))
    for rejection in shortfall.rejections[:_MOST_CHECKS]:
        clause = rejection_clause(rejection) + _figures(state, job, shortfall.group, rejection)
        facts = {"group": shortfall.group, **spelt_out(rejection)}
        yield Finding("turned_away", f"Turned away: {clause}.", position, facts)
    if rest := shortfall.rejections[_MOST_CHECKS:]:
        nodes = sum(each.nodes for each in rest)
        text = f"{counted(len(rest), 'other check')} turned away {counted(nodes, 'node')}."
        yield Finding("more_turned_away", text, position, {"checks": len(rest), "nodes": nodes})


def _figures(state: State, job: JobState, group_name: str, rejection: Rejection) -> str:
    if rejection.check is Check.QUEUE_LIMIT:
        return queue_figures(state, job.spec.queue, rejection.detail)
    group = job.spec.group(group_name)
    if group is None or rejection.check not in _SIZES:
        return ""
    demand, (field, unit) = demand_of(group), _SIZES[rejection.check]
    if rejection.check is Check.CPU and demand.cores:
        return f"; each needs {demand.cpu} and {counted(demand.cores, 'core')}"
    return f"; each needs {getattr(demand, field)}{unit}"


def queue_figures(state: State, queue: str, resource: str) -> str:
    field = resource if resource in ("cpu", "devices") else f"{resource}_mb"
    if (limit := getattr(state.config.queues.get(queue), f"max_{field}", None)) is None:
        return ""
    used = getattr(state.queue_use.get(queue, NOTHING), field)
    shown = f"{used / WHOLE_DEVICE:g}" if resource == "devices" else used
    return f"; the queue {queue} holds {shown} of {limit}"


def _without_preemption(state: State, job: JobState) -> Iterator[Finding]:
    """Worth saying only if there is work that it outranks."""
    checks = {each.check for shortfall in job.shortfalls for each in shortfall.rejections}
    if checks.isdisjoint(_ROOM) or may_preempt(state, job.spec):
        return
    if any(each.active and each.spec.priority < job.spec.priority for each in state.jobs.values()):
        text = f"Work of lower priority is running, but {job.spec.type} jobs may not preempt."
        yield Finding("preemption_off", text)


def _evaluation(state: State, job: JobState, evaluation: Evaluation) -> Iterator[Finding]:
    facts = {"evaluation": evaluation.id, "since": spelt_out(evaluation.blocked_since)}
    if state.config.paused:
        yield Finding("paused", "Scheduling is paused in the settings, so no evaluation runs.")
    if evaluation.status is EvaluationStatus.PENDING:
        text = f"Evaluation {evaluation.id} waits for its turn, as {TRIGGERS[evaluation.trigger]}."
        yield Finding("evaluation_pending", text, evaluation.requested_position, facts)
    elif evaluation.blocked_since is not None:
        text = f"It has been blocked since {moment(evaluation.blocked_since)}, and wakes by itself"
        if job.spec.gang and evaluation.wait_until is not None:
            text += f"; from {moment(evaluation.wait_until)}, room may be held for the gang"
        yield Finding("blocked", f"{text}.", evaluation.changed_position, facts)
