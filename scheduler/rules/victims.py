"""Which allocations to evict from one node so that another fits."""

from collections.abc import Hashable, Mapping, Sequence
from math import inf, sqrt

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job, traits
from rota.projections.model.node_state import NodeState, NodeUse
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import Resources, claimed, total
from rota.projections.model.state import State
from rota.scheduler.rules.fit import Demand, fit, without
from rota.scheduler.rules.holds import gives_way_to

PRIORITY_GAP = 10
_CROWDING_PENALTY = 50

# Allocations that can only go together: one on its own, or a gang's members on the node.
_Unit = list[Allocation]


def may_preempt(state: State, job: Job) -> bool:
    return bool(getattr(state.config.preemption, job.type))


def may_evict(state: State, job: Job, victim: Allocation) -> bool:
    other = state.jobs[victim.job].spec
    return (
        other.preemptible
        and other.priority + PRIORITY_GAP <= job.priority
        and victim.status is not AllocationStatus.UNKNOWN
    )


def yields_to(state: State, job: JobState, victim: Allocation) -> bool:
    """Whether it gives way whatever the queues' shares are: by priority, or as backfill."""
    outranked = may_preempt(state, job.spec) and may_evict(state, job.spec, victim)
    return outranked or gives_way_to(state, job, victim)


def removable(state: State, job: Job, holders: Sequence[Allocation]) -> list[Allocation]:
    """The holders whose room a preempting job can have: those it may evict, or that are leaving."""
    return [each for each in holders if not each.is_active or may_evict(state, job, each)]


def yields_at(state: State, holders: Sequence[Allocation]) -> float:
    """The lowest priority for which one of them is `removable`."""
    lowest = inf
    for each in holders:
        if not each.is_active:
            return -inf
        job = state.jobs[each.job].spec
        if job.preemptible and each.status is not AllocationStatus.UNKNOWN:
            lowest = min(lowest, job.priority + PRIORITY_GAP)
    return lowest


def choose_victims(
    state: State,
    node: NodeState,
    use: NodeUse,
    demand: Demand,
    candidates: Sequence[Allocation],
    evicted: Mapping[tuple[str, str], int],
) -> list[Allocation] | None:
    """Those of the lowest priorities and closest sizes, of which none could be spared.

    `evicted` counts what the plan already takes from each job and group.
    """
    shortage = fit(node, use, demand)
    if isinstance(shortage, Misfit) and shortage.check is Check.DYNAMIC_PORTS:
        return None
    if isinstance(fit(node, without(use, candidates), demand), Misfit):
        return None
    units, picked, need = _units(state, candidates), [], demand.size
    while isinstance(fit(node, use, demand), Misfit):
        unit = min(units, key=lambda each: _reluctance(state, each, demand, need, evicted))
        units.remove(unit)
        picked.append(unit)
        use, need = without(use, unit), need.minus(_held(unit))
    victims: list[Allocation] = []
    for unit in reversed(picked):
        spared = use
        for each in unit:
            spared = spared.plus(each.id, each.claim)
        if isinstance(fit(node, spared, demand), Misfit):
            victims += unit
        else:
            use = spared
    return sorted(victims, key=lambda each: each.position)


def standing(state: State, holder: Allocation) -> Hashable:
    """All that makes one that is in no gang more or less of a victim, but for its age and ports."""
    job = state.jobs[holder.job].spec
    group = job.group(holder.group) if traits(job).migrates else None
    rank = job.priority, job.preemptible, group and group.migrate.max_parallel
    return claimed(holder.claim), holder.is_active, holder.status is AllocationStatus.UNKNOWN, rank


def net_priority(state: State, victims: Sequence[Allocation]) -> float:
    """What evicting them costs: mostly the highest priority, and then how many go."""
    priorities = []
    for unit in _units(state, victims):
        if unit[0].is_active:
            job = state.jobs[unit[0].job]
            priorities += [job.spec.priority] * (job.active if job.spec.gang else 1)
    return max(priorities) + sum(priorities) / max(priorities) if priorities else 0.0


def _units(state: State, allocations: Sequence[Allocation]) -> list[_Unit]:
    units: dict[tuple[str, str], _Unit] = {}
    for each in allocations:
        together = each.is_active and state.jobs[each.job].spec.gang is not None
        units.setdefault((each.job, "" if together else each.id), []).append(each)
    return list(units.values())


def _held(unit: _Unit) -> Resources:
    return claimed(unit[0].claim) if len(unit) == 1 else total(claimed(e.claim) for e in unit)


def _reluctance(
    state: State,
    unit: _Unit,
    demand: Demand,
    need: Resources,
    evicted: Mapping[tuple[str, str], int],
) -> tuple[bool, bool, int, float, int]:
    """Lowest goes first: what leaves anyway, a wanted port's holder, then by priority and size."""
    first = unit[0]
    job = state.jobs[first.job]
    wanted = {port.static for port in demand.ports}
    in_the_way = any(binding.port in wanted for each in unit for binding in each.claim.ports)
    distance = _distance(need, _held(unit))
    if job.spec.gang:
        distance += job.active - len(unit)  # its members on other nodes go too
    elif traits(job.spec).migrates and (group := job.spec.group(first.group)):
        beyond = evicted.get((first.job, first.group), 0) + 1 - group.migrate.max_parallel
        distance += _CROWDING_PENALTY * max(beyond, 0)
    return first.is_active, not in_the_way, job.spec.priority, round(distance, 9), -first.position


def _distance(need: Resources, held: Resources) -> float:
    pairs = zip(need.amounts(), held.amounts(), strict=True)
    return sqrt(sum(((wanted - has) / wanted) ** 2 for wanted, has in pairs if wanted > 0))
