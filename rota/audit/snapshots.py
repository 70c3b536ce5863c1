"""Snapshots and bases against the replay."""

from collections.abc import Iterable

from rota.audit.findings import FaultFoundError, Level
from rota.eventstore import EventStore, StoreFormatError
from rota.projections.model.state import State
from rota.projections.reading.base import differing, load_base
from rota.projections.reading.snapshots import is_outdated, load_snapshot


class SnapshotCheck:
    """A snapshot's seal needs no secret, so only a replay shows that it tells the truth."""

    def __init__(self, store: EventStore, positions: Iterable[int]) -> None:
        self._store = store
        self._bases: set[int] = set()
        self.waiting = set(positions)
        self.checked = 0

    def add_bases(self, positions: Iterable[int]) -> None:
        self._bases.update(positions)
        self.waiting |= self._bases

    async def check(self, replayed: State) -> None:
        position = replayed.position
        self.waiting.remove(position)
        if position in self._bases:
            await self._check_base(replayed)
        saved = await load_snapshot(self._store, position)
        if saved is None:
            if await self._is_damaged(position):
                raise _fault(position, "the snapshot was damaged or edited, and is not used")
        elif parts := ", ".join(differing(saved, replayed)):
            raise _fault(position, f"the snapshot differs from a replay of the log, in: {parts}")
        else:
            self.checked += 1

    def finish(self, end: int) -> None:
        if beyond := [position for position in self.waiting if position > end]:
            message = f"the log ends at {end}, before a snapshot at {min(beyond)}: it was cut short"
            raise FaultFoundError(end + 1, Level.INVARIANTS, "cut_short", message)

    async def _check_base(self, replayed: State) -> None:
        position = replayed.position
        try:
            base = await load_base(self._store, position, after=position - 1)
        except StoreFormatError as error:
            raise FaultFoundError(position, Level.INVARIANTS, "base", str(error)) from error
        if base is not None and (parts := ", ".join(differing(base, replayed))):
            message = f"the base differs from a replay of the log, in: {parts}"
            raise FaultFoundError(position, Level.INVARIANTS, "base", message)

    async def _is_damaged(self, position: int) -> bool:
        try:
            stored = await self._store.load_snapshot(position)
        except StoreFormatError:
            return True
        # An engine may have dropped it meanwhile, or an older release may have left it.
        return bool(stored) and not is_outdated(stored)


def _fault(position: int, message: str) -> FaultFoundError:
    return FaultFoundError(position, Level.INVARIANTS, "snapshot", message)
