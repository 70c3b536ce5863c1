"""The routes that change something, or would."""

import inspect
from functools import partial
from typing import Any, cast

import anyio
from litestar import post
from litestar.handlers import HTTPRouteHandler
from litestar.params import JSONBody
from msgspec.structs import asdict

from rota.client import wire
from rota.engine import Engine
from rota.eventstore import RotaError
from rota.jobfiles import parse_jobs
from rota.projections.errors import InvalidInputError
from rota.projections.model.jobs import Job
from rota.projections.model.receipts import Receipt
from rota.scheduler.queries.preview import Preview
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_job
from rota.server.access import ADMINS, AGENT_COMMANDS, AGENTS, check_command
from rota.server.bodies import Call
from rota.server.tokens import Role

_PARSING_THREADS = 2


def command_routes(engine: Engine) -> list[HTTPRouteHandler]:
    parsers = anyio.CapacityLimiter(_PARSING_THREADS)

    @post("/v1/plan", status_code=200, opt=ADMINS)
    async def plan(data: JSONBody[wire.PlanJob]) -> Preview:
        """What `submit` would place, stop and preempt. Nothing is appended."""
        return await engine.plan(data.job)

    @post("/v1/submit_text", status_code=200, opt=ADMINS)
    async def submit_text(request: Call, data: JSONBody[wire.SubmitText]) -> wire.Submission:
        """Submit each job in HCL, YAML or JSON text, in order. It can read no file."""
        jobs, warnings = await anyio.to_thread.run_sync(partial(_read, data), limiter=parsers)
        return wire.Submission(await _submit_all(engine, jobs, data, request.user.name), warnings)

    return [plan, submit_text, *(_command_route(engine, kind) for kind in wire.METHODS)]


def _command_route(engine: Engine, kind: type[wire.Command]) -> HTTPRouteHandler:
    name = wire.METHODS[kind]

    async def handle(request: Call, data: wire.Command) -> Receipt:
        caller, arguments = request.user, asdict(data)
        await check_command(caller, engine, data)
        if caller.role is Role.AGENT and data.key is not None:
            # Keys are shared by the whole store, and a node must not use up another caller's.
            arguments["key"] = f"agent {caller.node!r} {data.key}"
        receipt: Receipt = await getattr(engine, name)(**arguments, actor=caller.name)
        return receipt

    handle.__annotations__["data"] = cast(Any, JSONBody)[kind]
    handle.__name__, handle.__doc__ = name, inspect.getdoc(getattr(Engine, name))
    roles = AGENTS if kind in AGENT_COMMANDS else ADMINS
    return post(f"/v1/{name}", status_code=200, opt=roles)(handle)


def _read(data: wire.SubmitText) -> tuple[list[Job], tuple[str, ...]]:
    """All the jobs are checked before the first is submitted."""
    warnings: list[str] = []
    source = check.name(data.source, "the source")
    jobs = parse_jobs(
        data.text, source=source, variables=data.variables, on_warning=warnings.append
    )
    if data.if_version is not None and len(jobs) > 1:
        raise InvalidInputError(f"if_version is for one job, and {source} holds {len(jobs)}")
    return [validate_job(job) for job in jobs], tuple(warnings)


async def _submit_all(
    engine: Engine, jobs: list[Job], data: wire.SubmitText, actor: str
) -> tuple[Receipt, ...]:
    receipts: list[Receipt] = []
    for index, job in enumerate(jobs):
        key = f"{data.key}/{index}" if data.key is not None and index else data.key
        try:
            receipts.append(
                await engine.submit(job, if_version=data.if_version, actor=actor, key=key)
            )
        except RotaError as error:
            if not receipts:
                raise
            done = f"only the first {index} of the {len(jobs)} jobs went in"
            raise type(error)(f"{error} ({done})") from error
    return tuple(receipts)
