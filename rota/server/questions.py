"""The routes that put a question to the history."""

from typing import Annotated

import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from rota.explain.results import STEPS, Diff, Explanation, Run, Usage
from rota.projections.model.output import Output
from rota.server.access import OWNERS, READERS
from rota.server.bodies import Call
from rota.server.ownership import Secrets
from rota.server.parameters import Name, OptionalName, Point, Position
from rota.server.source import Source

Steps = Annotated[int, QueryParameter()]
Digest = Annotated[str, QueryParameter(pattern="^[0-9a-f]{64}$")]


def question_routes(source: Source) -> list[HTTPRouteHandler]:
    history, secrets = source.history, Secrets(source)

    @get("/v1/why", opt=READERS)
    async def why(
        name: Name, at: Point = None, not_on: OptionalName = None, steps: Steps = STEPS
    ) -> Explanation:
        """How a job, an allocation or a node stands, and the chain of causes that led there."""
        return await history.why(name, at=at, not_on=not_on, steps=steps)

    @get("/v1/runs", opt=READERS)
    async def runs(job: Name, at: Point = None) -> list[Run]:
        """Every run that the job had up to `at`, oldest first."""
        return await history.runs(job, at=at)

    @get("/v1/diff", opt=READERS)
    async def diff(
        before: Name, after: Point = None, job: OptionalName = None, node: OptionalName = None
    ) -> Diff:
        """What differs between the states at two points."""
        return await history.diff(before, after, job=job, node=node)

    @get("/v1/usage", opt=READERS)
    async def usage(
        by: Name = "queue", after: Point = None, until: Point = None, queue: OptionalName = None
    ) -> Usage:
        """What each queue, job or actor held, waited and lost past `after` and up to `until`."""
        return await history.usage(by, after=after, until=until, queue=queue)

    @get("/v1/attachment", opt=OWNERS, media_type="application/json")
    async def attachment(request: Call, digest: Digest) -> bytes:
        """The JSON that a digest in an event or in the state stands for."""
        content = await history.attachment(digest)
        await secrets.check_attachment(request.user, digest)
        return msgspec.json.encode(content)

    @get("/v1/output", opt=OWNERS)
    async def output(request: Call, allocation: Name, after: Position = 0) -> Output:
        """A run's text past the offset `after`, with its last progress and any failure."""
        found = await history.read_output(allocation, after=after)
        await secrets.check_run(request.user, found.allocation)
        return found

    return [why, runs, diff, usage, attachment, output]
