"""The terms of a node's score. The score is the mean of those that are present."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rota.projections.model.config import Algorithm
from rota.projections.model.jobs import DeviceRequest, Group, Job
from rota.projections.model.nodes import Node
from rota.projections.model.preferences import Affinity, Spread, TaintEffect, Toleration
from rota.scheduler.builtin.columns.specs import Floats, SpecColumns, Values
from rota.scheduler.rules.devices import matched_weight, suitable_devices
from rota.scheduler.rules.operators import node_passes, tolerates

Number = TypeVar("Number", float, Floats)

_LN_10 = 2.302585092994046


def fit_term(algorithm: Algorithm, cpu_used: Number, memory_used: Number) -> Number:
    """From the fractions that are in use after placing. It serves one node or a column alike."""
    emptiness: Number = np.exp(_LN_10 * (1 - cpu_used)) + np.exp(_LN_10 * (1 - memory_used))
    return (emptiness - 2) / 18 if algorithm is Algorithm.SPREAD else (20 - emptiness) / 18


def anti_affinity_term(neighbours: Number, count: int) -> Number:
    """Present only where the group has `neighbours` on the node already."""
    return -(neighbours + 1) / max(count, 1)


def preemption_term(net_priority: float) -> float:
    return float(1 / (1 + np.exp(0.0048 * (net_priority - 2048))))


def fixed_terms(specs: SpecColumns, job: Job, group: Group) -> dict[str, Floats]:
    """The terms that depend on a node's spec alone. NaN marks where one is absent."""
    terms = {}
    affinities = (
        *job.affinities,
        *group.affinities,
        *(a for t in group.tasks for a in t.affinities),
    )
    if affinities:
        terms["affinity"] = specs.column(affinities, lambda node: _affinity(affinities, node))
    requests = tuple(r for task in group.tasks for r in task.devices if r.affinities)
    if requests:
        terms["devices"] = specs.column(requests, lambda node: _device_affinity(requests, node))
    if specs.tainted:
        tolerations = tuple(group.tolerations)
        terms["taint"] = specs.column(("taint", tolerations), lambda n: _taint(tolerations, n))
    return terms


def spread_term(
    spread: Spread, values: Values, allocations: Floats, count: int, total_weight: int
) -> Floats:
    """One spread's part of the term, given the group's `allocations` on each node."""
    used = values.totals(allocations)[:-1]
    if spread.targets:
        by_value = _toward_targets(spread, values.names, used, count) * (
            spread.weight / total_weight
        )
        by_value[np.isnan(by_value)] = -1
    else:
        by_value = _toward_even(used)
    return np.append(by_value, -1.0)[values.codes]


def _toward_targets(spread: Spread, names: list[str], used: Floats, count: int) -> Floats:
    """Values without a target share what the targets leave. NaN where none is wanted."""
    rest = 100 - sum(spread.targets.values())
    listed = np.array([name in spread.targets for name in names], dtype=bool)
    wanted = np.array([spread.targets.get(name, rest) for name in names]) * (count / 100)
    used = np.where(listed, used, used[~listed].sum())
    wanted[wanted <= 0] = np.nan
    result: Floats = (wanted - (used + 1)) / wanted
    return result


def _toward_even(used: Floats) -> Floats:
    in_use = used[used > 0]
    if not in_use.size:
        return np.zeros_like(used)
    least, most = float(in_use.min()), float(in_use.max())
    return np.where(
        used != least, (least - used) / least, -1 if least == most else most / least - 1
    )


def _affinity(affinities: Sequence[Affinity], node: Node) -> float:
    matched = sum(each.weight for each in affinities if node_passes(each, node))
    return matched / sum(abs(each.weight) for each in affinities)


def _device_affinity(requests: Sequence[DeviceRequest], node: Node) -> float:
    best = ((r, device) for r in requests for device in suitable_devices(node, r)[:1])
    matched = sum(matched_weight(request, device) for request, device in best)
    return matched / sum(abs(each.weight) for request in requests for each in request.affinities)


def _taint(tolerations: Sequence[Toleration], node: Node) -> float:
    soft = (taint for taint in node.taints if taint.effect is TaintEffect.PREFER_NO_SCHEDULE)
    return np.nan if all(tolerates(tolerations, taint) for taint in soft) else -1.0
