"""Small tools for the agent's waits."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any

import anyio

from rota.eventstore.tasks import Signal
from rota.scheduler.clock import Clock, SystemClock

_ORIGIN = datetime(2000, 1, 1, tzinfo=UTC)


class _SteadyClock(SystemClock):
    """Its times mean nothing, but their differences do. On Linux it counts a suspension too."""

    def now(self) -> datetime:
        boot_time = getattr(time, "CLOCK_BOOTTIME", None)
        seconds = time.monotonic() if boot_time is None else time.clock_gettime(boot_time)
        return _ORIGIN + timedelta(seconds=seconds)


def steady(clock: Clock) -> Clock:
    """The clock to time a duration by. One that sleeps in real time may be set meanwhile."""
    return _SteadyClock() if type(clock).sleep_until is SystemClock.sleep_until else clock


async def nap(clock: Clock, duration: timedelta) -> None:
    """Wait on the clock, but no longer than that in real time: it may stand still or jump back."""
    with anyio.move_on_after(duration.total_seconds()):
        await clock.sleep_until(clock.now() + duration)


async def until(condition: Callable[[], object], changed: Signal) -> None:
    while not condition():
        await changed.wait()


async def first_of(*waits: Coroutine[Any, Any, object]) -> None:
    """Return when one of them does, or raise what it raises. The others are cancelled."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    """End the tasks. If one had failed, raise its error."""
    with anyio.CancelScope(shield=True):
        # Again and again, since a cancellation can be absorbed by a timeout that fires with it.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)
    for error in [task.exception() for task in tasks if not task.cancelled()]:
        if error is not None:
            raise error
