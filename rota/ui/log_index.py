"""What the whole log holds: its jobs, its nodes, and the marks where something went wrong.

It reads only a few types of event, through the store's index, and each of them once.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nsmallest
from itertools import pairwise, takewhile
from sys import intern

import anyio

from rota.eventstore import Entry
from rota.explain.explainer import Explainer
from rota.explain.lookup.records import name_of, placement_record, type_names
from rota.explain.lookup.subjects import find_allocation
from rota.explain.views import Json
from rota.projections.events import Event
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.records import decode_event

MARKS = {
    "AllocationFailed": "failure",
    "AllocationLost": "failure",
    "SchedulerFailed": "failure",
    "AllocationPreempted": "preemption",
    "PlanRejected": "refusal",
    "PortCollisionDetected": "collision",
}
# An evaluation may take a finished job up again.
_BEGINNINGS = ("JobSubmitted", "EvaluationCreated", "NodeRegistered")
_ENDS = ("JobFinished", "NodeRemoved")
_MOST_MESSAGES, _MESSAGE_LENGTH = 10_000, 200
TYPE_NAMES = sorted(type_names(Event))
_OF_EACH_KIND = 8  # hits of a search


@dataclass(slots=True)
class Lifespan:
    """From the first use of a name until the end of its last, if that has come."""

    start: int
    end: int | None = None

    def overlaps(self, low: int, high: int) -> bool:
        return self.start <= high and (self.end is None or self.end >= low)


@dataclass(slots=True)
class _Marks:
    positions: list[int] = field(default_factory=list)
    subjects: list[tuple[str, ...]] = field(default_factory=list)


class LogIndex:
    """Call `catch_up` before asking."""

    def __init__(self, history: Explainer) -> None:
        self._history, self._reading, self._position = history, anyio.Lock(), 0
        self._marks = {kind: _Marks() for kind in MARKS.values()}
        self.lives: dict[str, dict[str, Lifespan]] = {"job": {}, "node": {}}
        self.messages: dict[str, int] = {}  # of failures, each with its latest position

    async def catch_up(self) -> int:
        """Read to the end of the log, and return that position."""
        async with self._reading:
            end, types = await self._history.position_at(), [*MARKS, *_BEGINNINGS, *_ENDS]
            # Raw entries, as their subjects say enough, and decoding every job is slow.
            pages = store_of(self._history).scan(after=self._position, until=end, types=types)
            async for page in pages:
                for entry in page:
                    self._take(entry)
                    self._position = entry.position
            self._position = end
            return end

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

    def _take(self, entry: Entry) -> None:
        if entry.type in MARKS:
            self._mark(entry)
            return
        kind, _, name = entry.subjects[0].partition(":")
        life = self.lives[kind].setdefault(name, Lifespan(entry.position))
        life.end = entry.position if entry.type in _ENDS else None

    def _mark(self, entry: Entry) -> None:
        if message := getattr(decode_event(entry), "message", "")[:_MESSAGE_LENGTH]:
            self.messages.pop(message, None)
            self.messages[message] = entry.position
            if len(self.messages) > _MOST_MESSAGES:
                del self.messages[next(iter(self.messages))]
        marks = self._marks[MARKS[entry.type]]
        # The job and the node that suffered it. A preempting job is named after the allocation.
        owners = takewhile(lambda each: not each.startswith("allocation:"), entry.subjects)
        marks.positions.append(entry.position)
        marks.subjects.append(tuple(map(intern, owners)))


async def search(history: Explainer, log_index: LogIndex, text: str, at: int) -> list[Json]:
    """Find things by a part of their name, and failures by their message.

    A hit's `position` is where it begins. An allocation's name means its holder `at` a point.
    """
    end, hits = await log_index.catch_up(), []
    placed = await find_allocation(history, text, min(at, end))
    if (placed := placed or await find_allocation(history, text, end)) is not None:
        id = placed.allocation
        record = await placement_record(history, id, end)
        hits.append(
            _hit("allocation", id, record.position if record else 0, f"{name_of(placed)} ({id})")
        )
    for kind, lives in log_index.lives.items():
        hits += [_hit(kind, name, lives[name].start) for name in _matching(lives, text)]
    messages = log_index.messages
    hits += [_hit("message", each, messages[each]) for each in _matching(messages, text)]
    return hits + [_hit("type", name, 0) for name in _matching(TYPE_NAMES, text)]


def _matching(names: Iterable[str], text: str) -> list[str]:
    """The shortest come first, and so an exact match does."""
    wanted = text.casefold()
    found = (name for name in names if wanted in name.casefold())
    return nsmallest(_OF_EACH_KIND, found, key=lambda name: (len(name), name))


def _hit(kind: str, id: str, position: int, label: str | None = None) -> Json:
    return {"kind": kind, "id": id, "label": label or id, "position": position}
