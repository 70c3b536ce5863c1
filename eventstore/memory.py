"""A store that lives as long as its object."""

import secrets
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore.checks import (
    SALT_BYTES,
    check_append,
    checked_batches,
    conflict,
    cut_elsewhere,
    not_empty,
)
from rota.eventstore.contract import ONE_DIGEST, ONE_RUN, PAGE_SIZE, TRIM_ENTRIES, EventStore
from rota.eventstore.entry import Attachment, Base, Cut, Entry, Holding, Piece, Tip
from rota.eventstore.tasks import Signal

T = TypeVar("T")


class MemoryStore(EventStore):
    """A log in memory, with no thread or timer. Give a `salt` to make a run repeatable.

    Opening and closing change nothing, so several engines on one event loop can share it, and it
    keeps its data between them. A call yields to the loop once, before it acts.
    """

    def __init__(self, *, salt: bytes | None = None) -> None:
        self._salt = secrets.token_bytes(SALT_BYTES) if salt is None else salt
        self._entries: list[Entry] = []
        self._trimmed = 0  # how many entries came before those
        self._base: Base | None = None
        self._positions_by_subject: dict[str, list[int]] = {}
        self._attachments: dict[str, Attachment] = {}
        self._digests_by_owner: dict[str, set[str]] = {}
        self._output: dict[int, dict[str, deque[Piece]]] = {}
        self._runs_by_owner: dict[str, set[int]] = {}
        self._erased_at: dict[str, int] = {}
        self._snapshots: dict[int, list[bytes]] = {}
        self._heartbeats: dict[str, int] = {}
        self._turn: int | None = None
        self._lease_holder: str | None = None
        self._lease_expiry = 0.0
        self._grown = Signal()

    def __repr__(self) -> str:
        return "MemoryStore()"

    async def open(self) -> None:
        """There is nothing to connect to."""

    async def close(self) -> None:
        """There is nothing to release."""

    @property
    def salt(self) -> bytes:
        return self._salt

    async def tip(self) -> Tip:
        await checkpoint()
        return self._tip()

    def _tip(self) -> Tip:
        return self._entries[-1].tip if self._entries else Tip()

    async def append(
        self,
        entries: Sequence[Entry],
        *,
        after: Tip,
        attachments: Sequence[Attachment] = (),
        erase: Collection[str] = (),
    ) -> None:
        check_append(entries, after)
        await checkpoint()
        if after != self._tip():
            raise conflict(after)
        for name in erase:
            self._erase(name, after.position)
        self._add(entries, attachments)

    def _erase(self, name: str, position: int) -> None:
        if name.startswith(ONE_DIGEST):
            if found := self._attachments.pop(name.removeprefix(ONE_DIGEST), None):
                _unlist(self._digests_by_owner, found.owner, found.digest)
        elif name.startswith(ONE_RUN):
            for pieces in self._output.pop(int(name.removeprefix(ONE_RUN)), {}).values():
                _unlist(self._runs_by_owner, pieces[0].owner, pieces[0].run)
        else:
            self._erased_at[name] = position
            for digest in self._digests_by_owner.pop(name, ()):
                del self._attachments[digest]
            for run in self._runs_by_owner.pop(name, ()):
                del self._output[run]

    def _add(self, entries: Iterable[Entry], attachments: Iterable[Attachment]) -> None:
        for entry in entries:
            self._entries.append(entry)
            for subject in dict.fromkeys(entry.subjects):
                self._positions_by_subject.setdefault(subject, []).append(entry.position)
        for attachment in attachments:
            if attachment.digest not in self._attachments:
                self._attachments[attachment.digest] = attachment
                self._digests_by_owner.setdefault(attachment.owner, set()).add(attachment.digest)
        self._grown.notify()

    async def read(
        self,
        *,
        after: int = 0,
        until: int | None = None,
        subject: str | None = None,
        types: Collection[str] | None = None,
        limit: int = PAGE_SIZE,
        newest_first: bool = False,
    ) -> list[Entry]:
        await checkpoint()
        positions: Sequence[int] = range(self._trimmed + 1, self._tip().position + 1)
        if subject is not None:
            positions = self._positions_by_subject.get(subject, ())
        stop = len(positions) if until is None else bisect_right(positions, until)
        span = range(bisect_right(positions, after), stop)
        order = span[::-1] if newest_first else span
        found = (self._entries[positions[i] - self._trimmed - 1] for i in order)
        wanted = (entry for entry in found if types is None or entry.type in types)
        page = list(islice(wanted, max(0, min(limit, len(span)))))
        return await self._unless_cut(page, after, until, newest_first)

    async def position_at(self, time_us: int) -> int:
        await checkpoint()
        count = bisect_right(self._entries, time_us, key=lambda entry: entry.time_us)
        return await self._check_kept(self._trimmed + count)

    async def wait(self, after: int) -> None:
        await checkpoint()
        while self._tip().position <= after:
            await self._grown.wait()

    async def attachment(self, digest: str) -> bytes | None:
        await checkpoint()
        found = self._attachments.get(digest)
        return None if found is None else found.content

    async def owner_of(self, digest: str) -> str | None:
        await checkpoint()
        found = self._attachments.get(digest)
        return None if found is None else found.owner

    async def attachments(self) -> AsyncIterator[Attachment]:
        await checkpoint()
        for digest in sorted(self._attachments):
            if (found := self._attachments.get(digest)) is not None:
                yield found

    async def add_output(self, pieces: Sequence[Piece]) -> None:
        await checkpoint()
        for piece in pieces:
            if self._erased_at.get(piece.owner, -1) >= piece.run:
                continue
            self._runs_by_owner.setdefault(piece.owner, set()).add(piece.run)
            kept = self._output.setdefault(piece.run, {}).setdefault(piece.stream, deque())
            if not kept or kept[-1].end <= piece.start:
                while kept and kept[0].end <= piece.end - piece.keep:
                    kept.popleft()
                kept.append(piece)

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        await checkpoint()
        return [each for each in self._output.get(run, {}).get(stream, ()) if each.end > after]

    async def restore(self, source: AsyncIterator[Entry | Attachment], *, salt: bytes) -> None:
        await checkpoint()
        if self._entries:
            raise not_empty()
        batches = [batch async for batch in checked_batches(source)]
        if self._entries:  # somebody appended while the source was being read
            raise not_empty()
        self._salt = salt
        for batch in batches:
            self._add(batch.entries, batch.attachments)

    async def save_snapshot(self, position: int, chunks: Sequence[bytes]) -> None:
        await checkpoint()
        self._snapshots[position] = list(chunks)

    async def snapshot_positions(self) -> list[int]:
        await checkpoint()
        return sorted(position for position, chunks in self._snapshots.items() if chunks)

    async def load_snapshot(self, position: int) -> list[bytes]:
        await checkpoint()
        return list(self._snapshots.get(position, ()))

    async def drop_snapshot(self, position: int) -> None:
        await checkpoint()
        self._snapshots.pop(position, None)

    async def hold_lease(self, holder: str, seconds: float) -> bool:
        await checkpoint()
        now = anyio.current_time()  # the loop's clock, which a simulation can replace
        if self._lease_holder not in (None, holder) and now < self._lease_expiry:
            return False
        self._lease_holder, self._lease_expiry = holder, now + seconds
        return True

    async def release_lease(self, holder: str) -> None:
        await checkpoint()
        if self._lease_holder == holder:
            self._lease_holder = None

    async def beat(self, beats: Mapping[str, int]) -> None:
        await checkpoint()
        self._heartbeats.update(beats)

    async def heartbeats(self) -> dict[str, int]:
        await checkpoint()
        return dict(self._heartbeats)

    async def forget_heartbeats(self, names: Collection[str]) -> None:
        await checkpoint()
        for name in names:
            self._heartbeats.pop(name, None)

    async def probe_write(self) -> None:
        await self.beat({})

    async def ask_for_turn(self, position: int) -> None:
        await checkpoint()
        self._turn = position

    async def turn_asked_at(self) -> int | None:
        await checkpoint()
        return self._turn

    async def cut_point(self) -> Cut:
        return Cut(self._base.last.position, self._base.location) if self._base else Cut()

    async def cut(self, base: Base, *, after: int) -> None:
        await checkpoint()
        if not self._entries:
            self._trimmed = base.last.position - 1
            self._add([base.last], ())
        at = base.last.position - self._trimmed - 1
        if (await self.cut_point()).position != after or self._entries[at : at + 1] != [base.last]:
            raise cut_elsewhere()
        self._base = base

    async def trim(self) -> bool:
        await checkpoint()
        cut = (await self.cut_point()).position
        count = max(0, min(cut - 1 - self._trimmed, TRIM_ENTRIES))
        self._trimmed += count
        for subject in {each for entry in self._entries[:count] for each in entry.subjects}:
            positions = self._positions_by_subject[subject]
            del positions[: bisect_right(positions, self._trimmed)]
            if not positions:
                del self._positions_by_subject[subject]
        del self._entries[:count]
        self._snapshots = {at: each for at, each in self._snapshots.items() if at >= cut}
        self._erased_at = {owner: at for owner, at in self._erased_at.items() if at >= cut}
        return self._trimmed < cut - 1

    async def catalogue(self) -> bytes:
        await checkpoint()
        return self._base.catalogue if self._base else b""

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        await checkpoint()
        await self._check_kept(until)
        return self._base.state if self._base and self._base.last.position > after else None

    async def holdings(self, owners: Collection[str]) -> dict[str, Holding]:
        await checkpoint()
        digests, runs = self._digests_by_owner, self._runs_by_owner
        found = {
            each: Holding(sorted(digests.get(each, ())), sorted(runs.get(each, ())))
            for each in owners
            if each in digests or each in runs
        }
        return self._with_leftovers(found)

    async def owners(self, prefix: str) -> list[str]:
        await checkpoint()
        known = {*self._digests_by_owner, *self._runs_by_owner}
        return sorted(each for each in known if each.startswith(prefix))


def _unlist(index: dict[str, set[T]], owner: str, item: T) -> None:
    index.get(owner, set()).discard(item)
    if not index.get(owner):
        index.pop(owner, None)
