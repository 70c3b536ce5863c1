"""The state's deadlines in order of time."""

import heapq
from collections.abc import Callable, Iterable
from datetime import datetime

from rota.projections.model.state import State
from rota.scheduler.commands.timers import Kind, Subject


class Agenda:
    """`when` reads a subject's time from the state. Entries that it has outdated are skipped."""

    def __init__(self, when: Callable[[State, Kind, str], datetime | None]) -> None:
        self._when = when
        self._times: dict[Subject, datetime] = {}
        self._heap: list[tuple[datetime, Subject]] = []

    def review(self, state: State, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            if (time := self._when(state, *subject)) is None:
                self._times.pop(subject, None)
            elif self._times.get(subject) != time:
                self._times[subject] = time
                heapq.heappush(self._heap, (time, subject))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = sorted((time, subject) for subject, time in self._times.items())

    def next_time(self) -> datetime | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: datetime, most: int) -> list[Subject]:
        due: list[Subject] = []
        while len(due) < most and (time := self.next_time()) is not None and time <= now:
            due.append(subject := heapq.heappop(self._heap)[1])
            del self._times[subject]
        return due
