"""Why a job waits: for a node, for its turn, or for an evaluation to be tried again.

What an evaluation recorded goes stale, since one that is still hopeless is not run again. So the
scheduler's checks are run on the state asked about.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from itertools import islice

from msgspec.structs import replace

from rota.explain.lookup.records import last_change, last_position, latest
from rota.explain.narrator import signed
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import sharing
from rota.explain.wording.codes import TRIGGERS, grown_clause, rejection_clause, shortfall_clause
from rota.explain.wording.words import amount, counted, listed, moment
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.evaluations import Evaluation, EvaluationStatus, Rejection, Shortfall
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import (
    Group,
    Job,
    is_template,
    runs_on_every_node,
    traits,
    with_memory_scaled,
)
from rota.projections.model.node_state import UNUSED
from rota.projections.model.plans import Plan
from rota.projections.model.reasons import Check, Misfit, Trigger
from rota.projections.model.resources import CPU, DIMENSIONS, NOTHING, POOLED, queue_limit
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.scheduler.builtin.scheduler import NAME as BUILTIN
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.commands.timers import Kind, deadline
from rota.scheduler.contract import PlanRequest
from rota.scheduler.rules.feasibility import requirements_of, unavailable, unsuitable
from rota.scheduler.rules.fit import demand_of, fit, without
from rota.scheduler.rules.queues import lacks_key
from rota.scheduler.rules.victims import PRIORITY_GAP, may_evict, may_preempt, removable

SHORT_RESOURCE = {each.misfit.check: each for each in POOLED}
_ROOM = {*SHORT_RESOURCE, Check.PORT, Check.DEVICES}
RESUME = "rota config STORE paused=false"
_MOST_NODES = 20  # enough for examples of what is in the way
_MOST_GROUPS, _MOST_CHECKS = 3, 5


class Wait(StrEnum):
    """What a job waits for. Those that are likeliest to need somebody come first."""

    BLOCKED = "blocked"  # for a node
    NOWHERE = "nowhere"  # a job for every node suits none
    KEY = "key"
    BACKOFF = "backoff"
    TIME = "time"
    DUE = "due"  # for the scheduler
    VICTIM = "victim"  # for the end of the work whose room it was given
    TURN = "turn"  # for its own runs to end, under `max_running`
    DEPENDENCY = "dependency"


def wait_of(state: State, job: JobState) -> Wait | None:
    if job.is_gated:
        return Wait.DEPENDENCY if job.unmet else Wait.TIME
    if (evaluation := state.evaluations.get(job.evaluation or "")) is None:
        return Wait.BACKOFF if job.follow_ups else _wait_unplanned(state, job)
    if lacks_key(state, job):
        return Wait.KEY
    if evaluation.status is not EvaluationStatus.BLOCKED:
        return Wait.DUE
    return Wait.TURN if job.shortfalls and not roomless(job.shortfalls) else Wait.BLOCKED


def _wait_unplanned(state: State, job: JobState) -> Wait | None:
    """No evaluation stands for these."""
    if job.active and any(
        e.waits_for and _awaits_room(state, e) for e in state.open_allocations(job.id)
    ):
        return Wait.VICTIM
    if job.outcome or job.stopped or state.recording or not _is_for_nodes(job):
        return None
    return (
        Wait.NOWHERE
        if any(_unsuited(state, job, e) is not None for e in _nowhere(state, job))
        else None
    )


def _awaits_room(state: State, allocation: Allocation) -> bool:
    return allocation.is_active and not state.may_start(allocation)


def _is_for_nodes(job: JobState) -> bool:
    return runs_on_every_node(job.spec) and not is_template(job.spec)


def roomless(shortfalls: Sequence[Shortfall]) -> list[Shortfall]:
    return [each for each in shortfalls if not each.is_at_max_running]


def next_follow_up(state: State, job: JobState) -> datetime | None:
    times = (state.evaluations[id].wait_until for id in job.follow_ups)
    return min(filter(None, times), default=None)


async def first_shortfall(state: State, job: JobState) -> Shortfall | None:
    return next(iter(roomless((await _trial_plan(state, job)).unplaced)), None)


async def findings(log: LogReader, state: State, job: JobState) -> list[Finding]:
    """A job that is not planned at all is for `gates` to explain."""
    if (wait := wait_of(state, job)) in (Wait.DEPENDENCY, Wait.TIME, Wait.KEY):
        return []
    found = await _without_node(log, state, job)
    if (evaluation := state.evaluations.get(job.evaluation or "")) is not None:
        if state.config.paused:
            pause = await last_change(log, state, lambda config: config.paused)
            text = f"Scheduling is paused in the settings, so no evaluation runs until `{RESUME}`."
            found.append(Finding("paused", signed(text, pause), pause.position))
        found += () if wait is Wait.TURN else _evaluation(state, job, evaluation)
    for id in job.follow_ups:
        follow_up = state.evaluations[id]
        if follow_up.trigger is Trigger.FAILED_FOLLOW_UP and follow_up.wait_until:
            text = f"Its last evaluation failed; the next try is at {moment(follow_up.wait_until)}."
            found.append(Finding("evaluation_failed", text, follow_up.requested_position))
    if job.id in state.holds:
        position = await last_position(log, state.position, [ev.RoomHeld], job=job.id)
        found.append(sharing.of_hold(state, job, position))
    elif job.awaits_hold:
        found.append(sharing.awaiting_hold(job))
    return found


def _evaluation(state: State, job: JobState, evaluation: Evaluation) -> Iterator[Finding]:
    facts = {"evaluation": evaluation.id, "since": spelt_out(evaluation.blocked_since)}
    if evaluation.status is EvaluationStatus.PENDING:
        # Its trigger is that of its creation, which is not what woke a blocked one.
        cause = "it was woken" if evaluation.blocked_since else TRIGGERS[evaluation.trigger]
        text = f"Evaluation {evaluation.id} waits for its turn, as {cause}."
        yield Finding("evaluation_pending", text, evaluation.requested_position, facts)
    elif evaluation.blocked_since is not None:
        text = f"It has been blocked since {moment(evaluation.blocked_since)}, and wakes by itself"
        if (then := deadline(state, Kind.EVALUATION, evaluation.id)) is not None:
            whom = "the gang" if job.spec.gang else "it"
            text += f"; from {moment(then)}, room may be held for {whom}"
        yield Finding("blocked", f"{text}.", evaluation.changed_position, facts)


async def _without_node(log: LogReader, state: State, job: JobState) -> list[Finding]:
    if job.stopped:
        return []
    found = await _shortfalls(log, state, job) if job.shortfalls else []
    if _is_for_nodes(job):
        # A job that is over is not tried on the nodes that came later.
        then = await log.state_at(job.finished_position) if job.outcome else state
        for group in _nowhere(state, job)[:_MOST_GROUPS]:
            found += _no_suitable_node(then, job, group)
    return found


async def _shortfalls(log: LogReader, state: State, job: JobState) -> list[Finding]:
    plan = await _trial_plan(state, job)
    position = await last_position(log, state.position, [ev.EvaluationBlocked], job=job.id)
    found: list[Finding] = []
    for shortfall in plan.unplaced[:_MOST_GROUPS]:
        found += _unplaced(state, job, shortfall, position if shortfall in job.shortfalls else None)
    if (more := len(plan.unplaced) - _MOST_GROUPS) > 0:
        text = f"Work of {counted(more, 'more group')} finds no node."
        found.append(Finding("more_unplaced", text, facts={"groups": more}))
    if plan.placements:
        found.append(await _would_place(log, state, job, plan))
    for outdated in [e for e in roomless(job.shortfalls) if e not in plan.unplaced][:_MOST_GROUPS]:
        text = f"When it was last evaluated, there was {shortfall_clause(outdated)}."
        found.append(Finding("last_evaluated", text, position, spelt_out(outdated)))
    if any(each.check in _ROOM for shortfall in plan.unplaced for each in shortfall.rejections):
        found += sharing.of_share(state, job)
    return found + await _not_preempting(state, job, plan)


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
    which = f"{shortfall.count:,} of group {shortfall.group}"
    if shortfall.is_at_max_running:
        text = f"There is no turn yet for {which}: {rejection_clause(shortfall.rejections[0])}."
        facts = {**spelt_out(shortfall), "limit": int(shortfall.rejections[0].detail)}
        yield Finding("max_running", text, position, facts)
        return
    factor = shortfall.memory_factor
    text = f"There is no node for {which}{grown_clause(factor)}{if_empty(state)}."
    yield Finding("unplaced", text, position, spelt_out(shortfall))
    spec = job.spec if shortfall.version is None else job.spec_of(shortfall.version)
    spec = replace(spec, groups=[with_memory_scaled(each, factor) for each in spec.groups])
    yield from _turned_away(state, spec, shortfall.group, shortfall.rejections, position)


def _nowhere(state: State, job: JobState) -> list[Group]:
    """The groups of a system job that run nowhere, or of a sysbatch job that never ran."""
    runs_once = traits(job.spec).runs_once
    placed = {each.group for each in state.allocations(job.id) if runs_once or each.is_active}
    return [group for group in job.spec.groups if group.count and group.name not in placed]


def _unsuited(state: State, job: JobState, group: Group) -> list[Rejection] | None:
    """Why each node is turned away, or None if one is not."""
    needs, counts = requirements_of(job.spec, group), Counter[tuple[Check, str]]()
    for node in state.nodes.values():
        if (misfit := unavailable(node) or unsuitable(needs, node.spec)) is None:
            return None
        counts[misfit.check, misfit.detail] += 1
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [Rejection(check, nodes, detail) for (check, detail), nodes in ranked]


def _no_suitable_node(state: State, job: JobState, group: Group) -> Iterator[Finding]:
    """Such a job wants one on each node that suits it, so with none it records no shortfall."""
    if (rejections := _unsuited(state, job, group)) is None:
        return
    position = job.finished_position if job.outcome else None
    text = f"No node {'suited' if position else 'suits'} group {group.name}{if_empty(state)}."
    yield Finding("no_suitable_node", text, position, {"group": group.name})
    yield from _turned_away(state, job.spec, group.name, rejections, position)


def if_empty(state: State) -> str:
    return "" if state.nodes else ": the cluster has no nodes"


def _turned_away(
    state: State, job: Job, group: str, rejections: Sequence[Rejection], position: int | None
) -> Iterator[Finding]:
    for rejection in rejections[:_MOST_CHECKS]:
        clause = rejection_clause(rejection) + _figures(state, job, group, rejection)
        facts = {"group": group, **spelt_out(rejection)}
        yield Finding("turned_away", f"Turned away: {clause}.", position, facts)
    if rest := rejections[_MOST_CHECKS:]:
        nodes = sum(each.nodes for each in rest)
        text = f"{counted(len(rest), 'other check')} turned away {counted(nodes, 'node')}."
        yield Finding("more_turned_away", text, position, {"checks": len(rest), "nodes": nodes})


def _figures(state: State, job: Job, group_name: str, rejection: Rejection) -> str:
    if rejection.check is Check.QUEUE_LIMIT:
        return queue_figures(state, job.queue, rejection.detail)
    group = job.group(group_name)
    if group is None or (short := SHORT_RESOURCE.get(rejection.check)) is None:
        return ""
    demand = demand_of(group)
    cores = f" and {counted(demand.cores, 'core')}" if short is CPU and demand.cores else ""
    return f"; each needs {amount(demand.size.of(short), short)}{cores}"


def queue_figures(state: State, queue: str, resource: str) -> str:
    """`resource` is the one whose limit the queue would pass."""
    passed = next(each for each in DIMENSIONS if each.word == resource)
    used = state.queue_use.get(queue, NOTHING).of(passed)
    limit = queue_limit(state.config.queues[queue]).of(passed)
    of = ", more than its limit of" if used > limit else " of"
    return f"; the queue {queue} holds {used / passed.scale:.15g}{of} {limit // passed.scale}"


async def _not_preempting(state: State, job: JobState, plan: Plan) -> list[Finding]:
    """Why it takes no room from other work. `plan` is the scheduler's for it on this state."""
    short = [e for e in plan.unplaced if any(r.check in _ROOM for r in e.rejections)]
    if not short:
        return []
    if may_preempt(state, job.spec):
        named = ((job.spec.group(each.group), each.memory_factor) for each in short)
        groups = [with_memory_scaled(group, factor) for group, factor in named if group]
        return list(_no_victims(state, job.spec, groups))
    allowed = replace(state.config.preemption, **{job.spec.type.value: True})
    trial = await _trial_plan(replace(state, config=replace(state.config, preemption=allowed)), job)
    victims = (state.allocation(id) for each in trial.placements for id in each.evicts)
    if not (jobs := sorted({each.job for each in victims if each.is_active})):
        return []
    text = f"Preempting {listed(jobs)} would make room, but {job.spec.type} jobs may not preempt."
    return [Finding("preemption_off", text, facts={"jobs": jobs})]


