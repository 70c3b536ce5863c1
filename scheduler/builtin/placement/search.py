"""Finding a node for one allocation of a group: in free room, or else by preemption."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.projections.model.evaluations import Rejection
from rota.projections.model.jobs import Group, Job
from rota.projections.model.plans import NodeScore
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import Claim
from rota.scheduler.builtin.columns.specs import Mask
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.evictions import Evictions, lowest_first
from rota.scheduler.builtin.placement.gates import Gate, Gates, RejectionCount
from rota.scheduler.builtin.placement.ranking import Ranking
from rota.scheduler.builtin.placement.reclaiming import Reclaiming
from rota.scheduler.rules.fit import demand_of, fit, without
from rota.scheduler.rules.shares import Due

SCORES_KEPT = 3


@dataclass(slots=True)
class Choice:
    node: str
    claim: Claim
    scores: tuple[NodeScore, ...]
    victims: Sequence[Allocation] = ()
    device: int | None = None


class Search:
    """It stays valid while its draft changes. Rows are nodes, in order of name."""

    def __init__(
        self,
        draft: DraftCluster,
        job: Job,
        group: Group,
        extensions: Extensions,
        within: Gate | None,
    ) -> None:
        self.demand = demand_of(group)
        self._draft = draft
        self._gates = Gates(draft, job, group, extensions, within)
        self._ranking = Ranking(draft, job, group, self.demand, extensions)
        # What is known of a node holds until the plan changes that node.
        self._may_fit = np.ones(len(draft.specs), dtype=bool)
        self._evictions: Evictions | None = None
        self._reclaiming: Reclaiming | None = None
        self._seen = len(draft.changed_rows)
        self._columns_tell_all = not self.demand.devices and not any(
            port.static for port in self.demand.ports
        )

    def in_free_room(
        self,
        only: int | None,
        penalised: Collection[int],
        avoided: Collection[int],
        device: int | None = None,
    ) -> Choice | None:
        """`device` overrules the one that a score chooses."""
        claim, rows = None, []
        allowed = self._allowed(only) & self._may_fit
        for row in self._ranking.best_first(allowed, penalised, avoided):
            if claim is None or not self._columns_tell_all:
                outcome = self._fit(row, device=device)
                if isinstance(outcome, Misfit):
                    self._may_fit[row] = False
                    continue
                claim = claim or outcome
            rows.append(row)
            if len(rows) == SCORES_KEPT:
                break
        if claim is None:
            return None
        scores = tuple([self._ranking.explain(row, row in penalised) for row in rows])
        chosen = self._ranking.device(rows[0]) if device is None else device
        return Choice(scores[0].node, claim, scores, device=chosen)

    def by_preemption(
        self, only: int | None, penalised: Collection[int], avoided: Collection[int]
    ) -> Choice | None:
        """Call it after `in_free_room` has failed. Of equal nodes, the cheapest victims' wins."""
        allowed, ranking = self._allowed(only), self._ranking
        evictions = self._evictions = self._evictions or Evictions(self._draft, self.demand)
        if not (possible := evictions.possible(allowed)).any():
            return None
        shunned = np.zeros(len(possible))
        shunned[list(avoided)] = 1
        worth, cost = ranking.eviction_scores(evictions, penalised), evictions.cost
        rows = lowest_first(possible, [shunned, np.sign(cost), -worth, cost], SCORES_KEPT)
        scores = tuple(ranking.explain_eviction(evictions, row, row in penalised) for row in rows)
        row, victims = rows[0], evictions.victims(rows[0])
        claim = self._fit(row, victims)
        return None if isinstance(claim, Misfit) else Choice(scores[0].node, claim, scores, victims)

    def by_reclaiming(
        self, only: int | None, avoided: Collection[int], floors: Due | None
    ) -> Choice | None:
        """The victims decide, so it has no scores."""
        self._reclaiming = self._reclaiming or Reclaiming(self._draft, self.demand)
        if (found := self._reclaiming.find(self._allowed(only), avoided, floors)) is None:
            return None
        row, victims = found
        claim = self._fit(row, victims)
        name = self._draft.specs.names[row]
        return None if isinstance(claim, Misfit) else Choice(name, claim, (), victims)

    def full(self, rows: Collection[int], *, preempts: bool) -> Mask:
        """Those of the rows that surely have no room for it, and nothing that it could evict."""
        full = np.zeros(len(self._draft.specs), dtype=bool)
        full[list(rows)] = True
        full &= ~self._draft.load.may_fit(self.demand)
        return Evictions(self._draft, self.demand).barren(full) if preempts else full

    def rejections(self, rows: Collection[int] | None = None) -> tuple[Rejection, ...]:
        """How many nodes each check was the first to turn away, most first."""
        asked = np.full(len(self._draft.specs), rows is None)
        asked[list(rows or ())] = True
        self._gates.count_rejections(rejected := RejectionCount(asked))
        # Count as `fit` would answer, but ask it only where the columns cannot tell.
        load, demand = self._draft.load, self.demand
        rejected.judge(load.colliding, self._fit)
        for misfit, enough in load.has_room(demand):
            rejected.keep(enough, misfit)
        if len(demand.devices) == 1 and not demand.ports:
            [(_, request)] = demand.devices
            rejected.keep(load.may_serve(request), Misfit(Check.DEVICES, request.name))
        if demand.ports or demand.devices:
            rejected.judge(rejected.left, self._fit)
        return rejected.rejections()

    def _allowed(self, only: int | None) -> Mask:
        for row in self._draft.changed_rows[self._seen :]:
            self._may_fit[row] = True
            if self._evictions is not None:
                self._evictions.forget(row)
        self._seen = len(self._draft.changed_rows)
        allowed = self._gates.passing()
        return allowed if only is None else allowed & (np.arange(len(allowed)) == only)

    def _fit(
        self, row: int, leaving: Sequence[Allocation] = (), device: int | None = None
    ) -> Claim | Misfit:
        draft = self._draft
        name = draft.specs.names[row]
        use = without(draft.use(name), leaving) if leaving else draft.use(name)
        if device is None and not leaving:
            device = self._ranking.device(row)
        return fit(draft.state.nodes[name], use, self.demand, device=device)
