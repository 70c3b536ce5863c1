"""Which evaluation runs next: by priority, then by the queues' shares, then by age."""

import heapq
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.policies import Concurrency
from rota.projections.model.resources import NOTHING, Resources, total
from rota.projections.model.state import State
from rota.scheduler.builtin.scheduler import PLAN_SIZE
from rota.scheduler.changes import Touched
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.queues import weighted_share
from rota.scheduler.runtime.waitlist import Line, Opening, Waitlist


@dataclass(eq=False, slots=True)
class _KeyLine:
    """A heap of the jobs of one priority and queue that are ready, but for a concurrency key."""

    concurrency: Concurrency
    priority: int
    queue: str
    waiters: list[tuple[int, int, str]] = field(default_factory=list)


_Holder = str | Line | _KeyLine
# A job's place in its queue, a ticket number, and the job or the line of jobs that holds it.
_Entry = tuple[int, int, int, _Holder]


@dataclass(frozen=True, slots=True)
class Turn:
    """With an `opening`, the job's evaluation is blocked and must be woken first."""

    job: str
    opening: Opening | None = None
    limit: int | None = None


class Broker:
    """A heap entry counts only while its ticket is the latest, and is checked at the top."""

    def __init__(self, state: State) -> None:
        self._heaps: dict[int, dict[str, list[_Entry]]] = {}
        self._tickets: dict[_Holder, int] = {}
        self._key_lines: dict[tuple[Concurrency, int, str], _KeyLine] = {}
        self._in_key_line: dict[str, tuple[_KeyLine, tuple[int, int, str]]] = {}
        self._shut_out: dict[str, dict[Line | _KeyLine, None]] = {}  # by the key that they lack
        self._key_of: dict[str, str] = {}
        self._numbers = count()
        self._waitlist = Waitlist(state)
        self.in_flight: set[str] = set()
        for job in sorted(state.jobs.values(), key=lambda each: each.queued_position):
            self._note_job(state, job.id)

    def observe(self, state: State, touched: Touched) -> None:
        if touched.rewound_to is not None:
            self._waitlist.reopen(state)
        self._waitlist.note_nodes(state, touched.nodes)
        for id in touched.jobs:
            self._note_job(state, id)

    def release(self, state: State, job: str) -> None:
        self.in_flight.discard(job)
        self._note_job(state, job)

    def peek(self, state: State) -> Turn | None:
        if state.config.paused:
            return None
        for line in self._waitlist.stirred():
            self._offer(state, line)
        for priority in sorted(self._heaps, reverse=True):
            queues = self._heaps[priority]
            firsts = {name: self._first(state, heap) for name, heap in queues.items()}
            for name in [name for name, turn in firsts.items() if turn is None]:
                del queues[name]
            if turns := [turn for turn in firsts.values() if turn is not None]:
                return turns[0] if len(turns) == 1 else _fairest(state, turns)
            del self._heaps[priority]
        return None

    def _note_job(self, state: State, id: str) -> None:
        job = state.jobs.get(id)
        evaluation = _current(state, job)
        self._waitlist.note_job(id, job, evaluation)
        is_ready = job and evaluation and evaluation.is_ready and id not in self.in_flight
        wanted = job.spec.concurrency if job else None
        self._tickets.pop(id, None)
        if wanted or id in self._key_of:
            self._note_key(state, id, wanted)
        if job and is_ready and wanted and not job.live:
            self._join_key_line(state, job, wanted)
        elif job and is_ready:
            self._push(job, id)

    def _note_key(self, state: State, id: str, wanted: Concurrency | None) -> None:
        """The job may have let go of a key, so those who lacked that get another look."""
        self._in_key_line.pop(id, None)
        held = self._key_of.pop(id, None)
        if wanted is not None:
            self._key_of[id] = wanted.key
        for line in self._shut_out.pop(held, ()) if held is not None else ():
            self._offer(state, line)

    def _join_key_line(self, state: State, job: JobState, wanted: Concurrency) -> None:
        kind = (wanted, job.spec.priority, job.spec.queue)
        line = self._key_lines.setdefault(kind, _KeyLine(*kind))
        waiter = (job.spec.queue_priority, job.queued_position, job.id)
        heapq.heappush(line.waiters, waiter)
        self._in_key_line[job.id] = (line, waiter)
        self._offer(state, line)

    def _offer(self, state: State, line: Line | _KeyLine) -> None:
        if (turn := self._turn_of(state, line)) is None:
            self._tickets.pop(line, None)
        else:
            self._push(state.jobs[turn.job], line)

    def _turn_of(self, state: State, line: Line | _KeyLine) -> Turn | None:
        if isinstance(line, Line):
            if not line.waiters or self._is_shut_out(state, line, line.need.concurrency):
                return None
            found = self._waitlist.first_to_wake(state, line)
            return found and Turn(*found)
        waiters = line.waiters
        while waiters and self._in_key_line.get(waiters[0][2]) != (line, waiters[0]):
            heapq.heappop(waiters)
        if not waiters:
            kind = (line.concurrency, line.priority, line.queue)
            if self._key_lines.get(kind) is line:
                del self._key_lines[kind]
            return None
        return None if self._is_shut_out(state, line, line.concurrency) else Turn(waiters[0][2])

    def _is_shut_out(self, state: State, line: Line | _KeyLine, wanted: Concurrency | None) -> bool:
        """A job that is being planned is about to take its key."""
        if wanted is None:
            return False
        holders: Collection[str] = state.key_holders.get(wanted.key, ())
        taking = [id for id in self.in_flight if self._key_of.get(id) == wanted.key]
        if len(holders) + sum(id not in holders for id in taking) < wanted.limit:
            return False
        self._shut_out.setdefault(wanted.key, {})[line] = None
        return True

    def _push(self, job: JobState, holder: _Holder) -> None:
        ticket = self._tickets[holder] = next(self._numbers)
        heap = self._heaps.setdefault(job.spec.priority, {}).setdefault(job.spec.queue, [])
        heapq.heappush(heap, (job.spec.queue_priority, job.queued_position, ticket, holder))
        if len(heap) > 2 * len(self._tickets) + 64:
            heap[:] = sorted(each for each in heap if self._tickets.get(each[3]) == each[2])

    def _first(self, state: State, heap: list[_Entry]) -> Turn | None:
        while heap:
            _, position, ticket, holder = heap[0]
            if self._tickets.get(holder) != ticket:
                heapq.heappop(heap)
            elif isinstance(holder, str):
                if holder not in self.in_flight:
                    return Turn(holder)
                del self._tickets[holder]
            else:
                turn = self._turn_of(state, holder)
                if turn is not None and state.jobs[turn.job].queued_position == position:
                    return turn
                self._offer(state, holder)
        return None


def _current(state: State, job: JobState | None) -> Evaluation | None:
    return state.evaluations[job.evaluation] if job and job.evaluation else None


def _fairest(state: State, turns: list[Turn]) -> Turn:
    """The turn of the queue whose share would be lowest, until its share passes the next one's."""
    bids = []
    for turn in turns:
        job = state.jobs[turn.job]
        step = _next_step(job)
        bids.append(
            (round(weighted_share(state, job.spec.queue, step), 12), job.spec.queue, step, turn)
        )
    bids.sort(key=lambda bid: bid[:2])
    (_, queue, step, turn), (rival_share, *_) = bids[:2]
    limit = 1
    while (
        limit < PLAN_SIZE
        and weighted_share(state, queue, NOTHING.plus(step, limit + 1)) <= rival_share
    ):
        limit += 1
    return Turn(turn.job, turn.opening, limit)


def _next_step(job: JobState) -> Resources:
    """What the job takes with its next placement: one allocation, or the whole of a gang."""
    if job.spec.gang:
        return total(NOTHING.plus(demand_of(each).size, each.count) for each in job.spec.groups)
    waiting = job.unplaced
    return demand_of(max(job.spec.groups, key=lambda group: waiting[group.name] > 0)).size
