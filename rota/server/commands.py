"""The routes that change something, or would."""

import inspect
from functools import cache, partial
from typing import Any, cast, get_type_hints

import anyio
from litestar import post
from litestar.handlers import HTTPRouteHandler
from litestar.params import JSONBody
from msgspec import Struct, defstruct
from msgspec.structs import asdict, fields

from rota.client import wire
from rota.engine import Engine
from rota.explain.lookup.records import submission_of
from rota.jobfiles import parse_jobs
from rota.projections.errors import InvalidInputError
from rota.projections.events import JobSubmitted
from rota.projections.model.jobs import Job
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands.calls import COMMANDS
from rota.scheduler.commands.command import UserCommand
from rota.scheduler.queries.preview import Preview
from rota.scheduler.validation import arguments as check
from rota.server.access import ADMINS, Rights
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
        """Submit the jobs in HCL, YAML or JSON text, all or none. It can read no file."""
        jobs, warnings = await anyio.to_thread.run_sync(partial(_read, data), limiter=parsers)
        return wire.Submission(await _submit_all(engine, jobs, data, request.user.name), warnings)

    return [plan, submit_text, *(_command_route(engine, kind) for kind in COMMANDS)]


def _command_route(engine: Engine, kind: type[UserCommand]) -> HTTPRouteHandler:
    name = kind.method()

    async def handle(request: Call, data: wire.Body) -> Receipt:
        caller, arguments = request.user, asdict(data)
        key = arguments.pop("key")
        if caller.role is not Role.ADMIN:
            await kind(**arguments).authorize(Rights(caller, engine))
        if caller.role is Role.AGENT and key is not None:
            # Keys are shared by the whole store, and a node must not use up another caller's.
            key = f"agent {caller.node!r} {key}"
        receipt: Receipt = await getattr(engine, name)(**arguments, actor=caller.name, key=key)
        return receipt

    handle.__annotations__["data"] = cast(Any, JSONBody)[_body(kind)]
    handle.__name__, handle.__doc__ = name, inspect.getdoc(getattr(Engine, name))
    roles = (*map(Role, kind.roles), Role.ADMIN)
    return post(f"/v1/{name}", status_code=200, opt={"roles": roles})(handle)


@cache
def _body(kind: type[UserCommand]) -> type[Struct]:
    """The command's fields and `key`. It has no tag, which the route stands for."""
    types = get_type_hints(kind)
    own = [(each.name, types[each.name], each.default) for each in fields(kind)]
    every: list[Any] = [*own, ("key", str | None, None)]
    return defstruct(kind.__name__, every, bases=(wire.Body,), module=wire.__name__)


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
    engine: Engine, jobs: list[Job], data: wire.SubmitText, actor: str
) -> tuple[Receipt, ...]:
    key = data.key
    if len(jobs) == 1:
        return (await engine.submit(jobs[0], if_version=data.if_version, actor=actor, key=key),)
    known = None if key is None else (await engine.refresh()).keys.get(key)
    if known and known.receipt.job and engine.clock.now() < known.expires_at:
        # The first release submitted them one by one, under KEY, KEY/1 and so on.
        keyed = zip(jobs, [key, *(f"{key}/{n}" for n in range(1, len(jobs)))], strict=True)
        return tuple([await engine.submit(job, actor=actor, key=own) for job, own in keyed])
    return await _receipts(engine, jobs, await engine.submit_all(jobs, actor=actor, key=key))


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
