"""The commands as typed methods, for the engine and the client alike.

Each takes `actor`, which its events record, and `key`. A cancelled call may still commit: repeat
it under the same key to get the first receipt instead of a second effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from rota.projections.model.config import Config
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands import jobs as job_commands
from rota.scheduler.commands import (
    launches,
    nodes,
    platform,
    redaction,
    reports,
    retrying,
    settings,
)
from rota.scheduler.commands.command import UserCommand

USER = "user"
COMMANDS = tuple(UserCommand.__subclasses__())  # those of the modules imported above


class Calls(ABC):
    @abstractmethod
    async def _call(self, command: UserCommand, actor: str, key: str | None) -> Receipt:
        """`command` has not been checked yet."""

    # Jobs

    async def submit(
        self,
        job: Job,
        *,
        if_version: int | None = None,
        once: bool = False,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Register a job or a new version of it. The same spec again changes nothing.

        That is, unless a dependency ended the job and has been started anew: then it waits again.
        With `once`, an id that has ever been used changes nothing either, and is a `ConflictError`
        unless it was for the same drivers, counts and carried data.

        A job's type cannot change. A job that was stopped starts again. A new version of a batch
        job runs finished work again, unless the job is still under way and only its limits, retry
        rules, dependencies, times or concurrency change.
        """
        return await self._call(job_commands.Submit(job, if_version, once), actor, key)

    async def submit_all(
        self, jobs: Sequence[Job], *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Submit all in one commit, or none. They may wait for each other, in any order."""
        return await self._call(job_commands.SubmitAll(jobs), actor, key)

    async def retry(
        self, job: str, spec: Job | None = None, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Run again what did not succeed, with fresh budgets, under `spec` if one is given.

        Finished results are kept, and the jobs that its failure ended wait for it again. It works
        on a retired job too. On a service, it starts again what has failed for good.
        """
        return await self._call(retrying.Retry(job, spec), actor, key)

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
        return await self._call(job_commands.Scale(job, group, count, if_version), actor, key)

    async def revert(
        self,
        job: str,
        version: int,
        *,
        if_version: int | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Submit an earlier version's spec as a new version.

        That is one of the last six versions, the last stable one, or one that is still running. For
        an older one, take its spec from `History.state_at`, unseal it and submit it.
        """
        return await self._call(job_commands.Revert(job, version, if_version), actor, key)

    async def stop_job(
        self, job: str, *, if_version: int | None = None, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Stop all of a job. The children of a periodic or parameterized one run on."""
        return await self._call(job_commands.StopJob(job, if_version), actor, key)

    async def evaluate(
        self, job: str, *, force_reschedule: bool = False, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Evaluate a job now. Forcing replaces its failures despite their delay and limit.

        Forcing enters an attempt. It cannot act with `attempts=0`, in a sysbatch job, or on a
        failed deployment's own failures, and raises `ConflictError` if there are no others: use
        `retry` then. A stopped job is not evaluated.
        """
        return await self._call(job_commands.Evaluate(job, force_reschedule), actor, key)

    async def promote(
        self,
        job: str,
        *,
        groups: Sequence[str] | None = None,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Promote the canaries of all groups, or of `groups`. They must all be healthy."""
        return await self._call(job_commands.Promote(job, groups), actor, key)

    async def launch(self, job: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Launch a child of a periodic job now. The receipt names the child."""
        return await self._call(launches.Launch(job), actor, key)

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
        return await self._call(launches.Dispatch(job, payload, meta), actor, key)

    async def redact(self, job: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Erase the attachments of a job and its children for good, on record. Retired ones too.

        That is the `config`, `env`, `payload`, `items`, `setup`, `extras`, results and output of
        every version, and of earlier jobs of this id. Names, `meta`, annotations and messages stay
        in the log. It is one commit, so it holds the loop for a time that grows with the children.

        What runs goes on, but a version that lost content is never placed again:

        - Nothing is replaced, and work that still waits is given up. A running deployment is
          cancelled, and periodic launches are skipped.
        - `scale`, `evaluate`, `dispatch`, and `revert` to such a version, are refused. An automatic
          revert passes over it.
        - Submitting the job again, with its content, ends that. Older versions stay unusable,
          unless their content was the same.
        """
        return await self._call(redaction.Redact(job), actor, key)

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
        errors: Sequence[str] = (),
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Say that an allocation is `running`, `complete` or `failed`.

        A report on one that has ended is a no-op, and so is a second verdict on its health.
        `message` goes into the log, and `result` into an attachment. `errors` names an exception's
        class and then its bases, for retry rules to match.
        """
        news = reports.Report(
            allocation, status, healthy, reason, exit_code, message, result, errors
        )
        return await self._call(news, actor, key)

    async def stop_allocation(
        self, allocation: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Stop an allocation and replace it at once, at no cost to its budgets."""
        return await self._call(reports.StopAllocation(allocation), actor, key)

    # Nodes

    async def register_node(
        self, node: Node, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Add a node or change it. Either way it is ready."""
        return await self._call(nodes.RegisterNode(node), actor, key)

    async def mark_down(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Treat the node as if its heartbeat had lapsed. A heartbeat or registering ends that."""
        return await self._call(nodes.MarkDown(node), actor, key)

    async def set_eligible(
        self, node: str, eligible: bool, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """An ineligible node keeps its work and gets no more."""
        return await self._call(nodes.SetEligible(node, eligible), actor, key)

    async def drain(
        self,
        node: str,
        *,
        deadline: timedelta | None = nodes.DRAIN_DEADLINE,
        ignore_system_jobs: bool = False,
        actor: str = USER,
        key: str | None = None,
    ) -> Receipt:
        """Move the node's work away, and stop what is left at the deadline. None sets none.

        Services move at the pace of their `migrate`, batch work runs until the deadline, and system
        jobs stop last, unless `ignore_system_jobs` is set. The node stays ineligible afterwards.
        """
        return await self._call(nodes.Drain(node, deadline, ignore_system_jobs), actor, key)

    async def cancel_drain(
        self, node: str, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """End a drain that is under way, and make the node eligible again."""
        return await self._call(nodes.CancelDrain(node), actor, key)

    async def remove_node(self, node: str, *, actor: str = USER, key: str | None = None) -> Receipt:
        """Forget the node. What still runs on it is lost, so drain it first."""
        return await self._call(nodes.RemoveNode(node), actor, key)

    # The platform

    async def configure(
        self, config: Config, *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Replace the store's settings."""
        return await self._call(platform.Configure(config), actor, key)

    async def update_config(
        self, changes: Mapping[str, Any], *, actor: str = USER, key: str | None = None
    ) -> Receipt:
        """Change the settings at some dotted paths, such as `queues.ml.weight`, and no others.

        All change in one commit, or none. A missing queue is created, and None for one removes it.
        """
        return await self._call(settings.UpdateConfig(changes), actor, key)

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
        """Note a value on one job, node or allocation, or with None remove it. No plan reads it.

        A subject takes up to 256 names.
        """
        return await self._call(platform.Annotate(name, value, job, node, allocation), actor, key)
