"""Choosing the nodes to hold for a job: only as many as it needs, and those free soonest."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits, with_memory_scaled
from rota.projections.model.plans import Hold
from rota.projections.model.resources import Claim
from rota.scheduler.builtin.columns.holders import UNKNOWN_END, both_ended, in_order_of_ending
from rota.scheduler.builtin.columns.specs import Floats
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.gangs import domains, emptied, largest_first, place_gang
from rota.scheduler.builtin.placement.gates import Gate, Gates, covered
from rota.scheduler.builtin.placement.reclaiming import lowest
from rota.scheduler.builtin.reconcile.changes import Kind, Want
from rota.scheduler.rules.fit import Demand, demand_of, fit, without
from rota.scheduler.rules.holds import ends_by
from rota.scheduler.rules.victims import yields_to

# Added to how soon a node is free. The last two only break ties, so that a hold is small and stays.
_HELD_BY_ANOTHER, _HELD_ALREADY, _JUST_CHOSEN = 10 * UNKNOWN_END, -0.25, -0.5


def hold_for_one(draft: DraftCluster, want: Want, extensions: Extensions) -> Hold | None:
    """None if no node could take it, whatever ended. It uses `draft` up."""
    search = _Search(draft, extensions, None)
    return search.hold() if search.add(want) else None


def hold_for_gang(
    new_draft: Callable[[], DraftCluster], wants: Sequence[Want], extensions: Extensions
) -> Hold | None:
    draft, found = new_draft(), []
    for within in domains(draft, wants):
        search = _Search(new_draft(), extensions, within)
        if all(search.add(each) for each in largest_first(draft, wants)):
            found.append(search)
    if found:
        return min(found, key=lambda each: each.latest).hold()
    trial = place_gang(lambda: emptied(new_draft()), wants, extensions, preempt=False)
    if trial.unplaced:
        return None
    return Hold(tuple(sorted({each.node for each in trial.placements})))


class _Search:
    """Puts one allocation after another where it could start soonest."""

    def __init__(self, draft: DraftCluster, extensions: Extensions, within: Gate | None) -> None:
        self._draft, self._extensions, self._within = draft, extensions, within
        self._ahead, draft.holds = draft.holds, []
        rows, own = draft.specs.rows, draft.job.hold
        self._own = [rows[name] for name in (own.nodes if own else ()) if name in rows]
        self._bias = np.zeros(len(rows))
        for each in self._ahead:
            self._bias[covered(draft.specs, each)] = _HELD_BY_ANOTHER
        self._bias[self._own] += _HELD_ALREADY
        self._kinds: dict[Kind, tuple[Demand, Gates, Floats]] = {}
        self._chosen: set[int] = set()
        self._awaited: list[Allocation] = []
        self._found: dict[int, tuple[list[Allocation], Claim]] = {}
        self.latest = -inf

    def add(self, want: Want) -> bool:
        draft = self._draft
        if want.previous is not None and want.previous.lost_at is None:
            draft.vacate(want.previous)
            if (row := draft.specs.rows.get(want.previous.node)) is not None:
                self._own.append(row)
        demand, gates, keys = self._kinds.get(want.kind) or self._begin(want.kind)
        if (row := lowest(keys, gates.passing(), partial(self._look_at, demand))) is None:
            return False
        awaited, claim = self._found[row]
        for each in awaited:
            draft.vacate(each)
        draft.place(draft.specs.names[row], want.group, claim)
        self._awaited += [each for each in awaited if not self._yields(each)]
        self.latest = max(self.latest, keys[row])
        self._bias[row] += 0 if row in self._chosen else _JUST_CHOSEN
        self._chosen.add(row)
        for *_, each_keys in self._kinds.values():
            each_keys[row] = -inf
        return True

    def hold(self) -> Hold:
        draft, rows = self._draft, sorted(self._chosen)
        ends = [None if e.lost_at else ends_by(draft.state, e) for e in self._awaited]
        ahead = [each.hold for each in self._ahead if covered(draft.specs, each)[rows].any()]
        ends += [each.start if each else None for each in ahead]
        start = None if None in ends else max(filter(None, ends), default=None)
        return Hold(tuple([draft.specs.names[row] for row in rows]), start)

    def _begin(self, kind: Kind) -> tuple[Demand, Gates, Floats]:
        draft, load = self._draft, self._draft.load
        spec = draft.job.spec_of(kind[1])
        group = with_memory_scaled(next(e for e in spec.groups if e.name == kind[0]), kind[2])
        lacking = load.lacking(demand := demand_of(group))
        entries = load.memos.releases.at(draft.state, draft.specs, load.stamps)
        rows, enough = entries[0].astype(np.intp), np.ones(entries.shape[1], bool)
        for at in np.flatnonzero((lacking > 0).any(axis=1)):
            enough &= entries[2 + at] >= lacking[at].take(rows)
        keys = np.where((lacking <= 0).all(axis=0), 0.0, inf)
        np.minimum.at(keys, rows[enough], entries[1][enough])
        keys += self._bias
        keys[[*self._own, *self._chosen]] = -inf
        gates = Gates(draft, spec, group, self._extensions, self._within)
        self._kinds[kind] = demand, gates, keys
        return self._kinds[kind]

    def _look_at(self, demand: Demand, row: int) -> float:
        draft, name = self._draft, self._draft.specs.names[row]
        node, holders = draft.state.nodes[name], draft.holders(name)
        awaited = [each for each in holders if self._yields(each)]
        others = [e for e in holders if not (self._yields(e) or _stays_with(draft.job, e))]
        when, use = 0.0, without(draft.use(name), awaited)
        ending = iter(in_order_of_ending(draft.state, others))
        while not isinstance(claim := fit(node, use, demand), Claim):
            if (release := next(ending, None)) is None:
                return inf
            when, use = both_ended(when, release[0]), without(use, release[1:])
            awaited.append(release[1])
        self._found[row] = awaited, claim
        return when + self._bias.item(row)

    def _yields(self, holder: Allocation) -> bool:
        """Whether the job need not wait for it."""
        return not holder.is_active or yields_to(self._draft.state, self._draft.job, holder)


def _stays_with(job: JobState, holder: Allocation) -> bool:
    """A service or a gang gains nothing by waiting for its own members."""
    return holder.job == job.id and bool(job.spec.gang or not traits(job.spec).finishes)
