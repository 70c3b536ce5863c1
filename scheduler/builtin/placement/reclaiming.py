"""Taking room back: from queues that are above their share, and from backfill on held nodes.

The node that needs the fewest victims wins, and then that with the youngest. Columns give a bound
for every node, and only a node whose bound is the best is looked at closely.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from msgspec.structs import replace

from rota.projections.model.allocations import Allocation
from rota.projections.model.node_state import NodeUse
from rota.projections.model.reasons import Misfit
from rota.projections.model.resources import NOTHING, Resources, claimed, node_limit, offered, total
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.holders import Lendable
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.columns.use import UseColumns
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.rules import shares
from rota.scheduler.rules.fit import Demand, fit, without
from rota.scheduler.rules.victims import PRIORITY_GAP, may_preempt, yields_to

_ONE_VICTIM = 2.0**36  # more than any position, which breaks ties
_MOST_LOOKS = 64  # at further nodes, once one is known to do
_MOST_TRIES = 200  # at other victims on one node, beyond the first choice


def lowest(keys: Floats, allowed: Mask, exact: Callable[[int], float]) -> int | None:
    """The allowed row with the lowest exact key. `keys` are lower bounds, and are made tighter."""
    left, best, looks = np.where(allowed, keys, inf), None, _MOST_LOOKS
    while left.size and looks and (bound := left.item(row := int(left.argmin()))) < inf:
        if best is not None and keys[best] <= bound:
            break
        keys[row], left[row] = exact(row), inf
        if keys[row] < (inf if best is None else keys[best]):
            best = row
        looks -= best is not None
    return best


def lendable(
    state: State,
    load: UseColumns,
    due: shares.Due,
    floors: shares.Due,
    priority: int,
    preempts: bool,
    eased: dict[str, Resources],
) -> Lendable:
    """What a job could take, after the queues have lost what is in `eased`."""
    spare, wholes = {}, state.capacity.amounts()
    for queue in due:
        if shares.is_above(state, due, queue, lost := eased.get(queue, NOTHING)):
            left = shares.use_of(state, queue).minus(lost).amounts()
            floor = floors[queue] - 2 * shares.TOLERANCE
            spare[queue] = [e - floor * w if w else -1 for e, w in zip(left, wholes, strict=True)]
    table = load.memos.victims
    outranked = priority - PRIORITY_GAP if preempts else 0
    entries = table.at(state, load.specs, load.stamps)
    return Lendable(table, entries, len(load.specs), spare, priority, outranked)


@dataclass(slots=True, eq=False)
class _Unit:
    """What can only go together. `count` and `lost` include a gang's members on other nodes."""

    members: list[Allocation]
    count: int
    lost: Resources
    for_share: bool


class Reclaiming:
    """For one kind of allocation. It stays valid while its draft changes."""

    def __init__(self, draft: DraftCluster, demand: Demand) -> None:
        self._draft, self._demand = draft, demand
        self._keys, self._bounded_for = np.empty(0), dict[str, Resources]()
        self._floors: shares.Due | None = None
        self._seen = 0
        self._victims: dict[int, list[Allocation]] = {}

    def find(
        self, allowed: Mask, avoided: Collection[int], floors: shares.Due | None
    ) -> tuple[int, list[Allocation]] | None:
        """A node's row, and those whose room is needed there. `floors` add fair-share victims."""
        draft = self._draft
        if floors != self._floors or not self._keys.size:
            self._floors = floors
            self._bound()
        self._keys[draft.changed_rows[self._seen :]] = -inf
        self._seen = len(draft.changed_rows)
        shunned = np.zeros(len(allowed), bool)
        shunned[list(avoided)] = True
        for rows in (allowed & ~shunned, allowed & shunned) if avoided else (allowed,):
            try:
                row = lowest(self._keys, rows, self._look_at)
            except _SpentError:
                self._bound()
                row = lowest(self._keys, rows, self._look_at)
            if row is not None:
                return row, self._victims[row]
        return None

    def _bound(self) -> None:
        draft, job = self._draft, self._draft.job
        self._keys, self._bounded_for = np.full(len(draft.specs), inf), dict(draft.eased)
        if self._floors:
            priority, preempts = job.spec.priority, may_preempt(draft.state, job.spec)
            could = lendable(
                draft.state, draft.load, draft.due, self._floors, priority, preempts, draft.eased
            )
            fewest = could.fewest_victims(draft.load.lacking(self._demand))
            self._keys = fewest * _ONE_VICTIM - np.where(fewest > 0, could.youngest, _ONE_VICTIM)
        held = job.hold.nodes if job.hold else ()
        self._keys[[draft.specs.rows[name] for name in held if name in draft.specs.rows]] = -inf

    def _look_at(self, row: int) -> float:
        draft, name = self._draft, self._draft.specs.names[row]
        holders = draft.holders(name)
        leaving = [each for each in holders if not each.is_active or each.job in draft.broken]
        use = without(draft.use(name), leaving)
        choice = _Choice(draft, self._demand, name, self._units(holders), self._floors or {})
        units = choice.fewest(use)
        if units is None:
            if self._floors and draft.eased != self._bounded_for:
                raise _SpentError
            return inf
        victims = [each for unit in units for each in unit.members]
        self._victims[row] = sorted(leaving + victims, key=lambda each: each.position)
        youngest = max((each.position for each in victims), default=_ONE_VICTIM)
        return sum(unit.count for unit in units) * _ONE_VICTIM - youngest

    def _units(self, holders: Sequence[Allocation]) -> list[_Unit]:
        """Youngest first."""
        draft, state, job = self._draft, self._draft.state, self._draft.job
        units: dict[str, _Unit] = {}
        for each in reversed(holders):
            if not each.is_active or each.job in draft.broken or each.job == job.id:
                continue
            yields = yields_to(state, job, each)
            if yields or (self._floors and shares.may_reclaim(state, job.spec, each)):
                other = state.jobs[each.job]
                key, count = (each.job, other.active) if other.spec.gang else (each.id, 1)
                if key not in units:
                    units[key] = _Unit([], count, shares.lost_with(state, each), False)
                units[key].members.append(each)
                units[key].for_share |= not yields
        return list(units.values())


