"""Storing what agents send of their runs' output, without holding up the log."""

from collections import deque
from dataclasses import dataclass
from numbers import Real

import anyio
import msgspec

from rota.eventstore import EventStore, Piece
from rota.projections.errors import InvalidInputError
from rota.projections.model import output
from rota.projections.model.allocations import Allocation
from rota.projections.model.output import OutputUpdate
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.scheduler.validation.plain_data import validate_text

_WRITE_BYTES = 500_000  # an append waits for at most one such write


@dataclass(eq=False)
class _Waiting:
    pieces: list[Piece]
    is_stored: bool = False


class OutputWriter:
    """One write at a time, which takes along the updates of those who wait behind it."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._turn = anyio.Lock()
        self._line: deque[_Waiting] = deque()

    async def write(self, allocation: Allocation, update: OutputUpdate) -> None:
        self._line.append(own := _Waiting(_pieces(allocation, update)))
        try:
            async with self._turn:
                while not own.is_stored:
                    await self._write_some()
        finally:
            self._line.remove(own)

    async def _write_some(self) -> None:
        taken, size = [], 0
        for each in self._line:
            if size >= _WRITE_BYTES:
                break
            if not each.is_stored:
                taken.append(each)
                size += sum(len(piece.content) for piece in each.pieces)
        await self._store.add_output([piece for each in taken for piece in each.pieces])
        for each in taken:
            each.is_stored = True


def checked_update(update: OutputUpdate) -> OutputUpdate:
    if not isinstance(update, OutputUpdate):
        raise InvalidInputError(f"output comes as an OutputUpdate, not {type(update).__name__}")
    for name, number in (("offset", update.offset), ("revision", update.revision)):
        if type(number) is not int or not 0 <= number <= MAX_INTEGER // 2:
            raise InvalidInputError(f"the output's {name} must be a whole number from 0 to 2**62")
    for text in (update.text, *(msgspec.structs.astuple(update.failure) if update.failure else ())):
        validate_text(text, what="a piece of output", limit=output.PIECE_CHARACTERS)
    if progress := update.progress:
        checked_fraction(progress.fraction)
        validate_text(progress.message, what="the message", limit=output.MESSAGE_CHARACTERS)
    return update


def checked_fraction(fraction: object) -> float:
    if (
        isinstance(fraction, bool)
        or not isinstance(fraction, Real)
        or not 0 <= float(fraction) <= 1
    ):
        raise InvalidInputError("progress is a fraction from 0 to 1")
    return float(fraction)


def _pieces(allocation: Allocation, update: OutputUpdate) -> list[Piece]:
    """A progress displaces the one before it, and the first failure stays."""
    run, pieces = (allocation.position, allocation.job), []
    if text := update.text:
        span = (update.offset, update.offset + len(text), output.KEPT_CHARACTERS)
        pieces.append(Piece(*run, output.TEXT, *span, text.encode()))
    for stream, at, value in (
        (output.PROGRESS, update.revision, update.progress),
        (output.FAILURE, 0, update.failure),
    ):
        if value is not None:
            pieces.append(Piece(*run, stream, at, at + 1, 1, msgspec.json.encode(value)))
    return pieces
