"""Why work went to its node, and not to another.

The first is told from the scores that its plan recorded, and the second by running the scheduler's
own checks on the other node again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from rota.explain.lookup.records import position_of, submission_of
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why.allocations import title
from rota.explain.why.gates import gate_of
from rota.explain.why.waiting import SHORT_RESOURCE, queue_figures
from rota.explain.wording.codes import misfit_clause, reason_clause, rejection_clause, score_clause
from rota.explain.wording.words import amount, listed
from rota.projections import events as ev
from rota.projections.model.allocations import NO_ATTEMPTS, Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, runs_on_every_node, with_memory_scaled
from rota.projections.model.plans import NodeScore, Placement
from rota.projections.model.reasons import Check, Misfit, Reason
from rota.projections.model.resources import node_limit
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record
from rota.scheduler.builtin.columns.use import ColumnCache
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.placer import Placer, may_take_room
from rota.scheduler.builtin.reconcile.changes import Want
from rota.scheduler.builtin.scheduler import NAME as BUILTIN
from rota.scheduler.rules.feasibility import label_target
from rota.scheduler.rules.fit import demand_of, fit
from rota.scheduler.rules.operators import resolve


@dataclass(frozen=True, slots=True)
class _Refused:
    misfit: Misfit
    figures: str = ""


async def plan_of(log: LogReader, placed: Record) -> tuple[int, ev.PlanProposed] | None:
    """The plan that a placement came from, and its position."""
    for cause in placed.causes:
        if isinstance(event := (await log.record(cause)).event, ev.PlanProposed):
            return cause, event
    return None


def planned(
    proposed: ev.PlanProposed, allocation: Allocation | ev.AllocationPlaced
) -> Placement | None:
    place = (allocation.group, allocation.index, allocation.node)
    return next((p for p in proposed.plan.placements if (p.group, p.index, p.node) == place), None)


def _is_builtin(scheduler: str) -> bool:
    """With or without a user's filters and scores."""
    return scheduler.partition("+")[0] == BUILTIN


async def why_this_node(log: LogReader, job: JobState, allocation: Allocation) -> list[Finding]:
    placed = await log.record(allocation.position)
    if (found := await plan_of(log, placed)) is None:
        return []
    position, proposed = found
    placement = planned(proposed, allocation)
    scores = placement.scores if placement else ()
    own = next((each for each in scores if each.node == allocation.node), None)
    second = next((each for each in scores if each is not own), None)
    evicts = placement.evicts if placement else ()
    text = f"{allocation.id} went to {allocation.node}"
    if evicts:
        text += f" (in the room of {listed(evicts)})"
    if runs_on_every_node(job.spec):
        text += f", as a {job.spec.type} job runs on every node that suits it"
    elif own is None:
        text += f"; the scheduler {proposed.scheduler} recorded no score for it"
    else:
        text += f", which scored {score_clause(own)}"
        if second is not None:
            text += f"; {_runner_up(own, second)}"
        elif _is_builtin(proposed.scheduler):
            text += f"; {await _unrivalled(log, allocation)}"
    facts = {
        "allocation": allocation.id,
        "node": allocation.node,
        "second": second.node if second else None,
        "scores": spelt_out(scores),
        "evicts": list(evicts),
        "scheduler": proposed.scheduler,
    }
    return [Finding("chosen", f"{text}.", position, facts)]


def _runner_up(own: NodeScore, second: NodeScore) -> str:
    if second.score > own.score:
        return f"{second.node} scored {score_clause(second)}, but was left as a last resort"
    tie = ", losing the tie" if second.score == own.score else ""
    return f"{second.node} came second with {score_clause(second)}{tie}"


async def _unrivalled(log: LogReader, allocation: Allocation) -> str:
    then = await submission_of(log, allocation.job, allocation.position)
    group = then and then.spec.group(allocation.group)
    if group and group.sticky and allocation.replaces:
        previous = (await log.record(position_of(allocation.replaces))).event
        if getattr(previous, "node", None) == allocation.node:
            return "its group is sticky, so its predecessor's node was tried first"
    return "no other node could take it"


