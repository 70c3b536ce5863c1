"""Reading an export into an empty store, all or nothing."""

import io
import os
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, nullcontext, suppress
from hashlib import sha256
from typing import BinaryIO, TextIO

import msgspec

from rota.audit.attachments import is_intact
from rota.audit.transfer import lines
from rota.audit.transfer.export import Transfer, transferred
from rota.audit.transfer.new_store import Target, new_store
from rota.eventstore import Attachment, Entry, EventStore, StoreError, Tip
from rota.eventstore.checks import SALT_BYTES
from rota.eventstore.tasks import in_thread
from rota.projections.errors import InvalidInputError
from rota.projections.model.state import State
from rota.projections.reading.log_reader import Progress
from rota.projections.reading.replay import replay
from rota.projections.reading.snapshots import save_snapshot, snapshot_gap

MAX_LINE_BYTES = 64 * 2**20
_READ_BYTES = 2**18


async def restore(
    target: Target, file: str | os.PathLike[str] | BinaryIO, *, progress: Progress | None
) -> Transfer:
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "the export"
    with _opened(file, name) as text:
        reader = _Reader(text, name)
        header = await reader.header()
        salt = (
            secrets.token_bytes(SALT_BYTES) if header.salt is None else bytes.fromhex(header.salt)
        )
        async with new_store(target) as store:
            async with aclosing(reader.contents(header, progress)) as contents:
                await store.restore(contents, salt=salt)
            with suppress(StoreError):  # they are only a cache
                await _make_snapshots(store, header.position, progress)
    return transferred(header, reader.trailer)


@contextmanager
def _opened(file: str | os.PathLike[str] | BinaryIO, name: str) -> Iterator[TextIO]:
    try:
        source = open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file)  # noqa: SIM115
    except OSError as error:
        raise InvalidInputError(f"{name} cannot be read: {error.strerror}") from error
    with source as binary:
        # Bytes that are no UTF-8 then fail in their own line, which the error can name.
        text = io.TextIOWrapper(binary, encoding="utf-8-sig", errors="replace")
        try:
            yield text
        finally:
            text.detach()  # or it would close the caller's file


class _Reader:
    """Raises at the first line that is wrong, which makes the store take everything back."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._ahead: Iterator[str] = iter(())
        self._number = 0
        self.trailer = lines.Trailer(0, "")

    async def header(self) -> lines.Header:
        if (text := await self._next_text()) is None:
            raise InvalidInputError(f"{self._name} is empty")
        try:
            format = msgspec.json.decode(text, type=_Versioned).format
        except (msgspec.DecodeError, RecursionError):
            raise self._error("this is not the header of an export by Rota, in UTF-8") from None
        if format != lines.FORMAT:
            raise self._error(f"its format is {format}, and this release reads {lines.FORMAT}")
        if not isinstance(header := self._decode(text), lines.Header):
            raise self._error("the header is missing")
        return header

    async def contents(
        self, header: lines.Header, progress: Progress | None
    ) -> AsyncGenerator[Entry | Attachment, None]:
        tip = Tip()
        while isinstance(line := await self._next(), lines.EntryLine):
            entry = self._entry(line, tip)
            tip = entry.tip
            yield entry
            if progress is not None and tip.position % 500 == 0:
                progress(tip.position, 2 * header.position)
        if (tip.position, tip.hash.hex()) != (header.position, header.hash):
            raise self._error(
                f"the entries end at position {tip.position}, and not with the entry at "
                f"{header.position} that the header names"
            )
        salt = bytes.fromhex(header.salt or "")
        count, checksum = 0, sha256(salt)
        while isinstance(line, lines.AttachmentLine):
            yield self._attachment(line, salt)
            count += 1
            checksum.update(line.digest.encode())
            line = await self._next()
        self.trailer = lines.Trailer(count, checksum.hexdigest())
        if line != self.trailer:
            raise self._error("the trailer does not match the salt and the attachments before it")
        if await self._next_text() is not None:
            raise self._error("the export goes on after its trailer")

    def _entry(self, line: lines.EntryLine, tip: Tip) -> Entry:
        if line.position != tip.position + 1:
            raise self._error(f"position {tip.position + 1} comes next, and not {line.position}")
        with suppress(UnicodeError):
            if (entry := lines.entry_of_line(line)).follows(tip):
                return entry
        raise self._error(
            f"the entry at position {line.position} does not match its hash: "
            "it was edited, or reformatted by a tool"
        )

    def _attachment(self, line: lines.AttachmentLine, salt: bytes) -> Attachment:
        with suppress(UnicodeError):
            if is_intact(attachment := lines.attachment_of_line(line), salt):
                return attachment
        raise self._error("the attachment does not match its digest")

    async def _next(self) -> lines.Line:
        if (text := await self._next_text()) is None:
            raise self._error("the export was cut short: it ends here, without its trailer")
        return self._decode(text)

    def _decode(self, text: str) -> lines.Line:
        try:
            line: lines.Line = lines.decode_line(text)
        except (msgspec.DecodeError, RecursionError) as error:
            cause = "damaged" if text.endswith("\n") else "cut short"
            raise self._error(f"the export is {cause}: {error}") from error
        return line

    async def _next_text(self) -> str | None:
        """The next line that is not blank."""
        while True:
            for text in self._ahead:
                self._number += 1
                if len(text) > MAX_LINE_BYTES:
                    raise self._error(f"the line is longer than {MAX_LINE_BYTES // 2**20} MiB")
                if text.strip():
                    return text
            if not (batch := await in_thread(self._read)):
                return None
            self._ahead = iter(batch)

    def _read(self) -> list[str]:
        batch, size = [], 0
        try:
            while size < _READ_BYTES and (text := self._text.readline(MAX_LINE_BYTES + 1)):
                batch.append(text)
                size += len(text)
        except OSError as error:
            raise InvalidInputError(f"{self._name} cannot be read: {error}") from error
        return batch

    def _error(self, cause: str) -> InvalidInputError:
        return InvalidInputError(f"{self._name}, line {self._number}: {cause}")


class _Versioned(msgspec.Struct):
    """What the header of every format has."""

    format: int


async def _make_snapshots(store: EventStore, end: int, progress: Progress | None) -> None:
    """Without them, every look at the copy would replay it from the beginning."""
    state = State()
    while (due := state.position + snapshot_gap(state)) <= end:
        [entry] = await store.read(after=due - 1, until=due)
        state = await replay(store, state, until=due)
        await save_snapshot(store, state, entry.tip)
        if progress is not None:
            progress(end + due, 2 * end)
