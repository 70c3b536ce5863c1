"""Who held how much of the cluster over a period.

It starts from the state at the period's beginning, and then reads only the few kinds of event that
open, move or close a run or a wait. So its cost follows the period, and not the log.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from anyio.lowlevel import checkpoint

from rota.explain.lookup.points import bound, point_of, rounded_off
from rota.explain.lookup.recording import gaps
from rota.explain.lookup.records import type_names
from rota.explain.results import By, Usage, UsageRow
from rota.projections import events as ev
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.allocations import AllocationStatus as Status
from rota.projections.model.allocations import DesiredStatus
from rota.projections.model.evaluations import EvaluationStatus, Shortfall
from rota.projections.model.jobs import WHOLE_DEVICE, Job, runs_to_completion
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import NOTHING, Claim, Resources, total
from rota.projections.model.state import State
from rota.projections.observations import AllocationRevised, AllocationVanished, EvaluationConcluded
from rota.projections.reading.log_reader import LogReader, Progress, When
from rota.projections.reading.records import Record, with_zone
from rota.scheduler.validation import arguments as check

_MICROSECOND = timedelta(microseconds=1)
_HOUR = timedelta(hours=1) // _MICROSECOND
_CORE, _GIGABYTE = 1000, 1024
_SLICE = 1000

_WAITS_END = (ev.EvaluationCompleted, ev.JobStopped, ev.JobGivenUp, ev.JobRedacted)
_TYPES = type_names(
    ev.JobSubmitted,
    ev.JobRetired,
    ev.EvaluationBlocked,
    *_WAITS_END,
    ev.AllocationPlaced,
    ev.AllocationUpdated,
    ev.AllocationStopped,
    ev.AllocationPreempted,
    ev.AllocationEnded,
    ev.AllocationLost,
    AllocationRevised,
)
_OWN_SUBMISSIONS = (ev.Origin.SUBMIT, ev.Origin.DISPATCH)
_STOPS_THAT_FAIL = (
    *(Reason.TIME_LIMIT, Reason.GANG_BROKEN, Reason.GIVEN_UP),
    # In a state, a verdict may have put one of these in the place of those.
    Reason.MEMORY_EXCEEDS_NODES,
    Reason.PREEMPTION_RETRIES_EXHAUSTED,
    Reason.PREEMPTION_RETRY_DISABLED,
)


async def usage(
    log: LogReader, by: str, after: When, until: When, queue: str | None, progress: Progress | None
) -> Usage:
    if by not in list(By):
        raise InvalidInputError(f"usage goes by {', '.join(By)}, and not by {shown(str(by))}")
    queue = check.optional_name(queue, "the queue")
    if await log.position_at() == 0:
        return Usage(By(by), None, None, (), _row("total", []))
    (low, start), (high, end) = await _edge(log, after or 0), await _edge(log, until)
    # An end that was left open gives way to one that lies outside the log.
    start, end = start if after else min(start, end), max(start, end) if until is None else end
    if low > high or start > end:
        raise InvalidInputError(f"the period runs backwards, from {after} to {until}")
    meter = _Meter(log, await log.state_at(low), By(by), queue)
    await meter.open(start)
    async for record in log.records(after=low, until=high, types=_TYPES):
        await meter.add(record)
        if progress is not None:
            progress(record.position - low, high - low)
    accounts = await meter.close(end)
    rows = tuple(_row(name, [accounts[name]]) for name in sorted(accounts))
    missed = await gaps(log, low, high) if (await log.state_at(max(low, 1))).recording else ()
    return Usage(By(by), start, end, rows, _row("total", list(accounts.values())), tuple(missed))


async def _edge(log: LogReader, at: When) -> tuple[int, datetime]:
    """One end of the period. Runs go on between events, so it has a time as well as a position."""
    point, now = await point_of(log, at), datetime.now(UTC)
    if isinstance(at, str) and isinstance(point, datetime):
        point -= rounded_off(at)  # a week begins at midnight, and not a second later
    elif isinstance(at, str) and at.strip().lower() == "now":
        point = datetime.max.replace(tzinfo=UTC)
    if not isinstance(point, datetime):
        position = await bound(log, point)
        return position, (await log.record(max(position, 1))).time
    if with_zone(point) > now:  # nobody is billed for the future
        point = min(point, max(now, (await log.record(await log.position_at())).time))
    return await bound(log, point), point.astimezone(UTC)


class _Fate(StrEnum):
    FAILED = "failed"
    PREEMPTED = "preempted"
    CALLED_OFF = "called off"


@dataclass(slots=True)
class _Account:
    """Amounts are multiplied by microseconds, so that they add up exactly."""

    held: Resources = NOTHING
    runs: int = 0
    waited: timedelta = timedelta()
    longest_wait: timedelta = timedelta()
    waiting: int = 0
    ended: dict[_Fate, tuple[int, Resources]] = field(default_factory=dict)


@dataclass(slots=True)
class _Run:
    """Its `fate` is set once it is told to stop. Its queue is its own, until it is updated."""

    queue: str
    size: Resources
    placed_at: datetime
    billed_until: datetime
    fate: _Fate | None = None


@dataclass(slots=True)
class _Job:
    """`waits` has for each group how many runs began to wait at which time, oldest first."""

    spec: Job
    actor: str
    runs: dict[str, _Run] = field(default_factory=dict)
    waits: dict[str, deque[tuple[datetime, int]]] = field(default_factory=dict)


class _Meter:
    def __init__(self, log: LogReader, start: State, by: By, queue: str | None) -> None:
        self._log, self._start, self._by, self._queue = log, start, by, queue
        self._jobs: dict[str, _Job] = {}
        self._accounts = defaultdict[str, _Account](_Account)

    async def open(self, now: datetime) -> None:
        state = self._start
        for number, known in enumerate(state.jobs.values(), 1):
            if known.live or known.shortfalls:
                job = await self._from_start(known.id)
                for each in state.allocations(known.id):
                    if each.is_live:
                        fate = _fate(each.reason, each.desired)
                        size = _size(each.claim)
                        job.runs[each.id] = _Run(each.queue, size, each.placed_at, now, fate)
                if evaluation := state.evaluations.get(known.evaluation or ""):
                    self._wait(job, known.shortfalls, evaluation.blocked_since or now)
            if number % _SLICE == 0:
                await checkpoint()

    async def close(self, now: datetime) -> dict[str, _Account]:
        for number, job in enumerate(self._jobs.values(), 1):
            for run in job.runs.values():
                self._bill(job, run, now)
            if waiting := sum(count for line in job.waits.values() for _, count in line):
                self._account(job, job.spec.queue).waiting += waiting
                self._wait(job, (), now)
            if number % _SLICE == 0:
                await checkpoint()
        return self._accounts

    async def add(self, record: Record) -> None:
        event, now = record.event, record.time
        if isinstance(event, ev.JobSubmitted):
            await self._submitted(record, event)
        elif isinstance(event, ev.AllocationPlaced | ev.EvaluationBlocked):
            job = self._jobs.get(event.job) or await self._from_start(event.job)
            if isinstance(event, ev.AllocationPlaced):
                self._placed(job, event, now)
            else:
                self._wait(job, event.unplaced, now)
        elif not isinstance(event, ev.JobEvent) or event.job not in self._jobs:
            return
        elif isinstance(event, ev.AllocationEvent):
            self._changed(self._jobs[event.job], event, now)
        elif not (isinstance(event, EvaluationConcluded) and _leaves_waiting(event)):
            self._wait(self._jobs[event.job], (), now)
            if isinstance(event, ev.JobRetired):
                del self._jobs[event.job]

    async def _from_start(self, id: str) -> _Job:
        job = _Job(self._start.jobs[id].spec, await self._submitter(id, self._start.position))
        return self._jobs.setdefault(id, job)

    async def _submitted(self, record: Record, event: ev.JobSubmitted) -> None:
        old = self._jobs.get(event.job)
        if event.origin in _OWN_SUBMISSIONS:
            actor = record.actor
        elif event.origin is ev.Origin.PERIODIC and (parent := event.parent) is not None:
            known = self._jobs.get(parent)
            actor = known.actor if known else await self._submitter(parent, self._start.position)
        else:
            actor = old.actor if old else await self._submitter(event.job, record.position)
        job = old or self._jobs.setdefault(event.job, _Job(event.spec, actor))
        if self._by is By.ACTOR and actor != job.actor:
            for run in job.runs.values():
                self._bill(job, run, record.time)
        job.spec, job.actor = event.spec, actor

    async def _submitter(self, id: str, until: int) -> str:
        """Who last submitted or dispatched the job, or the periodic job that launched it."""
        if self._by is not By.ACTOR:
            return ""
        if until <= self._start.position and (known := self._start.jobs.get(id)):
            until = min(until, known.changed_position)  # past that, there are only its children
        types = [ev.JobSubmitted.__name__]
        async for record in self._log.records(until=until, job=id, types=types, newest_first=True):
            if isinstance(event := record.event, ev.JobSubmitted) and event.job == id:
                if event.origin in _OWN_SUBMISSIONS:
                    return record.actor
                if event.origin is ev.Origin.PERIODIC and event.parent is not None:
                    return await self._submitter(event.parent, record.position)
        return ""

    def _placed(self, job: _Job, event: ev.AllocationPlaced, now: datetime) -> None:
        job.runs[event.allocation] = _Run(job.spec.queue, _size(event.claim), now, now)
        account = self._account(job, job.spec.queue)
        account.runs += 1
        if line := job.waits.get(event.group):
            since, count = line.popleft()
            if count > 1:
                line.appendleft((since, count - 1))
            account.waited += now - since
            account.longest_wait = max(account.longest_wait, now - since)

    def _changed(self, job: _Job, event: ev.AllocationEvent, now: datetime) -> None:
        if (run := job.runs.get(event.allocation)) is None:
            return
        match event:
            case ev.AllocationUpdated():
                self._bill(job, run, now)
                run.queue = job.spec.queue
            case ev.AllocationPreempted():
                run.fate = _Fate.PREEMPTED
            case ev.AllocationStopped():
                run.fate = run.fate or _fate(event.reason, event.desired)
            case ev.AllocationFailed(reason=Reason.NODE_SHUTDOWN):
                self._ended(job, event.allocation, _Fate.PREEMPTED, now)
            case AllocationVanished():  # nobody knows how it ended
                self._ended(job, event.allocation, None, now)
            case ev.AllocationFailed() | ev.AllocationLost():
                self._ended(job, event.allocation, _Fate.FAILED, now)
            case AllocationRevised(status=Status.FAILED | Status.LOST):
                self._ended(job, event.allocation, _Fate.FAILED, now)
            case ev.AllocationCompleted() | AllocationRevised(status=Status.COMPLETE):
                self._ended(job, event.allocation, None, now)

    def _ended(self, job: _Job, id: str, own_fate: _Fate | None, now: datetime) -> None:
        """What ended a run is whichever came first: being told to stop, or its own exit."""
        self._bill(job, run := job.runs.pop(id), now)
        if (fate := run.fate or own_fate) is not None:
            ended = self._account(job, run.queue).ended
            count, lost = ended.get(fate, (0, NOTHING))
            if runs_to_completion(job.spec):  # a service's hours were served, however it ends
                lost = lost.plus(run.size, (now - run.placed_at) // _MICROSECOND)
            ended[fate] = (count + 1, lost)

    def _wait(self, job: _Job, shortfalls: Iterable[Shortfall], now: datetime) -> None:
        """These wait for room now. If that is fewer than before, the newest have given up."""
        if not (shortfalls or job.waits):
            return
        wanted = Counter[str]()
        for each in shortfalls:
            wanted[each.group] += 0 if each.is_at_max_running else each.count
        for group in {*wanted, *job.waits}:
            line = job.waits.setdefault(group, deque())
            more = wanted[group] - sum(count for _, count in line)
            since = now
            while more < 0:
                since, count = line.pop()
                more += count
                account = self._account(job, job.spec.queue)
                account.longest_wait = max(account.longest_wait, now - since)
            if more:
                line.append((since, more))

    def _bill(self, job: _Job, run: _Run, now: datetime) -> None:
        if now > run.billed_until:
            account = self._account(job, run.queue)
            account.held = account.held.plus(run.size, (now - run.billed_until) // _MICROSECOND)
            run.billed_until = now

    def _account(self, job: _Job, queue: str) -> _Account:
        if self._queue not in (None, queue):
            return _Account()
        if self._by is By.QUEUE:
            return self._accounts[queue]
        return self._accounts[job.spec.id if self._by is By.JOB else job.actor]


def _fate(reason: str | None, desired: DesiredStatus) -> _Fate | None:
    if desired is DesiredStatus.RUN:
        return None
    if desired is DesiredStatus.EVICT:
        return _Fate.PREEMPTED
    return _Fate.FAILED if reason in _STOPS_THAT_FAIL else _Fate.CALLED_OFF


def _leaves_waiting(event: EvaluationConcluded) -> bool:
    """Nomad hands what it could not place on to another evaluation."""
    return bool(event.unplaced) or event.status is not EvaluationStatus.COMPLETE


def _size(claim: Claim) -> Resources:
    """Of its devices, only the GPUs."""
    gpus = sum(each.share for each in claim.devices if "gpu" in each.name.split("/"))
    return Resources(claim.cpu, claim.memory_mb, devices=gpus)


def _row(name: str, accounts: list[_Account]) -> UsageRow:
    def cut_short(fate: _Fate) -> tuple[int, float, float, float]:
        ended = [each.ended[fate] for each in accounts if fate in each.ended]
        return sum(count for count, _ in ended), *_hours(lost for _, lost in ended)

    runs = sum(each.runs for each in accounts)
    waited = sum(each.waited.total_seconds() for each in accounts)
    figures = (
        runs,
        *_hours(each.held for each in accounts),
        round(waited / runs, 6) if runs else 0.0,
        max((each.longest_wait.total_seconds() for each in accounts), default=0.0),
        sum(each.waiting for each in accounts),
        *cut_short(_Fate.FAILED),
        *cut_short(_Fate.PREEMPTED),
    )
    return UsageRow(name, *figures)


def _hours(parts: Iterable[Resources]) -> tuple[float, float, float]:
    held = total(parts)
    return (
        held.cpu / (_CORE * _HOUR),
        held.memory_mb / (_GIGABYTE * _HOUR),
        held.devices / (WHOLE_DEVICE * _HOUR),
    )