async def not_on_when_placed(log: LogReader, allocation: Allocation, node: str) -> Finding:
    """On the state that its plan saw, with the parts of that plan that came before it."""
    what, facts = title(allocation), {"allocation": allocation.id, "node": node}
    if allocation.node == node:
        return Finding("on_node", f"{what} was placed on {node}.", allocation.position, facts)
    record = await log.record(allocation.position)
    found, placed = await plan_of(log, record), record.event
    if found is None or not isinstance(placed, ev.AllocationPlaced):
        return Finding("no_plan", f"No plan is on record for {what}.", allocation.position, facts)
    position, proposed = found
    state = await log.state_at(proposed.plan.position)
    draft = _draft(state, state.job(allocation.job), proposed.decided_at)
    async for earlier in log.records(after=position, until=allocation.position - 1):
        _replay(draft, earlier.event)
    previous = state.allocations_by_id.get(placed.replaces or "")
    want = Want(placed.group, placed.index, placed.version, previous, placed.canary, node)
    want = replace(want, memory_factor=placed.tracker.memory_factor)
    outcome = _try(draft, want, node, [allocation.node])
    if isinstance(outcome, _Refused):
        return _refusal(state, f"{node} could not take {what}", outcome, facts)
    recorded = planned(proposed, allocation)
    scores = {each.node: each for each in recorded.scores} if recorded else {}
    if proposed.scheduler == BUILTIN and outcome.scores:
        scores.setdefault(node, outcome.scores[0])
    rival, own = scores.get(node), scores.get(allocation.node)
    code, clause = _defeat(proposed.scheduler, outcome, allocation, rival, own)
    if _is_builtin(proposed.scheduler) and (
        preference := _preference(state, proposed.evaluation, allocation, node)
    ):
        code, clause = "passed_over", preference
    details = {**facts, "score": spelt_out(rival), "chosen": spelt_out(own)}
    return Finding(code, f"{node} could take {what}, but {clause}.", position, details)


async def not_on_now(
    state: State, job: JobState, group: str, node: str, previous: Allocation | None
) -> Finding:
    """Whether one more of the group would be accepted there, on this state."""
    facts = {"group": group, "node": node}
    running = [each.node for each in state.allocations(job.id) if each.is_active]
    grown = (previous.tracker if previous else NO_ATTEMPTS).memory_factor
    want = Want(group, 0, job.version, previous, node=node, memory_factor=grown)
    outcome = _try(_draft(state, job, state.time), want, node, running[:1])
    if isinstance(outcome, _Refused):
        return _refusal(state, f"{node} cannot take {job.id}.{group}", outcome, facts)
    text = f"{node} passes Rota's checks for one of {job.id}.{group}"
    if outcome.evicts:
        text += f", by preempting {listed(outcome.evicts)}"
    limited = (e for e in job.shortfalls if e.is_at_max_running and e.group == group)
    if (gate := await gate_of(state, job)) is not None:
        text += f", but the job {gate.clause}"
    elif job.given_up is not None:
        text += f", but the job was given up, as {reason_clause(job.given_up.reason)}"
    elif (turn := next(limited, None)) is not None:
        text += f", but {rejection_clause(turn.rejections[0])}"
    elif job.spec.gang is not None:
        text += ", but a gang is placed whole or not at all"
    return Finding("fits", f"{text}.", state.position, {**facts, "evicts": list(outcome.evicts)})


def _draft(state: State, job: JobState, now: datetime) -> DraftCluster:
    allocations = state.allocations(job.id)
    draft = DraftCluster(state, job, allocations, ColumnCache().load(state), now)
    if job.spec.gang is not None:  # it may use the room of its own last run
        for each in allocations:
            if not each.is_active:
                draft.vacate(each)
    return draft


def _replay(draft: DraftCluster, event: ev.Event) -> None:
    if isinstance(event, ev.AllocationPlaced):
        if event.node in draft.state.nodes:
            draft.place(event.node, event.group, event.claim)
    elif isinstance(event, ev.AllocationStopped | ev.AllocationPreempted) and (
        leaving := draft.state.allocations_by_id.get(event.allocation)
    ):
        (draft.evict if isinstance(event, ev.AllocationPreempted) else draft.vacate)(leaving)


