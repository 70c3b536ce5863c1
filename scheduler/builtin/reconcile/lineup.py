"""Which of a large job's allocations a plan must look at. The rest are only counted.

Leaving an allocation out never changes what is wanted. Where it might, its whole cohort is listed.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from operator import attrgetter, itemgetter

from rota.projections.model.allocations import Allocation
from rota.projections.model.arrays import bits_of
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, runs_on_every_node, traits
from rota.projections.model.rosters import Cohort, Condition, Members, Roster, Seat
from rota.projections.model.state import State
from rota.scheduler.rules.in_place import is_destructive
from rota.scheduler.rules.slots import EARLIEST, fills_slot

# The nodes on which a group's allocation may not stay or, with True, could not be replaced.
ClosedNodes = Callable[[Group, bool], Collection[str]]

_node = itemgetter(2)


@dataclass(slots=True)
class Unlisted:
    """What is left out of one group. Each fills its slot, and all but the `due` stay in it.

    `verdicts` counts by deployment and health.
    """

    indexes: int = 0
    verdicts: Counter[tuple[str | None, bool | None]] = field(default_factory=Counter)
    due: Members | None = None


@dataclass(frozen=True, slots=True)
class Lineup:
    """`listed` is oldest first, and `unlisted` is by group."""

    listed: list[Allocation]
    unlisted: dict[str, Unlisted]


def line_up(state: State, job: JobState, now: datetime, closed_nodes: ClosedNodes) -> Lineup:
    if (roster := state.rosters.get(job.id)) is None:
        return Lineup(state.open_allocations(job.id), {})
    by_group: dict[str, dict[Cohort, Members]] = {}
    for cohort, members in roster.cohorts.items():
        by_group.setdefault(cohort.group, {})[cohort] = members
    ids, unlisted = list[str](), {}
    for name, cohorts in by_group.items():
        group = job.spec.group(name)
        if group is None or not _has_no_surplus(state, job, group, roster, cohorts.values()):
            ids += [seat[1] for members in cohorts.values() for seat in members.seats]
        else:
            sorter = _Sorter(state, job, group, roster, closed_nodes)
            ids += sorter.ids_to_list(cohorts, now)
            unlisted[name] = sorter.unlisted
    listed = [*roster.others, *map(state.allocations_by_id.__getitem__, ids)]
    return Lineup(sorted(listed, key=attrgetter("position")), unlisted)


def _has_no_surplus(
    state: State, job: JobState, group: Group, roster: Roster, cohorts: Iterable[Members]
) -> bool:
    """Whether every member has an index to itself, and there are no more than the count."""
    if runs_on_every_node(job.spec):
        return group.count > 0
    indexes = state.settled_indexes(job.id, group.name)
    size = indexes.bit_count()
    for members in cohorts:
        indexes, size = indexes | members.indexes, size + members.size
    if indexes.bit_count() < size or (traits(job.spec).finishes and indexes >> group.count):
        return False
    others = (e for e in roster.others if e.group == group.name and not e.canary)
    return size + sum(fills_slot(job, each) for each in others) <= group.count


class _Sorter:
    def __init__(
        self, state: State, job: JobState, group: Group, roster: Roster, closed_nodes: ClosedNodes
    ) -> None:
        self._state, self._job, self._group, self._roster = state, job, group, roster
        self._closed_nodes = closed_nodes if runs_on_every_node(job.spec) else None
        self.unlisted = Unlisted()

    def ids_to_list(self, cohorts: dict[Cohort, Members], now: datetime) -> Iterator[str]:
        due = [cohort for cohort in cohorts if self._is_plainly_due(cohort)]
        longest = max(due, key=lambda cohort: cohorts[cohort].size, default=None)
        for cohort, members in cohorts.items():
            if cohort == longest:
                self.unlisted.indexes |= members.indexes
                self.unlisted.due = members
            elif (seats := self._few_of(cohort, members, now)) is None:
                yield from (seat[1] for seat in members.seats)
            else:
                self._leave_out(cohort, members, seats)
                yield from (seat[1] for seat in seats)

    def _few_of(self, cohort: Cohort, members: Members, now: datetime) -> list[Seat] | None:
        """The members that this plan may move, or None if it may move any."""
        is_current = cohort.version == self._job.version
        if cohort.condition is not Condition.RUNS:
            if cohort.condition is Condition.DUE or not is_current:
                return None
            soon = map(self._state.allocation, self._roster.due_by(now + EARLIEST))
            own = (e for e in soon if e.group == cohort.group and members.indexes >> e.index & 1)
            return [(each.index, each.id, each.node) for each in own]
        closed = self._closed_nodes(self._group, not is_current) if self._closed_nodes else ()
        if closed and not set(closed).isdisjoint(map(_node, members.seats)):
            return None
        if is_current:
            return []
        reach = self._reach_of_update(cohort.version)
        return None if reach is None else list(islice(members.seats, reach))

    def _reach_of_update(self, version: int) -> int | None:
        """How many of that version a deployment lets one plan replace or name, if one paces it."""
        job, group, deployment = self._job, self._group, self._job.current_deployment
        if group.update is None or deployment is None or not self._is_paced():
            return None
        if self._closed_nodes and not self._state.config.system_deployments:
            return None
        if not is_destructive(job, group.name, version):
            return None
        progress = deployment.progress(group.name)
        canaries = sum(each.canary for each in self._roster.others)
        return 1 + canaries + max(group.update.max_parallel, progress.canaries if progress else 0)

    def _is_paced(self) -> bool:
        if (deployment := self._job.current_deployment) is None:
            return self._group.update is not None
        return deployment.status is not DeploymentStatus.SUCCESSFUL

    def _is_plainly_due(self, cohort: Cohort) -> bool:
        """Whether its members all want the same replacement now."""
        return cohort.condition is Condition.DUE and not (self._is_paced() or self._job.erased)

    def _leave_out(self, cohort: Cohort, members: Members, listed: list[Seat]) -> None:
        if not self._closed_nodes:
            self.unlisted.indexes |= members.indexes ^ bits_of(seat[0] for seat in listed)
        self.unlisted.verdicts[cohort.deployment, cohort.healthy] += members.size - len(listed)
