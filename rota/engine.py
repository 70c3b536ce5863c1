"""The two handles on a store: an `Engine` runs it, and a `History` reads its past.

They share a module because each makes the other: an engine has a history, and that forks an engine.
"""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self

from msgspec.structs import replace

from rota.audit.findings import Level, Verification
from rota.audit.proofs import Proof, prove
from rota.audit.transfer.export import Transfer, export
from rota.audit.transfer.new_store import copy_log, new_store, time_of
from rota.audit.transfer.restore import restore
from rota.audit.verify import verify
from rota.eventstore import EventStore, open_store
from rota.explain.explainer import Explainer
from rota.explain.lookup.points import bound, range_of
from rota.explain.lookup.recording import gaps, is_recording
from rota.projections.errors import ClosedError, ConflictError, InvalidInputError, NotFoundError
from rota.projections.model.config import Config
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.output import OutputUpdate
from rota.projections.model.recording import Gap
from rota.projections.model.state import State
from rota.projections.reading.archiving import Archived, archive_log
from rota.projections.reading.log_reader import Progress, When, store_of
from rota.projections.reading.sealed import carried_digests, unsealed
from rota.recorder.anomalies import Anomaly, anomalies
from rota.scheduler.clock import Clock, ManualClock
from rota.scheduler.commands.recalling import standing
from rota.scheduler.contract import Scheduler
from rota.scheduler.engine import EngineCore, Watchers
from rota.scheduler.queries.inputs import InputReader, redacted, running
from rota.scheduler.queries.outcome import Outcome
from rota.scheduler.runtime.output import OutputWriter, checked_update
from rota.scheduler.validation import arguments as check
from rota.whatif.compare import WhatIf, compare
from rota.whatif.variation import Variation


class Engine(EngineCore):
    """A cluster scheduler on one store. Use it in `async with`, which owns its tasks and
    connection.

    - `store` is a path, `":memory:"`, a `postgresql://` URL or an `EventStore`.
    - `config` replaces the store's settings each time that it opens. With None, they stay.
    - `clock` is the system's, unless you give a `ManualClock`.
    - `schedulers` is your own: one for all jobs, or a mapping from job types.
    - With `lead=False` it takes commands, but leaves scheduling to other processes on the store.
    - `archive` is the folder of the store's archive, which it then reads through. With
      `archive_after` it also moves events of that age there, while it leads.

    A command is a method that returns a `Receipt`, once its effect is durable. One that is refused
    raises a `RotaError`, and appends nothing. Commands share these options:

    - `actor` is recorded with the events.
    - `key` makes a repeat safe, as after a cancelled call, which may still commit. The same call
      under the same key returns the first receipt. Another call under it is a `ConflictError`.
    - `if_version`, on a change to a job, refuses the call unless the job is at that version.

    It can be entered in one task and left in another. It installs no signal handlers, changes no
    global state, and logs to the logger `rota`.
    """

    @cached_property
    def history(self) -> "History":
        """The store's past, for as long as the engine is open."""
        return EngineHistory(self._log, lambda: self._exits is not None, self._commit_watchers)

    async def archive(self, before: When, *, progress: Progress | None = None) -> Archived:
        """Move the whole commits up to `before` into the engine's archive, now."""
        return await _archive(self.history, before, await self.refresh(), progress)

    async def spec_of(self, job: str) -> Job:
        """The latest version of a job, even a retired one, with digests for what it carries."""
        id = check.name(job, "the job's id")
        if (found := await standing(self._log, await self.refresh(), id, None)) is None:
            raise NotFoundError(f"there is no job {id!r}")
        return found.spec

    async def job_of(self, allocation: str) -> Job:
        """The version of its job that a live allocation runs, with config, env and payload.

        Its items stay sealed: see `item_of`. `ConflictError` means that the allocation has ended,
        or that the job was redacted.
        """
        _, job, spec = running(await self._knowing(allocation), allocation)
        if not (digests := carried_digests(spec)):
            return spec
        recent = self._runtime.journal.recent
        is_at_hand = recent.contents(digests) and await self._runtime.is_current(job.id)
        contents = (is_at_hand and recent.contents(digests)) or await self._log.read_attachments(
            digests
        )
        if len(contents) < len(digests):
            raise redacted(job.id)
        return unsealed(spec, contents)

    async def item_of(self, allocation: str) -> Any:
        """The item of a live allocation's index, or None if its group has no items."""
        return await self._inputs.item(await self._knowing(allocation), allocation)

    async def inputs_of(self, allocation: str) -> dict[str, Outcome]:
        """How each job ended that a live allocation's job waited for, without the results."""
        return await self._inputs.outcomes(await self._knowing(allocation), allocation)

    async def input_of(self, allocation: str, job: str) -> Outcome:
        """One of `inputs_of`, with its results."""
        job = check.name(job, "the job's id")
        return await self._inputs.with_results(await self._knowing(allocation), allocation, job)

    async def send_output(self, allocation: str, update: OutputUpdate) -> None:
        """Store the next of a run's output, as an agent does. That is no event."""
        update = checked_update(update)
        await self._output.write((await self._knowing(allocation)).allocation(allocation), update)

    async def _knowing(self, allocation: str) -> State:
        """A state that has the allocation, if there is one. Another process may have placed it."""
        id = check.name(allocation, "the allocation's id")
        self._runtime.journal.check_open()
        return self.state if id in self.state.allocations_by_id else await self.refresh()

    @cached_property
    def _inputs(self) -> InputReader:
        return InputReader(self._log)

    @cached_property
    def _output(self) -> OutputWriter:
        return OutputWriter(self._store)


