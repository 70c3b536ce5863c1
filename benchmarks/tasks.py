"""Small tasks, from submission to result, on Rota and on the task queues that Python users pick.

Each runs 16 at a time in one process, with its store's fsync on. Those that poll do so every 10 ms.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import rota
from benchmarks.instruments import Figures, require

SLOTS = 16
_POLL_SECONDS = 0.01
_WARMING_CALLS = 10
_TASK_CPU = 100
_NODE = rota.Node("n1", cpu=SLOTS * _TASK_CPU, memory_mb=10**6)


class Queue(NamedTuple):
    """`submit` gives what `result` takes."""

    submit: Callable[[int], Awaitable[Any]]
    result: Callable[[Any], Awaitable[int]]


async def square(number: int) -> int:
    return number * number


@asynccontextmanager
async def _engine(store: str) -> AsyncIterator[Queue]:
    async def submit(number: int) -> str | None:
        job = rota.Job.single(f"task-{number}", type="batch", cpu=_TASK_CPU, payload=number)
        return (await engine.submit(job)).job

    async def result(job: str) -> Any:
        return (await engine.wait(job)).result

    async def run(task: rota.TaskContext) -> int:
        return await square(task.payload)

    async with rota.Engine(store) as engine, rota.Agent(engine, _NODE, drivers={"square": run}):
        yield Queue(submit, result)


@asynccontextmanager
async def _function(store: str) -> AsyncIterator[Queue]:
    app = rota.App(store, node=_NODE)
    function = app.function(cpu=_TASK_CPU)(square)
    async with app:
        yield Queue(function.submit, lambda call: call.result())


async def as_one_map(store: str, tasks: int) -> Figures:
    app = rota.App(store, node=_NODE)
    function = app.function(cpu=_TASK_CPU)(square)
    async with app:
        await (await function.map(range(_WARMING_CALLS))).results()
        start = perf_counter()
        results = await (await function.map(range(tasks))).results()
        seconds = perf_counter() - start
    require("the results", results, [number * number for number in range(tasks)])
    return {"per_second": tasks / seconds}


@asynccontextmanager
async def _huey(store: str) -> AsyncIterator[Queue]:
    import huey
    from huey.contrib.asyncio import aget_result

    def plain_square(number: int) -> int:
        return number * number

    tasks = huey.SqliteHuey(filename=store, fsync=True, timeout=60)
    enqueue = tasks.task()(plain_square)
    workers = tasks.create_consumer(
        workers=SLOTS, periodic=False, initial_delay=_POLL_SECONDS, backoff=1
    )
    workers.start()
    try:
        yield Queue(
            lambda number: asyncio.to_thread(enqueue, number),
            lambda pending: aget_result(pending, backoff=1, max_delay=_POLL_SECONDS),
        )
    finally:
        workers.stop(graceful=False)


@asynccontextmanager
async def _dask(_: str) -> AsyncIterator[Queue]:
    import distributed
    from distributed.comm import inproc

    # Left to itself, it finds its address by asking for the route to a public host.
    inproc.global_manager._ip = "127.0.0.1"  # noqa: SLF001
    loopback = "127.0.0.1:0"

    async def submit(number: int) -> Any:
        return client.submit(pow, number, 2)

    async with distributed.Client(
        asynchronous=True,
        processes=False,
        n_workers=1,
        threads_per_worker=SLOTS,
        scheduler_kwargs={"dashboard_address": loopback},
        dashboard_address=None,
        worker_dashboard_address=loopback,
    ) as client:
        yield Queue(submit, lambda future: future)


@asynccontextmanager
async def _dbos(store: str) -> AsyncIterator[Queue]:
    from dbos import DBOS

    url = store if store.startswith("postgresql:") else f"sqlite:///{store}"
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    workflow = DBOS.workflow()(square)
    DBOS.launch()
    try:
        polling = {"polling_interval_sec": _POLL_SECONDS}
        tasks = await DBOS.register_queue_async("tasks", worker_concurrency=SLOTS, **polling)
        yield Queue(
            lambda number: tasks.enqueue_async(workflow, number),
            lambda pending: pending.get_result(**polling),
        )
    finally:
        DBOS.destroy()


@asynccontextmanager
async def _procrastinate(store: str) -> AsyncIterator[Queue]:
    """It stores no result, so that stays in memory until the stored status says `succeeded`."""
    import procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=store))
    squares: dict[int, int] = {}

    async def run(context: Any, number: int) -> None:
        squares[context.job.id] = await square(number)

    async def result(id: int) -> int:
        while (await app.job_manager.get_job_status_async(id)).value != "succeeded":
            await asyncio.sleep(_POLL_SECONDS / 10)
        return squares.pop(id)

    task = app.task(name="square", pass_context=True)(run)
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        running = app.run_worker_async(concurrency=SLOTS, install_signal_handlers=False)
        worker = asyncio.create_task(running)
        try:
            yield Queue(lambda number: task.defer_async(number=number), result)
        finally:
            worker.cancel()
            await asyncio.wait([worker])


@dataclass(frozen=True)
class System:
    """A peer needs its `module`. One that is far behind gets only a `share` of the tasks."""

    open: Callable[[str], AbstractAsyncContextManager[Queue]]
    lacks: str = ""
    stores: tuple[str, ...] = ("SQLite", "PostgreSQL")
    module: str | None = None
    share: float = 1


SYSTEMS = {
    "engine": System(_engine),
    "function": System(_function),
    "huey": System(_huey, "loses a task whose worker dies; keeps no history", ("SQLite",), "huey"),
    "Dask": System(_dask, "keeps nothing on disk", ("SQLite",), "distributed"),
    "DBOS": System(_dbos, "does not place by resources", module="dbos", share=0.25),
    "Procrastinate": System(_procrastinate, "stores no result", ("PostgreSQL",), "procrastinate"),
}


async def one_by_one(store: str, system: str, tasks: int, singles: int) -> Figures:
    """First `singles` that each wait for the last. Then `tasks` at once, each by its own call."""
    logging.disable(logging.WARNING)
    try:
        async with SYSTEMS[system].open(store) as queue:
            waits = []
            for number in range(tasks, tasks + _WARMING_CALLS + singles):
                start = perf_counter()
                require("a result", await queue.result(await queue.submit(number)), number**2)
                waits.append(1000 * (perf_counter() - start))
            start = perf_counter()
            pending = await asyncio.gather(*map(queue.submit, range(tasks)))
            results = [await queue.result(each) for each in pending]
            seconds = perf_counter() - start
    finally:
        logging.disable(logging.NOTSET)
    require("the results", results, [number * number for number in range(tasks)])
    return {"per_second": tasks / seconds, "latency_ms": median(waits[_WARMING_CALLS:])}
