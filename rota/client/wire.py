"""The bodies that the server and the client exchange.

A command is posted to `/v1/METHOD`, and its body has that command's fields and `key`.
Names travel in bodies and queries, never in paths, since they may hold any printable text.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.output import OutputUpdate
from rota.projections.model.receipts import Receipt

# No request is held open for longer than this without a sign of life.
HOLD_SECONDS = 10.0
MOST_REPORTS = 100  # in one request
# A long answer is a line of JSON for each value, then this, and then a `Failure` if it failed.
END_OF_LINES = b"."


class Body(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Heartbeat(Body, frozen=True):
    node: str


class SendOutput(Body, frozen=True):
    allocation: str
    update: OutputUpdate


class PlanJob(Body, frozen=True):
    job: Job


class SubmitText(Body, frozen=True):
    text: str
    source: str = "<text>"
    variables: Mapping[str, str] = EMPTY
    if_version: int | None = None
    key: str | None = None


class Submission(Struct, frozen=True):
    """What `submit_text` did."""

    receipts: tuple[Receipt, ...]
    """One for each job of the text."""
    warnings: tuple[str, ...]
    """The settings in it that Rota does not honour."""


class Page(Struct, frozen=True):
    """Rows as of `position`. `next` is the `after` of the following page, or null at the end."""

    position: int
    items: list[dict[str, Any]]
    next: int | str | None
