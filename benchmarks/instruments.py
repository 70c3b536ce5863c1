"""What measurements are taken with."""

import asyncio
import inspect
import multiprocessing
import resource
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from math import ceil
from time import perf_counter, thread_time
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Figures = dict[str, Any]

MB = 2**20
_TICK_SECONDS = 0.001


def here(measure: Callable[..., Any], *arguments: object) -> Figures:
    outcome = measure(*arguments)
    figures: Figures = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
    return figures


def in_new_process(measure: Callable[..., Any], *arguments: object) -> Figures:
    """So that no cache, heap or peak of memory is left over from another measurement."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(here, measure, *arguments).result()


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / MB


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[ceil(len(values) * percent / 100) - 1]


def require(what: str, found: object, wanted: object) -> None:
    """A figure counts only if the work was done."""
    if found != wanted:
        raise RuntimeError(f"{what}: expected {wanted}, found {found}")


class Delay(NamedTuple):
    """How late a task woke, and for how long the loop computed while it slept."""

    late_ms: float
    busy_ms: float


@asynccontextmanager
async def watching_the_loop() -> AsyncIterator[list[Delay]]:
    """A host's task that sleeps for a millisecond, again and again."""
    delays: list[Delay] = []
    watching = True

    async def watch() -> None:
        while watching:
            due, start = perf_counter() + _TICK_SECONDS, thread_time()
            await asyncio.sleep(_TICK_SECONDS)
            delays.append(Delay(1000 * (perf_counter() - due), 1000 * (thread_time() - start)))

    task = asyncio.create_task(watch())
    await asyncio.sleep(0)
    try:
        yield delays
    finally:
        watching = False
        await task


async def by_clients(call: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    """Make a call for each item, from 32 clients that each wait for their answer."""
    remaining = iter(items)

    async def client() -> None:
        for item in remaining:
            await call(item)

    await asyncio.gather(*(client() for _ in range(32)))
