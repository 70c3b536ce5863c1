"""The gate before every route, and the narrower checks on what an agent may touch."""

from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias, cast

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException
from litestar.handlers import BaseRouteHandler

from rota.client.errors import AccessError
from rota.engine import Engine
from rota.eventstore import ArchivedError
from rota.projections.errors import ConflictError, InvalidInputError
from rota.scheduler.user_code import only_exceptions
from rota.scheduler.validation import arguments as check
from rota.server.ownership import Ownership
from rota.server.tokens import Caller, Keyring, Role, Token

Connection: TypeAlias = ASGIConnection[Any, Any, Any, Any]
Guard: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[Caller | None]]

# A route's `opt`. One that says nothing is for readers if it is a GET, and else for admins.
PUBLIC = {"public": True}
READERS = {"roles": (Role.READ, Role.SUBMIT, Role.ADMIN)}
OWNERS = {"roles": (Role.SUBMIT, Role.ADMIN)}  # the route itself asks whose job it is
AGENTS = {"roles": (Role.AGENT, Role.ADMIN)}
ADMINS = {"roles": (Role.ADMIN,)}

HOST_SCOPE = "rota.host_scope"
_NO_TOKEN = "this needs a bearer token, which the command line takes from $ROTA_TOKEN"


def roles_of(handler: BaseRouteHandler, method: object) -> tuple[Role, ...]:
    """Who may call a route. A public one asks for no role."""
    unmarked = READERS["roles"] if method in ("GET", "HEAD") else ADMINS["roles"]
    return () if handler.opt.get("public") else tuple(handler.opt.get("roles", unmarked))


class Gate:
    """Runs before a request's body is read."""

    def __init__(self, keyring: Keyring, guard: Guard | None) -> None:
        self._guard = guard
        self.accept(keyring)

    def accept(self, keyring: Keyring) -> None:
        if not keyring and self._guard is None:
            raise InvalidInputError(
                "whoever can submit a job can run code, so give tokens or a guard"
            )
        self._keyring = keyring

    async def admit(self, connection: Connection, handler: BaseRouteHandler) -> None:
        if handler.opt.get("public"):
            return
        caller = await self._identify(connection)
        roles = roles_of(handler, connection.scope.get("method"))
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
            cause = "the token is not known" if is_bearer else _NO_TOKEN
            raise NotAuthorizedException(cause, headers={"WWW-Authenticate": "Bearer"})
        if not isinstance(caller, Caller):
            raise TypeError(f"a guard returns a Caller or None, not {type(caller).__name__}")
        return caller


class Rights(Ownership):
    """What one caller may touch. Commands ask it in their `authorize`."""

    def __init__(self, caller: Caller, engine: Engine) -> None:
        super().__init__(caller, engine.history)
        self._engine = engine

    def refuse(self, cause: str) -> NoReturn:
        raise AccessError(cause)

    def check_node(self, node: str | None) -> None:
        caller = self._caller
        if caller.role is Role.SUBMIT:
            self.refuse(f"{caller.name!r} has the role submit, which acts for no node")
        if caller.role is not Role.ADMIN and (node is None or node != caller.node):
            self.refuse(f"{caller.name!r} may act only for the node {caller.node!r}")

    async def check_allocation(self, allocation: str) -> None:
        """An allocation never changes its node, so the answer holds for the call that follows."""
        id, state = check.name(allocation, "the allocation's id"), self._engine.state
        if id not in state.allocations_by_id:  # another process may have placed it just now
            state = await self._engine.refresh()
        self.check_node(state.allocation(id).node)

    async def check_own_cordon(self, node: str) -> None:
        """An agent makes its node ineligible to shut down. It may undo that, but no admin's act."""
        if (await self._engine.refresh()).node(node).eligible:
            return
        kinds = ("NodeEligibilityChanged", "NodeDrainStarted")
        changes = self._engine.history.records(node=node, types=kinds, newest_first=True)
        last = None
        with suppress(ArchivedError):
            last = await anext(changes, None)
        if last is None or last.actor != self._caller.name:
            raise ConflictError(
                f"node {node!r} was made ineligible by another; an admin can undo that"
            )


def viewer_guard(secret: str, *, shows_output: bool) -> Guard:
    """For one who has the store itself: a reader, who may see runs' output but no attachment."""
    keyring = Keyring([Token("viewer", secret, role=Role.READ)])

    async def guard(scope: MutableMapping[str, Any]) -> Caller | None:
        given = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
        caller = keyring.find(given.partition(" ")[2].strip())
        if caller is not None and shows_output and scope["path"] == "/v1/output":
            return Caller(caller.name, role=Role.ADMIN)
        return caller

    return guard
