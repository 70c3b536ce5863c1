"""What every store refuses, so that they all refuse the same."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from rota.eventstore.entry import Attachment, Cut, Entry, Tip
from rota.eventstore.errors import AppendConflictError, ArchivedError, StoreError, StoreFormatError

FORMAT_VERSION = 2
SALT_BYTES = 32
HASH_BYTES = 32
LARGEST_INTEGER = 2**63 - 1

# JSON text cannot hold this control character, so it can mark where a payload ends.
SEPARATOR = b"\x1e"

_BATCH_ITEMS = 2000
_BATCH_BYTES = 8 * 2**20


class Batch(Struct):
    """A part of a restore: entries that follow `after`, and any attachments met on the way."""

    after: Tip
    entries: list[Entry] = []
    attachments: list[Attachment] = []


def check_format(store: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreFormatError(
            f"{store} has format {version}, and this release reads format {FORMAT_VERSION}: "
            "upgrade Rota"
        )
    if version < 1:
        raise StoreFormatError(f"{store} is damaged: there is no format {version}")


def check_append(entries: Sequence[Entry], after: Tip) -> None:
    for position, entry in enumerate(entries, after.position + 1):
        _check_entry(entry, position)
    if entries:
        _check_ends_commit(entries[-1])


def conflict(after: Tip) -> AppendConflictError:
    return AppendConflictError(
        f"the log does not end with the expected entry at position {after.position}"
    )


def cut_elsewhere() -> AppendConflictError:
    return AppendConflictError("the log was cut or replaced meanwhile, by another process")


def archived(cut: Cut) -> ArchivedError:
    return ArchivedError(
        f"this needs the log up to position {cut.position}, which was moved to the archive "
        f"{cut.location}; name that folder with --archive, or with archive= in Python"
    )


def not_empty() -> AppendConflictError:
    return AppendConflictError("only an empty store can be restored, and this one has entries")


async def checked_batches(source: AsyncIterator[Entry | Attachment]) -> AsyncIterator[Batch]:
    """Cut the stream of a restore into bounded batches, checking it as one long append."""
    batch, size = Batch(Tip()), 0
    last: Entry | None = None
    async for item in source:
        if isinstance(item, Entry):
            _check_entry(item, last.position + 1 if last else 1)
            batch.entries.append(last := item)
            size += len(item.payload)
        else:
            batch.attachments.append(item)
            size += len(item.content)
        if size >= _BATCH_BYTES or len(batch.entries) + len(batch.attachments) >= _BATCH_ITEMS:
            yield batch
            batch, size = Batch(last.tip if last else Tip()), 0
    if last:
        _check_ends_commit(last)
    yield batch


def _check_entry(entry: Entry, position: int) -> None:
    if entry.position != position:
        raise StoreError(f"position {position} comes next, but the entry has {entry.position}")
    if len(entry.hash) != HASH_BYTES:
        raise StoreError(f"the hash at position {position} is not {HASH_BYTES} bytes long")
    if abs(entry.time_us) >= LARGEST_INTEGER:
        raise StoreError(f"the time at position {position} does not fit in 64 bits")
    if not _is_text(entry.payload):
        raise StoreError(f"the payload at position {position} is not JSON text in UTF-8")


def _check_ends_commit(last: Entry) -> None:
    if not last.ends_commit:
        raise StoreError(f"the last entry, at position {last.position}, does not end a commit")


def _is_text(payload: bytes) -> bool:
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        return False
    return "\0" not in text and SEPARATOR not in payload
