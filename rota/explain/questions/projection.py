"""A user's own fold over the log, caught up and then kept live."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, Self, TypeVar

from rota.eventstore.tasks import Signal
from rota.projections.errors import ClosedError, InvalidInputError
from rota.projections.reading.records import Record
from rota.scheduler.user_code import only_exceptions

V = TypeVar("V")


class Projection(Generic[V]):
    """`History.project` makes one. Entering it catches up, and leaving it stops the following.

    `value` and `position` move together, by whole commits. If the fold or the store raises, the
    projection stops, and `value`, `reach` and leaving it raise that error.
    """

    def __init__(
        self,
        fold: Callable[[V, Record], V],
        initial: V,
        after: int,
        *,
        read: Callable[[int, int], AsyncIterator[Record]],
        end: Callable[[], Awaitable[int]],
        grown_past: Callable[[int], Awaitable[int]],
    ) -> None:
        self._fold, self._value, self._position = fold, initial, after
        self._read, self._end, self._grown_past = read, end, grown_past
        self._task: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._moved = Signal()

    async def __aenter__(self) -> Self:
        if self._task is not None:
            raise InvalidInputError("this projection is open already")
        if (end := await self._end()) < self._position:
            raise InvalidInputError(f"the log ends at {end}, before position {self._position}")
        await self._advance(end)
        self._error = None
        self._task = asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._moved.notify())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        task, self._task = self._task, None
        if task is not None:
            task.cancel()
            await asyncio.wait([task])
        if kind is None and self._error is not None:
            raise self._error

    @property
    def value(self) -> V:
        """The fold of every record up to `position`."""
        if self._error is not None:
            raise self._error
        return self._value

    @property
    def position(self) -> int:
        """Save it with the value, and pass both to `History.project` to resume."""
        return self._position

    async def reach(self, position: int | None = None) -> V:
        """The value, once it includes `position` or else all that is in the log now."""
        goal = await self._end() if position is None else position
        while self._position < goal and self._error is None:
            if self._task is None or self._task.done():
                raise ClosedError(f"the projection is closed, at position {self._position}")
            await self._moved.wait()
        return self.value

    async def _follow(self) -> None:
        try:
            while (end := await self._grown_past(self._position)) > self._position:
                await self._advance(end)
                self._moved.notify()
        except ClosedError:
            pass  # what was folded stays readable
        except Exception as error:
            self._error = error

    async def _advance(self, end: int) -> None:
        value = self._value
        async for record in self._read(self._position, end):
            try:
                with only_exceptions():
                    value = self._fold(value, record)
            except Exception as error:
                error.add_note(f"while folding the {record.type} at position {record.position}")
                raise
        self._value, self._position = value, end
