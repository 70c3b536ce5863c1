"""The gate before every route, and the narrower checks on what an agent may touch."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias, cast

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException
from litestar.handlers import BaseRouteHandler

from rota.client import wire
from rota.client.errors import AccessError
from rota.engine import Engine
from rota.projections.errors import ConflictError
from rota.scheduler.user_code import only_exceptions
from rota.scheduler.validation import arguments as check
from rota.server.tokens import Caller, Keyring, Role

Connection: TypeAlias = ASGIConnection[Any, Any, Any, Any]
Guard: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[Caller | None]]

# A route's `opt`. One that says nothing is for readers if it is a GET, and else for admins.
PUBLIC = {"public": True}
READERS = {"roles": (Role.READ, Role.ADMIN)}
AGENTS = {"roles": (Role.AGENT, Role.ADMIN)}
ADMINS = {"roles": (Role.ADMIN,)}

HOST_SCOPE = "rota.host_scope"
AGENT_COMMANDS = (wire.RegisterNode, wire.MarkDown, wire.SetEligible, wire.Annotate, wire.Report)
_AGENT_NOTES = "rota/agent"


class Gate:
    """Runs before a request's body is read."""

    def __init__(self, keyring: Keyring, guard: Guard | None) -> None:
        self._keyring, self._guard = keyring, guard

    async def admit(self, connection: Connection, handler: BaseRouteHandler) -> None:
        if handler.opt.get("public"):
            return
        caller = await self._identify(connection)
        unmarked = READERS if connection.scope.get("method") in ("GET", "HEAD") else ADMINS
        roles = handler.opt.get("roles", unmarked["roles"])
        if caller.role not in roles:
            raise AccessError(
                f"{caller.name!r} has the role {caller.role}, and this needs {' or '.join(roles)}"
            )
        connection.scope["user"] = caller

    async def _identify(self, connection: Connection) -> Caller:
        scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        caller = self._keyring.find(secret.strip()) if is_bearer else None
        if caller is None and self._guard is not None:
            with only_exceptions():
                caller = await self._guard(cast(Any, connection.scope)[HOST_SCOPE])
        if caller is None:
            cause = "the token is not known" if is_bearer else "this needs a bearer token"
            raise NotAuthorizedException(cause, headers={"WWW-Authenticate": "Bearer"})
        if not isinstance(caller, Caller):
            raise TypeError(f"a guard returns a Caller or None, not {type(caller).__name__}")
        return caller


def check_node(caller: Caller, node: str | None) -> None:
    if caller.role is not Role.ADMIN and (node is None or node != caller.node):
        raise AccessError(f"{caller.name!r} may act only for the node {caller.node!r}")


async def check_allocation(caller: Caller, engine: Engine, allocation: str) -> None:
    """An allocation never changes its node, so the answer holds for the call that follows."""
    id, state = check.name(allocation, "the allocation's id"), engine.state
    if id not in state.allocations_by_id:  # another process may have placed it just now
        state = await engine.refresh()
    check_node(caller, state.allocation(id).node)


async def check_command(caller: Caller, engine: Engine, command: wire.Command) -> None:
    match command:
        case _ if caller.role is Role.ADMIN:
            pass
        case wire.RegisterNode(node):
            check_node(caller, node.name)
        case wire.MarkDown(name) | wire.SetEligible(name, False):
            check_node(caller, name)
        case wire.SetEligible(name, True):
            check_node(caller, name)
            await _check_own_cordon(caller, engine, name)
        case wire.Report(allocation):
            await check_allocation(caller, engine, allocation)
        case wire.Annotate(name, job=None, allocation=None) if name.startswith(_AGENT_NOTES):
            check_node(caller, command.node)
        case _:
            raise AccessError(
                f"an agent annotates only its own node, under names that start with {_AGENT_NOTES}"
            )


async def _check_own_cordon(caller: Caller, engine: Engine, node: str) -> None:
    """An agent makes its node ineligible to shut down. It may undo that, but not an admin's act."""
    if (await engine.refresh()).node(node).eligible:
        return
    kinds = ("NodeEligibilityChanged", "NodeDrainStarted")
    last = await anext(engine.history.records(node=node, types=kinds, newest_first=True), None)
    if last is None or last.actor != caller.name:
        raise ConflictError(f"node {node!r} was made ineligible by another; an admin can undo that")
