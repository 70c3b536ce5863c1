"""Which evaluation runs next: by priority, then by the queues' shares, then by age."""

import heapq
from dataclasses import dataclass
from itertools import count

from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.resources import NOTHING, Resources, total
from rota.projections.model.state import State
from rota.scheduler.builtin.scheduler import PLAN_SIZE
from rota.scheduler.changes import Touched
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.queues import weighted_share
from rota.scheduler.runtime.waitlist import Line, Opening, Waitlist

# A job's place in its queue, a ticket number, and the job or line of blocked jobs that holds it.
_Entry = tuple[int, int, int, str | Line]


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
        self._tickets: dict[str | Line, int] = {}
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
        if job and evaluation and evaluation.is_ready and id not in self.in_flight:
            self._push(job, id)
        else:
            self._tickets.pop(id, None)

    def _offer(self, state: State, line: Line) -> None:
        if (found := self._waitlist.first_to_wake(state, line)) is None:
            self._tickets.pop(line, None)
        else:
            self._push(state.jobs[found[0]], line)

    def _push(self, job: JobState, holder: str | Line) -> None:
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
                found = self._waitlist.first_to_wake(state, holder)
                if found is not None and state.jobs[found[0]].queued_position == position:
                    return Turn(*found)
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
