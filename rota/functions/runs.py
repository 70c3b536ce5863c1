"""The calls that a worker is running, and which of them wait for others."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import psutil

from rota.agent.drivers import TaskContext
from rota.eventstore.tasks import Signal
from rota.functions import running
from rota.functions.cluster import Cluster
from rota.functions.context import RUNNING
from rota.functions.threads import Threads
from rota.projections.model.reasons import Check

if TYPE_CHECKING:
    from rota.functions.processes import Processes

SUSPICIOUS_SECONDS = 5.0
_MEMORY_STEPS = 16
# How long a manual clock stands still for a thread, and for a process, which has to start first.
_THREAD_SECONDS, _PROCESS_SECONDS = 1.0, 5.0

logger = logging.getLogger("rota.agent")


@dataclass(slots=True)
class _Run:
    task: TaskContext
    awaited_until: float
    awaits: list[str] = field(default_factory=list)
    waits_since: float = 0.0
    is_warned: bool = False


class Runs:
    """`on_change` is called when `spare` may have changed."""

    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self._cluster, self._on_change = cluster, on_change
        self._threads = Threads()
        self._processes: Processes | None = None
        self._runs: dict[str, _Run] = {}
        self._waiting: dict[str, _Run] = {}
        self._changed = Signal()

    async def drive(self, definition: running.Definition, task: TaskContext) -> Any:
        """The driver of one function."""
        RUNNING.set(task)
        patience = _PROCESS_SECONDS if definition.is_process else _THREAD_SECONDS
        is_on_the_loop = definition.is_async and not definition.is_process
        id = task.allocation.id
        self._runs[id] = _Run(task, 0 if is_on_the_loop else time.monotonic() + patience)
        self._note_change()
        try:
            work = (definition.code, definition.signature, given := await running.given_to(task))
            if is_on_the_loop:
                ending = running.run(*work)
            elif definition.is_process:
                ending = await self._pool().run(definition, task, given)
            else:
                task.hold_room(thread := self._threads.start(partial(running.run, *work)))
                ending = await asyncio.shield(thread)
            if inspect.iscoroutine(ending):
                ending = await ending
        finally:
            self._note_change()
            del self._runs[id]
            self._waiting.pop(id, None)
        return running.concluded(task, ending)

    @contextmanager
    def waiting(self, job: str) -> Iterator[None]:
        """Note that the running function, if there is one, waits for the job."""
        id = task.allocation.id if (task := RUNNING.get()) else ""
        if (run := self._runs.get(id)) is None or run.task is not task:
            yield
            return
        run.awaits.append(job)
        run.waits_since, self._waiting[id] = time.monotonic(), run
        self._note_change()
        try:
            yield
        finally:
            run.awaits.remove(job)
            self._note_change()
            if not run.awaits:
                self._waiting.pop(id, None)
                run.awaited_until = run.awaited_until and time.monotonic() + _THREAD_SECONDS

    def spare(self, memory_mb: int) -> tuple[int, int]:
        """The cpu and memory to offer again, so that what the waiting calls wait for can run.

        They use no cpu. They do keep their memory, so that is offered only when all else is stuck,
        and only until the node, which has `memory_mb`, has as much free as the machine really has.
        """
        sizes = [run.task.task for run in self._waiting.values()]
        cpu = sum(each.cpu for each in sizes)
        if not self._is_stuck():
            return cpu, 0
        lacking = max(memory_mb - _free_memory_mb(), 0)
        return cpu, max(sum(each.memory_mb for each in sizes) - lacking, 0)

    async def warn_of_deadlocks(self) -> None:
        """Devices, keys and a queue's limits cannot be offered twice."""
        before = time.monotonic() - SUSPICIOUS_SECONDS
        for run in [e for e in self._waiting.values() if e.waits_since < before]:
            if run.is_warned or not run.awaits:
                continue
            job, run.waits_since = run.awaits[0], time.monotonic()
            if (await self._cluster.summary(job)).get("running", 1):
                continue
            why = await self._cluster.why(job)
            failed = [each.facts.get("check") for each in why.findings]
            if held := _held_by(run.task, failed, is_stuck=self._is_stuck()):
                warning = (
                    f"possible deadlock: {run.task.job.id} holds {held} while it waits for {job}, "
                    f"which does not run. {why.summary}"
                )
                run.task.log(f"[rota: {warning}]")
                logger.warning("%s", warning)
                run.is_warned = True

    async def settle(self) -> bool:
        """Let threads and processes end, unless they take long. Say if there were any."""
        had_any = False
        while ends := [
            run.awaited_until
            for run in self._runs.values()
            if not run.awaits and run.awaited_until > time.monotonic()
        ]:
            had_any = True
            with anyio.move_on_after(min(ends) - time.monotonic()):
                await self._changed.wait()
        return had_any

    async def close(self) -> None:
        self._threads.close()
        if self._processes is not None:
            await self._processes.close()

    def _is_stuck(self) -> bool:
        return 0 < len(self._waiting) == len(self._runs)

    def _pool(self) -> "Processes":
        from rota.functions.processes import Processes  # this imports POSIX modules

        self._processes = self._processes or Processes(self._cluster)
        return self._processes

    def _note_change(self) -> None:
        self._changed.notify()
        if self._waiting:
            self._on_change()


def _held_by(task: TaskContext, failed: Sequence[object], *, is_stuck: bool) -> str:
    """What it has that the job it waits for may need. `failed` has the checks that this fails."""
    if key := task.job.concurrency:
        return f"the concurrency key {key.key!r}"
    if task.devices:
        return "devices"
    if Check.QUEUE_LIMIT in failed:
        return "room in its queue"
    return "memory" if is_stuck and Check.MEMORY in failed else ""


def _free_memory_mb() -> int:
    """In coarse steps, since each change registers the node again."""
    memory = psutil.virtual_memory()
    return (memory.available - memory.available % (memory.total // _MEMORY_STEPS)) // 2**20
