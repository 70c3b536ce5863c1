"""Placing a gang: all of it or none, optionally on nodes that agree on a label."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from rota.projections.model.evaluations import Rejection, Shortfall
from rota.projections.model.jobs import traits
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.arranging import Arranger
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.gates import Gate
from rota.scheduler.builtin.placement.placer import Placed, Placer, may_take_room
from rota.scheduler.builtin.reconcile.changes import Want
from rota.scheduler.rules.feasibility import label_target
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.versions import rules_in_force
from rota.scheduler.rules.victims import may_preempt, net_priority, removable


def place_gang(
    new_draft: Callable[[], DraftCluster],
    wants: Sequence[Want],
    extensions: Extensions,
    *,
    preempt: bool,
    avoid: Collection[str] = (),
) -> Placed:
    """The first label value that needs no preemption wins, and else that with the cheapest."""
    draft = new_draft()
    ordered, labelled = largest_first(draft, wants), domains(draft, wants)
    preempt = preempt and may_take_room(draft)
    rules = rules_in_force(draft.state)
    if rules.updates_gangs_at_once:
        new_draft = partial(without_predecessors, new_draft, wants)
    # Where the members are all alike, no other arrangement fits more of them.
    searches = rules.backtracks_gangs and len({w.kind for w in wants}) > 1
    arranger = Arranger(ordered, extensions, avoid)

    def attempt(members: Sequence[Want], within: Gate | None, preempting: bool) -> Placed:
        placer = Placer(new_draft(), extensions, preempt=preempting, avoid=avoid, within=within)
        return placer.place(members)

    attempts: list[Placed] = []
    for preempting in (False, True)[: 1 + preempt]:
        attempts = []
        for within in labelled:
            attempts.append(attempt(ordered, within, preempting))
            if not attempts[-1].unplaced and not attempts[-1].victims:
                return attempts[-1]
        if whole := [each for each in attempts if not each.unplaced]:
            return min(whole, key=lambda each: net_priority(draft.state, each.victims))
        for within in labelled if searches else ():
            room = _without_victims(new_draft(), within) if preempting else new_draft()
            if (members := arranger.arrange(room, within)) is not None:
                placed = attempt(members, within, preempting)
                if not placed.unplaced:
                    return placed
    return Placed(unplaced=_shortfalls(wants, max(attempts, key=lambda e: len(e.placements))))


def largest_first(draft: DraftCluster, wants: Sequence[Want]) -> list[Want]:
    sizes = {group.name: demand_of(group).size for group in draft.job.spec.groups}
    return sorted(wants, key=lambda w: (-(s := sizes[w.group]).devices, -s.cpu, -s.memory_mb))


def without_predecessors(
    new_draft: Callable[[], DraftCluster], wants: Sequence[Want]
) -> DraftCluster:
    draft = new_draft()
    for want in wants:
        if want.previous is not None:
            draft.vacate(want.previous)
    return draft


def _without_victims(draft: DraftCluster, within: Gate | None) -> DraftCluster:
    for each in draft.backfill:
        draft.vacate(each)
    if not may_preempt(draft.state, draft.job.spec):
        return draft
    for row in range(len(draft.specs)) if within is None else np.flatnonzero(within[1]).tolist():
        for each in removable(draft.state, draft.job.spec, draft.holders(draft.specs.names[row])):
            draft.vacate(each)
    return draft


def emptied(draft: DraftCluster) -> DraftCluster:
    """The draft once all has ended that ever could: everything but system jobs."""
    for name in draft.specs.names:
        for each in draft.holders(name):
            if not traits(draft.state.jobs[each.job].spec).is_daemon and each.job != draft.job.id:
                draft.vacate(each)
    return draft


def domains(draft: DraftCluster, wants: Sequence[Want]) -> list[Gate | None]:
    """The sets of nodes that the gang could go to. Members that stay decide it."""
    gang = draft.job.spec.gang
    if gang is None or gang.uniform_label is None:
        return [None]
    values = draft.specs.values(label_target(gang.uniform_label))
    staying = draft.active(None).copy()
    for want in wants:
        if want.previous is not None and want.previous.is_active:
            staying[draft.specs.rows[want.previous.node]] -= 1
    settled = np.flatnonzero(values.totals(staying)[:-1]).tolist()
    misfit = Misfit(Check.UNIFORM_LABEL, gang.uniform_label)
    codes = settled[:1] or range(len(values.names)) or [-1]
    return [(misfit, values.codes == code) for code in codes]


def _shortfalls(wants: Sequence[Want], closest: Placed) -> list[Shortfall]:
    """Every member is unplaced. The attempt that got furthest says why."""
    reasons = {each.group: each.rejections for each in closest.unplaced}
    whole = Rejection(Check.GANG, 0, f"{len(closest.placements)} of {len(wants)}")
    counts = Counter(want.group for want in wants)
    return [Shortfall(g, count, None, (*reasons.get(g, ()), whole)) for g, count in counts.items()]
