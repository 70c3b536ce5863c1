"""The tasks of one allocation, run in the order of their lifecycles.

Prestart tasks and sidecars start first. Once the prestart tasks have succeeded, the main tasks
start, and then the poststart ones. When those have ended, or any task fails, or a stop is asked
for, the rest are stopped, with sidecars last. Poststop tasks run after that, however it went.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from anyio.lowlevel import checkpoint

from rota.agent.drivers import CausedError, Driver, TaskContext, driver_for
from rota.agent.task_run import TaskRun
from rota.agent.waiting import first_of, nap, steady, until
from rota.eventstore.tasks import Signal, to_the_end
from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import parse_duration
from rota.projections.model.jobs import Group, Lifecycle, Task, runs_to_completion


@dataclass(frozen=True, slots=True)
class Ending:
    """`interrupted` means that a stop came before the work had succeeded or failed."""

    interrupted: bool
    error: CausedError | None
    result: Any


class GroupRun:
    """`context` serves for every task. Making one raises `TaskError` if a driver is missing."""

    def __init__(self, context: TaskContext, drivers: Mapping[str, Driver]) -> None:
        self.changed = Signal()
        self.latest = context.group  # an update in place may change how its tasks are stopped
        self.relapsed = Signal()  # a task failed a check
        self._context, self._tasks = context, context.group.tasks
        self._drivers = {task.name: driver_for(task, drivers) for task in self._tasks}
        self._runs: list[TaskRun] = []
        self._passing: dict[str, bool] = {}
        self._error: CausedError | None = None
        self._all_started = self._stop_asked = self._hurried = self._undelayed = False

    def is_up(self, *, checked: bool) -> bool:
        """Whether all has started and none of it is ending. `checked` asks the main tasks too."""
        mains = (task.name for task in self._tasks if task.lifecycle is Lifecycle.MAIN)
        passing = not checked or (
            all(map(self._passing.get, mains)) and all(self._passing.values())
        )
        return self._all_started and passing and not self._is_over()

    def stop(self, *, hurry: bool = False, delay: bool = True) -> None:
        """In a hurry, sidecars do not wait for the others to end, and no `shutdown_delay` holds."""
        self._stop_asked, self._hurried = True, self._hurried or hurry
        self._undelayed = self._undelayed or hurry or not delay
        self.changed.notify()

    async def run(self) -> Ending:
        try:
            finished = await self._work()
            interrupted = not finished and self._error is None
            self._all_started = False
            if not finished:
                await self._delay(self.latest, self._runs)
            if not all(run.has_ended for run in self._runs):
                if not self._hurried:
                    await self._stop(run for run in self._runs if not _is_sidecar(run.context.task))
                await self._stop(self._runs)
            if poststop := self._start(Lifecycle.POSTSTOP):
                await asyncio.gather(*map(self._see_out, poststop))
        except asyncio.CancelledError:  # as a rule, the host is cancelling all tasks
            stops = (run.stop(unless_cancelled=True) for run in self._runs)
            await to_the_end(asyncio.gather(*stops))
            raise
        self._note_endings()
        return Ending(interrupted, self._error, self._result())

    async def _work(self) -> bool:
        """Whether it ran to its end."""
        self._start(Lifecycle.SIDECAR)
        prestart = self._start(Lifecycle.PRESTART)
        if self._runs:
            await checkpoint()  # each stage runs up to its first wait before the next begins
            await self._wait(lambda: all(run.has_ended for run in prestart))
        if self._is_over():
            return False
        started = self._start(Lifecycle.MAIN)
        if len(self._runs) < len(self._tasks):
            await checkpoint()
            started += self._start(Lifecycle.POSTSTART)
        self._all_started = True
        self.changed.notify()
        work = [run for run in started if not _is_sidecar(run.context.task)]
        leaders = [run for run in work if run.context.task.extras.get("leader")]

        def finished() -> bool:
            return all(run.has_ended for run in leaders or work)

        await self._wait(finished)
        self._note_endings()
        return finished()

    async def _stop(self, runs: Iterable[TaskRun]) -> None:
        latest = {task.name: task for task in self.latest.tasks}

        async def stop(run: TaskRun) -> None:
            task = latest.get(run.context.task.name, run.context.task)
            await self._delay(task, [run])
            await run.stop(timeout=task.kill_timeout)

        await asyncio.gather(*(stop(run) for run in runs if not run.has_ended))

    async def _delay(self, owner: Group | Task, runs: Sequence[TaskRun]) -> None:
        """Leave the tasks alone for a job file's `shutdown_delay`, to finish their requests."""

        def is_needless() -> bool:
            return self._undelayed or all(run.has_ended for run in runs)

        if (delay := _shutdown_delay(owner)) and not is_needless():
            timer = steady(self._context.clock)
            await first_of(nap(timer, delay), until(is_needless, self.changed))

    async def _see_out(self, poststop: TaskRun) -> None:
        """After a stop, others may be waiting for the room, so it has only its `kill_timeout`."""
        await until(lambda: poststop.has_ended or self._stop_asked, self.changed)
        if not poststop.has_ended:
            await first_of(
                poststop.ended(),
                nap(steady(self._context.clock), poststop.context.task.kill_timeout),
            )
            await poststop.stop()

    async def _wait(self, condition: Callable[[], bool]) -> None:
        await until(lambda: self._is_over() or condition(), self.changed)

    def _is_over(self) -> bool:
        self._note_endings()
        return self._stop_asked or self._error is not None

    def _start(self, stage: Lifecycle) -> list[TaskRun]:
        started = []
        for task in self._tasks:
            if task.lifecycle is stage:
                context = replace(self._context, task=task, _on_health=partial(self._check, task))
                started.append(TaskRun(self._drivers[task.name], context, self._on_end))
        self._runs += started
        return started

    def _check(self, task: Task, passes: bool) -> None:
        self._passing[task.name] = passes
        if not passes:
            self.relapsed.notify()
        self.changed.notify()

    def _on_end(self) -> None:
        self._note_endings()
        self.changed.notify()

    def _note_endings(self) -> None:
        """The first failure is the allocation's."""
        for run in self._runs:
            if self._error is None and run.has_ended and (error := self._failure_of(run)):
                name = f"task {run.context.task.name!r}: " if len(self._tasks) > 1 else ""
                self._error = error.worded(f"{name}{error}")

    def _failure_of(self, run: TaskRun) -> CausedError | None:
        task, job = run.context.task, self._context.job
        must_last = task.lifecycle is Lifecycle.MAIN or _is_sidecar(task)
        if run.error is None and must_last and not (run.was_stopped or runs_to_completion(job)):
            return CausedError(f"it ended by itself, but a {job.type} job must keep running")
        return run.error

    def _result(self) -> Any:
        """That of the one main task. Of several, those that gave one, by name."""
        mains = [run for run in self._runs if run.context.task.lifecycle is Lifecycle.MAIN]
        if len(mains) == 1:
            return mains[0].result
        return {
            run.context.task.name: run.result for run in mains if run.result is not None
        } or None


def _is_sidecar(task: Task) -> bool:
    after_start = task.lifecycle is Lifecycle.POSTSTART and bool(task.extras.get("sidecar"))
    return task.lifecycle is Lifecycle.SIDECAR or after_start


def _shutdown_delay(owner: Group | Task) -> timedelta | None:
    with suppress(InvalidInputError):  # extras are free data, and may mean something else
        return parse_duration(str(owner.extras.get("shutdown_delay", "0")))
    return None
