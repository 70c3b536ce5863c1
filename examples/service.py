"""A FastAPI service that counts primes in the background, and tells how far each count has got.

    python examples/service.py                    # plays a short story, and exits
    uvicorn examples.service:app --workers 4      # serves, on $ROTA_STORE or primes.db

Its own routes can only ask for primes, so they take no token.
"""

import asyncio
import math
import os

import httpx
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from rota import App, CallError, ConflictError, InvalidInputError, NotFoundError, RotaError, current

STATUSES = {InvalidInputError: 400, NotFoundError: 404, ConflictError: 409, CallError: 422}

work = App(os.environ.get("ROTA_STORE", "primes.db"), grace="5s")
app = FastAPI(lifespan=work.lifespan)


@work.function(process=True, time_limit="1h")
def count_primes(below: int) -> int:
    if below < 0:
        raise ValueError(f"cannot count below {below}")
    found = 0
    for n in range(2, below):
        found += all(n % d for d in range(2, math.isqrt(n) + 1))
        if n % 10_000 == 0:
            current().progress(n / below, f"{found} so far")
    return found


@app.put("/counts/{name}", status_code=202)
async def start(name: str, below: int, urgent: bool = False) -> None:
    await count_primes.options(id=name, priority=90 if urgent else 10).submit(below)


@app.get("/counts/{name}")
async def result(name: str) -> dict[str, int]:
    return {"primes": await work.call(name).result()}


@app.get("/counts/{name}/progress")
async def progress(name: str) -> dict[str, object]:
    call = work.call(name)
    status, told = await call.status(), await call.progress()
    return {"status": status, "done": told and told.fraction, "message": told and told.message}


@app.delete("/counts/{name}", status_code=202)
async def cancel(name: str) -> None:
    await work.call(name).cancel()


@app.exception_handler(RotaError)
async def refuse(_: Request, error: RotaError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, STATUSES.get(type(error), 503))


async def story() -> None:
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service/counts")
    async with work.open(":memory:"), client:
        for name, below in [("small", 1000), ("typo", -5)]:
            await client.put(name, params={"below": below})
            print(f"{name}:", (await client.get(name)).json())

        await client.put("huge", params={"below": 10**12})
        while not (told := (await client.get("huge/progress")).json())["done"]:
            await asyncio.sleep(0.05)
        print("huge is", told["status"])
        await client.delete("huge")
        print("huge is", (await client.get("huge/progress")).json()["status"])


if __name__ == "__main__":
    asyncio.run(story())
