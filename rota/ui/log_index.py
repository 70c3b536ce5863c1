"""What the whole log holds: its jobs, its nodes, and the marks where something went wrong.

It reads only a few types of event, through the store's index, and each of them once.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from sys import intern

import anyio

from rota.eventstore import Entry
from rota.explain.explainer import Explainer
from rota.explain.lookup.records import type_names
from rota.projections import events as ev
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.ui.job_lives import JobLives
from rota.ui.search import SearchIndex

MARKS = {
    **dict.fromkeys(
        type_names(ev.AllocationFailed, ev.AllocationLost, ev.SchedulerFailed), "failure"
    ),
    "AllocationPreempted": "preemption",
    "PlanRejected": "refusal",
    "PortCollisionDetected": "collision",
    "GapFound": "gap",
}
# An evaluation may take a finished job up again.
_BEGINNINGS = ("JobSubmitted", "EvaluationCreated", "NodeRegistered")
_ENDS = ("JobFinished", "JobRetired", "NodeRemoved")
_RUNS = {
    "AllocationPlaced": 1,
    **dict.fromkeys(type_names(ev.AllocationEnded, ev.AllocationLost), -1),
}
_TYPES = list({*MARKS, *_BEGINNINGS, *_ENDS, *_RUNS, *JobLives.TYPES})


@dataclass(slots=True)
class Lifespan:
    """From the first use of a name until its last is over, and all its allocations have ended.

    `last` is its latest event in the index, which may be its retirement.
    """

    start: int
    end: int | None = None
    last: int = 0
    live: int = 0
    is_over: bool = False

    def overlaps(self, low: int, high: int) -> bool:
        return self.start <= high and (self.end is None or self.end >= low)


@dataclass(slots=True)
class _Marks:
    positions: list[int] = field(default_factory=list)
    subjects: list[tuple[str, ...]] = field(default_factory=list)


class LogIndex:
    """Call `catch_up` before asking. Of a log that was cut, it knows what is past its `base`."""

    def __init__(self, history: Explainer) -> None:
        self._history, self._reading, self._position = history, anyio.Lock(), 0
        self._marks = {kind: _Marks() for kind in MARKS.values()}
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.lives: dict[str, dict[str, Lifespan]] = {"job": {}, "node": {}}
        self.jobs, self.texts, self.base = JobLives(), SearchIndex(), State()

    async def catch_up(self) -> int:
        """Read to the end of the log, and return that position."""
        async with self._reading:
            store, end = store_of(self._history), await self._history.position_at()
            if self._position < end and self._position < (start := await store.start()):
                self._adopt(await self._history.state_at(start))
            # Raw entries, as their subjects mostly say enough, and decoding every job is slow.
            async for page in store.scan(after=self._position, until=end, types=_TYPES):
                for entry in page:
                    self._take(entry)
                    self._position = entry.position
            self._position = end
            return end

    def family(self, job: str) -> list[str]:
        """The job, and all that it launched, directly or not."""
        found = [job]
        for each in found:  # it grows as it is walked
            found += self._children.get(each, ())
        return found

    def clusters(self, end: int, buckets: int) -> dict[str, list[tuple[int, int]]]:
        """For each kind of mark, the first position and the count in each bucket that has any."""
        edges = [1 + end * number // buckets for number in range(buckets + 1)]
        found = {}
        for kind, marks in self._marks.items():
            cuts = [bisect_left(marks.positions, edge) for edge in edges]
            spans = pairwise(cuts)
            found[kind] = [(marks.positions[a], b - a) for a, b in spans if a < b]
        return found

    def mark_beside(self, position: int, *, forward: bool) -> int | None:
        lists = [marks.positions for marks in self._marks.values()]
        if forward:
            later = (each[at] for each in lists if (at := bisect_right(each, position)) < len(each))
            return min(later, default=None)
        earlier = (each[at - 1] for each in lists if (at := bisect_left(each, position)))
        return max(earlier, default=None)

    def troubles(self, low: int, high: int) -> Counter[str]:
        """How many marks each subject has in a range."""
        counts: Counter[str] = Counter()
        for marks in self._marks.values():
            first, last = bisect_left(marks.positions, low), bisect_right(marks.positions, high)
            counts.update(each for subjects in marks.subjects[first:last] for each in subjects)
        return counts

    def _adopt(self, base: State) -> None:
        self.base, self._position = base, (at := base.position)
        for name in base.nodes:
            self.lives["node"].setdefault(name, Lifespan(at))
        for id, job in base.jobs.items():
            is_over = job.outcome is not None
            end = at if is_over and not job.live else None
            self.lives["job"][id] = Lifespan(at, end, at, job.live, is_over)
            if job.parent is not None:
                self._children[job.parent][id] = None
        self.jobs.adopt(base)
        self.texts.adopt(base)

    def _take(self, entry: Entry) -> None:
        self.jobs.take(entry)
        if entry.type == "AllocationPlaced":
            self.texts.take_placement(entry)
        if entry.type in MARKS:
            self._mark(entry)
        if entry.type in _RUNS or entry.type in _BEGINNINGS or entry.type in _ENDS:
            self._follow_life(entry)

    def _follow_life(self, entry: Entry) -> None:
        kind, _, name = entry.subjects[0].partition(":")
        life = self.lives[kind].setdefault(name, Lifespan(entry.position))
        if entry.type in _RUNS:
            life.live += _RUNS[entry.type]
        else:
            life.is_over = entry.type in _ENDS
        if entry.type == "JobRetired":
            life.live = 0
        elif entry.type == "JobSubmitted" and len(entry.subjects) > 1:
            self._children[entry.subjects[1].removeprefix("job:")][name] = None
        life.last = entry.position
        life.end = (life.end or entry.position) if life.is_over and life.live <= 0 else None

    def _mark(self, entry: Entry) -> None:
        marks = self._marks[MARKS[entry.type]]
        if MARKS[entry.type] == "failure":
            self.texts.take_failure(entry)
        # The job and the node that suffered it. A preempting job is named after the allocation.
        owners = takewhile(lambda each: not each.startswith("allocation:"), entry.subjects)
        marks.positions.append(entry.position)
        marks.subjects.append(tuple(map(intern, owners)))
