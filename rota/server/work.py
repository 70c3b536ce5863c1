"""The routes that agents use to learn their work, and those that tell its outcome."""

import msgspec
from litestar import Response, get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import JSONBody
from msgspec.structs import replace

from rota.client import wire
from rota.engine import Engine
from rota.projections.model.jobs import Job
from rota.scheduler.queries.node_work import NodeWork
from rota.scheduler.queries.outcome import Outcome, has_ended
from rota.scheduler.queries.results import PAGE, ResultPage
from rota.server.access import AGENTS, OWNERS, READERS, Rights
from rota.server.bodies import Call
from rota.server.first_release import unnoted_node
from rota.server.holds import Holds
from rota.server.ownership import Secrets
from rota.server.parameters import Flag, Limit, Name, Position, Seconds
from rota.server.tokens import Role


def agent_routes(engine: Engine, holds: Holds) -> list[HTTPRouteHandler]:
    @post("/v1/heartbeat", status_code=204, opt=AGENTS)
    async def heartbeat(request: Call, data: JSONBody[wire.Heartbeat]) -> None:
        """Say that the node is alive."""
        Rights(request.user, engine).check_node(data.node)
        await engine.heartbeat(data.node)
        if node := unnoted_node(engine.state.nodes.get(data.node), request.scope["headers"]):
            await engine.register_node(node, actor=request.user.name)

    @get("/v1/node_work", opt=AGENTS)
    async def node_work(
        request: Call, node: Name, after: Position = 0, timeout: Seconds = wire.HOLD_SECONDS
    ) -> NodeWork:
        """The node's live allocations, once they or the node have changed past `after`."""
        Rights(request.user, engine).check_node(node)
        with holds.holding(float("inf")):  # the engine keeps the time, and then answers
            return await engine.node_work(
                node, after=after, timeout=min(timeout, wire.HOLD_SECONDS)
            )

    @get("/v1/job_of", opt=AGENTS)
    async def job_of(request: Call, allocation: Name) -> Job:
        """The job that a live allocation runs, with the config, env and payload that it needs."""
        await Rights(request.user, engine).check_allocation(allocation)
        own = engine.state.allocation(allocation)
        job = await engine.job_of(allocation)
        if request.user.role is Role.ADMIN:
            return job
        # The job's other groups run elsewhere, and their secrets are not this node's business.
        return replace(job, groups=[group for group in job.groups if group.name == own.group])

    @get("/v1/item_of", opt=AGENTS, media_type="application/json")
    async def item_of(request: Call, allocation: Name) -> bytes:
        """The item of a live allocation's index."""
        await Rights(request.user, engine).check_allocation(allocation)
        return msgspec.json.encode(await engine.item_of(allocation))

    @get("/v1/inputs_of", opt=AGENTS)
    async def inputs_of(request: Call, allocation: Name) -> dict[str, Outcome]:
        """How each job ended that a live allocation's job waited for, without the results."""
        await Rights(request.user, engine).check_allocation(allocation)
        return await engine.inputs_of(allocation)

    @get("/v1/input_of", opt=AGENTS)
    async def input_of(request: Call, allocation: Name, job: Name) -> Outcome:
        """How one of those ended, with its results."""
        await Rights(request.user, engine).check_allocation(allocation)
        return await engine.input_of(allocation, job)

    @post("/v1/send_output", status_code=204, opt=AGENTS)
    async def send_output(request: Call, data: JSONBody[wire.SendOutput]) -> None:
        """Store the next of a run's output."""
        await Rights(request.user, engine).check_allocation(data.allocation)
        await engine.send_output(data.allocation, data.update)

    return [heartbeat, node_work, job_of, item_of, inputs_of, input_of, send_output]


def outcome_routes(engine: Engine, holds: Holds, secrets: Secrets) -> list[HTTPRouteHandler]:
    @get("/v1/wait", opt=READERS)
    async def wait(
        request: Call,
        job: Name,
        results: Flag = False,
        exited: Flag = False,
        timeout: Seconds = wire.HOLD_SECONDS,
    ) -> Response[Outcome | None]:
        """How the job ended, or 204 if it has not within `timeout`. Results are for its owners."""
        if results:
            await secrets.check_life(request.user, job)
        outcome = None
        if has_ended(await engine.refresh(), job, exited):  # even a timeout of 0 gets this answer
            outcome = await engine.wait(job, exited=exited)
        else:
            with holds.holding(min(timeout, wire.HOLD_SECONDS)):
                outcome = await engine.wait(job, exited=exited)
        if outcome is None:
            return Response(None, status_code=204)
        if results:
            await secrets.check_life(request.user, job, outcome.position)
        return Response(outcome if results else replace(outcome, results={}))

    @get("/v1/results", opt=OWNERS)
    async def results(
        request: Call, job: Name, after: Position = 0, limit: Limit = PAGE, timeout: Seconds = 0
    ) -> ResultPage:
        """The next indexes of a job that came to an end. It waits up to `timeout` for the first."""
        with holds.holding(float("inf")):
            seconds = min(timeout, wire.HOLD_SECONDS)
            page = await engine.results(job, after=after, limit=limit, timeout=seconds)
        await secrets.check_life(request.user, job, page.position)
        return page

    @get("/v1/spec_of", opt=READERS)
    async def spec_of(job: Name) -> Job:
        """The latest version of a job, even a retired one, with digests for what it carries."""
        return await engine.spec_of(job)

    return [wait, results, spec_of]
