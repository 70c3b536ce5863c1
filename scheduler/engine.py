"""The engine that a service embeds."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from os import PathLike
from typing import Self

import anyio

from rota.eventstore import EventStore, StoreError, open_store
from rota.eventstore.tasks import to_the_end
from rota.projections.errors import ClosedError, InvalidInputError, NotFoundError, NotSettledError
from rota.projections.model.config import Config
from rota.projections.model.durations import Duration, as_timedelta
from rota.projections.model.jobs import Job
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.receipts import Receipt
from rota.projections.model.state import State
from rota.projections.reading.records import Record, decode_record
from rota.projections.reading.replay import recover
from rota.projections.reading.whole_log import ArchivePath, WholeLog
from rota.scheduler.builtin.scheduler import schedulers_by_type
from rota.scheduler.changes import Mark
from rota.scheduler.clock import Clock, SystemClock
from rota.scheduler.commands.calls import USER, Calls
from rota.scheduler.commands.command import Access, UserCommand
from rota.scheduler.commands.decide import decide
from rota.scheduler.commands.keys import Call
from rota.scheduler.commands.nodes import HearFrom
from rota.scheduler.commands.recalling import recall
from rota.scheduler.commands.retrying import Rerun
from rota.scheduler.contract import Scheduler
from rota.scheduler.queries.node_work import NodeWork, work_of
from rota.scheduler.queries.outcome import Outcome, has_ended, last_outcome, outcome_of
from rota.scheduler.queries.preview import Preview, preview
from rota.scheduler.queries.results import PAGE, ResultPage, ResultReader, is_unchanged, page_size
from rota.scheduler.rules.dependencies import StaleFactsError
from rota.scheduler.runtime.runtime import Runtime
from rota.scheduler.transaction import Command, Transaction
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_config, validate_job

Watchers = list[Callable[[float], None]]


class EngineCore(Calls):
    """Opens a store, takes commands, and while it leads runs the schedulers and the timers.

    With no `config`, the store's settings stay. `schedulers` is one for all jobs, or a mapping
    from job types. With `lead=False` it leaves scheduling to other processes on the store.
    """

    def __init__(
        self,
        store: str | PathLike[str] | EventStore,
        *,
        config: Config | None = None,
        clock: Clock | None = None,
        schedulers: Scheduler | Mapping[str, Scheduler] | None = None,
        lead: bool = True,
        archive: ArchivePath | None = None,
        archive_after: Duration | None = None,
    ) -> None:
        self._store = open_store(store)
        self._log = WholeLog(self._store, archive)
        self._archive_after = check.optional_duration(as_timedelta(archive_after), "archive_after")
        if archive is None and archive_after is not None:
            raise InvalidInputError("archive_after needs an archive, the folder to write into")
        self._config = None if config is None else validate_config(config)
        if clock is not None and not isinstance(clock, Clock):
            raise InvalidInputError(f"clock must be a Clock, not {type(clock).__name__}")
        self._clock = clock or SystemClock()
        self._schedulers = schedulers_by_type(schedulers)
        self._lead = lead
        self._result_reader = ResultReader(self._log)
        self._commit_watchers: Watchers = []
        self._opened: Runtime | None = None
        self._exits: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        if self._exits is not None:
            raise InvalidInputError("this engine is open already")
        self._exits = exits = AsyncExitStack()
        try:
            exits.push_async_callback(self._log.close)
            await self._store.open()
            recovered = await recover(self._store)
            runtime = Runtime(
                self._log, self._clock, self._schedulers, recovered, self._archive_after
            )
            self._opened = runtime
            runtime.writer.on_append = self._tell_commit_watchers
            exits.push_async_callback(runtime.stop)
            runtime.start_writing()
            if self._config is not None and self._config != runtime.journal.head.config:
                await self.configure(self._config)
            if self._lead:
                await runtime.start_leading()
            exits.enter_context(self._clock.settling(self.settle))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        exits, self._exits = self._exits, None
        if exits is not None:
            await to_the_end(exits.aclose())

    @property
    def state(self) -> State:
        """All that is durable. After closing, it is the last such state."""
        return self._runtime.journal.durable

    @property
    def clock(self) -> Clock:
        """Where it gets the time."""
        return self._clock

    @property
    def is_leader(self) -> bool:
        """Whether this process runs the store's schedulers and timers now."""
        return self._runtime.leadership.leads

    async def refresh(self) -> State:
        """The state, with all that any process had committed before this call."""
        await self._decide(_nothing, USER)
        return self.state

    async def check_health(self) -> None:
        """Raise `StoreError` unless the store can be read and written now."""
        await self.refresh()
        await self._runtime.check_writing()

    @property
    def election_trouble(self) -> str | None:
        """Why this process, which is meant to, cannot stand for leader. None if it can."""
        return self._runtime.leadership.trouble

    async def settle(self, *, timeout: float | None = 300) -> None:
        """Wait until nothing can be done without a report or a timer. `timeout` is in seconds.

        It raises `NotSettledError` after that, or if a job is planned 200 times for nothing.
        """
        with anyio.move_on_after(timeout):
            await self._runtime.settle()
            return
        raise NotSettledError(f"the engine did not come to rest within {timeout:g} s")

    async def heartbeat(self, node: str) -> None:
        """Say that the node is alive. That is no event, unless it brings the node back up."""
        name = check.name(node, "the node's name")
        self._runtime.journal.check_open()
        if self._runtime.journal.is_stranded:  # fail, so that the agent turns to another process
            await self.refresh()
        known = self._runtime.journal.head.nodes.get(name)
        if known is None or known.status is not NodeStatus.READY:
            await self._decide(HearFrom(name).decide, name)
        await self._runtime.heartbeat(name)

    async def node_work(self, node: str, *, after: int = 0, timeout: float = 30) -> NodeWork:
        """The node's live allocations, once they or the node have changed past `after`.

        Pass the last answer's position as `after`. When `timeout` seconds bring no change, the
        answer is the work as it stands. With no `after`, it comes at once and is up to date.
        """
        name, journal = check.name(node, "the node's name"), self._runtime.journal
        check.after(after)
        check.timeout(timeout)
        if not 0 < after <= self.state.position:  # the caller may have seen more than we have
            await self.refresh()
        waiters = self._runtime.waiters
        changed = waiters.changing(name)
        with anyio.move_on_after(timeout):
            while name in self.state.nodes:
                journal.check_open()
                position = self.state.position
                if not waiters.changed_at(name, position) <= after <= position:
                    break
                await changed.wait()
        return work_of(self.state, name)

    async def plan(self, job: Job) -> Preview:
        """What `submit` would place, stop and preempt. Nothing is appended."""
        job = validate_job(job)
        recalled = await recall(self._log, await self.refresh(), [job])
        changes, scheduler = self._runtime.journal.durable_changes, self._schedulers[job.type]
        try:
            return await preview(
                changes, job, scheduler, self._clock.now(), self._store.salt, recalled
            )
        except StaleFactsError:
            return await self.plan(job)

    async def wait(self, job: str, *, exited: bool = False) -> Outcome:
        """How the job ends, or how it did, even if it has been retired since.

        With `exited`, it also waits until the tasks that were told to stop have ended.
        """
        check.flag(exited, "exited")
        id, runtime = check.name(job, "the job's id"), self._runtime
        runtime.journal.check_open()
        # Whatever this process has missed of a job that is under way comes before its end.
        known = self.state.jobs.get(id)
        if known is None or (known.outcome and not await runtime.is_current(id)):
            await self.refresh()
        if not has_ended(self.state, id, exited):
            finishing = runtime.waiters.finishing(id)
            while not has_ended(self.state, id, exited):
                runtime.journal.check_open()
                await finishing.wait()
        return self._recent_outcome(id) or await last_outcome(self._log, id, self.state)

    def _recent_outcome(self, id: str) -> Outcome | None:
        recent, job = self._runtime.journal.recent, self.state.jobs.get(id)
        if job is None or (finished := recent.endings.get(job.finished_position)) is None:
            return None
        contents = recent.contents(digest for _, digest in finished.results)
        return None if contents is None else outcome_of(finished, job.finished_position, contents)

    async def results(
        self, job: str, *, after: int = 0, limit: int = PAGE, timeout: float = 0
    ) -> ResultPage:
        """The next indexes of a job that succeeded or failed for good, as they came to an end.

        Pass the last page's position as `after`. While there are none and the job goes on, it
        waits up to `timeout` seconds. It leaves out what `retry` or a new version has since
        called off, and works on a retired job too.

        The first page of a retired job takes longer, since its events are read again.
        """
        id, runtime = check.name(job, "the job's id"), self._runtime
        after, limit = check.after(after), page_size(limit)
        deadline = anyio.current_time() + check.timeout(timeout)
        advancing = runtime.waiters.advancing(id)
        await self.refresh()
        while True:
            page = await self._result_reader.page(state := self.state, id, after, limit)
            if page.results or page.has_ended:
                return page
            if (after := page.position) >= state.position:
                if anyio.current_time() >= deadline:
                    return page
                runtime.journal.check_open()
                if is_unchanged(id, state, self.state):
                    with anyio.CancelScope(deadline=deadline):
                        await advancing.wait()

    async def subscribe(self, *, after: int = 0) -> AsyncIterator[Record]:
        """Every record past `after` and then each new one, until the engine closes.

        A subscriber reads from the store at its own pace, so a slow one holds nobody up.
        """
        journal = self._runtime.journal
        check.after(after)
        if after > self.state.position and after > (end := (await self.refresh()).position):
            raise NotFoundError(f"there is no position {after}: the log ends at {end}")
        while not journal.is_closed:
            if journal.durable.position <= after:
                await journal.committed.wait()
                continue
            try:
                page = await self._log.read(after=after, until=journal.durable.position)
            except StoreError:
                if journal.is_closed:
                    return
                raise
            for entry in page:
                yield decode_record(entry)
                after = entry.position

    def _tell_commit_watchers(self, seconds: float) -> None:
        for callback in self._commit_watchers:
            callback(seconds)

    @property
    def _runtime(self) -> Runtime:
        if self._opened is None:
            raise ClosedError("the engine is not open; use it in `async with`")
        return self._opened

    async def _call(
        self, command: UserCommand, actor: str, key: str | None, access: Access | None = None
    ) -> Receipt:
        command = command.checked()
        actor, key = check.name(actor, "the actor"), check.optional_name(key, "the key")
        while True:
            confirm = None if access is None else await self._authorize(command, access)
            mark = self._runtime.journal.durable_changes.mark
            decision = await command.informed(self._log, self.refresh)
            if isinstance(decision, Rerun):
                decision = partial(self._rerun, decision, mark)
            call = Call(command, decision, key, confirm)
            with suppress(StaleFactsError):
                return await self._runtime.journal.call(call.decide, actor)

    def _rerun(self, rerun: Rerun, mark: Mark, tx: Transaction) -> str:
        """A job that is given up as it is submitted leaves no trace on the one that let it down."""
        steps, jobs = self._runtime.journal.changes.since(mark), tx.state.jobs
        submitted = jobs if steps is None else (id for e in steps for id in e.specs if id in jobs)
        if any(rerun.lacks(jobs[id]) for id in submitted):
            raise StaleFactsError
        return rerun(tx)

    async def _authorize(self, command: UserCommand, access: Access) -> Callable[[], None]:
        """Refuse, or give a function that tells at the decision whether to ask again."""
        journal = self._runtime.journal
        await self.refresh()
        seen = journal.durable_changes
        await access.look_at(seen.state)
        await command.authorize(access)

        def confirm() -> None:
            steps = journal.changes.since(seen.mark)
            if steps is None or any(id in access.consulted for e in steps for id in e.specs):
                raise StaleFactsError

        return confirm

    async def _decide(self, command: Command, actor: str) -> None:
        await self._runtime.journal.call(partial(decide, command=command), actor)


class LimitedCalls(Calls):
    """An engine's commands, for a caller whose rights must hold when each is decided."""

    def __init__(self, engine: EngineCore, access: Access) -> None:
        self._engine, self._access = engine, access

    async def _call(self, command: UserCommand, actor: str, key: str | None) -> Receipt:
        return await self._engine._call(command, actor, key, self._access)  # noqa: SLF001


def _nothing(tx: Transaction) -> None:
    """Even a call that changes nothing is answered only from a head that is current."""
