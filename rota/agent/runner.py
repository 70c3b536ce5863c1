"""One allocation on its node, from claiming its start to reporting its end."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import anyio
import msgspec

from rota.agent.contact import Contact
from rota.agent.drivers import CausedError, Driver, Leash, TaskContext, TaskError
from rota.agent.group_run import Ending, GroupRun
from rota.agent.health import health_policy, judge
from rota.agent.jobs import Jobs
from rota.agent.link import Link, takes_errors
from rota.agent.output import SENDERS, Outbox
from rota.agent.waiting import cancel, first_of, steady, until
from rota.eventstore import ArchivedError, RotaError
from rota.eventstore.tasks import Signal
from rota.projections.errors import ConflictError, InvalidInputError
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.durations import kept
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Job, has_items, runs_to_completion
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Reason
from rota.scheduler.clock import Clock
from rota.scheduler.queries.node_work import NodeWork
from rota.scheduler.rules.limits import MAX_RESULT_BYTES
from rota.scheduler.user_code import describe_error, only_exceptions
from rota.scheduler.validation.plain_data import validate_data

OWNER = "rota/agent"  # the node's annotation that names the agent in charge of it

logger = logging.getLogger("rota.agent")


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """What the runners of one agent share. `id` tells this agent from others under the name."""

    id: str
    node: Node
    drivers: Mapping[str, Driver]
    contact: Contact
    jobs: Jobs
    clock: Clock
    senders: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(SENDERS))
    deadlines_moved: Signal = field(default_factory=Signal)

    @property
    def timer(self) -> Clock:
        return steady(self.clock)

    def is_in_charge(self, work: NodeWork) -> bool:
        return work.node.annotations.get(OWNER) == self.id


class Runner:
    """Only the agent whose report moves an allocation from pending to running may start it."""

    def __init__(self, site: Site, allocation: Allocation, on_change: Signal) -> None:
        self.allocation = allocation
        self.is_disowned = False  # the cluster has given it up, or has another agent for it
        self.has_tasks = False
        self._site, self._ask = site, site.contact.ask
        self._on_change, self._changed = on_change, Signal()
        self._job: Job | None = None
        self._tasks: GroupRun | None = None
        self._version = allocation.version  # that of `_job`
        self._informing: asyncio.Task[None] | None = None
        self._may_inform = True
        self._shutdown: str | None = None
        self._stop_asked = False
        self._overdue_since: datetime | None = None
        self._began_at: datetime | None = None
        self._leash, self._lets_go = Leash(), False
        self.outbox = Outbox(allocation.id, site.contact, site.senders)
        self.task = asyncio.create_task(self._run(), name=f"rota-agent:{allocation.id}")
        self.task.add_done_callback(self._on_done)

    @property
    def stop_on_client_after(self) -> timedelta | None:
        group = self._job.group(self.allocation.group) if self._job else None
        if group is None or group.disconnect is None or self._stop_asked or not self.has_tasks:
            return None
        return group.disconnect.stop_on_client_after or None

    @property
    def time_is_up_at(self) -> datetime | None:
        """By the agent's timer, which starts just after the cluster's, and goes on without it."""
        if self._tasks is None or self._began_at is None or self._stop_asked or not self.has_tasks:
            return None
        limit = kept(self._tasks.latest.time_limit)
        return None if limit is None else self._began_at + limit

    @property
    def will_end(self) -> bool:
        """Whether it is under way, and is no service."""
        return not self.task.done() and (self._job is None or runs_to_completion(self._job))

    def call_time(self) -> None:
        self._overdue_since = self.time_is_up_at
        self._stop()

    def update(self, allocation: Allocation) -> None:
        if allocation != self.allocation:
            self.allocation = allocation
            self._changed.notify()
            self._inform_if_asked()
        if not allocation.is_active:
            self._stop()

    def shut_down(self, why: str, *, hurry: bool = False) -> None:
        """Stop it for a cause that lies with the node."""
        if not self._stop_asked:
            self._shutdown = why
        self._lets_go = True
        self._stop(hurry=hurry, delay=False)

    def disown(self) -> None:
        """Stop it and report nothing."""
        self.is_disowned = self._lets_go = True
        self._stop(hurry=True)

    def _stop(self, *, hurry: bool = False, delay: bool = True) -> None:
        self._stop_asked = self._leash.is_pulled = True
        self._changed.notify()
        if self._tasks is not None:
            self._tasks.stop(hurry=hurry, delay=delay)

    def _on_done(self, task: "asyncio.Task[None]") -> None:
        self.has_tasks = False
        self._on_change.notify()
        if not task.cancelled() and (error := task.exception()):
            trace = None if isinstance(error, RotaError) else error
            logger.warning("allocation %s: %s", self.allocation.id, error, exc_info=trace)

    async def _run(self) -> None:
        try:
            news = await self._outcome()
            self.has_tasks = False
            self._on_change.notify()
            await self._report_end(news)
        finally:
            await self.outbox.close()

    async def _outcome(self) -> dict[str, Any]:
        """The arguments of its last report."""
        if not self.allocation.is_active:
            return self._stopped()
        if self.allocation.status is not AllocationStatus.PENDING:
            return _shutdown("the agent that was running it is gone")
        try:
            tasks = await self._prepare()
        except (TaskError, ConflictError, InvalidInputError, ArchivedError) as error:
            return _failed(CausedError(str(error)))
        if self._shutdown is not None:
            self.disown()  # never begun, so it is lost with the node at no cost to its budgets
        if not self._stop_asked and not await self._claim():
            return _shutdown("another agent started it, and is gone")
        if self._stop_asked:
            return self._stopped()
        self._tasks, self.has_tasks, self._began_at = tasks, True, self._site.timer.now()
        self._on_change.notify()
        if self.stop_on_client_after or self.time_is_up_at:
            self._site.deadlines_moved.notify()
        self._inform_if_asked()
        try:
            ending = await tasks.run()
            # A driver that holds the loop can end late, before the alarm or just as it rings.
            limit = self._overdue_since or self.time_is_up_at
            is_late = limit is not None and limit < self._site.timer.now()
            if holds := [each for each in self._leash.holds if not each.done()]:
                await first_of(asyncio.wait(holds), until(lambda: self._lets_go, self._changed))
        finally:
            self._may_inform = False
            if self._informing is not None:
                await cancel(self._informing)
        if is_late or (self._overdue_since and ending.interrupted):
            return {"status": AllocationStatus.FAILED, "reason": Reason.TIME_LIMIT}
        return self._stopped(ending) if ending.interrupted else _finished(ending)

    async def _prepare(self) -> GroupRun:
        site, allocation = self._site, self.allocation
        self._version = allocation.version
        self._job = job = await site.jobs.fetch(allocation)
        if (group := job.group(allocation.group)) is None:
            raise TaskError(f"its job has no group {allocation.group!r}")
        context = TaskContext(
            job=job,
            group=group,
            task=group.tasks[0],
            allocation=allocation,
            node=site.node,
            clock=site.clock,
            inputs=await site.jobs.inputs(allocation) if job.after else EMPTY,
            _item=await site.jobs.item(allocation) if has_items(group) else None,
            _outbox=self.outbox,
            _leash=self._leash,
        )
        return GroupRun(context, site.drivers)

    async def _claim(self) -> bool:
        tries = 0

        async def say_running(link: Link) -> bool:
            nonlocal tries
            tries += 1
            id, node = self.allocation.id, self._site.node.name
            return (await link.report(id, AllocationStatus.RUNNING, actor=node)).changed

        won = await self._ask(say_running)
        if won and tries == 1:
            return True
        work = await self._ask(lambda link: link.node_work(self._site.node.name))
        live = [each for each in work.allocations if each.id == self.allocation.id]
        if not live or not self._site.is_in_charge(work):
            self.disown()
            return False
        self.update(live[0])
        return tries > 1  # a try whose answer was lost may be the one that won

    def _inform_if_asked(self) -> None:
        """Most runs end before the cluster wants to hear anything, and need no task for that."""
        tasks, job, allocation = self._tasks, self._job, self.allocation
        if tasks is None or job is None or not self._may_inform:
            return
        is_updated = allocation.version != self._version
        if (
            is_updated
            or allocation.status is AllocationStatus.UNKNOWN
            or health_policy(job, allocation)
        ):
            self._may_inform = False
            self._informing = asyncio.create_task(self._keep_informed(tasks))

    async def _keep_informed(self, tasks: GroupRun) -> None:
        try:
            await first_of(self._answer_doubts(), self._watch_health(tasks))
        except RotaError as error:  # the tasks can go on without
            logger.warning("allocation %s: %s", self.allocation.id, error)

    async def _answer_doubts(self) -> None:
        """After a silence, the cluster waits to hear that the allocation still runs."""
        while True:
            await until(lambda: self.allocation.status is AllocationStatus.UNKNOWN, self._changed)
            doubted = self.allocation
            await self._report(AllocationStatus.RUNNING)
            while self.allocation is doubted:
                await self._changed.wait()

    async def _watch_health(self, tasks: GroupRun) -> None:
        """An update in place asks for a new verdict, by the new version's rules."""
        while True:
            judged = self.allocation
            if judged.version != self._version:
                self._version = judged.version
                await self._reload_job(tasks)
            await first_of(self._give_verdict(tasks, judged), self._updated(since=judged))

    async def _reload_job(self, tasks: GroupRun) -> None:
        try:
            self._job = await self._site.jobs.fetch(self.allocation)
        except ConflictError:  # redacted, so the old version's rules must do
            return
        tasks.latest = self._job.group(self.allocation.group) or tasks.latest
        self._site.deadlines_moved.notify()

    async def _give_verdict(self, tasks: GroupRun, judged: Allocation) -> None:
        policy = health_policy(self._job, judged) if self._job else None
        if policy is not None and judged.healthy is None:
            healthy = await judge(tasks, policy, self._site.timer)
            if not self._stop_asked:
                await self._report(AllocationStatus.RUNNING, healthy=healthy)
        await self._updated(since=judged)

    async def _updated(self, *, since: Allocation) -> None:
        rollout = (since.version, since.deployment)
        while (self.allocation.version, self.allocation.deployment) == rollout:
            await self._changed.wait()

    async def _report_end(self, news: dict[str, Any]) -> None:
        try:
            await self._report(**news)
        except InvalidInputError as error:  # such as a result that a server finds too large
            await self._report(**_failed(CausedError(f"its outcome was refused: {error}")))

    async def _report(self, status: str, errors: Sequence[str] = (), **news: Any) -> None:
        async def unless_disowned(link: Link) -> None:
            is_last = status != AllocationStatus.RUNNING
            if is_last:  # so that whoever sees the end finds all the output
                await self.outbox.flush(link)
            if not self.is_disowned:
                said = {**news, "errors": errors} if errors and takes_errors(link) else news
                await link.report(self.allocation.id, status, **said, actor=self._site.node.name)
            if is_last:  # in case the cluster came back between the two
                await self.outbox.flush(link)

        await self._ask(unless_disowned)

    def _stopped(self, ending: Ending | None = None) -> dict[str, Any]:
        if self._shutdown is not None:
            return _shutdown(self._shutdown)
        reason = self.allocation.reason or Reason.REQUESTED
        if ending is not None and ending.error is not None:
            return _failed(ending.error) | {"reason": reason}
        return {"status": AllocationStatus.COMPLETE, "reason": reason}


def _finished(ending: Ending) -> dict[str, Any]:
    if ending.error is not None:
        return _failed(ending.error)
    try:
        with only_exceptions():  # it may be of the driver's own classes
            encoded = validate_data(ending.result, what="its result", limit=MAX_RESULT_BYTES)
    except InvalidInputError as error:
        return _failed(CausedError(str(error)))
    except Exception as error:
        return _failed(CausedError(f"its result cannot be read: {describe_error(error)}"))
    return {
        "status": AllocationStatus.COMPLETE,
        "reason": Reason.COMPLETED,
        "result": msgspec.json.decode(encoded),
    }


def _failed(error: CausedError) -> dict[str, Any]:
    return {
        "status": AllocationStatus.FAILED,
        "reason": error.reason,
        "message": str(error),
        "exit_code": error.exit_code,
        "errors": error.errors,
    }


def _shutdown(why: str) -> dict[str, Any]:
    return {"status": AllocationStatus.FAILED, "reason": Reason.NODE_SHUTDOWN, "message": why}
