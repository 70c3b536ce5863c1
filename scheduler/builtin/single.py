"""A short way to the plan for a job's only allocation, when only fit decides where it goes.

Task queues make such jobs by the thousand. Equal ones share one column of scores, in which only
the nodes that have changed are scored again. The plan is the one that the long way would make.
"""

import numpy as np

from rota.projections.model.config import Algorithm
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.plans import NodeScore, Placement
from rota.projections.model.reasons import Misfit
from rota.projections.model.resources import POOLED, node_limit
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Floats, Indexes
from rota.scheduler.builtin.columns.use import CPU_ROW, MEMORY_ROW, UseColumns
from rota.scheduler.builtin.placement.ranking import PRECISION
from rota.scheduler.builtin.placement.search import SCORES_KEPT
from rota.scheduler.builtin.placement.terms import fit_term
from rota.scheduler.contract import PlanRequest
from rota.scheduler.rules.distinct import distinct_rules
from rota.scheduler.rules.feasibility import Requirements, requirements_of
from rota.scheduler.rules.fit import Demand, demand_of, fit
from rota.scheduler.rules.queues import over_limit

_OUT = -np.inf
_FEW_ROWS = 4


class Single(Value, frozen=True):
    """All of such a job that the choice of its node depends on."""

    needs: Requirements
    demand: Demand


def as_single(request: PlanRequest) -> Single | None:
    """None unless the job has never run, wants one allocation, and prefers no node to another."""
    state, job = request.state, request.job
    spec, group = job.spec, job.spec.groups[0]
    if len(spec.groups) > 1 or group.count != 1 or job.id in state.allocations_by_job:
        return None
    if spec.gang or group.update or job.deployment or runs_on_every_node(spec):
        return None
    if state.holds or request.evaluation.avoid or distinct_rules(spec, group):
        return None
    if spec.affinities or spec.spreads or group.affinities or group.spreads:
        return None
    for task in group.tasks:
        if task.affinities or task.devices:
            return None
    return Single(requirements_of(spec, group), demand_of(group))


def place_single(request: PlanRequest, single: Single, load: UseColumns) -> Placement | None:
    """None if it finds no free room, or must leave the choice to the long way."""
    state, spec, specs = request.state, request.job.spec, load.specs
    algorithm = state.config.algorithm
    if (
        not len(specs)
        or specs.tainted
        or (algorithm is Algorithm.DEVICEPACK and specs.device_slots)
    ):
        return None
    memo = load.memos.get((single, algorithm), load.stamps, 1)
    changed = (memo.stamps != load.stamps).nonzero()[0]
    if len(changed) > _FEW_ROWS:
        memo.numbers[0, changed] = _scores(load, single, algorithm, changed)
        memo.stamps[changed] = load.stamps[changed]
    else:
        for row in changed.tolist():
            memo.numbers[0, row] = _score(state, load, single, row)
            memo.stamps[row] = load.stamps[row]
    best = _best(request, load, single.demand, memo.numbers[0].copy())
    if not best or over_limit(
        state, spec.queue, single.demand.size_on(state.nodes[best[0].node].spec)
    ):
        return None
    return Placement(group=spec.groups[0].name, index=0, node=best[0].node, scores=tuple(best))


def _scores(load: UseColumns, single: Single, algorithm: Algorithm, rows: Indexes) -> Floats:
    """In millionths, and `_OUT` where the node does not suit or has no room."""
    specs, demand = load.specs, single.demand
    used = load.held[:, rows] + np.array(demand.size.amounts()[: len(POOLED)])[:, None]
    if demand.cores:
        used[CPU_ROW] += demand.cores * specs.core_cpu[rows]
    limits = specs.limits[:, rows]
    allowed = (used <= limits).all(axis=0)
    allowed &= load.takes_work[rows] & specs.suitability(single.needs).mask[rows]
    fits = fit_term(
        algorithm, used[CPU_ROW] / limits[CPU_ROW], used[MEMORY_ROW] / limits[MEMORY_ROW]
    )
    return np.where(allowed, np.rint(fits * PRECISION), _OUT)


def _score(state: State, load: UseColumns, single: Single, row: int) -> float:
    """One of `_scores`, without the cost of arrays."""
    node = load.specs.nodes[row]
    used = state.use(node.name).held.plus(single.demand.size_on(node))
    suits = load.takes_work.item(row) and load.specs.suitability(single.needs).mask.item(row)
    if not (suits and used.fits(node_limit(node))):
        return _OUT
    shares = used.cpu / node.cpu, used.memory_mb / node.memory_mb
    return round(fit_term(state.config.algorithm, *shares) * PRECISION)


def _best(
    request: PlanRequest, load: UseColumns, demand: Demand, scores: Floats
) -> list[NodeScore]:
    """It uses `scores` up. The columns tell all but whether ports are free."""
    state, best = request.state, list[NodeScore]()
    has_static = bool(demand.ports) and demand.ports[0].static is not None
    while len(best) < SCORES_KEPT and (score := scores.item(row := int(scores.argmax()))) != _OUT:
        scores[row], name = _OUT, load.specs.names[row]
        in_doubt = has_static or (not best and (demand.ports or load.colliding.item(row)))
        if not (in_doubt and isinstance(fit(state.nodes[name], state.use(name), demand), Misfit)):
            rounded = round(score) / PRECISION
            best.append(NodeScore(name, rounded, (("fit", rounded),)))
    return best