def _try(
    draft: DraftCluster, want: Want, node: str, fellows: Sequence[str]
) -> Placement | _Refused:
    """`fellows` are nodes of the job's other members, with which a gang's node must agree."""
    state, spec = draft.state, draft.job.spec_of(want.version)
    if node not in state.nodes:
        return _Refused(Misfit(Check.UNKNOWN_NODE), " at that point in the log")
    if (group := spec.group(want.group)) is None:
        return _Refused(Misfit(Check.UNKNOWN_GROUP))
    group = with_memory_scaled(group, want.memory_factor)
    if spec.gang and (label := spec.gang.uniform_label) is not None:
        known = [state.nodes[each].spec for each in (node, *fellows) if each in state.nodes]
        values = {resolve(label_target(label), each) for each in known}
        if len(values) > 1 or None in values:
            return _Refused(Misfit(Check.UNIFORM_LABEL, label))
    placed = Placer(draft, Extensions(), preempt=may_take_room(draft)).place([want])
    if placed.placements:
        return placed.placements[0]
    # The shortfall names the check. The fit check also knows who is in the way.
    short = fit(state.nodes[node], draft.use(node), demand_of(group))
    misfit = next(Misfit(each.check, each.detail) for each in placed.unplaced[0].rejections)
    if isinstance(short, Misfit) and short.check is misfit.check:
        misfit = short
    return _Refused(misfit, _figures(draft, group, node, misfit))


def _figures(draft: DraftCluster, group: Group, node: str, misfit: Misfit) -> str:
    if misfit.check is Check.QUEUE_LIMIT:
        return queue_figures(draft.state, draft.job.spec.queue, misfit.detail)
    if (short := SHORT_RESOURCE.get(misfit.check)) is None:
        return ""
    spec = draft.state.nodes[node].spec
    needed, free = demand_of(group).size_on(spec), node_limit(spec).minus(draft.use(node).held)
    return f"; it needs {amount(needed.of(short), short)}, with {max(0, free.of(short))} free"


def _refusal(state: State, opening: str, refused: _Refused, facts: dict[str, str]) -> Finding:
    holder = state.allocations_by_id.get(refused.misfit.holder or "")
    clause = misfit_clause(refused.misfit, {holder.id: holder.name} if holder else {})
    details = facts | spelt_out(refused.misfit)
    return Finding("refused", f"{opening}: {clause}{refused.figures}.", state.position, details)


def _preference(state: State, evaluation: str, allocation: Allocation, node: str) -> str | None:
    """What decided between the two nodes before any score was compared."""
    job = state.jobs[allocation.job]
    group = job.spec.group(allocation.group)
    previous = state.allocations_by_id.get(allocation.replaces or "")
    if runs_on_every_node(job.spec):
        return f"a {job.spec.type} job has one for each node, and this is {allocation.node}'s"
    if group and group.sticky and previous and previous.node == allocation.node:
        return f"its group is sticky, and its predecessor ran on {allocation.node}"
    if previous and previous.node == node and previous.reason == Reason.NODE_SHUTDOWN:
        return "was left for last, as it was shutting down"
    if evaluation in state.evaluations and node in state.evaluations[evaluation].avoid:
        return "was left for last, as an earlier plan had been refused there"
    return None


def _defeat(
    scheduler: str,
    trial: Placement,
    allocation: Allocation,
    rival: NodeScore | None,
    own: NodeScore | None,
) -> tuple[str, str]:
    chosen = allocation.node
    if trial.evicts and not allocation.waits_for:
        return "needs_preemption", f"only by preempting {listed(trial.evicts)}; {chosen} had room"
    if rival is None or own is None:
        return "not_chosen", f"the scheduler {scheduler} chose {chosen}, by rules of its own"
    if rival.score < own.score:
        return "outscored", f"scored {score_clause(rival)}; {chosen} scored {score_clause(own)}"
    if rival.score == own.score:
        return "tied", f"lost a tie with {chosen} at {score_clause(own)}"
    return "passed_over", f"{chosen} was preferred, with {own.score:.3f} to {rival.score:.3f}"
