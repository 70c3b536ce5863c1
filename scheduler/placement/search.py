"""Finding a node for one allocation of a group: in free room, or else by preemption."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rota.projections.allocations import Allocation, Claim
from rota.projections.evaluations import Rejection
from rota.projections.jobs import Group, Job
from rota.projections.plans import NodeScore
from rota.projections.reasons import Check, Misfit
from rota.scheduler.demand import demand_of
from rota.scheduler.fit import fit, without
from rota.scheduler.placement.board import Board
from rota.scheduler.placement.extensions import Extensions
from rota.scheduler.placement.fleet import Mask
from rota.scheduler.placement.gates import Gate, Gates
from rota.scheduler.placement.ranking import Ranking
from rota.scheduler.placement.terms import preemption_term
from rota.scheduler.victims import choose_victims, net_priority, removable

SCORES_KEPT = 3


@dataclass(slots=True)
class Choice:
    node: str
    claim: Claim
    scores: tuple[NodeScore, ...]
    victims: Sequence[Allocation] = ()
    device: int | None = None


class Search:
    """It stays valid while its board changes. Rows are nodes, in the fleet's order."""

    def __init__(
        self, board: Board, job: Job, group: Group, extensions: Extensions, within: Gate | None
    ) -> None:
        self.demand = demand_of(group)
        self._board = board
        self._gates = Gates(board, job, group, extensions, within)
        self._ranking = Ranking(board, job, group, self.demand, extensions)
        # What is known of a node holds until the plan changes that node.
        self._may_fit = np.ones(len(board.fleet), dtype=bool)
        self._victims: dict[int, list[Allocation] | None] = {}
        self._seen = len(board.changed_rows)
        self._columns_tell_all = not self.demand.devices and not any(
            port.static for port in self.demand.ports
        )

    def in_free_room(
        self, only: int | None, penalised: Collection[int], avoided: Collection[int]
    ) -> Choice | None:
        claim, rows = None, []
        allowed = self._allowed(only) & self._may_fit
        for row in self._ranking.best_first(allowed, penalised, avoided):
            if claim is None or not self._columns_tell_all:
                outcome = self._fit(row)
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
        return Choice(scores[0].node, claim, scores, device=self._ranking.device(rows[0]))

    def by_preemption(
        self, only: int | None, penalised: Collection[int], avoided: Collection[int]
    ) -> Choice | None:
        """Call it after `in_free_room` has failed. Of equal nodes, the cheapest victims' wins."""
        options = []
        for row in np.flatnonzero(self._allowed(only)).tolist():
            if victims := self._victims_on(row):
                cost = net_priority(self._board.state, victims)
                freed = sum(v.claim.cpu for v in victims), sum(v.claim.memory_mb for v in victims)
                term = ("preemption", preemption_term(cost))
                score = self._ranking.explain(row, row in penalised, term, freed=freed)
                options.append(
                    ((row in avoided, cost > 0, -score.score, cost, row), score, victims)
                )
        if not options:
            return None
        options.sort(key=lambda option: option[0])
        (*_, row), best, victims = options[0]
        claim = self._fit(row, victims)
        scores = tuple(score for _, score, _ in options[:SCORES_KEPT])
        return None if isinstance(claim, Misfit) else Choice(best.node, claim, scores, victims)

    def rejections(self, rows: Collection[int] | None = None) -> tuple[Rejection, ...]:
        """How many nodes each check was the first to turn away, most first."""
        verdicts = self._gates.verdicts()
        counts = Counter[tuple[Check, str]]()
        for row in range(len(verdicts)) if rows is None else rows:
            if isinstance(misfit := verdicts[row] or self._fit(row), Misfit):
                counts[misfit.check, misfit.detail] += 1
        ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(Rejection(check, nodes, detail) for (check, detail), nodes in ordered)

    def _allowed(self, only: int | None) -> Mask:
        for row in self._board.changed_rows[self._seen :]:
            self._may_fit[row] = True
            self._victims.pop(row, None)
        self._seen = len(self._board.changed_rows)
        allowed = self._gates.passing()
        return allowed if only is None else allowed & (np.arange(len(allowed)) == only)

    def _fit(self, row: int, leaving: Sequence[Allocation] = ()) -> Claim | Misfit:
        board = self._board
        name = board.fleet.names[row]
        use = without(board.use(name), leaving) if leaving else board.use(name)
        device = None if leaving else self._ranking.device(row)
        return fit(board.state.nodes[name], use, self.demand, device=device)

    def _victims_on(self, row: int) -> list[Allocation] | None:
        if row not in self._victims:
            board = self._board
            state, name = board.state, board.fleet.names[row]
            candidates = removable(state, board.job.spec, board.holders(name))
            self._victims[row] = choose_victims(
                state, state.nodes[name], board.use(name), self.demand, candidates, board.evicted
            )
        return self._victims[row]
