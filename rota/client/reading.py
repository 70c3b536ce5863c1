"""The history's questions, put to a server. `History` says what each one means."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Any

import msgspec

from rota.client.connection import Connection, Query
from rota.client.decoding import decode, decode_record
from rota.client.following import follow
from rota.client.wire import Page
from rota.explain.questions.output import OutputReader
from rota.explain.results import STEPS, Diff, Explanation, Run, Usage
from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.output import Output
from rota.projections.reading.log_reader import When
from rota.projections.reading.records import Record, with_zone
from rota.scheduler.validation import arguments as check

_TABLES = ("nodes", "jobs", "allocations", "evaluations")
_PAGE = 500


class Reading(OutputReader):
    _connection: Connection

    async def state(
        self, *, at: When = None, job: str | None = None, node: str | None = None
    ) -> dict[str, Any]:
        """The state as `rota state --json` gives it. All its pages are of one position."""
        summary = await self._connection.get("v1/state", {"at": _point(at)})
        state: dict[str, Any] = decode(summary, dict)
        del state["counts"]
        query = {"at": state["position"], **_names(job=job, node=node)}
        for table in _TABLES:
            state[table] = [row async for row in self._rows(f"v1/{table}", query, "at")]
        return state

    async def config(self, *, at: When = None) -> Config:
        """The settings."""
        summary = decode(await self._connection.get("v1/state", {"at": _point(at)}), dict)
        return decode(msgspec.json.encode(summary["config"]), Config)

    async def summaries(
        self, table: str, *, at: When = None, **filters: str | int | None
    ) -> dict[str, Any]:
        """The `items` that `rota jobs --json` or `rota nodes --json` lists, and their `total`."""
        if table not in ("jobs", "nodes"):
            raise InvalidInputError('the table is "jobs" or "nodes"')
        query = {"at": _point(at), **filters}
        return decode(await self._connection.get(f"v1/summaries/{table}", query), dict)

    async def records(
        self,
        *,
        after: When = 0,
        until: When = None,
        job: str | None = None,
        node: str | None = None,
        allocation: str | None = None,
        types: Collection[str] | None = None,
        actor: str | None = None,
    ) -> AsyncIterator[Record]:
        """The records past `after` and up to `until` that pass every filter, oldest first."""
        names = _names(job=job, node=node, allocation=allocation, actor=actor)
        query = {"after": _point(after), "until": _point(until), "type": _types(types), **names}
        async for row in self._rows("v1/records", query, "until"):
            if record := decode_record(msgspec.json.encode(row)):
                yield record

    def subscribe(
        self,
        *,
        after: int = 0,
        job: str | None = None,
        node: str | None = None,
        allocation: str | None = None,
        types: Collection[str] | None = None,
    ) -> AsyncIterator[Record]:
        """Every record past `after` that passes the filters, and then each new one.

        It reconnects for as long as the client is open, and never skips or repeats a record.
        """
        filters = {"type": _types(types), **_names(job=job, node=node, allocation=allocation)}
        return follow(self._connection, check.whole_number(after, "after"), filters)

    async def why(
        self, name: str, *, at: When = None, not_on: str | None = None, steps: int = STEPS
    ) -> Explanation:
        """How a job, an allocation or a node stands, and the chain of causes that led there."""
        query = {"at": _point(at), "steps": steps, **_names(name=name, not_on=not_on)}
        return decode(await self._connection.get("v1/why", query), Explanation)

    async def runs(self, job: str, *, at: When = None) -> list[Run]:
        """Every run that the job had up to `at`, oldest first."""
        query = {"at": _point(at), **_names(job=job)}
        return decode(await self._connection.get("v1/runs", query), list[Run])

    async def diff(
        self, before: When, after: When = None, *, job: str | None = None, node: str | None = None
    ) -> Diff:
        """What differs between two states."""
        query = {"before": _point(before), "after": _point(after), **_names(job=job, node=node)}
        return decode(await self._connection.get("v1/diff", query), Diff)

    async def usage(
        self, by: str = "queue", *, after: When = 0, until: When = None, queue: str | None = None
    ) -> Usage:
        """What each `queue`, `job` or `actor` held, waited and lost in a period."""
        period = {"after": _point(after or 0), "until": None if until is None else _point(until)}
        query = {**period, **_names(by=by, queue=queue)}
        return decode(await self._connection.get("v1/usage", query), Usage)

    async def attachment(self, digest: str) -> Any:
        """The content that a digest stands for. It is for admins and the job's team."""
        return decode(await self._connection.get("v1/attachment", _names(digest=digest)), object)

    async def read_output(self, allocation: str, *, after: int = 0) -> Output:
        """A run's text past the offset `after`, its progress and its failure. It is a secret."""
        query = {"after": check.after(after), **_names(allocation=allocation)}
        return decode(await self._connection.get("v1/output", query), Output)

    async def _rows(self, route: str, query: Query, pin: str) -> AsyncIterator[dict[str, Any]]:
        """`pin` is the parameter that keeps later pages at the position of the first."""
        while True:
            page = decode(await self._connection.get(route, {**query, "limit": _PAGE}), Page)
            for row in page.items:
                yield row
            if page.next is None:
                return
            query = {**query, pin: page.position, "after": page.next}


def _point(at: When) -> str | int:
    if isinstance(at, datetime):
        return with_zone(at).isoformat()  # without one, the server would take the text for UTC
    if isinstance(at, str):
        return check.name(at, "a point in the log")
    return "now" if at is None else check.whole_number(at, "a position")


def _names(**given: str | None) -> Query:
    return {what: check.optional_name(name, what) for what, name in given.items()}


def _types(types: Collection[str] | None) -> list[str] | None:
    if isinstance(types, str) or (types is not None and not types):
        raise InvalidInputError("types must be a list of at least one name")
    return None if types is None else [check.name(each, "a type") for each in types]
