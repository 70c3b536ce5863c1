"""What a stretch of the log says about the world outside: its calls, and how each run went."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import median_low

from msgspec import Struct
from msgspec.structs import replace

from rota.projections import events
from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.projections.reading.records import Record
from rota.scheduler.commands.reports import Report
from rota.whatif.calls import Call, is_from_outside, submissions_in, telling_event
from rota.whatif.milestones import LiveRuns, Milestone, Place, Reached, Run, Stage

# A report names its allocation only once a replay makes it.
RUNNING = Report("", AllocationStatus.RUNNING)
COMPLETE = Report("", AllocationStatus.COMPLETE)

_DENIALS = (Reason.PREEMPTION_RETRIES_EXHAUSTED, Reason.PREEMPTION_RETRY_DISABLED)


class TimedReport(Struct, frozen=True):
    """A report that is due `delay` after a milestone. `position` and `turn` keep its order.

    Without a `report`, it marks where the record breaks off: nothing had been heard by then.
    """

    delay: timedelta
    report: Report | None
    position: float = 0
    turn: int = -1
    actor: str | None = None


@dataclass(slots=True, eq=False)
class RecordedRun:
    """One recorded run. It has an entry in `reports` for every milestone that the run reached.

    `submission` is the position of its job's latest submission when it was placed.
    """

    place: Place
    submission: int
    displaced: bool = False
    timed_out: bool = False
    reports: dict[Milestone, list[TimedReport]] = field(default_factory=dict)


class Recording:
    """Give it each commit after `state`, and then call `close`."""

    def __init__(self, state: State, now: datetime) -> None:
        self.start = self.end = now
        self.end_position = state.position
        self.calls: list[Call] = []
        self.runs: dict[str, RecordedRun] = {}
        self._runs = LiveRuns()
        self._turn, self._hearing = 0, False
        self._submissions: dict[str, int] = {}
        self._delays: defaultdict[object, list[timedelta]] = defaultdict(list)
        self._usual: dict[object, timedelta] = {}
        self._note(self._runs.begin(state, now), state.position)

    def add(self, commit: Sequence[Record]) -> None:
        first, outside = commit[0], is_from_outside(commit[0])
        self.end, self.end_position = first.time, commit[-1].position
        report = _report_in(commit) if outside else None
        self._turn += not outside or self._hearing != (report is not None)
        self._hearing = report is not None
        if outside and (event := telling_event(commit)) is not None:
            asked = submissions_in(commit)
            call = Call(first.time, first.position, self._turn, first.actor, event, asked)
            self.calls.append(call)
            self._submissions.update(dict.fromkeys(call.renewed, first.position))
        for record in commit:
            if report is not None and record is report[0]:
                self._note_report(*report)
            self._note(self._runs.follow(record.event, record.time), record.position)

    def close(self) -> None:
        for run in self._runs.live.values():
            self._break_off(run, self.end_position)
        self._usual = {key: median_low(delays) for key, delays in self._delays.items()}
        self._delays.clear()

    def usual_delay(self, stage: Stage) -> timedelta:
        """How long nodes took to answer that stage, or no time if they never did."""
        return self._usual.get(stage, timedelta(0))

    def usual_run_time(self, place: Place) -> timedelta | None:
        """How long the group's runs took to complete, if any did."""
        return self._usual.get((place.job, place.group))

    def _note(self, milestones: Iterable[Reached], position: int) -> None:
        for run, milestone in milestones:
            if milestone.stage is Stage.PLACED:
                self.runs[run.id] = RecordedRun(run.place, self._submissions.get(run.place.job, 0))
            recorded = self.runs[run.id]
            if milestone.stage in (Stage.TOLD_TO_STOP, Stage.ENDED):
                recorded.displaced, recorded.timed_out = run.displaced, run.timed_out
                self._break_off(run, position)
            recorded.reports.setdefault(milestone, [])

    def _break_off(self, run: Run, position: int) -> None:
        """Note that what the run was waiting to do had not happened by now."""
        milestone = run.latest(Stage.TOLD_TO_STOP, Stage.STARTED, Stage.FREE_TO_START)
        reports = self.runs[run.id].reports
        if milestone not in reports:  # it is being told to stop, so what came before breaks off
            milestone = run.latest(Stage.STARTED, Stage.FREE_TO_START)
        if not any(timed.report is None or _ends(timed.report) for timed in reports[milestone]):
            delay = self.end - run.reached[milestone]
            reports[milestone].append(TimedReport(delay, None, position + 0.5, self._turn))

    def _note_report(self, record: Record, id: str, report: Report) -> None:
        run = self._runs.live[id]
        if run.timed_out and _ends(
            report
        ):  # the limit made a failure of it, and here it may differ
            report = replace(report, status=AllocationStatus.COMPLETE, reason=None)
        if _ends(report):
            milestone = run.latest(Stage.TOLD_TO_STOP, Stage.STARTED, Stage.FREE_TO_START)
        elif isinstance(record.event, events.AllocationStarted):
            milestone = run.latest(Stage.FREE_TO_START)
        elif isinstance(record.event, events.AllocationReconnected):
            milestone = run.latest(Stage.NODE_BACK)
        else:
            milestone = run.latest(Stage.HEALTH_ASKED)
        delay = record.time - run.reached[milestone]
        actor = None if record.actor == run.node else record.actor
        timed = TimedReport(delay, report, record.position, self._turn, actor)
        self.runs[id].reports[milestone].append(timed)
        if milestone.stage is not Stage.STARTED:
            self._delays[milestone.stage].append(delay)
        elif run.finite and report.status is AllocationStatus.COMPLETE:
            self._delays[run.place.job, run.place.group].append(delay)


def _ends(report: Report) -> bool:
    return report.status is not AllocationStatus.RUNNING


def _report_in(commit: Sequence[Record]) -> tuple[Record, str, Report] | None:
    """The one report that an outside commit holds, with its first record and its allocation."""
    heard = (events.AllocationStarted, events.AllocationReconnected)
    running: tuple[Record, str, Report] | None = None
    for record in commit:
        event = record.event
        if isinstance(event, events.AllocationEnded):
            return record, event.allocation, _ending(event)
        if isinstance(event, heard) and running is None:
            running = record, event.allocation, RUNNING
        elif isinstance(event, events.AllocationHealthReported) and (
            running or record is commit[0]
        ):
            report = Report("", AllocationStatus.RUNNING, healthy=event.healthy)
            return running[0] if running else record, event.allocation, report
    return running


def _ending(event: events.AllocationEnded) -> Report:
    if event.reason in _DENIALS:  # the policy made a failure of it, and here the policy may differ
        return Report(
            "", AllocationStatus.COMPLETE, exit_code=event.exit_code, message=event.message
        )
    failed = isinstance(event, events.AllocationFailed)
    return Report(
        "",
        AllocationStatus.FAILED if failed else AllocationStatus.COMPLETE,
        reason=event.reason,
        exit_code=event.exit_code,
        message=event.message,
        errors=event.errors,
    )
