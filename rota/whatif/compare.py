"""The recorded run, its replay, and its replay with a change, side by side."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio.lowlevel import checkpoint
from msgspec import Struct
from msgspec.structs import asdict

from rota.audit.transfer.new_store import Target, copy_log, new_store, time_of
from rota.eventstore import EventStore, MemoryStore
from rota.projections.errors import InvalidInputError
from rota.projections.model.state import State
from rota.projections.reading.log_reader import Progress
from rota.projections.reading.records import Record, decode_record, fold_entry
from rota.projections.reading.whole_log import WholeLog
from rota.scheduler.builtin.scheduler import schedulers_by_type
from rota.whatif.measures import Measures, RunningMeasures
from rota.whatif.recording import Recording
from rota.whatif.replay import Replay
from rota.whatif.variation import Schedulers, Variation

_MOST_IN_MEMORY = 100_000  # entries of a replay's own log; a longer one goes to a scratch file
_PASSES = 3


class Estimate(Measures, frozen=True, kw_only=True):
    """A replay. The higher its two own counts, the less the record has to say about it."""

    runs_guessed: int
    """Runs whose course the record does not give."""
    calls_skipped: int
    """Recorded calls that no longer applied, or that a replay cannot make."""


class WhatIf(Struct, frozen=True, kw_only=True):
    """An estimate. Compare `changed` with `baseline`, since both have the same errors of method."""

    provisional: bool = False
    """False. It was true in the first release, whose figures could still change."""
    change: tuple[str, ...]
    """What really differed."""
    jobs_not_reached: tuple[str, ...]
    """Those that were submitted before the fork, so that a change to jobs missed them."""
    from_position: int
    """Where the log was forked."""
    until_position: int
    """Where the replay ended. Work that was unfinished then stays so."""
    from_time: datetime
    """The time of the fork."""
    until_time: datetime
    """The time of the end."""
    baseline_matches_record: bool
    """Whether the baseline placed, started, stopped and ended the same allocations, on the same
    nodes, at the same times. On a real clock it will not, since a replay's engine takes no time.
    """
    recorded: Measures
    """What happened."""
    baseline: Estimate
    """A replay without the change."""
    changed: Estimate
    """A replay with it."""


async def compare(
    source: WholeLog,
    start: State,
    until: int,
    change: Variation,
    *,
    recorded_schedulers: Schedulers,
    into: Target | None,
    progress: Progress | None,
) -> WhatIf:
    if until <= start.position:
        raise InvalidInputError(
            f"there is nothing to replay after position {start.position} and up to {until}"
        )
    comparison = _Comparison(source, start, until, await time_of(source, start), progress)
    async with comparison.scratch() if into is None else new_store(into) as store:
        recorded = await comparison.read()
        change.check(start, comparison.recording)
        changed, _ = await comparison.replay(store, change, secrets=into is not None)
    async with comparison.scratch() as store:
        baseline, course = await comparison.replay(store, Variation(schedulers=recorded_schedulers))
    phrases = dict.fromkeys(change.describe(start, comparison.recording))
    if change.schedulers is not recorded_schedulers:
        names = {each.name for each in schedulers_by_type(change.schedulers).values()}
        phrases[f"scheduler: {', '.join(sorted(names))}"] = None
    return WhatIf(
        change=tuple(phrases),
        jobs_not_reached=change.not_reached(start),
        from_position=start.position,
        until_position=until,
        from_time=comparison.recording.start,
        until_time=comparison.recording.end,
        baseline_matches_record=course == recorded.course,
        recorded=recorded.close(comparison.recording.end),
        baseline=baseline,
        changed=changed,
    )


class _Comparison:
    def __init__(
        self, source: WholeLog, start: State, until: int, now: datetime, progress: Progress | None
    ) -> None:
        self._source, self._start, self._until = source, start, until
        self._progress = progress
        self._passes = self._done = 0
        self.recording = Recording(start, now)

    async def read(self) -> RunningMeasures:
        meter = RunningMeasures(self._start, self.recording.start)
        commit: list[Record] = []
        async for record, state in self._records(self._source, self._until):
            meter.add(record.event, state)
            commit.append(record)
            if record.ends_commit:
                self.recording.add(commit)
                self._reached(record.position)
                commit = []
        self.recording.close()
        return meter

    async def replay(
        self, store: EventStore, change: Variation, *, secrets: bool = False
    ) -> tuple[Estimate, bytes]:
        self._passes += 1
        await copy_log(self._source, store, self._start, secrets=secrets)
        await store.close()  # the engine opens it for itself
        replay = Replay(store, self._start, self.recording, change)
        await replay.play(self._reached)
        await store.open()
        meter = RunningMeasures(self._start, self.recording.start)
        async for record, state in self._records(store, None):
            meter.add(record.event, state)
        measures = asdict(meter.close(self.recording.end))
        estimate = Estimate(**measures, runs_guessed=replay.guessed, calls_skipped=replay.skipped)
        return estimate, meter.course

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[EventStore]:
        if self._until <= _MOST_IN_MEMORY:
            yield MemoryStore()
            return
        with TemporaryDirectory(prefix="rota-whatif-") as folder:
            async with new_store(Path(folder, "replay.db")) as store:
                yield store

    async def _records(
        self, store: EventStore, until: int | None
    ) -> AsyncIterator[tuple[Record, State]]:
        state = self._start
        async for page in store.scan(after=state.position, until=until):
            for entry in page:
                record = decode_record(entry)
                state = fold_entry(state, entry, record.event)
                yield record, state
            await checkpoint()

    def _reached(self, position: int) -> None:
        length = self._until - self._start.position
        done = self._passes * length + position - self._start.position
        if self._progress is not None and done > self._done:
            self._done = done
            self._progress(done, _PASSES * length)
