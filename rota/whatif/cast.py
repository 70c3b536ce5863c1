"""Which recorded run each allocation of a replay acts out, and when its reports fall due.

The runs of one place, such as `web.app[0]`, form a queue. A new allocation takes the next,
wherever and whenever it is placed, and reports after the same delays. One that is displaced where
the recorded one was not puts its script back, so its replacement starts that work again. One that
outlives the recorded displacement goes on with the next script.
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
from rota.whatif.recording import COMPLETE, RUNNING, Cue, Recording, Script
from rota.whatif.runs import Milestone, Place, Reached, Run, Runs, Stage

_HEALTHY = Report(status=AllocationStatus.RUNNING, healthy=True)
_STARTED = Milestone(Stage.STARTED)
_EARLY_LIFE = (Milestone(Stage.FREE_TO_START), Milestone(Stage.HEALTH_ASKED), _STARTED)


class Due(NamedTuple):
    time: datetime
    position: float
    arrival: int
    run: Run
    stage: Stage
    cue: Cue


class Cast:
    """`guessed` holds the runs that had no script, and batch runs that outlived theirs."""

    def __init__(self, recording: Recording, state: State) -> None:
        self._recording = recording
        self._runs = Runs()
        self._unplayed: defaultdict[Place, deque[Script]] = defaultdict(deque)
        for script in recording.scripts.values():
            self._unplayed[script.place].append(script)
        self._playing: dict[Run, Script | None] = {}
        self._in_place: defaultdict[Place, list[Run]] = defaultdict(list)
        self._due: list[Due] = []
        self._unheard: defaultdict[Run, list[Due]] = defaultdict(list)
        self._arrivals = count()
        self.submissions: dict[str, int] = {}
        self.guessed: set[str] = set()
        self._note(self._runs.begin(state, recording.start), recording.start)

    def follow(self, event: Event, now: datetime) -> None:
        self._note(self._runs.follow(event, now), now)

    def peek(self) -> Due | None:
        while self._due and self._due[0].run not in self._playing:
            heapq.heappop(self._due)
        return self._due[0] if self._due else None

    def take(self, now: datetime) -> tuple[Run, Report, str] | None:
        """The report that `peek` stands for, with its actor, if there is one to make now."""
        due = heapq.heappop(self._due)
        run, report = due.run, due.cue.report
        if run.away:
            self._unheard[run].append(due)
            return None
        if report is None:
            report = self._past_the_record(run, due.stage, now)
        elif not run.active and due.stage is Stage.STARTED:
            report = None  # it was told to stop before its own end came
        return None if report is None else (run, report, due.cue.actor or run.node)

    def acting(self, recorded: str) -> Run | None:
        """The run that stands for a recorded allocation now: its actor, or else its successor."""
        if (script := self._recording.scripts.get(recorded)) is None:
            return None
        runs = [run for run in self._in_place.get(script.place, ()) if run.active]
        return next((r for r in runs if self._playing[r] is script), runs[-1] if runs else None)

    def _note(self, milestones: Iterable[Reached], now: datetime) -> None:
        for run, milestone in milestones:
            stage = milestone.stage
            if stage is Stage.PLACED:
                self._playing[run] = self._next_script(run.place)
                self._in_place[run.place].append(run)
                if self._playing[run] is None:
                    self.guessed.add(run.id)
            elif stage is Stage.NODE_BACK:
                for due in self._unheard.pop(run, ()):
                    heapq.heappush(self._due, due._replace(time=now))
            if stage is Stage.TOLD_TO_STOP or (stage is Stage.ENDED and run.active):
                self._put_back_if_unplayed(run)
            if stage is Stage.ENDED:
                self._forget(run)
            else:
                self._schedule(run, stage, self._cues(run, milestone), run.reached[milestone], now)

    def _next_script(self, place: Place) -> Script | None:
        """Runs of a later submission are not taken early. Those of an earlier one are passed."""
        queue, current = self._unplayed[place], self.submissions.get(place.job, 0)
        if any(script.submission == current for script in queue):
            while queue[0].submission < current:
                queue.popleft()
        return queue.popleft() if queue and queue[0].submission <= current else None

    def _put_back_if_unplayed(self, run: Run) -> None:
        script = self._playing[run]
        if run.displaced and script is not None and not script.displaced:
            self._unplayed[run.place].appendleft(script)

    def _forget(self, run: Run) -> None:
        del self._playing[run]
        self._unheard.pop(run, None)
        self._in_place[run.place].remove(run)
        if not self._in_place[run.place]:
            del self._in_place[run.place]

    def _cues(self, run: Run, milestone: Milestone) -> list[Cue]:
        """What was recorded, or if the recorded run never got here, what nodes usually do."""
        script = self._playing[run]
        if script is not None and milestone in script.cues:
            return script.cues[milestone]
        usual = self._recording.usual_delay(milestone.stage)
        match milestone.stage:
            case Stage.FREE_TO_START | Stage.TOLD_TO_STOP | Stage.STARTED:
                return [Cue(usual, None)]
            case Stage.HEALTH_ASKED if not run.finite:
                return [Cue(usual, _HEALTHY)]
            case Stage.NODE_BACK:
                return [Cue(usual, RUNNING)]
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
        """It is still running where its script breaks off."""
        last, started = self._playing[run], run.reached[_STARTED]
        script = self._next_script(run.place) if last is not None and last.displaced else None
        if script is not None:
            self._playing[run] = script
            for milestone in _EARLY_LIFE:
                unreached = [Cue(timedelta(0), None)] if milestone is _STARTED else []
                for cue in script.cues.get(milestone, unreached):
                    # Work takes as long as it took, but a failure comes when it came.
                    done = run.finite and cue.report and cue.report.status == COMPLETE.status
                    self._schedule(run, milestone.stage, [cue], started if done else now, now)
        elif run.finite:
            self.guessed.add(run.id)
            if (run_time := self._recording.usual_run_time(run.place)) is not None:
                self._schedule(run, Stage.STARTED, [Cue(run_time, COMPLETE)], started, now)

    def _schedule(
        self, run: Run, stage: Stage, cues: Iterable[Cue], since: datetime, now: datetime
    ) -> None:
        for cue in cues:
            time = max(now, since + cue.delay)
            heapq.heappush(
                self._due, Due(time, cue.position, next(self._arrivals), run, stage, cue)
            )
