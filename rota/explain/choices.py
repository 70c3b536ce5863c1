"""Why an allocation went to its node, from the scores that its plan recorded."""

from rota.explain.codes import score_clause
from rota.explain.lookup import position_of
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.words import listed
from rota.projections import events
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.plans import NodeScore, Placement
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record
from rota.scheduler.builtin.scheduler import NAME as BUILTIN


async def plan_of(log: LogReader, placed: Record) -> tuple[int, events.PlanProposed] | None:
    """The plan that a placement came from, and its position."""
    for cause in placed.causes:
        if isinstance(event := (await log.record(cause)).event, events.PlanProposed):
            return cause, event
    return None


def planned(proposed: events.PlanProposed, allocation: Allocation) -> Placement | None:
    place = (allocation.group, allocation.index, allocation.node)
    return next((p for p in proposed.plan.placements if (p.group, p.index, p.node) == place), None)


def is_builtin(scheduler: str) -> bool:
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
        elif is_builtin(proposed.scheduler):
            text += f"; {await _unrivalled(log, job, allocation)}"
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


async def _unrivalled(log: LogReader, job: JobState, allocation: Allocation) -> str:
    group = job.spec.group(allocation.group)
    if group and group.sticky and allocation.replaces:
        previous = (await log.record(position_of(allocation.replaces))).event
        if getattr(previous, "node", None) == allocation.node:
            return "its group is sticky, so its predecessor's node was tried first"
    return "no other node could take it"
