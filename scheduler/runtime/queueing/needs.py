"""What a job waits for, and whether one node could give it that. A wrong yes only costs a plan."""

from collections.abc import Hashable, Iterator
from datetime import timedelta

from msgspec.structs import replace

from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.evaluations import Evaluation, Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Job, runs_on_every_node, with_memory_scaled
from rota.projections.model.node_state import NodeUse
from rota.projections.model.policies import Concurrency
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import NOTHING, Resources, node_limit, offered, total
from rota.projections.model.state import State
from rota.scheduler.builtin.reconcile.job import reconcile
from rota.scheduler.builtin.reconcile.lineup import Lineup
from rota.scheduler.rules.distinct import DistinctRule, Neighbours, distinct_rules
from rota.scheduler.rules.feasibility import Requirements, requirements_of, unsuitable
from rota.scheduler.rules.fit import Demand, demand_of, fit, without
from rota.scheduler.rules.holds import gives_way_to, longest_stay
from rota.scheduler.rules.victims import may_preempt, removable

# A node that one of these turned away is no better for having more room.
_REGARDLESS_OF_ROOM = frozenset(
    {
        Check.INELIGIBLE,
        Check.POOL,
        Check.DATACENTER,
        Check.CONSTRAINT,
        Check.DRIVER,
        Check.TAINT,
        Check.MISSING_DEVICE,
        Check.HOST_NETWORK,
        Check.OLD_AGENT,
        Check.DISTINCT_PROPERTY,
    }
)


class Lack(Value, frozen=True, kw_only=True):
    """The room that a blocked job found on no node.

    `job` is set where the job's own allocations matter, which gives it a line to itself. With
    `group` too, a node takes only one of those. `gang` tells gangs apart, and `whole` is what all
    of one needs at once. With `wants_other_nodes`, no node was short of room.
    """

    requirements: Requirements
    demand: Demand
    at_queue_limit: bool = False
    wants_other_nodes: bool = False
    job: str | None = None
    group: str | None = None
    spread_rules: tuple[DistinctRule, ...] = ()
    planned_at: int = 0  # only with `spread_rules`, whose verdicts hold for one plan
    gang: Hashable = None
    whole: Resources = NOTHING
    stay: timedelta | None = None  # how long it takes at most, if it can be backfill
    holder: str | None = None  # its job, if that has a hold, and so a line to itself
    lacks_hold: bool = False  # it has waited long enough, but a hold could not have helped it


class Need(Value, frozen=True):
    """Jobs with equal needs wait in one line. One with no `lack` is ready, but for its key."""

    priority: int
    queue: str
    queue_priority: int
    concurrency: Concurrency | None
    kind: str = ""
    lack: Lack | None = None


def needs_of(
    state: State, job: JobState, evaluation: Evaluation, *, is_builtin: bool
) -> Iterator[Need]:
    """Only the built-in scheduler's reasons are taken at their word."""
    spec = job.spec
    key = None if job.live else spec.concurrency
    if evaluation.is_ready:
        key = key if key and _has_work_left(state, job) else None
        yield Need(spec.priority, spec.queue, spec.queue_priority, key)
        return
    for shortfall in evaluation.unplaced:
        if lack := _lack(state, job, evaluation, shortfall, is_builtin):
            yield Need(spec.priority, spec.queue, spec.queue_priority, key, spec.type, lack)


def _has_work_left(state: State, job: JobState) -> bool:
    """A job that has none needs no key for the plan that ends it."""
    if job.id not in state.allocations_by_job and not runs_on_every_node(job.spec):
        return any(group.count for group in job.spec.groups)

    def open_nodes(group: Group) -> list[str]:
        needs, nodes = requirements_of(job.spec, group), state.nodes.values()
        return [each.name for each in nodes if each.takes_work and not unsuitable(needs, each.spec)]

    allocations = state.open_allocations(job.id)
    in_the_end = max([state.time, *(each.due_at for each in allocations if each.due_at)])
    return bool(reconcile(state, job, Lineup(allocations, {}), in_the_end, open_nodes).wants)


