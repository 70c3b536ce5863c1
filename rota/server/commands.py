"""The routes that change something, or would."""

import asyncio
import inspect
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, cast, get_type_hints

import anyio
from litestar import post
from litestar.handlers import HTTPRouteHandler
from litestar.params import JSONBody
from litestar.types import Empty
from msgspec import Meta, Struct, defstruct
from msgspec.structs import asdict, astuple, fields

from rota.client import wire
from rota.client.errors import Answer, to_problem
from rota.engine import Engine
from rota.eventstore import RotaError
from rota.explain.lookup.records import submission_of
from rota.jobfiles import parse_jobs
from rota.projections.errors import InvalidInputError
from rota.projections.events import JobSubmitted
from rota.projections.model.jobs import Job
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands.calls import COMMANDS, Calls
from rota.scheduler.commands.command import UserCommand
from rota.scheduler.commands.nodes import RegisterNode
from rota.scheduler.commands.reports import Report
from rota.scheduler.engine import LimitedCalls
from rota.scheduler.queries.preview import Preview
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_job
from rota.server.access import AGENTS, OWNERS, Rights
from rota.server.bodies import Call
from rota.server.first_release import noting_release
from rota.server.ownership import with_own_keys
from rota.server.tokens import Caller, Role

_PARSING_THREADS = 2


def command_routes(engine: Engine, job_bytes: int) -> list[HTTPRouteHandler]:
    """`job_bytes` limits a body with jobs, whose items make it larger than any other."""
    parsers = anyio.CapacityLimiter(_PARSING_THREADS)

    @post("/v1/plan", status_code=200, opt=OWNERS, request_max_body_size=job_bytes)
    async def plan(request: Call, data: JSONBody[wire.PlanJob]) -> Preview:
        """What `submit` would place, stop and preempt. Nothing is appended."""
        if request.user.role is Role.ADMIN:
            return await engine.plan(data.job)
        job, rights = with_own_keys(validate_job(data.job)), Rights(request.user, engine)
        try:
            return await engine.plan(job)
        finally:  # asked last, so that neither a plan nor its error tells of another's job
            await rights.look_at(await engine.refresh())
            await rights.check_spec(job)

    @post("/v1/submit_text", status_code=200, opt=OWNERS)
    async def submit_text(request: Call, data: JSONBody[wire.SubmitText]) -> wire.Submission:
        """Submit the jobs in HCL, YAML or JSON text, all or none. It can read no file."""
        jobs, warnings = await anyio.to_thread.run_sync(partial(_read, data), limiter=parsers)
        return wire.Submission(await _submit_all(engine, jobs, data, request.user), warnings)

    @post("/v1/reports", status_code=200, opt=AGENTS)
    async def reports(request: Call, data: JSONBody[Reports]) -> list[Answer]:
        """Several of `report`. Each is decided by itself, and they share a write.

        The answer has the `receipt` or the `error` of each.
        """

        async def answer(body: wire.Body) -> Answer:
            try:
                return Answer(await _command(engine, Report, request, body))
            except RotaError as error:
                return Answer(error=to_problem(error)[1])

        return await asyncio.gather(*map(answer, data.reports))

    return [
        plan,
        submit_text,
        reports,
        *(_command_route(engine, kind, job_bytes) for kind in COMMANDS),
    ]


def _command_route(engine: Engine, kind: type[UserCommand], job_bytes: int) -> HTTPRouteHandler:
    name = kind.method()

    async def handle(request: Call, data: wire.Body) -> Receipt:
        return await _command(engine, kind, request, data)

    handle.__annotations__["data"] = cast(Any, JSONBody)[_body(kind)]
    handle.__name__, handle.__doc__ = name, inspect.getdoc(getattr(Engine, name))
    roles = (*map(Role, kind.roles), Role.ADMIN)
    limit = job_bytes if name in ("submit", "submit_all", "retry") else Empty
    route = post(f"/v1/{name}", status_code=200, opt={"roles": roles}, request_max_body_size=limit)
    return route(handle)


