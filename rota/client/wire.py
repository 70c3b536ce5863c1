"""The bodies that the server and the client exchange.

A command is posted to `/v1/METHOD`, and its body's fields are that engine method's arguments.
Names travel in bodies and queries, never in paths, since they may hold any printable text.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct

from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.receipts import Receipt

# No request is held open for longer than this without a sign of life.
HOLD_SECONDS = 10.0

_BEARER = re.compile(r"[A-Za-z0-9._~+/-]+=*")


def check_secret(secret: object, what: str) -> str:
    """The secret, if a header can carry it. The message never quotes it."""
    if not isinstance(secret, str) or not _BEARER.fullmatch(secret):
        raise InvalidInputError(f"{what} must be text made of letters, digits and -._~+/")
    return secret


class Body(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Command(Body, frozen=True, kw_only=True):
    key: str | None = None


class Submit(Command, frozen=True):
    job: Job
    if_version: int | None = None


class Scale(Command, frozen=True):
    job: str
    group: str
    count: int
    if_version: int | None = None


class Revert(Command, frozen=True):
    job: str
    version: int
    if_version: int | None = None


class StopJob(Command, frozen=True):
    job: str
    if_version: int | None = None


class Evaluate(Command, frozen=True):
    job: str
    force_reschedule: bool = False


class Promote(Command, frozen=True):
    job: str
    groups: Sequence[str] | None = None


class Dispatch(Command, frozen=True):
    job: str
    payload: Any = None
    meta: Mapping[str, str] = EMPTY


class Redact(Command, frozen=True):
    job: str


class Report(Command, frozen=True):
    allocation: str
    status: str
    healthy: bool | None = None
    reason: str | None = None
    exit_code: int | None = None
    message: str = ""
    result: Any = None


class StopAllocation(Command, frozen=True):
    allocation: str


class RegisterNode(Command, frozen=True):
    node: Node


class MarkDown(Command, frozen=True):
    node: str


class SetEligible(Command, frozen=True):
    node: str
    eligible: bool


class Drain(Command, frozen=True):
    node: str
    deadline: timedelta | None = timedelta(hours=1)
    ignore_system_jobs: bool = False


class CancelDrain(Command, frozen=True):
    node: str


class RemoveNode(Command, frozen=True):
    node: str


class Configure(Command, frozen=True):
    config: Config


class Annotate(Command, frozen=True):
    name: str
    value: str | None
    job: str | None = None
    node: str | None = None
    allocation: str | None = None


METHODS: Mapping[type[Command], str] = {
    Submit: "submit",
    Scale: "scale",
    Revert: "revert",
    StopJob: "stop_job",
    Evaluate: "evaluate",
    Promote: "promote",
    Dispatch: "dispatch",
    Redact: "redact",
    Report: "report",
    StopAllocation: "stop_allocation",
    RegisterNode: "register_node",
    MarkDown: "mark_down",
    SetEligible: "set_eligible",
    Drain: "drain",
    CancelDrain: "cancel_drain",
    RemoveNode: "remove_node",
    Configure: "configure",
    Annotate: "annotate",
}


class Heartbeat(Body, frozen=True):
    node: str


class PlanJob(Body, frozen=True):
    job: Job


class SubmitText(Command, frozen=True):
    text: str
    source: str = "<text>"
    variables: Mapping[str, str] = EMPTY
    if_version: int | None = None


class Submission(Struct, frozen=True):
    """A receipt for each job of a text, and the settings in it that Rota does not honour."""

    receipts: tuple[Receipt, ...]
    warnings: tuple[str, ...]


class Page(Struct, frozen=True):
    """Rows as of `position`. `next` is the `after` of the following page, or null at the end."""

    position: int
    items: list[dict[str, Any]]
    next: int | str | None
