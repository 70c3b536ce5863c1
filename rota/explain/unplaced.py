"""Why work finds no node, by running the scheduler's checks on the state asked about.

What an evaluation recorded goes stale, since one that is still hopeless is not run again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from rota.explain import preempting
from rota.explain.codes import rejection_clause, shortfall_clause
from rota.explain.lookup import last_position, latest
from rota.explain.results import Finding
from rota.explain.trials import trial_plan
from rota.explain.views import spelt_out
from rota.explain.words import counted
from rota.projections import events as ev
from rota.projections.model.evaluations import Rejection, Shortfall
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import (
    WHOLE_DEVICE,
    Group,
    JobType,
    is_template,
    runs_on_every_node,
)
from rota.projections.model.plans import Plan
from rota.projections.model.reasons import Check
from rota.projections.model.resources import NOTHING
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.scheduler.builtin.scheduler import NAME as BUILTIN
from rota.scheduler.rules.demand import demand_of
from rota.scheduler.rules.feasibility import requirements_of, unavailable, unsuitable

_MOST_GROUPS, _MOST_CHECKS = 3, 5
_SIZES = {
    Check.CPU: ("cpu", ""),
    Check.MEMORY: ("memory_mb", " MB"),
    Check.DISK: ("disk_mb", " MB"),
}


async def findings(log: LogReader, state: State, job: JobState) -> list[Finding]:
    if job.stopped:
        return []
    found = await _shortfalls(log, state, job) if job.shortfalls else []
    if runs_on_every_node(job.spec) and not is_template(job.spec):
        # A job that is over is not tried on the nodes that came later.
        then = await log.state_at(job.finished_position) if job.outcome else state
        for group in _nowhere(state, job)[:_MOST_GROUPS]:
            found += _no_suitable_node(then, job, group)
    return found


async def _shortfalls(log: LogReader, state: State, job: JobState) -> list[Finding]:
    plan = await trial_plan(state, job)
    position = await last_position(log, state.position, [ev.EvaluationBlocked], job=job.id)
    found: list[Finding] = []
    for shortfall in plan.unplaced[:_MOST_GROUPS]:
        found += _unplaced(state, job, shortfall, position if shortfall in job.shortfalls else None)
    if (more := len(plan.unplaced) - _MOST_GROUPS) > 0:
        text = f"Work of {counted(more, 'more group')} finds no node."
        found.append(Finding("more_unplaced", text, facts={"groups": more}))
    if plan.placements:
        found.append(await _would_place(log, state, job, plan))
    for outdated in [each for each in job.shortfalls if each not in plan.unplaced][:_MOST_GROUPS]:
        text = f"When it was last evaluated, there was {shortfall_clause(outdated)}."
        found.append(Finding("last_evaluated", text, position, spelt_out(outdated)))
    return found + await preempting.findings(state, job, plan)


async def _would_place(log: LogReader, state: State, job: JobState, plan: Plan) -> Finding:
    count = len(plan.placements)
    text = f"Rota's checks now find a node for {count:,}{' or more' if plan.more else ''}"
    for record in await latest(log, state.position, [ev.PlanProposed], job=job.id):
        if isinstance(event := record.event, ev.PlanProposed) and event.scheduler != BUILTIN:
            text += f", but the scheduler {event.scheduler} has rules of its own"
    return Finding("would_place", f"{text}.", facts={"count": count})


def _unplaced(
    state: State, job: JobState, shortfall: Shortfall, position: int | None
) -> Iterator[Finding]:
    text = f"There is no node for {shortfall.count:,} of group {shortfall.group}{_if_empty(state)}."
    yield Finding("unplaced", text, position, spelt_out(shortfall))
    yield from _turned_away(state, job, shortfall.group, shortfall.rejections, position)


def _nowhere(state: State, job: JobState) -> list[Group]:
    """The groups of a system job that run nowhere, or of a sysbatch job that never ran."""
    runs_once = job.spec.type is JobType.SYSBATCH
    placed = {each.group for each in state.allocations(job.id) if runs_once or each.is_active}
    return [group for group in job.spec.groups if group.count and group.name not in placed]


def _no_suitable_node(state: State, job: JobState, group: Group) -> Iterator[Finding]:
    """Such a job wants one on each node that suits it, so with none it records no shortfall."""
    needs, counts = requirements_of(job.spec, group), Counter[tuple[Check, str]]()
    for node in state.nodes.values():
        if (misfit := unavailable(node) or unsuitable(needs, node.spec)) is None:
            return
        counts[misfit.check, misfit.detail] += 1
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    rejections = [Rejection(check, nodes, detail) for (check, detail), nodes in ranked]
    position = job.finished_position if job.outcome else None
    text = f"No node {'suited' if position else 'suits'} group {group.name}{_if_empty(state)}."
    yield Finding("no_suitable_node", text, position, {"group": group.name})
    yield from _turned_away(state, job, group.name, rejections, position)


def _if_empty(state: State) -> str:
    return "" if state.nodes else ": the cluster has no nodes"


def _turned_away(
    state: State, job: JobState, group: str, rejections: Sequence[Rejection], position: int | None
) -> Iterator[Finding]:
    for rejection in rejections[:_MOST_CHECKS]:
        clause = rejection_clause(rejection) + _figures(state, job, group, rejection)
        facts = {"group": group, **spelt_out(rejection)}
        yield Finding("turned_away", f"Turned away: {clause}.", position, facts)
    if rest := rejections[_MOST_CHECKS:]:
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