def _lack(
    state: State, job: JobState, evaluation: Evaluation, shortfall: Shortfall, is_builtin: bool
) -> Lack | None:
    spec = job.spec if shortfall.version is None else job.spec_of(shortfall.version)
    if (group := spec.group(shortfall.group)) is None or shortfall.is_at_max_running:
        return None
    demand = demand_of(with_memory_scaled(group, shortfall.memory_factor))
    if demand.ports:
        demand = replace(demand, ports=tuple([replace(each, label="") for each in demand.ports]))
    # With a detail, a node that is not ready has only yet to report on its work.
    checks = {e.check for e in shortfall.rejections if e.check is not Check.NOT_READY or e.detail}
    lack = Lack(
        requirements=requirements_of(spec, group),
        demand=demand,
        stay=longest_stay(job.spec, group),
        holder=job.id if job.hold else None,
        lacks_hold=job.overdue and not (job.awaits_hold or job.id in state.holds),
        at_queue_limit=Check.QUEUE_LIMIT in checks,
        wants_other_nodes=is_builtin
        and not spec.gang
        and bool(checks)
        and checks <= _REGARDLESS_OF_ROOM,
    )
    if not job.live:
        return _of_gang(state, lack, job, evaluation) if spec.gang and is_builtin else lack
    per_node, rules = runs_on_every_node(spec), distinct_rules(spec, group)
    replaces_live = job.live > job.active or job.version
    if not (spec.gang or per_node or rules or replaces_live):
        return lack
    one_a_node = per_node or any(rule.attribute is None for rule in rules)
    # What an update replaces makes way for its successor, so only a first version's are sure.
    spread = () if job.version or spec.gang else tuple([r for r in rules if r.attribute])
    return replace(
        lack,
        job=job.id,
        group=group.name if one_a_node else None,
        spread_rules=spread,
        planned_at=evaluation.changed_position if spread else 0,
    )


def _of_gang(state: State, lack: Lack, job: JobState, evaluation: Evaluation) -> Lack:
    spec, counts = job.spec, {each.group: each.count for each in evaluation.unplaced}
    members = [(group, demand_of(group), counts.get(group.name, 0)) for group in spec.groups]
    shapes = [(requirements_of(spec, g), *distinct_rules(spec, g), d, n) for g, d, n in members]
    return replace(
        lack,
        # One that has run may have grown, or have nodes to avoid.
        gang=(spec.gang, *shapes, job.id if job.id in state.allocations_by_job else None),
        whole=total(NOTHING.plus(demand.size, count) for _, demand, count in members),
    )


def reach_of(state: State, spec: Job) -> int:
    """Whatever a job could preempt, so could one with a greater reach."""
    return spec.priority if may_preempt(state, spec) else 0


def charge_of(lack: Lack, job: JobState) -> Resources:
    """The least that its queue must allow. A job with work may be giving up as much as it takes."""
    if lack.job is not None and job.active:
        return NOTHING
    return lack.whole if lack.gang is not None and lack.at_queue_limit else lack.demand.size


def use_beside(state: State, job: JobState, node: str, *, own: bool) -> NodeUse:
    """What stays on the node whatever the job does. With `own`, it may replace its own work."""
    use, preempts = state.use(node), may_preempt(state, job.spec)
    if not (own or preempts or job.hold):
        return use
    holders = state.holders(node)
    leaving = {e.id: e for e in holders if own and e.job == job.id and not _stays(job, e)}
    if preempts:
        leaving.update((each.id, each) for each in removable(state, job.spec, holders))
    if job.hold and (backfill := [each for each in holders if gives_way_to(state, job, each)]):
        leaving.update(
            (each.id, each) for each in holders if each in backfill or not each.is_active
        )
    return without(use, leaving.values())


def room_beside(state: State, node: str, use: NodeUse) -> Resources:
    spec = state.nodes[node].spec
    return replace(node_limit(spec), devices=offered(spec).devices).minus(use.held)


def has_room(state: State, lack: Lack, job: JobState, node: str) -> bool:
    if lack.group is not None:
        own = (each for each in state.holders(node) if each.job == job.id)
        if any(each.group == lack.group and _stays(job, each) for each in own):
            return False
    use = use_beside(state, job, node, own=lack.job is not None)
    return not isinstance(fit(state.nodes[node], use, lack.demand), Misfit)


def could_be_held(state: State, lack: Lack, node: str) -> bool:
    spec = state.nodes[node].spec
    return lack.demand.size_on(spec).fits(node_limit(spec)) and suits(state, lack, node)


def suits(state: State, lack: Lack, node: str) -> bool:
    """The answer holds until the node's spec changes."""
    if unsuitable(lack.requirements, state.nodes[node].spec):
        return False
    if not lack.spread_rules or lack.job is None:
        return True
    active = [each for each in state.open_allocations(lack.job) if each.is_active]
    if any(each.lost_at is not None or each.slot is not Slot.HELD for each in active):
        return True
    return Neighbours(state, lambda: active).misfit(lack.spread_rules, node) is None


def _stays(job: JobState, allocation: Allocation) -> bool:
    return allocation.is_active and allocation.version == job.version
