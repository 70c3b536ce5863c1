"""Recording a stream that was saved to a file, or that comes through a pipe."""

import codecs
import os
import stat
import zlib
from collections.abc import AsyncIterator, Callable
from io import FileIO

import anyio

from rota.eventstore.tasks import in_thread
from rota.explain.lookup.recording import has_frame
from rota.projections.errors import InvalidInputError
from rota.projections.model.recording import GapCause
from rota.recorder import nomad
from rota.recorder.backlog import Backlog
from rota.recorder.translation.frames import Report, other_cluster
from rota.recorder.writer import Writer

_PIECE = 2**20
_GZIP = b"\x1f"  # its first byte, which is all that a pipe is sure to have ready
_WITH_HEADER = 16 + zlib.MAX_WBITS


class SavedStream:
    """Run `read` beside the other two."""

    def __init__(self, file: FileIO, name: str) -> None:
        self._file, self._name = file, name
        self._backlog = Backlog(most_bytes=16 * _PIECE)
        self._damage: str | None = None

    async def read(self) -> None:
        backlog, mark = self._backlog, codecs.BOM_UTF8
        try:
            async for piece in _unpacked(_pieces(self._file)):
                await backlog.feed(piece.removeprefix(mark))
                mark = b""
        except (OSError, EOFError, zlib.error) as error:
            self._damage = str(error)
        if not await backlog.feed_last_line():
            self._damage = self._damage or "its last line is cut off"
        backlog.end()

    async def first(self) -> Report:
        while not self._backlog and not self._backlog.has_ended:
            await self._backlog.changed.wait()
        if (first := self._backlog.first()) is None or not first.raft_index:
            cause = self._damage or (
                "it must have one frame of JSON on each line"
                if self._backlog
                else "it has no frames"
            )
            raise InvalidInputError(f"{self._name} is no event stream of Nomad's: {cause}")
        return first

    async def record(self, first: Report, writer: Writer, tell: Callable[[str], None]) -> None:
        """Frames that the store has are passed over, so a file can be read again as it grows."""
        index, backlog = first.raft_index, self._backlog
        if writer.state.recording is None:
            writer.start(self._name, "*", first.time)
        elif index > writer.recording.cursor:
            tell(f"there is a gap from index {writer.recording.index} to {index - 1}")
            writer.gap(GapCause.NOT_SAVED, index - 1, nomad.if_set(first.time))
        elif index < writer.recording.cursor and not await has_frame(
            writer.store, index, first.digest
        ):
            raise other_cluster(index)
        try:
            while backlog or not backlog.has_ended:
                if not backlog:
                    await backlog.changed.wait()
                await backlog.record(writer)
        finally:
            with anyio.CancelScope(shield=True):
                await writer.flush()
        if self._damage is not None:
            tell(f"{self._name} could not be read to its end: {self._damage}")


async def _pieces(file: FileIO) -> AsyncIterator[bytes]:
    """No thread waits on a pipe, since that would keep the process from ending."""
    mode = os.fstat(file.fileno()).st_mode
    while True:
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or file.isatty():
            await anyio.wait_readable(file)
        if not (piece := await in_thread(file.read, _PIECE)):
            return
        yield piece


async def _unpacked(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    data = await anext(pieces, b"")
    is_packed, member = data.startswith(_GZIP), zlib.decompressobj(_WITH_HEADER)
    while data:
        if is_packed:
            member = zlib.decompressobj(_WITH_HEADER) if member.eof else member
            yield member.decompress(data, _PIECE)
        else:
            yield data
        data = member.unused_data or member.unconsumed_tail or await anext(pieces, b"")
    if is_packed and not member.eof:
        yield member.flush()
        raise EOFError("it is cut off")
