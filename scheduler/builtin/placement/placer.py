"""Turning wanted allocations into placements, one after another."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.evaluations import Rejection, Shortfall
from rota.projections.model.jobs import with_memory_scaled
from rota.projections.model.plans import Placement
from rota.projections.model.reasons import Misfit, Reason
from rota.projections.model.resources import claimed
from rota.scheduler.builtin.columns.specs import Mask
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.gates import Gate
from rota.scheduler.builtin.placement.search import Choice, Search
from rota.scheduler.builtin.reconcile.changes import Gaps, Kind, Want
from rota.scheduler.rules.queues import over_limit
from rota.scheduler.rules.shares import Due, may_claim
from rota.scheduler.rules.victims import may_preempt

_FEW_MISSES = 2


@dataclass(slots=True)
class Placed:
    """`cut` says that the limit was reached with wants still untried."""

    placements: list[Placement] = field(default_factory=list)
    unplaced: list[Shortfall] = field(default_factory=list)
    victims: list[Allocation] = field(default_factory=list)
    missed: list[Want] = field(default_factory=list)  # the first of each of `unplaced`
    cut: bool = False


class Placer:
    """Nodes in `avoid` are used only if no other will do, and only those `within` at all."""

    def __init__(
        self,
        draft: DraftCluster,
        extensions: Extensions,
        *,
        preempt: bool,
        avoid: Collection[str] = (),
        within: Gate | None = None,
    ) -> None:
        self._draft, self._extensions = draft, extensions
        self._preempt, self._within = preempt, within
        self._avoid = self._rows(avoid)
        self._searches: dict[Kind, Search] = {}
        self._limited: dict[Kind, Misfit] = {}
        self._missed: dict[Kind, list[tuple[Want, int]]] = {}  # each with how many it stands for
        self._hopeless: set[Kind] = set()
        self._pinned: list[str] = []
        self._full: dict[Kind, tuple[int, Mask]] = {}  # as of so many changes to the draft
        self._placed = Placed()

    def place(self, wants: Sequence[Want | Gaps], limit: int | None = None) -> Placed:
        self._pinned = [e.node for e in wants if isinstance(e, Want) and e.node is not None]
        self._placed.cut = not all(self._place_run(each, limit) for each in wants)
        self._placed.unplaced = [self._shortfall(*each) for each in self._missed.items()]
        self._placed.missed = [each[0][0] for each in self._missed.values()]
        return self._placed

    def _place_run(self, run: Want | Gaps, limit: int | None) -> bool:
        """False if the limit was reached with some of it untried."""
        wants, count = (iter(run), run.count) if isinstance(run, Gaps) else (iter([run]), 1)
        for done, want in enumerate(wants):
            if limit is not None and len(self._placed.placements) >= limit:
                return False
            # One that brings room of its own, or has its own node, may succeed where others failed.
            special = want.node is not None or (want.previous and want.previous.is_live)
            is_vain = self._has_full_node(want) if special else want.kind in self._hopeless
            if is_vain or not self._try(want):
                self._missed.setdefault(want.kind, []).append((want, count - done))
                if not special:
                    self._hopeless.add(want.kind)
                break
        return True

    def _has_full_node(self, want: Want) -> bool:
        """A system job may lack room on very many nodes. After a miss, all are asked at once."""
        draft, kind = self._draft, want.kind
        if want.node is None or (want.previous and want.previous.is_live):
            return False
        seen, full = self._full.get(kind, (-1, None))
        if full is None or seen != len(draft.changed_rows):
            return False
        return bool(full[draft.specs.rows[want.node]])

    def _note_full_nodes(self, kind: Kind) -> None:
        draft = self._draft
        seen, _ = self._full.get(kind, (-1, None))
        takes_more = draft.backfill or may_claim(draft.state, draft.job.spec)
        if seen != len(draft.changed_rows) and not takes_more and kind not in self._limited:
            preempts = self._preempt and may_preempt(draft.state, draft.job.spec)
            full = self._search(kind).full(self._rows(self._pinned), preempts=preempts)
            self._full[kind] = len(draft.changed_rows), full

    def _try(self, want: Want) -> bool:
        draft, previous = self._draft, want.previous
        floors = draft.floors() if self._preempt else None
        makes_room = previous is not None and previous.status is not AllocationStatus.UNKNOWN
        vacated = previous if previous and makes_room and draft.vacate(previous) else None
        choice = self._choose(want, floors)
        if choice is None:
            if vacated is not None:
                draft.restore(vacated)
            elif want.node is not None and len(self._missed.get(want.kind, ())) >= _FEW_MISSES:
                self._note_full_nodes(want.kind)
            return False
        for victim in choice.victims:
            draft.evict(victim)
        draft.place(choice.node, want.group, choice.claim)
        self._placed.victims += choice.victims
        self._placed.placements.append(
            Placement(
                group=want.group,
                index=want.index,
                node=choice.node,
                version=None if want.version == draft.job.version else want.version,
                canary=want.canary,
                evicts=tuple([victim.id for victim in choice.victims]),
                device=choice.device if choice.claim.devices else None,
                scores=choice.scores,
            )
        )
        return True

    def _choose(self, want: Want, floors: Due | None) -> Choice | None:
        draft, kind = self._draft, want.kind
        search = self._search(kind)
        penalised, avoided = self._dislikes(want.previous)
        only = None if want.node is None else draft.specs.rows[want.node]
        choice = None
        if (home := self._sticky_row(want)) is not None and home not in avoided:
            choice = search.in_free_room(home, penalised, avoided)
        choice = choice or search.in_free_room(only, penalised, avoided, want.device)
        if choice is None and self._preempt:
            if may_preempt(draft.state, draft.job.spec):
                choice = search.by_preemption(only, penalised, avoided)
            if choice is None and (floors or draft.backfill):
                choice = search.by_reclaiming(only, avoided, floors)
        if draft.state.config.queues:
            amounts = claimed(choice.claim) if choice else search.demand.size
            growth = draft.queue_growth.plus(amounts)
            if misfit := over_limit(draft.state, draft.job.spec.queue, growth):
                self._limited[kind] = misfit
                return None
        return choice

    def _search(self, kind: Kind) -> Search:
        if (search := self._searches.get(kind)) is None:
            spec = self._draft.job.spec_of(kind[1])
            group = next(each for each in spec.groups if each.name == kind[0])
            group = with_memory_scaled(group, kind[2])
            search = Search(self._draft, spec, group, self._extensions, self._within)
            self._searches[kind] = search
        return search

    def _dislikes(self, previous: Allocation | None) -> tuple[Collection[int], Collection[int]]:
        """Nodes where the line has failed lower a score. One that is shutting down comes last."""
        if previous is None:
            return (), self._avoid
        failed_on = [attempt.node for attempt in previous.tracker.attempts]
        if previous.status is AllocationStatus.FAILED and previous.reason != Reason.GANG_BROKEN:
            failed_on.append(previous.node)
        leaving = [previous.node] if previous.reason == Reason.NODE_SHUTDOWN else []
        return self._rows(failed_on), self._avoid | self._rows(leaving)

    def _sticky_row(self, want: Want) -> int | None:
        if want.previous is None or want.node is not None:
            return None
        group = self._draft.job.spec_of(want.version).group(want.group)
        return self._draft.specs.rows.get(want.previous.node) if group and group.sticky else None

    def _shortfall(self, kind: Kind, missed: list[tuple[Want, int]]) -> Shortfall:
        draft = self._draft
        version = None if kind[1] == draft.job.version else kind[1]
        if misfit := self._limited.get(kind):
            rejections: tuple[Rejection, ...] = (
                Rejection(misfit.check, len(draft.specs), misfit.detail),
            )
        else:
            own = self._rows(want.node for want, _ in missed if want.node is not None)
            rejections = self._search(kind).rejections(own or None)
        return Shortfall(kind[0], sum(count for _, count in missed), version, rejections, kind[2])

    def _rows(self, names: Iterable[str]) -> set[int]:
        rows = self._draft.specs.rows
        return {rows[name] for name in names if name in rows}


def may_take_room(draft: DraftCluster) -> bool:
    """Whether the job could evict anything, for whatever cause."""
    state, spec = draft.state, draft.job.spec
    return may_preempt(state, spec) or may_claim(state, spec) or bool(draft.backfill)
