"""Which evaluation runs next: by priority, then by the queues' shares, then by age."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job
from rota.projections.model.reasons import Trigger
from rota.projections.model.resources import DIMENSIONS, NOTHING, Resources, total
from rota.projections.model.state import State
from rota.scheduler.builtin.scheduler import PLAN_SIZE
from rota.scheduler.changes import Touched
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.queues import queue_room, weighted_share
from rota.scheduler.runtime.queueing.claims import Claims
from rota.scheduler.runtime.queueing.lines import Line, Lines, Rows
from rota.scheduler.runtime.queueing.needs import needs_of, reach_of
from rota.scheduler.runtime.queueing.waitlist import Opening, Waitlist

_MOST_UNREAD = 1000  # changed jobs, in a process that asks for no turn
_MOST_MISSES = 4  # in a row, after which all lines are asked before any are sorted again
_BIDS_HEARD = 8


@dataclass(frozen=True, slots=True)
class Turn:
    """With an `opening`, the job's evaluation is blocked and must be woken first."""

    job: str
    opening: Opening | None = None
    limit: int | None = None
    trigger: Trigger = Trigger.QUEUED_ALLOCS


class Broker:
    """It reads what has changed only when it is asked for a turn.

    `is_builtin` says whether the built-in scheduler, with nothing added, plans a job.
    """

    def __init__(self, state: State, is_builtin: Callable[[Job], bool]) -> None:
        self._is_builtin, self._lines = is_builtin, Lines()
        self._waitlist = Waitlist(state, self._lines)
        self._claims = Claims(state, self._lines)
        self._in_flight: set[str] = set()
        self._jobs = dict.fromkeys(state.jobs)
        self._nodes: dict[str, None] = {}
        self._config, self._eased = state.config, state.eased_position
        self._noted: dict[str, tuple[object, ...]] = {}
        self._keys: dict[str, str] = {}  # by job
        self._lack_key: dict[str, list[Line]] = {}
        self._over_limit: dict[str, Resources] = {}  # the room by which its lines were judged
        self._turn: tuple[Turn | None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def observe(self, state: State, touched: Touched) -> None:
        self._turn = None
        self._jobs.update(touched.jobs)
        self._nodes.update(touched.nodes)
        self._waitlist.note_use(touched.placed_on)
        self._claims.observe(state, touched)
        if touched.rewound_to is not None:
            self.mistrust(state)
        if len(self._jobs) > _MOST_UNREAD:
            self._catch_up(state)

    def take(self, job: str) -> None:
        """It gets no other turn until it is released."""
        self._in_flight.add(job)
        self._jobs[job] = self._turn = None

    def release(self, job: str) -> None:
        self._in_flight.discard(job)
        self._jobs[job] = self._turn = None

    def peek(self, state: State) -> Turn | None:
        if state.config.paused:
            return None
        if self._turn is None:
            self._catch_up(state)
            self._turn = (self._choose(state) or self._claim(state),)
        return self._turn[0]

    def _catch_up(self, state: State) -> None:
        self._waitlist.note_nodes(state, self._nodes)
        self._nodes = {}
        jobs, self._jobs = self._jobs, {}
        for id in jobs:
            self._note_job(state, id)
        if state.config is not self._config or state.eased_position != self._eased:
            self._note_queues(state)

    def _note_job(self, state: State, id: str) -> None:
        job = state.jobs.get(id)
        if id in self._keys or (job is not None and job.spec.concurrency):
            self._note_key(id, job)
        evaluation = state.evaluations[job.evaluation] if job and job.evaluation else None
        if job is None or evaluation is None or id in self._in_flight:
            self._lines.leave(id)
            self._noted.pop(id, None)
            return
        # An array's runs come and go with no change to what it waits for.
        shares_a_line = not (job.version or job.spec.gang or job.live > job.active)
        summary = (evaluation, job.spec, job.live > 0) if shares_a_line else ()
        if summary and summary == self._noted.get(id) and not self._has_own_line(id):
            return
        self._noted[id] = summary
        self._lines.leave(id)
        if evaluation.is_ready or evaluation.status is EvaluationStatus.BLOCKED:
            needs = needs_of(state, job, evaluation, is_builtin=self._is_builtin(job.spec))
            for line in self._lines.join(id, job.queued_position, dict.fromkeys(needs)):
                self._waitlist.admit(state, line, job)
                self._claims.admit(line)

    def _has_own_line(self, id: str) -> bool:
        return any(e.need.lack and e.need.lack.job for e in self._lines.lines_of(id))

    def _note_key(self, id: str, job: JobState | None) -> None:
        """The job may have let go of a key, so those who lacked that get another look."""
        held = self._keys.pop(id, None)
        if job is not None and job.spec.concurrency is not None:
            self._keys[id] = job.spec.concurrency.key
        for line in self._lack_key.pop(held, ()) if held is not None else ():
            self._lines.bar(line, False)

    def _note_queues(self, state: State) -> None:
        self._waitlist.bring_all_back()
        for line in self._lines.rows if state.config is not self._config else ():
            if (waiter := self._lines.first(line)) is not None:
                self._lines.reach[line.row] = reach_of(state, state.jobs[waiter[2]].spec)
        self._config, self._eased = state.config, state.eased_position
        for queue, room in list(self._over_limit.items()):
            if queue_room(state, queue) != room:
                self._judge_by_limit(state, queue)

    def _judge_by_limit(self, state: State, queue: str) -> None:
        lines, room = self._lines, queue_room(state, queue)
        own = lines.queue == lines.queues.get(queue, -1)
        over = own & (lines.charge > np.array(room.amounts()).clip(min=0)[:, None]).any(axis=0)
        np.copyto(lines.over_limit, over, where=own)
        self._over_limit[queue] = room
        if not over.any():
            del self._over_limit[queue]

    def mistrust(self, state: State) -> None:
        """Look at all room afresh: the head fell back, or another leader has been planning."""
        self._turn, self._eased = None, -1
        self._waitlist.reopen(state)

    def _choose(self, state: State) -> Turn | None:
        lines, misses = self._lines, 0
        while len(rows := lines.awake(self._waitlist.last)):
            # Asking any one line about the newest room rules out most that it cannot help.
            turn = self._turn_of(state, lines.rows[rows[-1]])
            if turn is not None and len(rows) == 1:
                return turn
            if turn is not None and (turn := self._best(state)) is not None:
                return turn
            if (misses := misses + 1) % _MOST_MISSES == 0:
                for line in [lines.rows[row] for row in lines.awake(self._waitlist.last)]:
                    self._turn_of(state, line)
        return None

    def _claim(self, state: State) -> Turn | None:
        """Room is taken back only once all free room has been offered."""
        found = self._claims.first_to_wake(state, self._waitlist.last)
        return found and Turn(*found, trigger=Trigger.FAIR_SHARE)

    def _best(self, state: State) -> Turn | None:
        """None if a line that seemed to be next turned out not to be."""
        lines = self._lines
        lines.update_positions()
        if not len(rows := lines.awake(self._waitlist.last)):
            return None
        priorities = lines.priority[rows]
        rows = rows[priorities == priorities.max()]
        queues = lines.queue[rows]
        if (queues == queues[0]).all():
            rows = rows[lines.order[rows] == lines.order[rows].min()]
            rows = rows[lines.position[rows].argmin(), None]
        else:
            order = np.lexsort((lines.position[rows], lines.order[rows], queues))
            is_first = np.concatenate(([True], np.diff(queues[order]) != 0))
            rows = self._by_bid(state, rows[order[is_first]])
        turns = [self._turn_of(state, lines.rows[row]) for row in rows[:_BIDS_HEARD]]
        if lines.stale or None in turns:
            return None
        return turns[0] if len(turns) == 1 else _fairest(state, list(filter(None, turns)))

    def _by_bid(self, state: State, rows: Rows) -> Rows:
        """Roughly as `_fairest` would order them, so that it need only hear the first few."""
        if len(rows) <= _BIDS_HEARD:
            return rows
        lines = self._lines
        while lines.stale_steps:
            if (waiter := lines.first(line := lines.stale_steps.pop())) is not None:
                lines.step[:, line.row] = _next_step(state.jobs[waiter[2]]).amounts()
        used, weights = np.zeros((len(DIMENSIONS), len(lines.queues))), np.ones(len(lines.queues))
        for queue, use in state.queue_use.items():
            if (number := lines.queues.get(queue)) is not None:
                used[:, number] = use.amounts()
        for queue, settings in state.config.queues.items():
            if (number := lines.queues.get(queue)) is not None:
                weights[number] = settings.weight
        whole = np.array([each or np.inf for each in state.capacity.amounts()])
        queues = lines.queue[rows]
        shares = ((used[:, queues] + lines.step[:, rows]) / whole[:, None]).max(axis=0)
        relative = weights[queues].max() / weights[queues]
        return rows[np.lexsort((lines.position[rows], (shares * relative).round(12)))]

    def _turn_of(self, state: State, line: Line) -> Turn | None:
        """With None, the line is no longer awake."""
        lack, lines = line.need.lack, self._lines
        if line.barred or self._lacks_key(state, line):
            return None
        if lack is None:
            return (waiter := lines.first(line)) and Turn(waiter[2])
        if (queue := line.need.queue) in state.config.queues:
            room = queue_room(state, queue).amounts()
            if any(
                e > max(0, most) for e, most in zip(lines.charge[:, line.row], room, strict=True)
            ):
                self._judge_by_limit(state, queue)
                return None
        found = self._waitlist.first_to_wake(state, line, lack)
        return found and Turn(*found)

    def _lacks_key(self, state: State, line: Line) -> bool:
        """A job that is being planned is about to take its key."""
        if (wanted := line.need.concurrency) is None:
            return False
        holders: Collection[str] = state.key_holders.get(wanted.key, ())
        taking = [id for id in self._in_flight if self._keys.get(id) == wanted.key]
        if len(holders) + sum(id not in holders for id in taking) < wanted.limit:
            return False
        self._lines.bar(line, True)
        self._lack_key.setdefault(wanted.key, []).append(line)
        return True


def _fairest(state: State, turns: list[Turn]) -> Turn:
    """The turn of the queue whose share would be lowest, until its share passes the next one's."""
    bids = []
    for turn in turns:
        job = state.jobs[turn.job]
        step = _next_step(job)
        bids.append((weighted_share(state, job.spec.queue, step), job.spec.queue, step, turn))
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
