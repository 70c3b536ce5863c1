"""Which blocked evaluations new room could help.

Jobs that want the same kind of room wait in one line. A line is checked once against each node
that opens, and only its first job that fits is woken, so one freed slot costs one evaluation. A job
remembers the position that it was planned on, so room that appeared meanwhile is not missed.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import count
from math import inf
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rota.projections.model.allocations import Allocation
from rota.projections.model.evaluations import Evaluation, EvaluationStatus, Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node, with_memory_scaled
from rota.projections.model.policies import Concurrency
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import (
    DIMENSIONS,
    NO_LIMIT,
    NOTHING,
    Resources,
    claimed,
    node_limit,
)
from rota.projections.model.state import State
from rota.scheduler.rules.distinct import distinct_rules
from rota.scheduler.rules.feasibility import Requirements, requirements_of, unsuitable
from rota.scheduler.rules.fit import Demand, demand_of, fit, without
from rota.scheduler.rules.queues import held_back, queue_room
from rota.scheduler.rules.victims import may_preempt, removable

Waiter = tuple[
    int, str, tuple[int, ...]
]  # a job's queued position and id, and what it lacks room for


class Need(Value, frozen=True):
    """All that a job waits for but its size, which is left out of `demand`.

    `job` is set where the job's own allocations matter, which gives it a line to itself.
    """

    requirements: Requirements
    demand: Demand
    priority: int
    queue: str
    queue_priority: int
    kind: str
    at_queue_limit: bool
    job: str | None
    group: str | None
    concurrency: Concurrency | None  # the key that it has yet to get


class Line:
    """The waiters, oldest first, with a column for each thing that is asked about all of them."""

    def __init__(self, need: Need) -> None:
        self.need = need
        self.waiters: list[Waiter] = []
        self._columns = np.empty((len(DIMENSIONS) + 2, 0))

    @property
    def seen(self) -> NDArray[Any]:
        """The position that each was last planned on."""
        return self._columns[-2, :]

    @property
    def checked(self) -> NDArray[Any]:
        """For each, the number of the opening up to which none can help. It may be written to."""
        return self._columns[-1, :]

    def fitting(self, room: Resources) -> NDArray[np.bool_]:
        most = np.array(room.amounts(), dtype=np.float64)
        fits: NDArray[np.bool_] = np.logical_and.reduce(self._columns[:-2] <= most[:, None])
        return fits

    def add(self, waiter: Waiter, *, seen: int, checked: int) -> None:
        at = bisect_left(self.waiters, waiter)
        self.waiters.insert(at, waiter)
        self._columns = np.insert(self._columns, at, (*waiter[2], seen, checked), axis=1)

    def remove(self, waiter: Waiter) -> None:
        at = bisect_left(self.waiters, waiter)
        del self.waiters[at]
        self._columns = np.delete(self._columns, at, axis=1)


Opening = tuple[int, str]  # a position, and the node on which it may have made room

_position, _number = itemgetter(0), itemgetter(2)


class Waitlist:
    """`_openings` is in order of position, and each has a number that rises along it."""

    def __init__(self, state: State) -> None:
        self._lines: dict[Need, Line] = {}
        self._members: dict[str, list[tuple[Line, Waiter]]] = {}
        self._stirred: dict[Line, None] = {}
        self._eased = state.eased_position
        self._numbers = count(1)
        self.reopen(state)

    def reopen(self, state: State) -> None:
        """Read every node's opening afresh."""
        self._everywhere = state.opened_position
        self._opened: dict[str, int] = {}
        self._openings: list[tuple[int, str, int]] = []
        self._open((max(n.opened_position, self._everywhere), n.name) for n in state.nodes.values())
        self._all_stirred = True

    def note_nodes(self, state: State, names: Iterable[str]) -> None:
        if state.opened_position != self._everywhere:
            self.reopen(state)
        if state.eased_position != self._eased:
            self._eased = state.eased_position
            self._all_stirred |= bool(state.config.queues)
        fresh = []
        for name in names:
            if (node := state.nodes.get(name)) is None:
                self._opened.pop(name, None)
            elif node.opened_position > self._opened.get(name, 0):
                fresh.append((node.opened_position, name))
        if fresh:
            self._open(fresh)
            self._all_stirred = True

    def note_job(self, id: str, job: JobState | None, evaluation: Evaluation | None) -> None:
        for line, waiter in self._members.pop(id, ()):
            line.remove(waiter)
            self._stirred[line] = None
            if not line.waiters:
                del self._lines[line.need]
        if job and evaluation and evaluation.status is EvaluationStatus.BLOCKED:
            self._join(job, evaluation)

    def stirred(self) -> list[Line]:
        """The lines that something has happened to since this was last asked."""
        lines = list(self._lines.values() if self._all_stirred else self._stirred)
        self._stirred, self._all_stirred = {}, False
        return lines

    def first_to_wake(self, state: State, line: Line) -> tuple[str, Opening] | None:
        """The first job in the line that some new room could help, and that room."""
        if not line.waiters:
            return None
        hopeful = line.fitting(_queue_room(state, line.need))
        # A job at its queue's limit has ruled no node out. It waits for the queue's use to fall.
        eased = max(state.eased_position, self._everywhere) if line.need.at_queue_limit else None
        if eased is not None:
            hopeful &= line.seen < eased
        found = None
        # Each find leaves only the older jobs, which a later opening may yet help.
        while (hit := self._next_helped(state, line, hopeful, eased)) is not None:
            at, opening = hit
            found, hopeful[at:] = (line.waiters[at][1], opening), False
        return found

    def _next_helped(
        self, state: State, line: Line, hopeful: NDArray[np.bool_], eased: int | None
    ) -> tuple[int, Opening] | None:
        """The first opening that helps one of the hopeful, and the first whom it helps."""
        least = line.checked.min(where=hopeful, initial=inf)
        hit, checked = None, least
        for at in range(bisect_right(self._openings, least, key=_number), len(self._openings)):
            position, node, number = self._openings[at]
            if self._opened.get(node) == position and (room := _node_room(state, line, node)):
                news = eased or position
                helped = hopeful & (line.checked < number) & (line.seen < news) & line.fitting(room)
                first = int(helped.argmax())
                job = state.jobs[line.waiters[first][1]]
                if helped[first] and not held_back(state, job, state.nodes[node].spec):
                    hit = first, (news, node)
                    break
            checked = number
        if checked > least:
            np.maximum(line.checked, checked, out=line.checked, where=hopeful)
        return hit

    def _open(self, openings: Iterable[Opening]) -> None:
        for position, name in sorted(openings):
            self._opened[name] = position
            self._openings.append((position, name, next(self._numbers)))
        if len(self._openings) > 2 * len(self._opened) + 64:
            self._openings = [o for o in self._openings if self._opened.get(o[1]) == o[0]]

    def _join(self, job: JobState, evaluation: Evaluation) -> None:
        seen, places = evaluation.seen_position, []
        known = bisect_right(self._openings, seen, key=_position)
        wanted = (_need(job, each) for each in evaluation.unplaced)
        for need, size in dict.fromkeys(filter(None, wanted)):
            if (line := self._lines.get(need)) is None:
                line = self._lines[need] = Line(need)
            checked = self._openings[known - 1][2] if known and not need.at_queue_limit else 0
            waiter = (job.queued_position, job.id, size.amounts())
            line.add(waiter, seen=seen, checked=checked)
            places.append((line, waiter))
            self._stirred[line] = None
        self._members[job.id] = places


