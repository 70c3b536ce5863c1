"""What `verify` is asked, and what it answers."""

import re
from enum import StrEnum

from msgspec import Struct

from rota.projections.errors import InvalidInputError
from rota.projections.model.recording import Gap

_ANCHOR = re.compile(r"([0-9]{1,19}):([0-9a-fA-F]{64})")


class Level(StrEnum):
    """A part of what `verify` checks."""

    CHAIN = "chain"
    """The hashes, the subject index, the attachments and the archive are as they were written."""
    INVARIANTS = "invariants"
    """Every event keeps the rules of scheduling, as judged by code that the scheduler does not
    share. Constraints, taints and pools are left to `plans`.
    """
    PLANS = "plans"
    """Each plan comes out the same, scores included, when it is decided again under the rules of
    its day.
    """


class Fault(Struct, frozen=True):
    """The first thing that is wrong with a log."""

    position: int
    """Where it shows."""
    level: Level
    """The check that found it."""
    code: str
    """What is wrong, for programs."""
    message: str
    """What is wrong, for people."""

    def __str__(self) -> str:
        return f"position {self.position}: {self.message}"


class UncheckedPlans(Struct, frozen=True):
    """Plans that could not be decided again, and why."""

    scheduler: str
    """The name of the scheduler that made them."""
    version: str
    """Its version."""
    count: int
    """How many there are."""
    first_position: int
    """Where the first is."""
    cause: str
    """Why they were not checked."""


class Verification(Struct, frozen=True, kw_only=True):
    """What `verify` found. It is true if all is well. The counts stop at any fault."""

    ok: bool
    """Whether there is no fault."""
    fault: Fault | None
    """The first one."""
    levels: tuple[Level, ...]
    """Those that were checked."""
    position: int
    """How far the log was read."""
    anchor: str | None
    """Where the log ends, as `POSITION:HASH`, if the chain was checked and all is well. Keep it
    where the store's writers cannot, and pass it next time.
    """
    commits: int
    """How many commits were checked."""
    attachments_checked: int
    """How many attachments were compared with their digests."""
    attachments_missing: int
    """How many are gone with no redaction on record. That is no fault, since a redacted export has
    none.
    """
    snapshots_checked: int
    """How many snapshots were compared with the replay."""
    plans_checked: int
    """How many plans were decided again."""
    plans_not_checked: tuple[UncheckedPlans, ...]
    """Those that could not be. They are a fault only with `strict`."""
    root: str | None = None
    """That of the log's Merkle tree, as `SIZE:HEX`, whenever there is an `anchor`."""
    since: int = 0
    """The events up to here were not read: they are behind a checkpoint, or in an archive that was
    not given.
    """
    archive_files_checked: int = 0
    """How many files of the archive were checked."""
    is_recording: bool = False
    """Whether the store is a recording of Nomad."""
    gaps: tuple[Gap, ...] = ()
    """What such a recording missed."""

    def __bool__(self) -> bool:
        return self.ok


class FaultFoundError(Exception):
    """Ends a verification. It never leaves `verify`."""

    def __init__(self, position: int, level: Level, code: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(position, level, code, message)


def parse_anchor(text: str) -> tuple[int, bytes]:
    return _parse(text, "an anchor is POSITION:HASH")


def parse_root(text: str) -> tuple[int, bytes]:
    return _parse(text, "a root is SIZE:HEX")


def _parse(text: str, form: str) -> tuple[int, bytes]:
    found = _ANCHOR.fullmatch(text.strip()) if isinstance(text, str) else None
    if found is None:
        raise InvalidInputError(f"{form}, with a hash of 64 hex digits, and not {text!r}")
    return int(found[1]), bytes.fromhex(found[2])
