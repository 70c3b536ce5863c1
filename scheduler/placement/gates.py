"""Which nodes a group may use, whatever room they have, and what turned the others away."""

from collections.abc import Iterator

import numpy as np

from rota.projections.jobs import Group, Job
from rota.projections.reasons import Check, Misfit
from rota.scheduler.feasibility import DistinctRule, distinct_rules, requirements_of, unavailable
from rota.scheduler.placement.board import Board
from rota.scheduler.placement.extensions import Extensions
from rota.scheduler.placement.fleet import Mask
from rota.scheduler.placement.rejections import Sieve
from rota.scheduler.queues import gangs_ahead_of

Gate = tuple[Misfit, Mask]


class Gates:
    def __init__(
        self, board: Board, job: Job, group: Group, extensions: Extensions, within: Gate | None
    ) -> None:
        self._board = board
        self._suitability = board.fleet.suitability(requirements_of(job, group))
        self._rules = distinct_rules(job, group)
        self._fixed = [*_filters(board, job, group, extensions), *_holds(board)]
        if within is not None:
            self._fixed.append(within)
        self._open = board.load.takes_work & self._suitability.mask
        for _, mask in self._fixed:
            self._open &= mask

    def passing(self) -> Mask:
        mask = self._open
        for _, allowed in map(self._distinct, self._rules):
            mask = mask & allowed
        return mask

    def sift(self, sieve: Sieve) -> None:
        """Put the nodes through each check in turn."""
        nodes, names = self._board.state.nodes, self._board.fleet.names
        sieve.judge(~self._board.load.takes_work, lambda row: unavailable(nodes[names[row]]))
        for code, misfit in enumerate(self._suitability.verdicts):
            if misfit is not None:
                sieve.keep(self._suitability.codes != code, misfit)
        for misfit, mask in (*self._fixed, *map(self._distinct, self._rules)):
            sieve.keep(mask, misfit)

    def _distinct(self, rule: DistinctRule) -> Gate:
        if rule.attribute is None:
            return Misfit(Check.DISTINCT_HOSTS), self._board.live(rule.group) == 0
        values = self._board.fleet.values(rule.attribute)
        allowed = values.totals(self._board.active(rule.group)) < rule.limit
        allowed[-1] = False
        return Misfit(Check.DISTINCT_PROPERTY, rule.attribute), allowed[values.codes]


def _filters(board: Board, job: Job, group: Group, extensions: Extensions) -> Iterator[Gate]:
    for name, accepts in extensions.filters.items():
        mask = np.array([accepts(job, group, node) for node in board.fleet.nodes], dtype=bool)
        yield Misfit(Check.FILTER, name), mask


def _holds(board: Board) -> Iterator[Gate]:
    for gang in gangs_ahead_of(board.state, board.job):
        for group in gang.spec.groups:
            wanted = board.fleet.suitability(requirements_of(gang.spec, group)).mask
            yield Misfit(Check.HELD_FOR_GANG, gang.id), ~wanted