def _no_victims(state: State, job: Job, groups: list[Group]) -> Iterator[Finding]:
    nodes = (holders for group in groups for holders in _in_the_way(state, job, group))
    causes = {
        each.job: _protection(state, job, each)
        for holders in islice(nodes, _MOST_NODES)
        for each in holders
    }
    if causes:
        clauses = listed((f"{id} {causes[id]}" for id in sorted(causes)), most=3)
        text = f"It may preempt, but not the work in its way: {clauses}."
        facts = {"jobs": sorted(causes), "highest_victim_priority": job.priority - PRIORITY_GAP}
        yield Finding("no_victims", text, facts=facts)


def _in_the_way(state: State, job: Job, group: Group) -> Iterator[list[Allocation]]:
    """For each node that would have room but for work that may not be evicted, that work."""
    needs, demand = requirements_of(job, group), demand_of(group)
    for name in sorted(state.nodes.keys()):
        node, use = state.nodes[name], state.use(name)
        if not node.takes_work or unsuitable(needs, node.spec):
            continue
        if isinstance(fit(node, UNUSED, demand), Misfit):
            continue
        others = [each for each in state.holders(name) if each.job != job.id]
        as_allowed = fit(node, without(use, removable(state, job, others)), demand)
        if isinstance(as_allowed, Misfit) and not isinstance(
            fit(node, without(use, others), demand), Misfit
        ):
            yield [each for each in others if each.is_active and not may_evict(state, job, each)]


def _protection(state: State, job: Job, holder: Allocation) -> str:
    other = state.jobs[holder.job].spec
    if not other.preemptible:
        return "is not preemptible"
    if holder.status is AllocationStatus.UNKNOWN:
        return "is out of reach"
    return f"has priority {other.priority} (not {PRIORITY_GAP} below {job.priority})"


async def _trial_plan(state: State, job: JobState) -> Plan:
    """What Rota's own scheduler would make of the job. Nothing comes of it."""
    evaluation = Evaluation(
        id="trial",
        job=job.id,
        trigger=Trigger.REQUESTED,
        created_at=state.time,
        requested_position=state.position,
        changed_position=state.position,
    )
    request = PlanRequest(state=state, evaluation=evaluation, now=state.time)
    return await BuiltinScheduler().plan(request)
