"""Attachments against the digests that the log holds."""

import hmac

from rota.audit.findings import FaultFoundError, Level
from rota.eventstore import Attachment, EventStore
from rota.projections import events
from rota.projections.reading.leftovers import digests_in
from rota.projections.reading.records import decode_event


def is_intact(attachment: Attachment, salt: bytes) -> bool:
    signed = attachment.owner.encode(errors="replace") + b"\0" + attachment.content
    return hmac.digest(salt, signed, "sha256").hex() == attachment.digest


class AttachmentCheck:
    """Content that was changed is a fault. Content that is gone is only counted.

    An export for an auditor has none, and a job may carry digests from another store.
    """

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._changed: set[str] = set()
        self._redacted: set[str] = set()
        self._expired_until = 0
        self.checked = self.missing = 0

    async def start(self) -> None:
        async for attachment in self._store.attachments():
            self.checked += 1
            if not is_intact(attachment, self._store.salt):
                self._changed.add(attachment.digest)

    async def note_erasures(self, after: int) -> None:
        """Expiry goes oldest first, so its last events say how far it has come."""
        expiry = [events.AttachmentsExpired.__name__]
        for entry in await self._store.read(after=after, types=expiry, newest_first=True):
            if isinstance(expired := decode_event(entry), events.AttachmentsExpired):
                self._expired_until = max(self._expired_until, expired.retired)
        async for page in self._store.scan(after=after, types=[events.JobRedacted.__name__]):
            for event in map(decode_event, page):
                if isinstance(event, events.JobRedacted):
                    self._redacted.add(event.job)

    async def check(self, position: int, event: events.JobEvent, parent: str | None) -> None:
        """A child shares what it carries with its `parent`, who owns that."""
        redacted = event.job in self._redacted or parent in self._redacted
        for digest in sorted(digests_in(event)):
            if digest in self._changed:
                raise _fault(position, digest)
            if not redacted and position > self._expired_until:
                self.missing += not self.checked or await self._store.attachment(digest) is None

    def finish(self, position: int) -> None:
        if self._changed:  # no event refers to it, as when the digest itself was edited
            raise _fault(position, min(self._changed))


def _fault(position: int, digest: str) -> FaultFoundError:
    message = f"the attachment {digest} does not match its digest"
    return FaultFoundError(position, Level.CHAIN, "attachment", message)
