"""What a store holds: chained entries, and the attachments and output beside them."""

from hashlib import sha256

import msgspec
from msgspec import Struct

_encode = msgspec.json.Encoder().encode


class Tip(Struct, frozen=True, gc=False):
    """Where a log ends. The defaults describe an empty one."""

    position: int = 0
    hash: bytes = bytes(32)


class Entry(Struct, frozen=True, gc=False):
    """One stored record. `payload` is JSON text that the store does not interpret."""

    position: int
    time_us: int
    type: str
    subjects: tuple[str, ...]
    causes: tuple[int, ...]
    actor: str
    ends_commit: bool
    payload: bytes
    hash: bytes

    @property
    def tip(self) -> Tip:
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
    owner: str
    content: bytes


class Piece(Struct, frozen=True, gc=False):
    """The stretch from `start` to `end` of one of a run's streams of output, in any unit.

    A run goes by the position of the entry that began it.
    """

    run: int
    owner: str
    stream: str
    start: int
    end: int
    keep: int  # it displaces the pieces that end this far before its own end, or further
    content: bytes


class Cut(Struct, frozen=True, gc=False):
    """The entries up to `position` are in the archive at `location`. 0 means that none are."""

    position: int = 0
    location: str = ""


class Base(Struct, frozen=True, gc=False):
    """What a store keeps in place of the entries before `last`. It interprets neither blob."""

    last: Entry
    location: str
    catalogue: bytes
    state: bytes


class Leftover(Struct, frozen=True, gc=False):
    """At this position and time, an owner left attachments or output behind."""

    position: int
    time_us: int
    owner: str


class Holding(Struct, gc=False):
    """An owner's attachments, its runs that have output, and the position of its last leftover."""

    digests: list[str] = []
    runs: list[int] = []
    left_at: int = 0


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
