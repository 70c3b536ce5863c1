"""Writing a store out as JSON Lines."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from rota.audit.attachments import is_intact
from rota.audit.transfer import lines
from rota.eventstore import EventStore, StoreError, StoreFormatError, Tip
from rota.eventstore.tasks import in_thread
from rota.projections.reading.log_reader import Progress

_WRITE_BYTES = 2**18
_NO_ATTACHMENTS = lines.Trailer(0, sha256().hexdigest())


class Transfer(Struct, frozen=True):
    """What was exported or imported."""

    position: int
    """That of the last event."""
    anchor: str
    """Where the log ends, as `POSITION:HASH`."""
    attachments: int
    """How many there were."""
    redacted: bool
    """Whether they were left out."""


def transferred(header: lines.Header, trailer: lines.Trailer) -> Transfer:
    anchor = f"{header.position}:{header.hash}"
    return Transfer(header.position, anchor, trailer.attachments, header.salt is None)


async def export(
    store: EventStore,
    file: str | os.PathLike[str] | BinaryIO,
    *,
    redact: bool,
    progress: Progress | None,
) -> Transfer:
    tip = await store.tip()
    salt = None if redact else store.salt.hex()
    header = lines.Header(lines.FORMAT, tip.position, tip.hash.hex(), salt)
    named = os.fspath(file) if isinstance(file, str | os.PathLike) else "the export"
    try:
        with _new_file(file) if isinstance(file, str | os.PathLike) else nullcontext(file) as out:
            writer = _Writer(out)
            await writer.add(header)
            await _write_entries(store, tip, writer, progress)
            trailer = _NO_ATTACHMENTS if redact else await _write_attachments(store, writer)
            await writer.add(trailer)
            await writer.flush()
            if out is not file:
                await in_thread(os.fsync, out.fileno())
    except BrokenPipeError:  # the reader has seen enough, which is the caller's to judge
        raise
    except OSError as error:
        raise StoreError(f"{named} cannot be written: {error.strerror or error}") from error
    return transferred(header, trailer)


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pending = bytearray()

    async def add(self, line: lines.Line) -> None:
        self._pending += lines.encode_line(line)
        if len(self._pending) >= _WRITE_BYTES:
            await self.flush()

    async def flush(self) -> None:
        await in_thread(self._file.write, bytes(self._pending))
        await in_thread(self._file.flush)
        self._pending.clear()


async def _write_entries(
    store: EventStore, end: Tip, writer: _Writer, progress: Progress | None
) -> None:
    """It checks what an import will, since a backup that cannot be restored is worse than none."""
    tip = Tip()
    async for page in store.scan(until=end.position):
        for entry in page:
            if not entry.follows(tip):
                raise _damaged(f"the hash chain breaks at position {tip.position + 1}")
            tip = entry.tip
            await writer.add(lines.line_of_entry(entry))
        if progress is not None:
            progress(tip.position, end.position)


async def _write_attachments(store: EventStore, writer: _Writer) -> lines.Trailer:
    count, checksum = 0, sha256(store.salt)
    async for attachment in store.attachments():
        if not is_intact(attachment, store.salt):
            raise _damaged(f"the attachment {attachment.digest} does not match its digest")
        count += 1
        checksum.update(attachment.digest.encode())
        await writer.add(lines.line_of_attachment(attachment))
    return lines.Trailer(count, checksum.hexdigest())


@contextmanager
def _new_file(name: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """It holds secrets, so only its owner may read it. It never replaces another file."""
    with open(name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        try:
            yield file
        except BaseException:
            Path(name).unlink()
            raise


def _damaged(cause: str) -> StoreFormatError:
    return StoreFormatError(f"the store is damaged, so it is not exported: {cause}")
