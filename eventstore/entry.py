"""What a store holds: chained entries, and the attachments and output beside them."""

from hashlib import sha256

import msgspec
from msgspec import Struct

_encode = msgspec.json.Encoder().encode


class Tip(Struct, frozen=True, gc=False):
    """Where a log ends. The defaults describe an empty one."""

    position: int = 0
    """That of the last entry."""
    hash: bytes = bytes(32)
    """That entry's hash."""


class Entry(Struct, frozen=True, gc=False):
    """One stored record."""

    position: int
    """From 1, without gaps."""
    time_us: int
    """Microseconds since 1970. Times must not fall along the log."""
    type: str
    """The name of its event's class."""
    subjects: tuple[str, ...]
    """What it can be looked up by, such as `job:web`."""
    causes: tuple[int, ...]
    """The positions of what led to it."""
    actor: str
    """Who asked for it."""
    ends_commit: bool
    """Whether it is the last of its commit."""
    payload: bytes
    """JSON text in UTF-8, which the store does not interpret."""
    hash: bytes
    """It covers this entry and all before it: see `chain`."""

    @property
    def tip(self) -> Tip:
        """Where a log ends that ends with it."""
        return Tip(self.position, self.hash)

    def follows(self, tip: Tip) -> bool:
        """Whether its hash is that of its own content, put after `tip`."""
        return self == chain(
            tip,
            time_us=self.time_us,
            type=self.type,
            subjects=self.subjects,
            causes=self.causes,
            actor=self.actor,
            ends_commit=self.ends_commit,
            payload=self.payload,
        )


class Attachment(Struct, frozen=True, gc=False):
    """Content kept beside the log, so that it can be erased without breaking the chain."""

    digest: str
    """What events know it by."""
    owner: str
    """What it is erased with, such as a job."""
    content: bytes
    """The bytes. They are not encrypted."""


class Piece(Struct, frozen=True, gc=False):
    """A stretch of one of a run's streams of output."""

    run: int
    """The position of the entry that began the run."""
    owner: str
    """What it is erased with."""
    stream: str
    """The stream's name."""
    start: int
    """Where the stretch starts, in any unit."""
    end: int
    """Where it ends."""
    keep: int
    """It displaces the pieces that end this far before its own end, or further."""
    content: bytes
    """The bytes."""


class Cut(Struct, frozen=True, gc=False):
    """Where a log has been cut."""

    position: int = 0
    """The entries up to here are in the archive. 0 means that none are."""
    location: str = ""
    """The archive's folder."""


class Base(Struct, frozen=True, gc=False):
    """What a store keeps in place of the entries before `last`. It interprets neither blob."""

    last: Entry
    """The entry at the cut, which stays."""
    location: str
    """The archive's folder."""
    catalogue: bytes
    """The list of the archive's files."""
    state: bytes
    """The state at the cut."""


class Leftover(Struct, frozen=True, gc=False):
    """A note that an owner left attachments or output behind, which may expire."""

    position: int
    """Where in the log it did."""
    time_us: int
    """When it did."""
    owner: str
    """The owner."""


class Holding(Struct, gc=False):
    """What a store keeps for one owner."""

    digests: list[str] = []
    """Those of its attachments."""
    runs: list[int] = []
    """Its runs that have output."""
    left_at: int = 0
    """The position of its last leftover."""


def chain(
    after: Tip,
    *,
    time_us: int,
    type: str,
    subjects: tuple[str, ...] = (),
    causes: tuple[int, ...] = (),
    actor: str = "",
    ends_commit: bool = True,
    payload: bytes,
) -> Entry:
    """Make the entry that follows `after`.

    Its hash is SHA-256 over the previous hash, the other fields as a compact JSON array,
    and the payload.
    """
    header = (after.position + 1, time_us, type, subjects, causes, actor, ends_commit)
    return Entry(*header, payload, sha256(after.hash + _encode(header) + payload).digest())