async def _archive(
    history: "History", before: When, now: State | None, progress: Progress | None
) -> Archived:
    if (archive := (log := store_of(history)).archive) is None:
        raise InvalidInputError("this needs an engine that was given an archive")
    until = await bound(history, before)
    if now is None or now.position < until:
        now = await history.state_at()
    return await archive_log(log.store, archive.folder.path, until, now, progress)


class History(Explainer):
    """Answers questions from a store's log. Use it in `async with`, or as `engine.history`.

    It only reads, so it works beside a running engine, and on work long since retired. `archive` is
    the folder of the store's archive. `progress`, where a method takes it, is a function of the
    work done and the total.

    A point in the log, or `When`, has one of these forms:

    | Form | Meaning |
    | --- | --- |
    | `1200` | The state after the event at that position. 0 is the empty state. |
    | An aware `datetime` | The last event up to that time. |
    | `"2025-01-01T03:25+02:00"`, `"2025-01-01"` | The same. Without a zone, it is in UTC. |
    | `"01:25:00"` | On the log's last day, or on the day before if the log ends earlier. |
    | `"15m ago"`, `"2 days ago"` | Counted back from the computer's clock. |
    | `"now"`, None | The last event. |

    A time that is typed to the second takes in that whole second. A point outside the log is an
    error, but the ends of a range may lie outside it.
    """

    async def verify(
        self,
        *,
        levels: Collection[str] = tuple(Level),
        anchors: Collection[str] = (),
        schedulers: Iterable[Scheduler] = (),
        strict: bool = False,
        roots: Collection[str] = (),
        checkpoint: str | PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> Verification:
        """Check the hash chain, the invariants and every plan, up to the first fault.

        The log must extend the `anchors` and `roots` that earlier verifications gave. With the file
        `checkpoint`, it goes on from where the last one that kept it ended. Plans by schedulers
        other than the built-in one and `schedulers` are counted as not checked, which is a fault
        only if `strict`. A recording of Nomad has no plans, and is not held to Rota's invariants.

        `levels` runs only some of the checks. An anchor or a root from before the checkpoint makes
        it start from the beginning. Without its archive, a log that was cut is checked from the cut
        on.
        """
        found = await verify(
            self._store,
            self.state_at,
            levels=levels,
            anchors=anchors,
            schedulers=schedulers,
            strict=strict,
            roots=roots,
            checkpoint=None if checkpoint is None else Path(checkpoint),
            progress=progress,
        )
        if not (found.ok and await is_recording(self)):
            return found
        missed = await gaps(self, await self._store.start(), found.position)
        return replace(found, is_recording=True, gaps=tuple(missed))

    async def gaps(self, *, after: When = 0, until: When = None) -> list[Gap]:
        """What a recording of Nomad missed, as far as it touches the states between two points."""
        return await gaps(self, *await range_of(self, after, until))

    async def anomalies(
        self, *, until: When = None, progress: Progress | None = None
    ) -> list[Anomaly]:
        """What Nomad got wrong in a recording of it, oldest first."""
        return await anomalies(self, await self.position_at(until), progress)

    async def prove(self, job: str, *, root: str | None = None) -> Proof:
        """The job's events, each with its proof under `root`, or else under that of the log now."""
        return await prove(self._store, check.name(job, "the job's id"), root)

    @staticmethod
    async def archive(
        store: str | PathLike[str] | EventStore,
        folder: str | PathLike[str],
        *,
        before: When,
        progress: Progress | None = None,
    ) -> Archived:
        """Move the whole commits up to `before` out of a store, which may be in use, into `folder`.

        If it is interrupted, nothing is lost, and the next call finishes the work.
        """
        target = open_store(store, create=False)
        async with History(target, archive=folder) as history:
            return await _archive(history, before, None, progress)

    async def export(
        self,
        file: str | PathLike[str] | BinaryIO,
        *,
        redact: bool = False,
        progress: Progress | None = None,
    ) -> Transfer:
        """Write the store as JSON Lines, to a new file or a binary stream.

        With `redact`, the attachments and the salt of their digests are left out.

        Otherwise the export holds every secret of the jobs. A store with a broken chain or a
        changed attachment is not exported. Each line is a JSON object in ASCII, whose `kind` is one
        of these:

        - `header`: `format`, the last `position` and its `hash`, and `salt` unless redacted.
        - `entry`: `position`, `time`, `type`, `subjects`, `causes`, `actor`, `ends_commit`, `event`
          and `hash`.
        - `attachment`: `digest`, `owner` and `content`.
        - `trailer`: the number of `attachments`, and a `checksum` of the salt and their digests.

        Bytes that cannot stand in a line of JSON come as `event_base64` or `content_base64`.
        """
        return await export(self._store, file, redact=redact, progress=progress)

    @staticmethod
    async def restore(
        store: str | PathLike[str] | EventStore,
        file: str | PathLike[str] | BinaryIO,
        *,
        progress: Progress | None = None,
    ) -> Transfer:
        """Import an export into a new or empty store. If anything is wrong, nothing changes.

        It checks every hash and digest, and refuses a file that is cut short, even between two
        commits. A byte order mark, CRLF and blank lines do no harm. The hashes cover exact bytes,
        so a file whose keys were sorted or whose numbers were respelt counts as damaged. A line may
        have up to 64 MiB. Snapshots are made anew. It does not check the invariants or the plans,
        which `verify` does.
        """
        return await restore(store, file, progress=progress)

    @asynccontextmanager
    async def fork(
        self,
        at: When = None,
        *,
        into: str | PathLike[str] | EventStore = ":memory:",
        config: Config | None = None,
        clock: Clock | None = None,
        schedulers: Scheduler | Mapping[str, Scheduler] | None = None,
    ) -> AsyncIterator[Engine]:
        """A live engine on a copy of the log, up to the last commit that is whole at `at`.

        Use it in `async with`. With no `clock`, it has a `ManualClock` that stands at that time.

        The copy has all the attachments, and is in memory unless `into` names a new store. No agent
        talks to it, so allocations wait for your reports, and nodes with a `heartbeat_ttl` go down
        when the clock moves.
        """
        state = await self.state_at(await self._whole_commit(at))
        async with new_store(into) as copy:
            clock = clock or ManualClock(await time_of(self._store, state))
            engine = Engine(copy, config=config, clock=clock, schedulers=schedulers)
            await copy_log(self._store, copy, state, secrets=True)
        async with engine:
            yield engine

    async def whatif(
        self,
        start: When = 0,
        *,
        until: When = None,
        config: Config | Callable[[Config], Config] | None = None,
        jobs: Callable[[Job], Job] | None = None,
        add_nodes: Sequence[Node] = (),
        remove_nodes: Collection[str] = (),
        schedulers: Scheduler | Mapping[str, Scheduler] | None = None,
        recorded_schedulers: Scheduler | Mapping[str, Scheduler] | None = None,
        into: str | PathLike[str] | EventStore | None = None,
        progress: Progress | None = None,
    ) -> WhatIf:
        """Estimate how the time after `start` would have gone with a change.

        `config` replaces the settings, or as a function is applied to each that was recorded.
        `jobs` is applied to each job that is submitted after `start`. `recorded_schedulers` are
        those that wrote the log, if not the built-in one. `into` keeps the changed run's log.

        `add_nodes` and `remove_nodes` act from `start` on, and what runs on a removed node is lost.
        `schedulers` plan the changed run.

        Calls keep their recorded times, and no caller reacts to the change. A promotion waits until
        its canaries are healthy. Plans, timers, periodic launches, dependencies, limits and retry
        rules are decided anew. Annotations, keys and results are left out.

        Reports follow the work, and not the clock or the node, so a failure that a faulty node
        caused still happens on another. Each new allocation takes the next recorded run of its
        name, or for a system job of its name and node.

        | Its report | Comes as long after this as it did in the record |
        | --- | --- |
        | Started | It is placed, and what it waits for has ended. |
        | Healthy or unhealthy | It started, or was updated in place. |
        | Completed or failed | It started. |
        | Exited | It was told to stop. |
        | Still running | Its node came back. |

        Where an allocation departs from the record:

        - If it is preempted, drained, lost or timed out and the recorded one was not, its
          replacement does the same run from the beginning.
        - If it outlives the point where the recorded one was interrupted so, it goes on with the
          next run. Batch work completes after that run's length in all, and a failure comes that
          run's length later.
        - If it is of a later submission than the next recorded run, it skips to that one's runs.
        - If it gets further than the recorded one did, it starts, turns healthy and exits after the
          median delays of the stretch.
        - If it has no recorded run left, it is guessed. Batch work completes after the median run
          time of its group, or never if none completed. A service runs on.
        """
        if await is_recording(self):
            raise ConflictError("this store records Nomad, whose scheduler Rota cannot run again")
        change = Variation(
            config=config,
            jobs=jobs,
            add_nodes=tuple(add_nodes),
            remove_nodes={remove_nodes} if isinstance(remove_nodes, str) else set(remove_nodes),
            schedulers=recorded_schedulers if schedulers is None else schedulers,
        )
        return await compare(
            self._store,
            await self.state_at(await self._whole_commit(start)),
            await self._whole_commit(until),
            change,
            recorded_schedulers=recorded_schedulers,
            into=into,
            progress=progress,
        )

    async def _whole_commit(self, at: When) -> int:
        """Where the last commit that is whole at `at` ends. No engine saw a state within one."""
        async for record in self.records(until=await self.position_at(at), newest_first=True):
            if record.ends_commit:
                return record.position
        return 0


class EngineHistory(History):
    """It reads the store of an engine, which opens and closes that.

    Each of `commit_watchers` is told how many seconds each of that engine's appends took.
    """

    def __init__(self, store: EventStore, is_open: Callable[[], bool], watchers: Watchers) -> None:
        super().__init__(store)
        self.commit_watchers = watchers
        self._engine_is_open = is_open

    async def __aenter__(self) -> Self:
        return self

    def _check_open(self) -> None:
        if not self._engine_is_open():
            raise ClosedError("the engine is not open; to read its store, use `History(store)`")
