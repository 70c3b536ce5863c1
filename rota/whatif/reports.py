"""Which recorded run each allocation of a replay repeats, and when its reports fall due.

The runs of one place, such as `web.app[0]`, form a queue. A new allocation takes the next,
wherever and whenever it is placed, and reports after the same delays. One that is displaced or
timed out where the recorded run was not puts that back, so its replacement starts the work again.
One that outlives the recorded displacement goes on with the next recorded run.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from rota.projections.events import Event
from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.state import State
from rota.scheduler.commands.reports import Report
from rota.whatif.milestones import LiveRuns, Milestone, Place, Reached, Run, Stage
from rota.whatif.recording import COMPLETE, RUNNING, RecordedRun, Recording, TimedReport

_HEALTHY = Report("", AllocationStatus.RUNNING, healthy=True)
_STARTED = Milestone(Stage.STARTED)
_EARLY_LIFE = (Milestone(Stage.FREE_TO_START), Milestone(Stage.HEALTH_ASKED), _STARTED)


class DueReport(NamedTuple):
    time: datetime
    position: float
    arrival: int
    run: Run
    stage: Stage
    timed: TimedReport


class ReportSchedule:
    """`guessed` holds the runs that had none to repeat, and batch runs that outlived theirs."""

    def __init__(self, recording: Recording, state: State) -> None:
        self._recording = recording
        self._runs = LiveRuns()
        self._unrepeated: defaultdict[Place, deque[RecordedRun]] = defaultdict(deque)
        for recorded in recording.runs.values():
            self._unrepeated[recorded.place].append(recorded)
        self._repeating: dict[Run, RecordedRun | None] = {}
        self._in_place: defaultdict[Place, list[Run]] = defaultdict(list)
        self._due: list[DueReport] = []
        self._unheard: defaultdict[Run, list[DueReport]] = defaultdict(list)
        self._arrivals = count()
        self.submissions: dict[str, int] = {}
        self.guessed: set[str] = set()
        self._note(self._runs.begin(state, recording.start), recording.start)

    def follow(self, event: Event, now: datetime) -> None:
        self._note(self._runs.follow(event, now), now)

    def peek(self) -> DueReport | None:
        while self._due and self._due[0].run not in self._repeating:
            heapq.heappop(self._due)
        return self._due[0] if self._due else None

    def take(self, now: datetime) -> tuple[Run, Report, str] | None:
        """The report that `peek` stands for, with its actor, if there is one to make now."""
        due = heapq.heappop(self._due)
        run, report = due.run, due.timed.report
        if run.away:
            self._unheard[run].append(due)
            return None
        if report is None:
            report = self._past_the_record(run, due.stage, now)
        elif not run.active and due.stage is Stage.STARTED:
            report = None  # it was told to stop before its own end came
        return None if report is None else (run, report, due.timed.actor or run.node)

    def standing_for(self, id: str) -> Run | None:
        """The run that repeats a recorded allocation now, or else its successor."""
        if (recorded := self._recording.runs.get(id)) is None:
            return None
        runs = [run for run in self._in_place.get(recorded.place, ()) if run.active]
        return next((r for r in runs if self._repeating[r] is recorded), runs[-1] if runs else None)

    def _note(self, milestones: Iterable[Reached], now: datetime) -> None:
        for run, milestone in milestones:
            stage = milestone.stage
            if stage is Stage.PLACED:
                self._repeating[run] = self._next_recorded(run.place)
                self._in_place[run.place].append(run)
                if self._repeating[run] is None:
                    self.guessed.add(run.id)
            elif stage is Stage.NODE_BACK:
                for due in self._unheard.pop(run, ()):
                    heapq.heappush(self._due, due._replace(time=now))
            if stage is Stage.TOLD_TO_STOP or (stage is Stage.ENDED and run.active):
                self._put_back_if_cut_short(run)
            if stage is Stage.ENDED:
                self._forget(run)
            else:
                self._schedule(
                    run, stage, self._timed_reports(run, milestone), run.reached[milestone], now
                )

    def _next_recorded(self, place: Place) -> RecordedRun | None:
        """Runs of a later submission are not taken early. Those of an earlier one are passed."""
        queue, current = self._unrepeated[place], self.submissions.get(place.job, 0)
        if any(recorded.submission == current for recorded in queue):
            while queue[0].submission < current:
                queue.popleft()
        return queue.popleft() if queue and queue[0].submission <= current else None

    def _put_back_if_cut_short(self, run: Run) -> None:
        recorded = self._repeating[run]
        if recorded is None:
            return
        if run.displaced > recorded.displaced or run.timed_out > recorded.timed_out:
            self._unrepeated[run.place].appendleft(recorded)

    def _forget(self, run: Run) -> None:
        del self._repeating[run]
        self._unheard.pop(run, None)
        self._in_place[run.place].remove(run)
        if not self._in_place[run.place]:
            del self._in_place[run.place]

    def _timed_reports(self, run: Run, milestone: Milestone) -> list[TimedReport]:
        """What was recorded, or if the recorded run never got here, what nodes usually do."""
        recorded = self._repeating[run]
        if recorded is not None and milestone in recorded.reports:
            return recorded.reports[milestone]
        usual = self._recording.usual_delay(milestone.stage)
        match milestone.stage:
            case Stage.FREE_TO_START | Stage.TOLD_TO_STOP | Stage.STARTED:
                return [TimedReport(usual, None)]
            case Stage.HEALTH_ASKED if not run.finite:
                return [TimedReport(usual, _HEALTHY)]
            case Stage.NODE_BACK:
                return [TimedReport(usual, RUNNING)]
        return []

    def _past_the_record(self, run: Run, stage: Stage, now: datetime) -> Report | None:
        if stage is Stage.TOLD_TO_STOP:
            return COMPLETE
        if not run.active:
            return None
        if stage is Stage.STARTED:
            self._carry_on(run, now)
        return RUNNING if stage is Stage.FREE_TO_START else None

    def _carry_on(self, run: Run, now: datetime) -> None:
        """It is still running where its record breaks off."""
        last, started = self._repeating[run], run.reached[_STARTED]
        recorded = self._next_recorded(run.place) if last is not None and last.displaced else None
        if recorded is not None:
            self._repeating[run] = recorded
            for milestone in _EARLY_LIFE:
                unreached = [TimedReport(timedelta(0), None)] if milestone is _STARTED else []
                for timed in recorded.reports.get(milestone, unreached):
                    # Work takes as long as it took, but a failure comes when it came.
                    done = run.finite and timed.report and timed.report.status == COMPLETE.status
                    self._schedule(run, milestone.stage, [timed], started if done else now, now)
        elif run.finite:
            self.guessed.add(run.id)
            if (run_time := self._recording.usual_run_time(run.place)) is not None:
                self._schedule(run, Stage.STARTED, [TimedReport(run_time, COMPLETE)], started, now)

    def _schedule(
        self, run: Run, stage: Stage, reports: Iterable[TimedReport], since: datetime, now: datetime
    ) -> None:
        for timed in reports:
            time = max(now, since + timed.delay)
            heapq.heappush(
                self._due, DueReport(time, timed.position, next(self._arrivals), run, stage, timed)
            )