class _SpentError(Exception):
    """The plan has taken so much from the queues that the bounds are of no more use."""


class _Choice:
    """A search for few victims on one node. It first tries those that free most of what lacks."""

    def __init__(
        self, draft: DraftCluster, demand: Demand, node: str, units: list[_Unit], floors: shares.Due
    ) -> None:
        self._floors = floors
        self._draft, self._demand, self._node = draft, demand, draft.state.nodes[node]
        self._units = [unit for unit in units if self._is_affordable([unit])]

    def fewest(self, use: NodeUse) -> list[_Unit] | None:
        if not self._fits(use, self._units):
            return None
        picked, tries = list[_Unit](), _MOST_TRIES
        ways = [self._ways(use, picked, self._units)]
        while not self._fits(use, picked):
            while (way := next(ways[-1], None)) is None:
                ways.pop()
                if not picked or not (tries := tries - 1):
                    return None
                picked.pop()
            picked.append(way[0])
            ways.append(self._ways(use, picked[:], way[1]))
        for unit in reversed(picked[:-1]):
            if self._fits(use, rest := [each for each in picked if each is not unit]):
                picked = rest
        return picked

    def _ways(
        self, use: NodeUse, picked: list[_Unit], units: list[_Unit]
    ) -> Iterator[tuple[_Unit, list[_Unit]]]:
        """Each next victim, with those that may follow it. Of like ones, only the youngest."""
        picked, spec, seen = picked[:], self._node.spec, set[object]()
        limit = replace(node_limit(spec), devices=offered(spec).devices)
        freed = total([NOTHING, *map(_held, picked)])
        lacking = use.held.minus(freed).plus(self._demand.size_on(spec)).minus(limit)
        ordered = sorted(units, key=lambda unit: self._reluctance(unit, lacking))
        for at, unit in enumerate(ordered):
            first = unit.members[0]
            look = (first.queue, first.claim, unit.lost, len(unit.members), unit.for_share)
            if look not in seen and self._is_affordable([*picked, unit]):
                yield unit, ordered[at + 1 :]
            seen.add(look)

    def _reluctance(self, unit: _Unit, lacking: Resources) -> tuple[bool, float, int]:
        wanted = {port.static for port in self._demand.ports}
        in_the_way = any(held.port in wanted for each in unit.members for held in each.claim.ports)
        pairs = zip(lacking.amounts(), _held(unit).amounts(), strict=True)
        gain = sum(min(1, has / short) for short, has in pairs if short > 0)
        return not in_the_way, -round(gain / unit.count, 9), -unit.members[0].position

    def _is_affordable(self, picked: list[_Unit]) -> bool:
        """Whether the queue of the last can spare all that it loses."""
        draft, queue = self._draft, picked[-1].members[0].queue
        own = [unit for unit in picked if unit.members[0].queue == queue]
        if not any(unit.for_share for unit in own):
            return True
        state, eased = draft.state, draft.eased.get(queue, NOTHING)
        lost = total([eased, *(unit.lost for unit in own)])
        is_above = shares.is_above(state, draft.due, queue, eased)
        return is_above and shares.can_spare(state, self._floors, queue, lost)

    def _fits(self, use: NodeUse, gone: list[_Unit]) -> bool:
        left = without(use, [each for unit in gone for each in unit.members])
        return not isinstance(fit(self._node, left, self._demand), Misfit)


def _held(unit: _Unit) -> Resources:
    return total(claimed(each.claim) for each in unit.members)
