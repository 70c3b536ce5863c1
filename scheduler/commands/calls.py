"""The commands that users call. Each checks its arguments and goes through one door.

Each takes `actor`, which its events record, and `key`. A cancelled call may still commit: repeat
it under the same key to get the first receipt instead of a second effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from rota.projections.errors import InvalidInputError
from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.config import Config
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands import jobs, launches, nodes, platform, reports
from rota.scheduler.rules.limits import MAX_MESSAGE_LENGTH, MAX_PAYLOAD_BYTES, MAX_RESULT_BYTES
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.plain_data import validate_data, validate_text
from rota.scheduler.validation.specs import validate_config, validate_job, validate_node

USER = "user"
_REPORTABLE = (AllocationStatus.RUNNING, AllocationStatus.COMPLETE, AllocationStatus.FAILED)


class Calls(ABC):
    @abstractmethod
    async def _call(
        self, actor: str, key: str | None, command: Callable[..., str | None], *arguments: object
    ) -> Receipt: ...

    # Jobs

    async def submit(
        self, job: Job, *, if_version: int | None = None, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Register a job or a new version of it. The same spec again changes nothing."""
        return await self._call(actor, key, jobs.submit, validate_job(job), _version(if_version))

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
        """Make a new version with another count for one group."""
        target = (_job(job), check.name(group, "the group"), check.whole_number(count, "the count"))
        return await self._call(actor, key, jobs.scale, *target, _version(if_version))

    async def revert(
        self,
        job: str,
        version: int,
        *,
        if_version: int | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Submit an earlier version's spec as a new version."""
        target = (_job(job), check.whole_number(version, "the version"))
        return await self._call(actor, key, jobs.revert, *target, _version(if_version))

    async def stop_job(
        self, job: str, *, if_version: int | None = None, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Stop all of a job. The children of a periodic or parameterized one run on."""
        return await self._call(actor, key, jobs.stop_job, _job(job), _version(if_version))

    async def evaluate(
        self, job: str, *, force_reschedule: bool = False, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Evaluate a job now. Forcing replaces its failures despite their delay and limit."""
        force = check.flag(force_reschedule, "force_reschedule")
        return await self._call(actor, key, jobs.evaluate_job, _job(job), force)

    async def promote(
        self,
        job: str,
        *,
        groups: Sequence[str] | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Promote the canaries of all groups, or of `groups`. They must all be healthy."""
        if isinstance(groups, str):
            raise InvalidInputError("groups must be a list of names, not one name")
        names = None if groups is None else [check.name(each, "a group") for each in groups]
        return await self._call(actor, key, jobs.promote, _job(job), names)

    async def dispatch(
        self,
        job: str,
        *,
        payload: Any = None,
        meta: Mapping[str, str] = EMPTY,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Launch a child of a parameterized job. The receipt names the child."""
        content = validate_data(payload, what="the payload", limit=MAX_PAYLOAD_BYTES)
        if not isinstance(meta, Mapping):
            raise InvalidInputError("meta must be a mapping of text to text")
        validate_data(meta, what="meta", limit=MAX_PAYLOAD_BYTES)
        return await self._call(actor, key, launches.dispatch, _job(job), content, dict(meta))

    # Allocations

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
        """Say that an allocation is `running`, `complete` or `failed`.

        A report on one that has ended is a no-op, and so is a second verdict on its health.
        `message` goes into the log, and `result` into an attachment.
        """
        news = _report(status, healthy, reason, exit_code, message, result)
        return await self._call(actor, key, reports.report, _allocation(allocation), news)

    async def stop_allocation(
        self, allocation: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Stop an allocation and replace it at once, at no cost to its budgets."""
        return await self._call(actor, key, reports.stop_allocation, _allocation(allocation))

    # Nodes

    async def register_node(
        self, node: Node, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Add a node or change it. Either way it is ready."""
        return await self._call(actor, key, nodes.register_node, validate_node(node))

    async def mark_down(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Treat the node as if its heartbeat had lapsed. A heartbeat or registering ends that."""
        return await self._call(actor, key, nodes.mark_down, _node(node))

    async def set_eligible(
        self, node: str, eligible: bool, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """An ineligible node keeps its work and gets no more."""
        wanted = check.flag(eligible, "eligible")
        return await self._call(actor, key, nodes.set_eligible, _node(node), wanted)

    async def drain(
        self,
        node: str,
        *,
        deadline: timedelta | None = timedelta(hours=1),
        ignore_system_jobs: bool = False,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Move the node's work away, and stop what is left at the deadline. None sets none."""
        limit = check.optional_duration(deadline, "the deadline")
        spare = check.flag(ignore_system_jobs, "ignore_system_jobs")
        return await self._call(actor, key, nodes.drain, _node(node), limit, spare)

    async def cancel_drain(
        self, node: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """End a drain that is under way, and make the node eligible again."""
        return await self._call(actor, key, nodes.cancel_drain, _node(node))

    async def remove_node(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Forget the node. What still runs on it is lost, so drain it first."""
        return await self._call(actor, key, nodes.remove_node, _node(node))

    # The platform

    async def configure(
        self, config: Config, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Replace the store's settings."""
        return await self._call(actor, key, platform.configure, validate_config(config))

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
        """Note a value on one job, node or allocation, or with None remove it. No plan reads it."""
        if value is not None:
            value = validate_text(value, what="the value", limit=MAX_MESSAGE_LENGTH)
        subject = (check.optional_name(each, "the subject") for each in (job, node, allocation))
        note = check.name(name, "the annotation's name")
        return await self._call(actor, key, platform.annotate, note, value, *subject)


def _job(value: object) -> str:
    return check.name(value, "the job's id")


def _node(value: object) -> str:
    return check.name(value, "the node's name")


def _allocation(value: object) -> str:
    return check.name(value, "the allocation's id")


def _version(value: object) -> int | None:
    return check.optional_number(value, "if_version")


def _report(
    status: str,
    healthy: bool | None,
    reason: str | None,
    exit_code: int | None,
    message: str,
    result: Any,
) -> reports.Report:
    if status not in _REPORTABLE:
        raise InvalidInputError(f"a node reports {', '.join(_REPORTABLE)}, and not {status!r}")
    content = None
    if result is not None:
        if status == AllocationStatus.RUNNING:
            raise InvalidInputError("only a report of complete or failed can carry a result")
        content = validate_data(result, what="the result", limit=MAX_RESULT_BYTES)
    return reports.Report(
        status=AllocationStatus(status),
        healthy=None if healthy is None else check.flag(healthy, "healthy"),
        reason=check.optional_name(reason, "the reason") or None,
        exit_code=check.optional_number(exit_code, "the exit code"),
        message=validate_text(message, what="the message", limit=MAX_MESSAGE_LENGTH),
        result=content,
    )
