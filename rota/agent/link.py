"""What an agent needs from a cluster. An engine and the HTTP client both offer it."""

from inspect import signature
from typing import Any, Protocol, cast

from rota.projections.errors import InvalidInputError
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.receipts import Receipt
from rota.scheduler.queries.node_work import NodeWork
from rota.scheduler.queries.outcome import Outcome


class Link(Protocol):
    """Every call concerns the agent's own node, and is safe to repeat.

    After a `StoreError`, a bare `RotaError` or a long silence, the agent takes the cluster to be
    out of reach and tries again. Any other error is an answer. The actor is the node's name.
    A link that also has `send_output` gets the runs' output, and one whose `report` takes `errors`
    gets those. Work with items or dependencies needs an `InputLink`.
    """

    async def register_node(self, node: Node, *, actor: str) -> Receipt: ...

    async def heartbeat(self, node: str) -> None: ...

    async def node_work(self, node: str, *, after: int = 0, timeout: float = 30) -> NodeWork: ...

    async def job_of(self, allocation: str) -> Job: ...

    async def report(
        self,
        allocation: str,
        status: str,
        *,
        healthy: bool | None = None,
        reason: str | None = None,
        exit_code: int | None = None,
        message: str = "",
        result: Any = None,
        actor: str,
    ) -> Receipt: ...

    async def annotate(
        self, name: str, value: str | None, *, node: str | None = None, actor: str
    ) -> Receipt: ...

    async def set_eligible(self, node: str, eligible: bool, *, actor: str) -> Receipt: ...

    async def mark_down(self, node: str, *, actor: str) -> Receipt: ...


class InputLink(Link, Protocol):
    async def item_of(self, allocation: str) -> Any: ...

    async def inputs_of(self, allocation: str) -> dict[str, Outcome]: ...

    async def input_of(self, allocation: str, job: str) -> Outcome: ...


def with_inputs(link: Link) -> InputLink:
    if not hasattr(link, "item_of"):
        raise InvalidInputError("its agent's link cannot fetch items or inputs")
    return cast(InputLink, link)


def takes_errors(link: Link) -> bool:
    parameters = signature(link.report).parameters
    return "errors" in parameters or any(e.kind is e.VAR_KEYWORD for e in parameters.values())
