"""A FastAPI service that counts primes in the background, on an engine and two agents.

    python examples/service.py                    # plays a short story, and exits
    uvicorn examples.service:app --workers 4      # serves, on $ROTA_STORE or primes.db

Its own routes can only ask for primes, so they take no token.
"""

import asyncio
import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from rota import (
    Config,
    Engine,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    Preemption,
    Reschedule,
    RotaError,
)
from rota.agent import Agent, TaskContext

SLICE = 500


async def count_primes(task: TaskContext) -> int:
    """The driver. It awaits between slices, which frees the loop and lets a stop reach it."""
    limit, found = task.payload["below"], 0
    if limit < 0:
        raise ValueError(f"cannot count below {limit}")
    for start in range(2, limit, SLICE):
        numbers = range(start, min(start + SLICE, limit))
        found += sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)
        await asyncio.sleep(0.01)
    return found


def create_app(store: str) -> FastAPI:
    engine = Engine(store, config=Config(preemption=Preemption(batch=True)))

    def agent(name: str) -> Agent:
        # Each worker process has agents of its own, so their nodes need names of their own.
        node = Node(f"{name}-{os.getpid()}", cpu=1000, memory_mb=1024)
        return Agent(engine, node, drivers={"primes": count_primes})

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with engine:
            async with agent("left") as left, agent("right") as right:
                yield
            for each in (left, right):  # these names will not be used again
                await engine.remove_node(each.node.name)

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(RotaError)
    async def refuse(_: Request, error: RotaError) -> JSONResponse:
        status = {InvalidInputError: 400, NotFoundError: 404}.get(type(error), 503)
        return JSONResponse({"detail": str(error)}, status)

    @app.put("/counts/{name}", status_code=202)
    async def start(name: str, below: int, urgent: bool = False) -> None:
        job = Job.single(
            name,
            type="batch",
            driver="primes",
            cpu=1000,
            priority=90 if urgent else 10,
            payload={"below": below},
            reschedule=Reschedule(attempts=0),
        )
        await engine.submit(job, actor="web")

    @app.get("/counts/{name}")
    async def result(name: str) -> dict[str, Any]:
        outcome = await engine.wait(name)
        return {"status": outcome.status, "primes": outcome.result, "error": outcome.message}

    @app.get("/counts/{name}/runs")
    async def runs(name: str) -> list[str]:
        state = await engine.refresh()
        return [each.reason or each.status for each in state.allocations(state.job(name).id)]

    @app.delete("/counts/{name}", status_code=202)
    async def stop(name: str) -> None:
        await engine.stop_job(name, actor="web")

    return app


app = create_app(os.environ.get("ROTA_STORE", "primes.db"))


async def story() -> None:
    app = create_app(":memory:")
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")

    async def runs_once_both_run() -> list[list[str]]:
        while True:
            runs = [(await client.get(f"/counts/{name}/runs")).json() for name in ("big", "huge")]
            if all(each[-1:] == ["running"] for each in runs):
                return sorted(runs)
            await asyncio.sleep(0.01)

    async with app.router.lifespan_context(app), client:
        await client.put("/counts/typo?below=-5")
        print("typo:", (await client.get("/counts/typo")).json())

        await client.put(f"/counts/big?below={10**9}")
        await client.put(f"/counts/huge?below={10**12}")
        print("both nodes are busy:", await runs_once_both_run())

        await client.put("/counts/rush?below=1000&urgent=true")
        print("rush:", (await client.get("/counts/rush")).json())
        print("one made room, and runs again:", await runs_once_both_run())


if __name__ == "__main__":
    asyncio.run(story())
