"""Recording a stream that was saved to a file, or that comes through a pipe."""

import codecs
import gzip
import zlib
from collections.abc import Callable
from io import BufferedIOBase, BufferedReader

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


class SavedStream:
    """Run `read` beside the other two."""

    def __init__(self, file: BufferedReader, name: str) -> None:
        self._file, self._name = file, name
        self._backlog = Backlog(most_bytes=16 * _PIECE)
        self._damage: str | None = None

    async def read(self) -> None:
        backlog, file = self._backlog, self._file
        try:
            is_packed = (await in_thread(file.peek, abandon=True)).startswith(_GZIP)
            source: BufferedIOBase = gzip.GzipFile(fileobj=file) if is_packed else file
            mark = codecs.BOM_UTF8
            while piece := await in_thread(source.read1, _PIECE, abandon=True):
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
