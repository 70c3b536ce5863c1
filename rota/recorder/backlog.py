"""The lines that have been read and not yet recorded.

Nomad keeps about a hundred frames and drops a reader that falls behind them, so reading comes
first, and the backlog takes up the difference.
"""

from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import anyio
import msgspec

from rota.eventstore.tasks import Signal
from rota.projections.model.recording import GapCause
from rota.recorder import nomad
from rota.recorder.translation.frames import Report, read
from rota.recorder.writer import Writer

_EVENTS_IN_A_WRITE = 2_000
_SLICE_SECONDS, _PAUSE_SECONDS, _MOST_PAUSES = 0.01, 0.001, 50
_decode_frame = msgspec.json.Decoder(nomad.Frame).decode


class _Position(nomad.Data, frozen=True):
    index: int = 0


_decode_position = msgspec.json.Decoder(_Position).decode


@asynccontextmanager
async def beside(work: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """It runs until the block is left. An error comes out as it is, and in no group."""
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


class Backlog:
    """It holds frames, with their indexes, and as index 0 the lines that are none."""

    def __init__(self, most_bytes: int = 512 * 2**20) -> None:
        self._most_bytes = most_bytes
        self.lines = self.last_index = 0  # heartbeats count as lines
        self.has_ended = False
        self.changed = Signal()
        self._frames: deque[tuple[int, bytes]] = deque()
        self._partial: list[bytes] = []
        self._bytes = 0
        self._taken = Signal()

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def _rest(self) -> bytes:
        """What has come of a line that has not ended."""
        return b"".join(self._partial).strip()

    async def feed(self, data: bytes) -> None:
        *ends, start = data.split(b"\n")
        for end in ends:
            self._partial.append(end)
            line, self._partial = self._rest, []
            self._note(line)
        self._partial.append(start)
        self.changed.notify()
        while self._bytes > self._most_bytes:
            await self._taken.wait()

    async def feed_last_line(self) -> bool:
        """Take a line that has no end, if it is whole. The rest of one that is not may follow."""
        try:
            _decode_position(self._rest or b"{}")
        except (msgspec.DecodeError, UnicodeError):
            return False
        await self.feed(b"\n")
        return True

    def end(self) -> None:
        self.has_ended = True
        self.changed.notify()

    def first(self) -> Report | None:
        """The next frame, unless there is none or it cannot be read."""
        return _report(self._frames[0][1]) if self._frames else None

    def keys(self) -> set[str]:
        """Of the objects that its frames tell of."""
        reports = filter(None, (_report(line) for _, line in self._frames))
        return {key for each in reports for key in (*each.objects, *each.deleted)}

    async def record(
        self, writer: Writer, *, until: int | None = None, clock: nomad.Clock = lambda: None
    ) -> None:
        """Write every frame that waits, or those up to an index. `clock` tells Nomad's time."""
        turn = anyio.current_time()
        while self._frames and (until is None or self._frames[0][0] <= until):
            report, (_, line) = self.first(), self._frames.popleft()
            self._bytes -= len(line)
            self._taken.notify()
            if report is not None and report.raft_index:
                writer.frame(report, None if self._frames else clock())
            elif writer.state.recording is not None:
                following = self._frames[0][0] if self._frames else 0
                writer.gap(GapCause.UNREADABLE, following - 1, None)
            if writer.unflushed >= _EVENTS_IN_A_WRITE:
                await writer.flush()
            if anyio.current_time() - turn > _SLICE_SECONDS:
                await self._give_way()
                turn = anyio.current_time()
        await writer.flush()

    def _note(self, line: bytes) -> None:
        try:
            index = _decode_position(line).index
            is_frame = bool(index)
        except (msgspec.DecodeError, UnicodeError):
            index, is_frame = 0, bool(line)
        self.lines += bool(line)
        if is_frame:
            self._frames.append((index, line))
            self._bytes += len(line)
            self.last_index = index or self.last_index

    async def _give_way(self) -> None:
        for _ in range(_MOST_PAUSES):
            progress = (self.lines, len(self._partial))
            await anyio.sleep(_PAUSE_SECONDS)
            if progress == (self.lines, len(self._partial)):
                return


def _report(line: bytes) -> Report | None:
    try:
        return read(_decode_frame(line))
    except (msgspec.DecodeError, UnicodeError):
        return None
