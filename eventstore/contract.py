"""What every store promises. One test suite holds them all to it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import cached_property
from heapq import nsmallest
from typing import Any, NoReturn, Self

from rota.eventstore.checks import archived
from rota.eventstore.entry import Attachment, Base, Cut, Entry, Holding, Leftover, Piece, Tip
from rota.eventstore.errors import StoreError

PAGE_SIZE = 500
TRIM_ENTRIES = 2000

# A store with no other place for its notes keeps them among the heartbeats. No node is named so.
TURN_ROW, PROBE_ROW, UNCONFIRMED_ROW = NOTE_ROWS = "\tturn", "\tprobe", "\tunconfirmed"
# In `erase`, these come before the digest of one attachment, or the run of one output.
ONE_DIGEST, ONE_RUN = "\tdigest:", "\trun:"


class EventStore(ABC):
    """An append-only log of opaque entries, with positions from 1 and no gaps.

    Any number of tasks may call it at once. A cancelled write happens whole or not at all.
    Every operating error is a `StoreError`.

    An append names the position and hash at which it expects the log to end, and is stored whole
    and durably or not at all. Readers see only durable commits, in order, exactly as they were
    written. A cancelled append may still land: the next read on that store waits for it, and so
    tells. The lease only saves work, since the check on each append keeps a deposed leader's writes
    out.

    To write another store, subclass this and fill in its abstract methods. The others have
    defaults. Without `add_output` and `read_output`, output is dropped. Without `cut` and the
    methods beside it, the store cannot be archived.
    """

    @abstractmethod
    async def open(self) -> None:
        """Connect, creating the store if it is new. A closed store can be opened again."""

    @abstractmethod
    async def close(self) -> None:
        """Release every connection and thread. Closing twice is harmless."""

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    @abstractmethod
    def salt(self) -> bytes:
        """The secret that keys this store's attachment digests. It is not in the log."""

    # The log

    @abstractmethod
    async def tip(self) -> Tip:
        """The last durable position and its hash, whichever process wrote it."""

    @abstractmethod
    async def append(
        self,
        entries: Sequence[Entry],
        *,
        after: Tip,
        attachments: Sequence[Attachment] = (),
        erase: Collection[str] = (),
    ) -> None:
        """Durably add whole commits, all or nothing, if the log still ends at `after`.

        In the same transaction, what belongs to the owners in `erase` is destroyed, and then
        `attachments` are stored. `AppendConflictError` means that nothing was written. After any
        other error, reading the last position back tells whether the entries landed, or fails.

        A digest that is already stored keeps its first owner and content. A store need not know
        `ONE_DIGEST` and `ONE_RUN`, and then keeps what they name.
        """

    @abstractmethod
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
        """Up to `limit` entries with `after < position <= until` that pass every filter.

        A store that was cut raises `ArchivedError` if it may have lost the first of them.
        """

    @abstractmethod
    async def position_at(self, time_us: int) -> int:
        """The last position whose time is at most `time_us`, or 0. Times must never fall."""

    @abstractmethod
    async def wait(self, after: int) -> None:
        """Return once the log goes past `after`, whichever process extends it."""

    async def first_index_fault(self) -> int | None:
        """The lowest position at which the subject index and the log disagree, or None.

        The hash chain does not cover the index, so an audit asks this too. A store that keeps
        an index where somebody could edit it must override this.
        """
        return None

    async def scan(
        self,
        *,
        after: int = 0,
        until: int | None = None,
        subject: str | None = None,
        types: Collection[str] | None = None,
    ) -> AsyncIterator[list[Entry]]:
        """Every matching entry in order, a page at a time."""
        while page := await self.read(after=after, until=until, subject=subject, types=types):
            yield page
            after = page[-1].position

    async def subscribe(self, *, after: int = 0) -> AsyncIterator[Entry]:
        """Catch up and then follow. A subscriber pulls, so a slow one holds only one page."""
        while True:
            await self.wait(after)
            for entry in await self.read(after=after):
                yield entry
                after = entry.position

    # Beside the log

    @abstractmethod
    async def attachment(self, digest: str) -> bytes | None:
        """The content with this digest, or None if there is none or it was erased."""

    async def owner_of(self, digest: str) -> str | None:
        """The owner of an attachment, if it is there. This default serves any store, if slowly."""
        return await anext((e.owner async for e in self.attachments() if e.digest == digest), None)

    async def read_attachments(self, digests: Collection[str]) -> dict[str, bytes]:
        """The content of those of the digests that have any. A store may read many at once."""
        found = {digest: await self.attachment(digest) for digest in digests}
        return {digest: content for digest, content in found.items() if content is not None}

    @abstractmethod
    def attachments(self) -> AsyncIterator[Attachment]:
        """Every attachment in order of digest, in bounded memory."""

    async def add_output(self, pieces: Sequence[Piece]) -> None:
        """Keep these pieces. A store that has no place for output drops them.

        A piece is passed over if it starts before the end of its stream, as a repeated one does,
        or if its owner has been erased since its run began.
        """
        return

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        """The pieces of one stream that end past `after`, in order."""
        return []

    @abstractmethod
    async def restore(self, source: AsyncIterator[Entry | Attachment], *, salt: bytes) -> None:
        """Fill an empty store from a stream, all or nothing, and adopt `salt`."""

    @abstractmethod
    async def save_snapshot(self, position: int, chunks: Sequence[bytes]) -> None:
        """Keep opaque chunks for `position`, all or nothing, replacing any that it had."""

    @abstractmethod
    async def snapshot_positions(self) -> list[int]:
        """The positions that have a snapshot, ascending."""

    @abstractmethod
    async def load_snapshot(self, position: int) -> list[bytes]:
        """The chunks saved for `position`, or none."""

    @abstractmethod
    async def drop_snapshot(self, position: int) -> None:
        """Delete the snapshot at `position`, if there is one."""

    @abstractmethod
    async def hold_lease(self, holder: str, seconds: float) -> bool:
        """Take or renew the one lease for `seconds` of real time; say whether `holder` has it.

        A store frees the lease early when it knows that the holder's process is gone.
        """

    @abstractmethod
    async def release_lease(self, holder: str) -> None:
        """Give the lease up, if `holder` has it."""

    @abstractmethod
    async def beat(self, beats: Mapping[str, int]) -> None:
        """Note the time, in microseconds, at which each name was last heard from."""

    @abstractmethod
    async def heartbeats(self) -> dict[str, int]:
        """The last time noted for each name, by any process. A crash may lose recent ones."""

    async def forget_heartbeats(self, names: Collection[str]) -> None:
        """Drop what is noted for these names. A store that cannot may keep it."""
        return

    async def probe_write(self) -> None:
        """Write something of no meaning, and so raise if a heartbeat could not be noted now."""
        await self.beat({PROBE_ROW: 0})

    async def ask_for_turn(self, position: int) -> None:
        """Tell all processes that a writer, which has read up to `position`, keeps losing."""
        await self.beat({TURN_ROW: position})

    async def turn_asked_at(self) -> int | None:
        """The position given to the last `ask_for_turn`, by any process."""
        return (await self.heartbeats()).get(TURN_ROW)

    # Cutting the log. A store that leaves these alone cannot be archived.

    async def cut_point(self) -> Cut:
        """Where the log has been cut, by any process. The entry at that position stays."""
        return Cut()

    async def cut(self, base: Base, *, after: int) -> None:
        """Durably replace the base at the position `after`, or raise `AppendConflictError`.

        The log must hold `base.last`, or else be empty, and then begins with it.
        """
        raise StoreError(f"a {type(self).__name__} cannot be cut")

    async def trim(self) -> bool:
        """Delete the oldest of what lies before the cut, in one short step. Say if more is left."""
        raise StoreError(f"a {type(self).__name__} cannot be cut")

    async def catalogue(self) -> bytes:
        """That of the base, or nothing."""
        return b""

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        """The state of the newest base with `after < position <= until`, if there is one."""
        return None

    async def _unless_cut(
        self, page: list[Entry], after: int, until: int | None, newest_first: bool
    ) -> list[Entry]:
        """Entries are deleted oldest first and only once the cut has moved, so ask that last."""
        is_whole = page and (newest_first or page[0].position == after + 1)
        if not (is_whole or (until is not None and until <= max(after, 0))):
            await self._check_kept(max(after, 0) + 1)
        return page

    async def _check_kept(self, position: int) -> int:
        if position < (cut := await self.cut_point()).position:
            raise archived(cut)
        return position

    # Expiry. These defaults serve any store, if slowly: the leftovers are found again in the log.

    async def holdings(self, owners: Collection[str]) -> dict[str, Holding]:
        """For those of the owners that have attachments or output."""
        found: dict[str, Holding] = {}
        async for each in self.attachments():
            if each.owner in owners:
                found.setdefault(each.owner, Holding()).digests.append(each.digest)
        return self._with_leftovers(found)

    async def owners(self, prefix: str) -> list[str]:
        """Those that have attachments or output, and whose names start with `prefix`."""
        return sorted({e.owner async for e in self.attachments() if e.owner.startswith(prefix)})

    async def leftovers(self, *, after: int, limit: int) -> list[Leftover]:
        """The first of those past the position `after`, in order."""
        positions = nsmallest(limit, (each for each in self._leftovers if each > after))
        return [self._leftovers[each] for each in positions]

    async def change_leftovers(self, add: Sequence[Leftover], drop: Collection[int]) -> None:
        """All or nothing. One that is added replaces any at its position."""
        for position in drop:
            self._leftovers.pop(position, None)
        self._leftovers.update((each.position, each) for each in add)

    @cached_property
    def _leftovers(self) -> dict[int, Leftover]:
        return {}

    def _with_leftovers(self, found: dict[str, Holding]) -> dict[str, Holding]:
        for each in self._leftovers.values():
            if holding := found.get(each.owner):
                holding.left_at = max(holding.left_at, each.position)
        return found


class ReadOnlyStore(EventStore):
    """A view of another store."""

    async def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise StoreError("this store can only be read; changes go through an engine's commands")

    append = add_output = restore = save_snapshot = drop_snapshot = _refuse
    hold_lease = release_lease = beat = heartbeats = cut = trim = change_leftovers = _refuse