def _need(job: JobState, shortfall: Shortfall) -> tuple[Need, Resources] | None:
    spec = job.spec if shortfall.version is None else job.spec_of(shortfall.version)
    if (group := spec.group(shortfall.group)) is None or shortfall.is_at_max_running:
        return None
    per_node, rules = runs_on_every_node(spec), distinct_rules(spec, group)
    demand = demand_of(with_memory_scaled(group, shortfall.memory_factor))
    replaces_live = job.live > job.active or job.version
    on_its_own = job.live and (spec.gang or per_node or rules or replaces_live)
    one_a_node = per_node or any(rule.attribute is None for rule in rules)
    need = Need(
        requirements_of(spec, group),
        replace(demand, size=NOTHING),
        job.spec.priority,
        job.spec.queue,
        job.spec.queue_priority,
        job.spec.type,
        any(each.check is Check.QUEUE_LIMIT for each in shortfall.rejections),
        job.id if on_its_own else None,
        group.name if on_its_own and one_a_node else None,
        None if job.live else job.spec.concurrency,
    )
    return need, demand.size


def _queue_room(state: State, need: Need) -> Resources:
    """The most that the queue's limits let a job of the line take."""
    # A job with allocations of its own may be giving up as much as it takes.
    if need.job is not None and state.jobs[need.job].active:
        return NO_LIMIT
    return queue_room(state, need.queue)


def _node_room(state: State, line: Line, name: str) -> Resources | None:
    """The most that the node could give one allocation of the line. Too much only costs a plan."""
    need, node, use = line.need, state.nodes[name], state.use(name)
    if not node.takes_work:
        return None
    job = state.jobs[line.waiters[0][1]]
    preempts = may_preempt(state, job.spec)
    if need.job is not None or preempts:
        holders = state.holders(name)
        own = [each for each in holders if each.job == need.job]
        if any(each.group == need.group and _stays(job, each) for each in own):
            return None
        leaving = {each.id: each for each in own if not _stays(job, each)}
        if preempts:
            leaving.update((each.id, each) for each in removable(state, job.spec, holders))
        use = without(use, leaving.values())
    claim, spec = fit(node, use, need.demand), node.spec
    if isinstance(claim, Misfit) or unsuitable(need.requirements, spec):
        return None
    return node_limit(spec).minus(use.held).minus(claimed(claim))


def _stays(job: JobState, allocation: Allocation) -> bool:
    return allocation.is_active and allocation.version == job.version
