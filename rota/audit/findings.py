"""What `verify` is asked, and what it answers."""

import re
from enum import StrEnum

from msgspec import Struct

from rota.projections.errors import InvalidInputError
from rota.projections.model.recording import Gap

_ANCHOR = re.compile(r"([0-9]{1,19}):([0-9a-fA-F]{64})")


class Level(StrEnum):
    CHAIN = "chain"
    INVARIANTS = "invariants"
    PLANS = "plans"


class Fault(Struct, frozen=True):
    """The first thing that is wrong. `code` is for programs, and `message` for people."""

    position: int
    level: Level
    code: str
    message: str

    def __str__(self) -> str:
        return f"position {self.position}: {self.message}"


class UncheckedPlans(Struct, frozen=True):
    """Plans that could not be decided again, and why."""

    scheduler: str
    version: str
    count: int
    first_position: int
    cause: str


class Verification(Struct, frozen=True, kw_only=True):
    """The counts cover what was read before any `fault`.

    `anchor` is where the log ends, as `POSITION:HASH`, if the chain was checked and all is well.
    `root` is then that of its Merkle tree, as `SIZE:HEX`. The entries up to `since` were not read:
    they are behind a checkpoint, or in an archive that was not given.
    `attachments_missing` counts references to content that is gone with no redaction on record.
    """

    ok: bool
    fault: Fault | None
    levels: tuple[Level, ...]
    position: int
    anchor: str | None
    commits: int
    attachments_checked: int
    attachments_missing: int
    snapshots_checked: int
    plans_checked: int
    plans_not_checked: tuple[UncheckedPlans, ...]
    root: str | None = None
    since: int = 0
    archive_files_checked: int = 0
    is_recording: bool = False
    gaps: tuple[Gap, ...] = ()  # what a recording of Nomad missed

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
