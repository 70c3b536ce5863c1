"""Fairness between processes that write to one store.

An append needs the log to stand still since its writer last read it, which beside a busy writer
may never happen. So a writer that keeps losing leaves a note in the store, and a busy one
that finds the note pauses until somebody else has written. The note is only a hint: nobody holds
a lock, so a process that freezes after asking costs the others one short pause.
"""

from contextlib import suppress

import anyio

from rota.eventstore import EventStore, StoreError

_LOSSES_BEFORE_ASKING = 2
_LOOK_SECONDS = 0.03
_LONGEST_PAUSE_SECONDS = 0.25
_SHARED_SECONDS = 5.0
_WORK_FOR_EACH_LOOK = 30  # where a look is slow, it is made less often


class Turns:
    """A note holds the position that its writer had read up to. Any later write may be its own."""

    def __init__(self, store: EventStore, position: int) -> None:
        self._store = store
        self._served_below = position
        self._losses = 0
        self._wrote_at: float | None = None
        self._next_look = 0.0
        self._shared_until = 0.0

    @property
    def is_shared(self) -> bool:
        """Whether another process wrote lately, and so may well void what takes long to decide."""
        return anyio.current_time() < self._shared_until

    def within_reach(self, size: int) -> int:
        """Halved with each loss, so that what is decided fits between a rival's writes."""
        return max(1, size >> self._losses)

    def won(self, position: int) -> None:
        if self._losses >= _LOSSES_BEFORE_ASKING:
            self._served_below = position
        self._losses, self._wrote_at = 0, anyio.current_time()

    def saw_others(self, position: int) -> None:
        self._served_below = position
        self._shared_until = anyio.current_time() + _SHARED_SECONDS

    async def lost(self, position: int) -> None:
        self._losses += 1
        if self._losses >= _LOSSES_BEFORE_ASKING:
            with suppress(StoreError):
                await self._store.ask_for_turn(position)

    async def give_way(self, position: int) -> None:
        """Call it before an append. The log was last seen to end at `position`."""
        started = anyio.current_time()
        busy = self._wrote_at is not None and started - self._wrote_at < _LONGEST_PAUSE_SECONDS
        if not busy or self._losses >= _LOSSES_BEFORE_ASKING or started < self._next_look:
            return
        with suppress(StoreError):  # the append will tell
            asked_at = await self._store.turn_asked_at()
            cost = anyio.current_time() - started
            if asked_at is not None and self._served_below <= asked_at <= position:
                self._served_below = asked_at + 1
                with anyio.move_on_after(_LONGEST_PAUSE_SECONDS):
                    await self._store.wait(position)
            interval = min(max(_LOOK_SECONDS, cost * _WORK_FOR_EACH_LOOK), _LONGEST_PAUSE_SECONDS)
            self._next_look = anyio.current_time() + interval
