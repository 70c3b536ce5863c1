"""A bounded search for nodes on which all of a gang's members fit together.

It places the hardest members first, and takes a choice back when the rest cannot follow. Nodes
that are alike count as one, no dead end is entered twice, and a way is given up once it has
stranded more room than there is to spare. The bound counts fit checks, so the search repeats.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from rota.projections.model.jobs import WHOLE_DEVICE, with_memory_scaled
from rota.projections.model.reasons import Misfit
from rota.projections.model.resources import (
    NOTHING,
    Claim,
    Resources,
    claimed,
    node_limit,
    offered,
    total,
)
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.gates import Gate, Gates
from rota.scheduler.builtin.reconcile.changes import Want
from rota.scheduler.rules.fit import Demand, core_cpu, demand_of, fit

MOST_TRIES = 2000  # beyond one for each member


@dataclass(slots=True)
class _Kind:
    """The members of one group, and the rows of the nodes that could take one."""

    demand: Demand
    gates: Gates
    rows: list[int] = field(default_factory=list)


class Arranger:
    """One gang's searches share one bound."""

    def __init__(
        self, wants: Sequence[Want], extensions: Extensions, avoid: Collection[str]
    ) -> None:
        self._wants, self._extensions, self._avoid = wants, extensions, avoid
        self._tries = MOST_TRIES + len(wants)

    def arrange(self, draft: DraftCluster, within: Gate | None) -> list[Want] | None:
        """The wants with their nodes, in the order to place them in. It uses `draft` up."""
        if self._tries <= 0 or not self._begin(draft, within):
            return None
        order = sorted(self._wants, key=lambda want: len(self._kinds[want.kind].rows))
        stack, chosen = [self._ways(order[0], 0)], list[Want]()
        while stack and self._tries > 0:
            del chosen[len(stack) - 1 :]
            if (way := next(stack[-1], None)) is None:
                stack.pop()
                continue
            chosen.append(way)
            if len(chosen) == len(order):
                return chosen
            stack.append(self._ways(order[len(chosen)], len(chosen)))
        return None

    def _begin(self, draft: DraftCluster, within: Gate | None) -> bool:
        """Find the nodes that come into question. Say whether they have the room in all."""
        self._draft, spec = draft, draft.job.spec
        kinds = {want.kind for want in self._wants}
        self._kinds = {
            kind: _Kind(
                demand_of(with_memory_scaled(each, kind[2])),
                Gates(draft, spec, each, self._extensions, within),
            )
            for each in spec.groups
            for kind in sorted(kinds)
            if kind[0] == each.name
        }
        for kind in self._kinds.values():
            kind.rows = self._candidates(kind)
        rows = sorted({row for kind in self._kinds.values() for row in kind.rows})
        self._free = {row: _free_on(draft, row) for row in rows}
        self._kinship = self._kinships(rows)
        self._numbers: dict[Hashable, int] = {}
        self._looks = {row: self._look(row) for row in rows}
        self._census = Counter(self._looks.values())
        self._dead_ends: set[Hashable] = set()
        sizes = [self._kinds[want.kind].demand.size for want in self._wants]
        self._least = Resources(*map(min, zip(*(each.amounts() for each in sizes), strict=True)))
        self._spare = total(self._free.values()).minus(total(sizes))
        return NOTHING.fits(self._spare) and all(kind.rows for kind in self._kinds.values())

    def _candidates(self, kind: _Kind) -> list[int]:
        """The fullest first. With as many like nodes as members, one is always left untouched."""
        draft, load = self._draft, self._draft.load
        avoided = np.isin(draft.specs.names, list(self._avoid))
        order = np.lexsort((draft.specs.cpu - load.cpu, load.free_devices.sum(axis=1), avoided))
        allowed = kind.gates.passing() & load.may_fit(kind.demand)
        rows, taken = [], Counter[Hashable]()
        for row in order[allowed[order]].tolist():
            standing = kind.gates.standing(row)
            if taken[standing] < len(self._wants) and isinstance(self._fit(kind, row), Claim):
                taken[standing] += 1
                rows.append(row)
        return rows

    def _kinships(self, rows: list[int]) -> dict[int, Hashable]:
        """All that tells each node from others, apart from what is held on it."""
        takers = [set(kind.rows) for kind in self._kinds.values()]
        has_ports = any(kind.demand.ports for kind in self._kinds.values())
        nodes = self._draft.specs.nodes
        return {
            row: (
                tuple([row in each for each in takers]),
                tuple(nodes[row].devices),
                core_cpu(nodes[row]),
                row if has_ports else None,
            )
            for row in rows
        }

    def _look(self, row: int) -> int:
        """A number that is the same for nodes which would serve the gang alike."""
        draft = self._draft
        use = draft.use(draft.specs.names[row])
        look = (
            self._kinship[row],
            self._free[row],
            tuple(sorted([(model, share) for (model, _), share in use.devices.items()])),
            frozenset(use.ports.keys()),
            tuple([kind.gates.standing(row) for kind in self._kinds.values()]),
        )
        return self._numbers.setdefault(look, len(self._numbers))

    def _ways(self, want: Want, depth: int) -> Iterator[Want]:
        """Each way to place the member. It stands in the draft until the next is asked for."""
        situation = (depth, frozenset((+self._census).items()))
        if situation in self._dead_ends:
            return
        self._dead_ends.add(situation)  # the search never comes back to one that led anywhere
        draft, kind = self._draft, self._kinds[want.kind]
        allowed, tried = kind.gates.passing(), set[int]()
        for row in kind.rows:
            if self._looks[row] in tried:
                continue
            tried.add(self._looks[row])
            if allowed[row] and kind.demand.size.fits(self._free[row]):
                for device in self._devices(kind.demand, row):
                    self._tries -= 1
                    if isinstance(claim := self._fit(kind, row, device), Claim):
                        pinned = replace(want, node=draft.specs.names[row], device=device)
                        yield from self._holding(pinned, row, claim)

    def _holding(self, want: Want, row: int, claim: Claim) -> Iterator[Want]:
        free, spare, look = self._free[row], self._spare, self._looks[row]
        left = free.minus(claimed(claim))
        after = spare if self._least.fits(left) else spare.minus(left)
        if not NOTHING.fits(after):
            return
        self._draft.place(str(want.node), want.group, claim)
        self._free[row], self._spare = left, after
        self._set_look(row, self._look(row))
        yield want
        self._draft.take_back(str(want.node), want.group, claim)
        self._free[row], self._spare = free, spare
        self._set_look(row, look)

    def _set_look(self, row: int, look: int) -> None:
        self._census[self._looks[row]] -= 1
        self._census[look] += 1
        self._looks[row] = look

    def _devices(self, demand: Demand, row: int) -> Sequence[int | None]:
        """For a share, each device of the node that has room for it and differs from the rest."""
        if len(demand.devices) != 1 or (share := demand.devices[0][1].share) == WHOLE_DEVICE:
            return [None]
        models = [
            each.name for each in self._draft.specs.nodes[row].devices for _ in range(each.count)
        ]
        gaps = zip(self._draft.load.free_devices[row].tolist(), models, strict=False)
        first = {gap: at for at, gap in reversed(list(enumerate(gaps))) if gap[0] >= share}
        return [first[gap] for gap in sorted(first)]

    def _fit(self, kind: _Kind, row: int, device: int | None = None) -> Claim | Misfit:
        draft = self._draft
        name = draft.specs.names[row]
        return fit(draft.state.nodes[name], draft.use(name), kind.demand, device=device)


def _free_on(draft: DraftCluster, row: int) -> Resources:
    node = draft.specs.nodes[row]
    limit = replace(node_limit(node), devices=offered(node).devices)
    return limit.minus(draft.use(node.name).held)
