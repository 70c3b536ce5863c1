"""What calls ask of an open engine or client, and how they reach it from anywhere.

Requests take and return data that can be pickled, so a function's own process can make them too.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

import anyio
from msgspec.structs import replace

from rota.eventstore import StoreError, StoreFormatError
from rota.functions.signature import Signature
from rota.projections.errors import ClosedError, NotFoundError
from rota.projections.model.jobs import Job
from rota.projections.model.output import Output

if TYPE_CHECKING:
    from rota.client import Client
    from rota.engine import Engine
    from rota.explain.results import Explanation
    from rota.scheduler.queries.outcome import Outcome
    from rota.scheduler.queries.results import ResultPage

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS, _HOLD_SECONDS = 0.5, 60.0
_PAST_THE_TEXT = 2**62

# In a function's own process, this hands a request to the worker.
RELAY: ContextVar[Callable[..., Awaitable[Any]] | None] = ContextVar("rota_relay", default=None)


class Cluster:
    """`waiting` is entered for as long as somebody waits for a job."""

    def __init__(self, link: Engine | Client) -> None:
        self.link, self.loop = link, asyncio.get_running_loop()
        self.engine = cast("Engine", link) if hasattr(link, "history") else None
        self.waiting: Callable[[str], AbstractContextManager[None]] = lambda _: nullcontext()
        self._reader = self.engine.history if self.engine else cast("Client", link)

    async def submit(self, job: Job, delay: timedelta | None, once: bool) -> None:
        if delay is not None:
            now = self.engine.clock.now() if self.engine else datetime.now(UTC)
            job = replace(job, start_at=now + delay)
        await self.link.submit(job, once=once)

    async def cancel(self, id: str) -> None:
        try:
            if (await self.summary(id))["outcome"] is None:  # else stopping would void its result
                await self.link.stop_job(id)
        except NotFoundError:
            await self.spec(id)

    async def retry(self, id: str) -> None:
        await self.link.retry(id)

    async def spec(self, id: str) -> Job:
        return await self.link.spec_of(id)

    async def outcome(self, id: str) -> Outcome:
        with self.waiting(id):
            return await _patiently(lambda: self.link.wait(id))

    async def outcome_so_far(self, id: str) -> Outcome | None:
        return await self.link.wait(id) if (await self.summary(id))["outcome"] else None

    async def results(self, id: str, after: int) -> ResultPage:
        with self.waiting(id):
            return await _patiently(
                lambda: self.link.results(id, after=after, timeout=_HOLD_SECONDS)
            )

    async def summary(self, id: str) -> dict[str, Any]:
        """Its row in `rota jobs`. A retired job has just its outcome."""
        from rota.explain.questions.summaries import job_summaries

        if self.engine is None:
            rows = await cast("Client", self.link).summaries("jobs", id=id)
        else:
            rows = job_summaries(await self.engine.refresh(), id=id)
        if rows["items"]:
            return dict(rows["items"][0])
        return {"outcome": (await self.link.wait(id)).status.value}

    async def output(self, allocation: str, with_text: bool) -> Output | None:
        try:
            after = 0 if with_text else _PAST_THE_TEXT
            return await self._reader.read_output(allocation, after=after)
        except NotFoundError:  # it has not been placed yet
            return None

    async def why(self, id: str) -> Explanation:
        return await self._reader.why(id)


class Hub:
    """What an app shares with its functions and calls, which outlast each time that it is open."""

    def __init__(self) -> None:
        self.signatures: dict[str, Signature] = {}
        self.cluster: Cluster | None = None

    async def ask(
        self,
        request: Callable[Concatenate[Cluster, P], Coroutine[Any, Any, T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        if (cluster := self.cluster) is None:
            if (relay := RELAY.get()) is None:
                raise ClosedError("the app is not open; use it in `async with`")
            return cast(T, await relay(request, *args))
        work = request(cluster, *args, **kwargs)
        if asyncio.get_running_loop() is cluster.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, cluster.loop))


async def _patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """A wait outlasts a restart of the server or the database, as the work does."""
    while True:
        try:
            return await ask()
        except StoreError as error:
            if isinstance(error, StoreFormatError):
                raise
        await anyio.sleep(_RETRY_SECONDS)
