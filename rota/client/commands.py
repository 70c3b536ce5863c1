"""The engine's commands, sent to a server. `Calls` says what each one means.

They take `actor` so that a client can stand in for an engine. The log records the token's name.
None is sent twice: after an `UnreachableError`, repeat it under the same `key`.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict, replace

from rota.client import wire
from rota.client.connection import Connection, decode
from rota.projections.model.config import Config
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands.calls import USER, Calls
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_config, validate_job, validate_node


class _Rehearsal(Calls):
    """Runs the engine's checks alone. Encoding would hide mistakes, such as NaN becoming null."""

    async def _call(
        self, actor: str, key: str | None, command: Callable[..., str | None], *arguments: object
    ) -> Receipt:
        return Receipt(position=0, changed=False)


class Commands:
    _connection: Connection

    async def submit(
        self, job: Job, *, if_version: int | None = None, actor: str = USER, key: str | None = None
    ) -> Receipt:
        version = check.optional_number(if_version, "if_version")
        return await self._post(wire.Submit(validate_job(job), version), key)

    async def scale(
        self,
        job: str,
        group: str,
        count: int,
        *,
        if_version: int | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Scale(job, group, count, if_version), key)

    async def revert(
        self,
        job: str,
        version: int,
        *,
        if_version: int | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Revert(job, version, if_version), key)

    async def stop_job(
        self, job: str, *, if_version: int | None = None, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._send(wire.StopJob(job, if_version), key)

    async def evaluate(
        self, job: str, *, force_reschedule: bool = False, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._send(wire.Evaluate(job, force_reschedule), key)

    async def promote(
        self,
        job: str,
        *,
        groups: Sequence[str] | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Promote(job, groups), key)

    async def dispatch(
        self,
        job: str,
        *,
        payload: Any = None,
        meta: Mapping[str, str] = EMPTY,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Dispatch(job, payload, meta), key)

    async def redact(self, job: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        return await self._post(wire.Redact(check.name(job, "the job's id")), key)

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
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        news = wire.Report(allocation, status, healthy, reason, exit_code, message, result)
        return await self._send(news, key)

    async def stop_allocation(
        self, allocation: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._send(wire.StopAllocation(allocation), key)

    async def register_node(
        self, node: Node, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._post(wire.RegisterNode(validate_node(node)), key)

    async def mark_down(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        return await self._send(wire.MarkDown(node), key)

    async def set_eligible(
        self, node: str, eligible: bool, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._send(wire.SetEligible(node, eligible), key)

    async def drain(
        self,
        node: str,
        *,
        deadline: timedelta | None = timedelta(hours=1),
        ignore_system_jobs: bool = False,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Drain(node, deadline, ignore_system_jobs), key)

    async def cancel_drain(
        self, node: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._send(wire.CancelDrain(node), key)

    async def remove_node(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        return await self._send(wire.RemoveNode(node), key)

    async def configure(
        self, config: Config, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        return await self._post(wire.Configure(validate_config(config)), key)

    async def annotate(
        self,
        name: str,
        value: str | None,
        *,
        job: str | None = None,
        node: str | None = None,
        allocation: str | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        return await self._send(wire.Annotate(name, value, job, node, allocation), key)

    async def _send(self, command: wire.Command, key: str | None) -> Receipt:
        await getattr(_Rehearsal(), wire.METHODS[type(command)])(**asdict(command))
        return await self._post(command, key)

    async def _post(self, command: wire.Command, key: str | None) -> Receipt:
        """For a command whose arguments have been checked."""
        body = replace(command, key=check.optional_name(key, "the key"))
        answer = await self._connection.post(f"v1/{wire.METHODS[type(command)]}", body)
        return decode(answer, Receipt)
