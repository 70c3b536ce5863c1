"""The cluster as it would be after the part of a plan that is made so far."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeUse
from rota.projections.model.resources import NOTHING, Claim, Resources, claimed
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Floats, Indexes
from rota.scheduler.builtin.columns.use import UseColumns
from rota.scheduler.rules.holds import backfill_of, holds_against
from rota.scheduler.rules.shares import Due, due_shares, floors_for, lost_with, may_claim


class DraftCluster:
    """Counts the job's own allocations on each node: `live` ones, and those meant to run."""

    def __init__(
        self,
        state: State,
        job: JobState,
        allocations: Sequence[Allocation],
        load: UseColumns,
        now: datetime,
    ) -> None:
        self.state = state
        self.job = job
        self.now = now
        self.holds = holds_against(state, job)
        self.eased: dict[str, Resources] = {}  # what each other queue has lost
        self.broken: set[str] = set()  # the gangs that it evicts
        self.specs = load.specs
        self.load = load.copy()
        self.queue_growth = NOTHING
        self.evicted = Counter[tuple[str, str]]()
        self.changed_rows: list[int] = []
        self._use: dict[str, NodeUse] = {}
        self._gone: set[str] = set()
        self._placed = 0
        self._live: dict[str | None, Floats] = {}
        self._active: dict[str | None, Floats] = {}
        self.unheard = defaultdict[str, list[int]](list)  # by group, the rows where one is unknown
        self._tally(allocations)

    @cached_property
    def due(self) -> Due:
        return due_shares(self.state, self.job.spec.queue)

    @cached_property
    def backfill(self) -> list[Allocation]:
        return backfill_of(self.state, self.job)

    def floors(self) -> Due | None:
        """What other queues keep, if the job may take room from them now. A gang claims as one."""
        spec = self.job.spec
        growth = NOTHING if spec.gang else self.queue_growth
        if not may_claim(self.state, spec):
            return None
        return floors_for(self.state, self.due, spec.queue, growth)

    def live(self, group: str | None) -> Floats:
        """For one group, or with None for the whole job."""
        return self._column(self._live, group)

    def active(self, group: str | None) -> Floats:
        return self._column(self._active, group)

    def count_in(self, group: str, counts: Floats | Indexes, *, active: bool) -> None:
        """The group has that many more live allocations on each node."""
        for scope in (group, None):
            self.live(scope)[:] += counts
            self.active(scope)[:] += counts * active

    def use(self, node: str) -> NodeUse:
        return self._use.get(node) or self.state.use(node)

    def holders(self, node: str) -> list[Allocation]:
        """The node's live allocations whose room this plan has not counted on yet."""
        return [each for each in self.state.holders(node) if each.id not in self._gone]

    def place(self, node: str, group: str, claim: Claim) -> None:
        self._placed += 1
        row = self._set_use(node, self.use(node).plus(f"+{self._placed}", claim))
        self._count(row, group, 1, 1)
        self.queue_growth = self.queue_growth.plus(claimed(claim))

    def take_back(self, node: str, group: str, claim: Claim) -> None:
        """Undo the last `place`."""
        row = self._set_use(node, self.use(node).minus(f"+{self._placed}", claim))
        self._placed -= 1
        self._count(row, group, -1, -1)
        self.queue_growth = self.queue_growth.minus(claimed(claim))

    def vacate(self, allocation: Allocation) -> bool:
        """Count on the room of an allocation that is to stop. Say whether it held any."""
        if not allocation.is_live or allocation.id in self._gone:
            return False
        self._gone.add(allocation.id)
        self._move(allocation, self.use(allocation.node).minus(allocation.id, allocation.claim), -1)
        return True

    def evict(self, victim: Allocation) -> None:
        """Vacate it, and charge that to its queue, with the rest of its gang."""
        if self.vacate(victim) and victim.is_active and victim.job not in self.broken:
            self._ease(victim.queue, lost_with(self.state, victim), 1)
            if self.state.jobs[victim.job].spec.gang:
                self.broken.add(victim.job)

    def _ease(self, queue: str, size: Resources, times: int) -> None:
        self.eased[queue] = self.eased.get(queue, NOTHING).plus(size, times)

    def restore(self, allocation: Allocation) -> None:
        """Undo `vacate`."""
        self._gone.remove(allocation.id)
        self._move(allocation, self.use(allocation.node).plus(allocation.id, allocation.claim), 1)

    def _move(self, allocation: Allocation, use: NodeUse, step: int) -> None:
        row = self._set_use(allocation.node, use)
        if allocation.job == self.job.id:
            self._count(row, allocation.group, step, step * allocation.is_active)
            if allocation.is_active and allocation.queue == self.job.spec.queue:
                self.queue_growth = self.queue_growth.plus(claimed(allocation.claim), step)
            elif allocation.is_active:
                self._ease(allocation.queue, claimed(allocation.claim), -step)
        elif allocation.is_active:
            self.evicted[allocation.job, allocation.group] -= step

    def _set_use(self, node: str, use: NodeUse) -> int:
        row = self.specs.rows[node]
        self._use[node] = use
        self.load.set_use(row, use)
        self.changed_rows.append(row)
        return row

    def _count(self, row: int, group: str, live: int, active: int) -> None:
        for scope in (group, None):
            self.live(scope)[row] += live
            self.active(scope)[row] += active

    def _tally(self, allocations: Sequence[Allocation]) -> None:
        rows = defaultdict[tuple[str, bool], list[int]](list)
        for each in allocations:
            if (active := each.is_active) or each.is_live:
                rows[each.group, active].append(row := self.specs.rows[each.node])
                if active and each.lost_at is not None:
                    self.unheard[each.group].append(row)
        for (group, active), found in rows.items():
            self.count_in(group, np.bincount(found, minlength=len(self.specs)), active=active)

    def _column(self, columns: dict[str | None, Floats], group: str | None) -> Floats:
        if (column := columns.get(group)) is None:
            column = columns[group] = np.zeros(len(self.specs))
        return column
