"""Which blocked job a change in the queues' shares could help, with no new room on any node.

It may now take room from a queue that is above its share, or go before that queue's holds. The
same bounds as the scheduler's rule out nearly all the jobs that would be planned in vain.
"""

import numpy as np

from rota.projections.model.job_state import JobState
from rota.projections.model.resources import DIMENSIONS, NO_LIMIT
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.holders import Lendable
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.columns.use import ColumnCache, UseColumns
from rota.scheduler.builtin.placement.gates import hold_gates
from rota.scheduler.builtin.placement.reclaiming import lendable
from rota.scheduler.changes import ChangeLog, Touched
from rota.scheduler.rules import shares
from rota.scheduler.rules.holds import holds_against
from rota.scheduler.rules.queues import lacks_key, over_limit, share_of
from rota.scheduler.rules.victims import may_preempt
from rota.scheduler.runtime.queueing.lines import Line, Lines
from rota.scheduler.runtime.queueing.needs import Lack, charge_of
from rota.scheduler.runtime.queueing.waitlist import Opening


class Claims:
    """A job is woken at most once for each change of the shares."""

    def __init__(self, state: State, lines: Lines) -> None:
        self._lines, self._columns, self._changes = lines, ColumnCache(), ChangeLog(state)
        self._seen: object = None
        self._due: shares.Due = {}
        self._above: set[str] = set()
        self._changed_at = self._reordered_at = 0
        self._to_ask: list[Line] = []
        self._lendable: dict[tuple[int, bool, bool], Lendable] = {}

    def observe(self, state: State, touched: Touched) -> None:
        if _matter(state):
            follows = self._seen is not None
            self._changes = self._changes.then(state, touched) if follows else ChangeLog(state)
        elif self._seen is not None:
            self._seen, self._to_ask = None, []

    def admit(self, line: Line) -> None:
        """A job has joined the line, and its plan may not have seen the last change."""
        if self._seen is not None and line.need.lack is not None and self._to_ask[-1:] != [line]:
            self._to_ask.append(line)

    def first_to_wake(self, state: State, last_opening: int) -> tuple[str, Opening] | None:
        if not _matter(state):
            return None
        seen = (state.queue_use, state.queue_waiting, state.capacity, last_opening)
        if seen != self._seen:
            self._seen = seen
            self._look_again(state)
        while self._to_ask:
            line = self._to_ask[-1]
            lack, id = line.need.lack, self._lines.oldest(line)
            if lack and id and (opening := self._opening(state, state.jobs[id], lack)):
                return id, opening
            self._to_ask.pop()
        return None

    def _look_again(self, state: State) -> None:
        due = self._due = shares.due_shares(state) if state.queue_waiting else {}
        above = {queue for queue in due if shares.is_above(state, due, queue)}
        self._changed_at, self._lendable, self._to_ask = state.position, {}, []
        reordered, self._above = bool(state.holds) and above != self._above, above
        if reordered:
            self._reordered_at = state.position
        claiming = state.queue_waiting if above and state.config.preemption.fair_share else ()
        queues = [each for each in claiming if shares.is_below(state, due, each)]
        lines = self._lines
        numbers = [lines.queues[e] for e in (due if reordered else queues) if e in lines.queues]
        if not numbers:
            return
        hopeful = np.isin(lines.queue, numbers) & ~lines.wants_other_nodes
        hopeful &= (lines.size <= self._most_room(state, bool(queues))[:, None]).all(axis=0)
        rows = np.flatnonzero(hopeful[: len(lines.rows)]).tolist()
        self._to_ask = sorted(
            (line for row in rows if (line := lines.rows[row]).length),
            key=lambda line: self._precedence(state, line),
            reverse=True,
        )

    def _most_room(self, state: State, claiming: bool) -> Floats:
        """What no node could give more of, to any job."""
        load = self._load(state)
        room = load.free()
        if claiming:
            preempts = state.config.preemption.service or state.config.preemption.batch
            lowest = shares.fair_shares(state, self._due)
            room += _taken(
                self._lendable_to(state, lowest, int(self._lines.priority.max()), preempts)
            )
        most: Floats = room[:, load.takes_work].max(axis=1, initial=0)
        return most

    def _precedence(self, state: State, line: Line) -> tuple[int, float, int, int]:
        need, id = line.need, self._lines.oldest(line)
        standing = share_of(state, shares.use_of(state, need.queue)) - self._due.get(need.queue, 0)
        position = state.jobs[id].queued_position if id else 0
        return -need.priority, standing, need.queue_priority, position

    def _opening(self, state: State, job: JobState, lack: Lack) -> Opening | None:
        spec, seen = job.spec, state.evaluations[str(job.evaluation)].seen_position
        claims = shares.may_claim(state, spec) and shares.is_below(state, self._due, spec.queue)
        claims = claims and bool(self._above) and seen < self._changed_at
        if not (claims or (state.holds and seen < self._reordered_at)):
            return None
        if lacks_key(state, job) or over_limit(state, spec.queue, charge_of(lack, job)):
            return None
        load = self._load(state)
        allowed = load.takes_work & ~load.colliding & load.specs.suitability(lack.requirements).mask
        for _, mask in hold_gates(load.specs, holds_against(state, job), lack.stay, state.time):
            allowed &= mask
        helps = (
            self._with_victims(state, job, lack, allowed) if claims else load.may_fit(lack.demand)
        )
        if lack.job is not None and job.version:  # an update gives room of its own up
            own = [each.node for each in state.open_allocations(job.id) if each.is_live]
            helps |= np.isin(load.specs.names, own)
        helps &= allowed
        if not helps.any():
            return None
        return self._changed_at, load.specs.names[int(helps.argmax())]

    def _with_victims(self, state: State, job: JobState, lack: Lack, allowed: Mask) -> Mask:
        load = self._load(state)
        floors = shares.floors_for(state, self._due, job.spec.queue) or self._due
        could = self._lendable_to(state, floors, job.spec.priority, may_preempt(state, job.spec))
        helps: Mask = allowed & np.isfinite(could.fewest_victims(load.lacking(lack.demand)))
        if lack.gang is not None and helps.any():
            room = load.free().clip(0, NO_LIMIT.disk_mb).sum(axis=1) + _taken_in_all(could)
            return helps & bool((np.array(lack.whole.amounts()) <= room).all())
        return helps

    def _lendable_to(
        self, state: State, floors: shares.Due, priority: int, preempts: bool
    ) -> Lendable:
        key = (priority, preempts, floors is self._due)  # or else they are the fair shares
        if (found := self._lendable.get(key)) is None:
            found = lendable(state, self._load(state), self._due, floors, priority, preempts, {})
            self._lendable[key] = found
        return found

    def _load(self, state: State) -> UseColumns:
        if self._changes.state is not state:
            self._changes = ChangeLog(state)
        return self._columns.load(state, self._changes)


def _matter(state: State) -> bool:
    """Whether shares decide anything but the order of the queues."""
    return state.config.preemption.fair_share or bool(state.holds)


def _taken(could: Lendable) -> Floats:
    return np.array([could.leaving(at) + could.sums(at)[0] for at in range(len(DIMENSIONS))])


def _taken_in_all(could: Lendable) -> Floats:
    """A gang that is evicted frees more than one victim's room, but its queue must spare all."""
    sums = [(could.leaving(at), *could.sums(at)) for at in range(len(DIMENSIONS))]
    most = could.most_victims
    return np.array([a.sum() + min(b.sum(), most * c.max(initial=0)) for a, b, c in sums])
