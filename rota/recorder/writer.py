"""The log that a recording grows: what is translated is appended, many commits at a time."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Self

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore import AppendConflictError, Attachment, Entry, EventStore, Tip
from rota.eventstore.tasks import to_the_end
from rota.projections.errors import ConflictError
from rota.projections.model.recording import ACTOR, GapCause, Recording
from rota.projections.model.state import BEGINNING, State
from rota.projections.observations import GapFound, RecordingStarted
from rota.projections.reading.replay import recover
from rota.projections.reading.snapshots import save_snapshot, snapshot_gap
from rota.recorder import nomad
from rota.recorder.translation import frames
from rota.recorder.translation.commit import Commit
from rota.recorder.translation.frames import Report
from rota.recorder.translation.pictures import Step
from rota.scheduler.runtime.batches import entries_of


class Writer:
    """`state` includes what is not yet flushed. After a crash, the stream resends that."""

    def __init__(
        self, store: EventStore, state: State, tip: Tip, snapshot: int, keep_secrets: bool
    ) -> None:
        self.store, self.state = store, state
        self._written = self._tip = tip
        self._keep_secrets = keep_secrets
        self._entries: list[Entry] = []
        self._attachments: list[Attachment] = []
        self._snapshot = snapshot

    @classmethod
    async def on(cls, store: EventStore, *, keep_secrets: bool) -> Self:
        state, tip, snapshot = await recover(store)
        if state.position and state.recording is None:
            raise ConflictError("an engine has written to this store; record into a new one")
        return cls(store, state, tip, snapshot, keep_secrets)

    @property
    def recording(self) -> Recording:
        return self.state.recording or Recording(namespace="*")

    @property
    def unflushed(self) -> int:
        return len(self._entries)

    def start(self, source: str, namespace: str, time: datetime, listed: int | None = None) -> None:
        commit = self._commit(time)
        commit.emit(RecordingStarted(source=source, namespace=namespace, listed_until=listed))
        self._add(commit)

    def frame(self, report: Report, heard: datetime | None = None) -> None:
        if not frames.is_recorded(self.state, report):
            self._add(frames.translate(self.state, report, self.store.salt, heard))

    def collect(self, keys: Collection[str], index: int, heard: datetime | None) -> None:
        commit = frames.collect(self.state, keys, index, self.store.salt, heard)
        if len(commit.events) > 1 or any(key not in commit.state.sightings for key in keys):
            self._add(commit)

    def gap(
        self,
        cause: GapCause,
        until_index: int,
        until: datetime | None,
        *,
        after_index: int | None = None,
        since: datetime | None = None,
        mended: bool = False,
    ) -> None:
        """It begins at the end of the log, unless `after_index` and `since` say otherwise."""
        after_index = self.recording.index if after_index is None else after_index
        commit = self._commit(self.state.time)
        found = GapFound(
            cause=cause,
            after_index=after_index,
            until_index=max(until_index, after_index),
            since=nomad.if_set(since or self.state.time),
            until=nomad.if_set(until),
            mended=mended,
        )
        commit.emit(found)
        self._add(commit)

    async def picture(
        self,
        steps: Sequence[Step],
        unread: Sequence[tuple[nomad.Object, str]],
        index: int,
        gone: Collection[str] = (),
    ) -> None:
        """Write, in one piece, what stands for all that happened up to `index`."""
        commit = self._commit(BEGINNING)
        with anyio.CancelScope(shield=True):
            for time, forms in steps:
                self._add(commit)
                commit = commit.next(time)
                frames.observe(commit, forms)
                await checkpoint()
        for summary, problem in unread:
            commit.pass_over(summary.key, problem)
            commit.see(summary)
        frames.delete(commit, sorted(gone))
        commit.reach(index)
        self._add(commit)
        await self.flush()

    async def flush(self) -> None:
        if self._entries:
            await to_the_end(self._append())
        if self.state.position - self._snapshot >= snapshot_gap(self.state):
            await save_snapshot(self.store, self.state, self._tip)
            self._snapshot = self.state.position

    async def _append(self) -> None:
        try:
            await self.store.append(
                self._entries, after=self._written, attachments=self._attachments
            )
        except AppendConflictError:
            raise ConflictError("another process writes to this store, so this one stops") from None
        self._written, self._entries, self._attachments = self._tip, [], []

    def _commit(self, time: datetime) -> Commit:
        return Commit(self.state, time, self.store.salt)

    def _add(self, commit: Commit) -> None:
        if entries := entries_of(commit, self._tip, ACTOR):
            self._entries += entries
            self._attachments += commit.attachments if self._keep_secrets else ()
            self.state, self._tip = commit.state, entries[-1].tip
