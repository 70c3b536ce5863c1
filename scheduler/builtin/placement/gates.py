"""Which nodes a group may use, and how many each check was the first to turn away."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

import numpy as np

from rota.projections.model.evaluations import Rejection
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Job
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.builtin.columns.specs import Mask, SpecColumns
from rota.scheduler.builtin.extensions import Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.rules.distinct import DistinctRule, distinct_rules
from rota.scheduler.rules.feasibility import requirements_of
from rota.scheduler.rules.holds import held_for, longest_stay, may_backfill
from rota.scheduler.rules.versions import rules_in_force


class RejectionCount:
    """`left` marks the nodes that have passed every check so far."""

    def __init__(self, left: Mask) -> None:
        self.left = left
        self._counts = Counter[tuple[Check, str]]()

    def keep(self, passing: Mask, misfit: Misfit) -> None:
        """Turn away all other nodes, for one reason."""
        self._counts[misfit.check, misfit.detail] += int(np.count_nonzero(self.left & ~passing))
        self.left = self.left & passing

    def judge(self, suspects: Mask, verdict: Callable[[int], object]) -> None:
        """Look at these nodes one by one, and turn away those whose verdict is a misfit."""
        for row in np.flatnonzero(self.left & suspects).tolist():
            if isinstance(misfit := verdict(row), Misfit):
                self._counts[misfit.check, misfit.detail] += 1
                self.left[row] = False

    def rejections(self) -> tuple[Rejection, ...]:
        """Most first."""
        ordered = sorted(self._counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(Rejection(check, nodes, detail) for (check, detail), nodes in ordered if nodes)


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
        stay = longest_stay(draft.job.spec, group) if draft.holds else None
        held = hold_gates(draft.specs, draft.holds, stay, draft.now)
        self._fixed = [*_filters(draft, job, group, extensions), *held]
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
        rejected.keep(self._draft.load.is_ready, Misfit(Check.NOT_READY))
        rejected.keep(self._draft.load.takes_work, Misfit(Check.INELIGIBLE))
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


def hold_gates(
    specs: SpecColumns, holders: Sequence[JobState], stay: timedelta | None, now: datetime
) -> Iterator[Gate]:
    for each in holders:
        if not may_backfill(each, stay, now):
            yield held_for(each), ~covered(specs, each)


def covered(specs: SpecColumns, holder: JobState) -> Mask:
    """The nodes that are held for the job."""
    mask, spec = np.zeros(len(specs), bool), holder.spec
    if holder.hold is not None:
        mask[[specs.rows[name] for name in holder.hold.nodes if name in specs.rows]] = True
    for group in () if holder.hold else spec.groups:
        mask |= specs.suitability(requirements_of(spec, group)).mask
    return mask
