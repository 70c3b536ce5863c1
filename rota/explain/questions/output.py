"""What a run has printed, and following it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import anyio
import msgspec

from rota.eventstore import ArchivedError, Piece, StoreFormatError
from rota.explain.lookup.records import latest, position_of
from rota.explain.lookup.subjects import find_allocation
from rota.projections.errors import NotFoundError
from rota.projections.events import AllocationEnded, AllocationLost
from rota.projections.model import output
from rota.projections.model.output import Output, TaskFailure, TaskProgress
from rota.projections.reading.log_reader import LogReader, store_of
from rota.scheduler.validation import arguments as check

T = TypeVar("T")

_POLL_SECONDS = 0.2


class OutputReader(ABC):
    """An allocation goes by its id, or by a name like `web.app[0]` for the newest of that name."""

    @abstractmethod
    async def read_output(self, allocation: str, *, after: int = 0) -> Output:
        """A run's text past the offset `after`, with its last progress and any failure."""

    async def output(self, allocation: str) -> str:
        """The text that is kept of a run. It is empty once that is redacted or has expired."""
        return (await self.read_output(allocation)).text

    async def progress(self, allocation: str) -> TaskProgress | None:
        """The last that a run has told, if any."""
        return (await self.read_output(allocation, after=2**62)).progress

    async def follow_output(self, allocation: str, *, after: int = 0) -> AsyncIterator[Output]:
        """The output as it stands, and then whatever is new, until the run has ended."""
        seen = None
        while True:
            now = await self.read_output(allocation, after=after)
            if now.text or now.has_ended or seen != (now.progress, now.failure):
                yield now
            if now.has_ended:
                return
            allocation, after, seen = now.allocation, now.offset, (now.progress, now.failure)
            await anyio.sleep(_POLL_SECONDS)


async def read_output(log: LogReader, name: str, after: int) -> Output:
    name, after = check.name(name, "the allocation"), check.after(after)
    # Asked first, since an agent sends the last of the output before it reports the end.
    id, has_ended = await _standing(log, name)
    run, store = position_of(id), store_of(log)
    try:
        pieces = await store.read_output(run, output.TEXT, after=after)
        return Output(
            allocation=id,
            text=_joined(pieces, after),
            offset=pieces[-1].end if pieces else after,
            progress=_last(await store.read_output(run, output.PROGRESS), TaskProgress),
            failure=_last(await store.read_output(run, output.FAILURE), TaskFailure),
            has_ended=has_ended,
        )
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise StoreFormatError(f"the output of {id} is damaged: {error}") from error


async def _standing(log: LogReader, name: str) -> tuple[str, bool]:
    """The allocation's id, and whether it has ended."""
    end = await log.position_at()
    try:
        if (placed := await find_allocation(log, name, end)) is None:
            raise NotFoundError(f"there is no allocation {name!r}")
        id = placed.allocation
        return id, bool(await latest(log, end, [AllocationEnded, AllocationLost], allocation=id))
    except ArchivedError:  # a run may outlive its placement's stay in the store
        state = await log.state_at(end)
        jobs = (name[:at] for at, letter in enumerate(name) if letter == ".")
        named = [each for job in jobs for each in state.allocations(job) if each.name == name]
        if (found := named[-1] if named else state.allocations_by_id.get(name)) is None:
            raise
        return found.id, not found.is_live


def _joined(pieces: Sequence[Piece], offset: int) -> str:
    parts: list[str] = []
    for piece in pieces:
        start = max(piece.start, offset, pieces[-1].end - piece.keep)
        if start > offset:
            new_line = "\n" if parts and not parts[-1].endswith("\n") else ""
            parts.append(new_line + output.cut_mark(start - offset))
        parts.append(piece.content.decode()[start - piece.start :])
        offset = piece.end
    return "".join(parts)


def _last(pieces: Sequence[Piece], kind: type[T]) -> T | None:
    return msgspec.json.decode(pieces[-1].content, type=kind) if pieces else None
