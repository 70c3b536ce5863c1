"""Which nodes a group may use, whatever room they have, and what turned the others away."""

from collections.abc import Iterator

import numpy as np

from rota.projections.model.jobs import Group, Job
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.builtin.columns.specs import Mask
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.rejections import RejectionCount
from rota.scheduler.rules.distinct import DistinctRule, distinct_rules
from rota.scheduler.rules.feasibility import requirements_of, unavailable
from rota.scheduler.rules.queues import gangs_ahead_of
from rota.scheduler.rules.versions import rules_in_force

Gate = tuple[Misfit, Mask]
_NOT_HEARD = Misfit(Check.NOT_READY, "it has yet to report on its unknown work")


class Gates:
    def __init__(
        self,
        draft: DraftCluster,
        job: Job,
        group: Group,
        extensions: Extensions,
        within: Gate | None,
    ) -> None:
        self._draft = draft
        self._suitability = draft.specs.suitability(requirements_of(job, group))
        self._rules = distinct_rules(job, group)
        self._fixed = [*_filters(draft, job, group, extensions), *_holds(draft)]
        if (rows := draft.unheard.get(group.name)) and rules_in_force(
            draft.state
        ).awaits_returned_nodes:
            self._fixed.append((_NOT_HEARD, ~np.isin(np.arange(len(draft.specs)), rows)))
        if within is not None:
            self._fixed.append(within)
        self._open = draft.load.takes_work & self._suitability.mask
        for _, mask in self._fixed:
            self._open &= mask

    def passing(self) -> Mask:
        mask = self._open
        for _, allowed in map(self._distinct, self._rules):
            mask = mask & allowed
        return mask

    def standing(self, row: int) -> tuple[float, ...]:
        """What the distinct rules see of the node."""
        draft, seen = self._draft, list[float]()
        for rule in self._rules:
            if rule.attribute is None:
                seen.append(draft.live(rule.group).item(row))
            else:
                value = draft.specs.values(rule.attribute).codes.item(row)
                seen += [value, draft.active(rule.group).item(row)]
        return tuple(seen)

    def count_rejections(self, rejected: RejectionCount) -> None:
        """Put the nodes through each check in turn."""
        nodes, names = self._draft.state.nodes, self._draft.specs.names
        rejected.judge(~self._draft.load.takes_work, lambda row: unavailable(nodes[names[row]]))
        for code, misfit in enumerate(self._suitability.verdicts):
            if misfit is not None:
                rejected.keep(self._suitability.codes != code, misfit)
        for misfit, mask in (*self._fixed, *map(self._distinct, self._rules)):
            rejected.keep(mask, misfit)

    def _distinct(self, rule: DistinctRule) -> Gate:
        if rule.attribute is None:
            return rule.misfit, self._draft.live(rule.group) == 0
        values = self._draft.specs.values(rule.attribute)
        allowed = values.totals(self._draft.active(rule.group)) < rule.limit
        allowed[-1] = False
        return rule.misfit, allowed[values.codes]


def _filters(draft: DraftCluster, job: Job, group: Group, extensions: Extensions) -> Iterator[Gate]:
    for name, accepts in extensions.filters.items():
        mask = np.array([accepts(job, group, node) for node in draft.specs.nodes], dtype=bool)
        yield Misfit(Check.FILTER, name), mask


def _holds(draft: DraftCluster) -> Iterator[Gate]:
    for gang in gangs_ahead_of(draft.state, draft.job):
        for group in gang.spec.groups:
            wanted = draft.specs.suitability(requirements_of(gang.spec, group)).mask
            yield Misfit(Check.HELD_FOR_GANG, gang.id), ~wanted