async def _command(
    engine: Engine, kind: type[UserCommand], request: Call, body: wire.Body
) -> Receipt:
    caller, arguments = request.user, asdict(body)
    key, calls = _own_key(caller, arguments.pop("key")), _calls_of(caller, engine)
    if kind is RegisterNode:
        sent = (request.scope["headers"], await request.body())
        arguments["node"] = noting_release(arguments["node"], *sent)
    if caller.role is Role.AGENT:
        await (rights := Rights(caller, engine)).look_at(engine.state)
        await kind(**arguments).authorize(rights)
    receipt: Receipt = await getattr(calls, kind.method())(**arguments, actor=caller.name, key=key)
    return receipt


class _TeamCalls(LimitedCalls):
    async def _call(self, command: UserCommand, actor: str, key: str | None) -> Receipt:
        own = type(command)(*map(with_own_keys, astuple(command)))
        return await super()._call(own, actor, key)


def _calls_of(caller: Caller, engine: Engine) -> Calls:
    return _TeamCalls(engine, Rights(caller, engine)) if caller.role is Role.SUBMIT else engine


def _own_key(caller: Caller, key: str | None) -> str | None:
    """Keys are shared by the whole store, and only an admin may use up another caller's."""
    if key is None or caller.role is Role.ADMIN:
        return key
    return f"{caller.role} {caller.node or caller.name!r} {key}"


@cache
def _body(kind: type[UserCommand]) -> type[Struct]:
    """The command's fields and `key`. It has no tag, which the route stands for."""
    types = get_type_hints(kind)
    own = [(each.name, types[each.name], each.default) for each in fields(kind)]
    every: list[Any] = [*own, ("key", str | None, None)]
    return defstruct(kind.__name__, every, bases=(wire.Body,), module=wire.__name__)


if TYPE_CHECKING:
    _Report = wire.Body
else:
    _Report = _body(Report)


class Reports(wire.Body, frozen=True):
    reports: Annotated[list[_Report], Meta(max_length=wire.MOST_REPORTS)]


def _read(data: wire.SubmitText) -> tuple[list[Job], tuple[str, ...]]:
    warnings: list[str] = []
    source = check.name(data.source, "the source")
    jobs = parse_jobs(
        data.text, source=source, variables=data.variables, on_warning=warnings.append
    )
    if data.if_version is not None and len(jobs) > 1:
        raise InvalidInputError(f"if_version is for one job, and {source} holds {len(jobs)}")
    return jobs, tuple(warnings)


async def _submit_all(
    engine: Engine, jobs: list[Job], data: wire.SubmitText, caller: Caller
) -> tuple[Receipt, ...]:
    calls, actor, key = _calls_of(caller, engine), caller.name, _own_key(caller, data.key)
    if len(jobs) == 1:
        return (await calls.submit(jobs[0], if_version=data.if_version, actor=actor, key=key),)
    known = None if key is None else (await engine.refresh()).keys.get(key)
    if known and known.receipt.job and engine.clock.now() < known.expires_at:
        # The first release submitted them one by one, under KEY, KEY/1 and so on.
        keyed = zip(jobs, [key, *(f"{key}/{n}" for n in range(1, len(jobs)))], strict=True)
        return tuple([await calls.submit(job, actor=actor, key=own) for job, own in keyed])
    return await _receipts(engine, jobs, await calls.submit_all(jobs, actor=actor, key=key))


async def _receipts(engine: Engine, jobs: list[Job], whole: Receipt) -> tuple[Receipt, ...]:
    """One for each job. They come from the log, so a repeat under a key gets the same."""
    history, end = engine.history, whole.position
    changed = set()
    async for record in history.records(until=end if whole.changed else 0, newest_first=True):
        if record.ends_commit and record.position < end:
            break
        if isinstance(record.event, JobSubmitted):
            changed.add(record.event.job)
    submissions = [await submission_of(history, job.id, end) for job in jobs]
    return tuple(Receipt(end, e.job in changed, e.job, e.version) for e in submissions if e)
