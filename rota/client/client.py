"""The client."""

from collections.abc import Mapping, Sequence
from os import PathLike
from secrets import token_hex
from typing import Any, Self

import anyio
import httpx

from rota.client import wire
from rota.client.address import Address
from rota.client.connection import Connection
from rota.client.decoding import decode
from rota.client.reading import Reading
from rota.client.reports import Reports
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.output import OutputUpdate
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands.calls import Calls
from rota.scheduler.commands.command import UserCommand
from rota.scheduler.commands.reports import Report
from rota.scheduler.queries.node_work import NodeWork
from rota.scheduler.queries.outcome import Outcome
from rota.scheduler.queries.preview import Preview
from rota.scheduler.queries.results import PAGE, ResultPage, page_size
from rota.scheduler.rules.limits import MAX_SPEC_BYTES
from rota.scheduler.runtime.output import checked_update
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.plain_data import validate_data, validate_text
from rota.scheduler.validation.specs import validate_job


class Client(Calls, Reading):
    """A server's engine, with the engine's methods and errors.

    `url` includes the prefix that the app is mounted under. Given a list, the client moves on to
    the next server whenever one fails. `timeout` is how many seconds a server may stay silent.
    `ca_cert` is the PEM file of the one CA to trust. A `transport` brings its own TLS or proxy
    settings.

    The log records the token's name, and not `actor`. No command takes effect twice: after an
    `UnreachableError`, repeat it under the same `key`.

    Use it in `async with`. With several URLs it gives each command a key if it has none. It obeys
    `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, except for loopback. Opening one that would send its
    token beyond loopback without TLS gives a `PlainTokenWarning`.

    From a newer server, it leaves out the fields that it does not know, and skips records of
    unknown types. An unknown enum value arrives as plain text, which equals no member.
    """

    def __init__(
        self,
        url: str | Sequence[str],
        *,
        token: str | None = None,
        timeout: float = 30,
        transport: httpx.AsyncBaseTransport | None = None,
        ca_cert: str | PathLike[str] | None = None,
    ) -> None:
        address = Address(url, token, ca_cert)
        self._urls = tuple(address.urls)
        self._connection = Connection(address, check.timeout(timeout), transport)
        self._reports = Reports(self._connection)

    @property
    def urls(self) -> Sequence[str]:
        """Those of its servers."""
        return self._urls

    async def __aenter__(self) -> Self:
        self._connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    async def _call(self, command: UserCommand, actor: str, key: str | None) -> Receipt:
        # It is checked here too, since encoding would hide mistakes, such as NaN becoming null.
        body = {**command.checked().arguments(), "key": self._key(key)}
        if isinstance(command, Report):
            return await self._reports.send(body)
        return decode(await self._connection.post(f"v1/{command.method()}", body), Receipt)

    def _key(self, key: str | None) -> str | None:
        """A command may be sent on to a second server, after the first has committed it."""
        if key is None and self._connection.has_spares:
            return f"failover {token_hex(12)}"
        return check.optional_name(key, "the key")

    async def submit_text(
        self,
        text: str,
        *,
        source: str = "<text>",
        variables: Mapping[str, str] = EMPTY,
        if_version: int | None = None,
        key: str | None = None,
    ) -> wire.Submission:
        """Have the server read HCL, YAML or JSON as `parse_jobs` does, and submit each job."""
        validate_data(dict(variables), what="variables", limit=MAX_SPEC_BYTES)
        body = wire.SubmitText(
            validate_text(text, what="the text", limit=MAX_SPEC_BYTES),
            check.name(source, "the source"),
            dict(variables),
            check.optional_number(if_version, "if_version"),
            key=self._key(key),
        )
        return decode(await self._connection.post("v1/submit_text", body), wire.Submission)

    async def plan(self, job: Job) -> Preview:
        """What `submit` would place, stop and preempt. Nothing is appended."""
        answer = await self._connection.post("v1/plan", wire.PlanJob(validate_job(job)))
        return decode(answer, Preview)

    async def wait(self, job: str, *, exited: bool = False, results: bool = True) -> Outcome:
        """How the job ends. Only admins and its team get results: others pass `results=False`."""
        query = {"job": check.name(job, "the job's id"), "results": check.flag(results, "results")}
        if check.flag(exited, "exited"):
            query["exited"] = True
        while True:
            if answer := await self._connection.get("v1/wait", query, held=True):
                return decode(answer, Outcome)

    async def spec_of(self, job: str) -> Job:
        """The latest version of a job, even a retired one, with digests for what it carries."""
        query = {"job": check.name(job, "the job's id")}
        return decode(await self._connection.get("v1/spec_of", query), Job)

    async def nodes(self) -> list[dict[str, Any]]:
        """The nodes, as `state` gives them."""
        return [row async for row in self._rows("v1/nodes", {}, "at")]

    async def results(
        self, job: str, *, after: int = 0, limit: int = PAGE, timeout: float = 0
    ) -> ResultPage:
        """The next indexes of a job that came to an end. It waits up to `timeout` for the first."""
        query = {"job": check.name(job, "the job's id"), "limit": page_size(limit)}
        after, deadline = check.after(after), anyio.current_time() + check.timeout(timeout)
        while True:
            left = min(max(0, deadline - anyio.current_time()), wire.HOLD_SECONDS)
            asked = {**query, "after": after, "timeout": left}
            page = decode(await self._connection.get("v1/results", asked, held=True), ResultPage)
            if page.results or page.has_ended or anyio.current_time() >= deadline:
                return page
            after = page.position

    async def heartbeat(self, node: str) -> None:
        """Say that the node is alive."""
        body = wire.Heartbeat(check.name(node, "the node's name"))
        await self._connection.post("v1/heartbeat", body)

    async def node_work(self, node: str, *, after: int = 0, timeout: float = 30) -> NodeWork:
        """The node's live allocations, once they or the node have changed past `after`.

        The work as it stands comes after `timeout` seconds, or sooner if the server holds less.
        """
        query = {
            "node": check.name(node, "the node's name"),
            "after": check.whole_number(after, "after"),
            "timeout": min(check.timeout(timeout), wire.HOLD_SECONDS),
        }
        return decode(await self._connection.get("v1/node_work", query, held=True), NodeWork)

    async def job_of(self, allocation: str) -> Job:
        """The version of its job that a live allocation runs, with config, env and payload."""
        return decode(await self._about("v1/job_of", allocation), Job)

    async def item_of(self, allocation: str) -> Any:
        """The item of a live allocation's index, or None if its group has no items."""
        return decode(await self._about("v1/item_of", allocation), object)

    async def inputs_of(self, allocation: str) -> dict[str, Outcome]:
        """How each job ended that a live allocation's job waited for, without the results."""
        return decode(await self._about("v1/inputs_of", allocation), dict[str, Outcome])

    async def input_of(self, allocation: str, job: str) -> Outcome:
        """One of `inputs_of`, with its results."""
        job = check.name(job, "the job's id")
        return decode(await self._about("v1/input_of", allocation, job=job), Outcome)

    async def _about(self, route: str, allocation: str, **more: str) -> bytes:
        id = check.name(allocation, "the allocation's id")
        return await self._connection.get(route, {"allocation": id, **more})

    async def send_output(self, allocation: str, update: OutputUpdate) -> None:
        """Store the next of a run's output, as an agent does."""
        id = check.name(allocation, "the allocation's id")
        await self._connection.post("v1/send_output", wire.SendOutput(id, checked_update(update)))
