"""Why work that lacks room does not take it from other work."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from rota.explain.results import Finding
from rota.explain.trials import trial_plan
from rota.explain.words import listed
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Job
from rota.projections.model.node_state import UNUSED
from rota.projections.model.plans import Plan
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.state import State
from rota.scheduler.rules.demand import demand_of
from rota.scheduler.rules.feasibility import requirements_of, unsuitable
from rota.scheduler.rules.fit import fit, without
from rota.scheduler.rules.victims import PRIORITY_GAP, may_evict, may_preempt, removable

_ROOM = {Check.CPU, Check.MEMORY, Check.DISK, Check.PORT, Check.DEVICES}
_MOST_NODES = 20  # enough for examples of what is in the way


async def findings(state: State, job: JobState, plan: Plan) -> list[Finding]:
    """`plan` is what the scheduler makes of the job on this state."""
    short = {e.group for e in plan.unplaced if any(r.check in _ROOM for r in e.rejections)}
    if not short:
        return []
    if may_preempt(state, job.spec):
        groups = [group for group in job.spec.groups if group.name in short]
        return list(_no_victims(state, job.spec, groups))
    allowed = replace(state.config.preemption, **{job.spec.type.value: True})
    trial = await trial_plan(replace(state, config=replace(state.config, preemption=allowed)), job)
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
