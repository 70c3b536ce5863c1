import asyncio
from datetime import timedelta

import pytest

from rota import CallError


async def advance(app, seconds=0):
    await app.engine.clock.advance(timedelta(seconds=seconds))


async def result(submitting):
    async with asyncio.timeout(60):
        return await (await submitting).result()


async def failure(call):
    with pytest.raises(CallError) as caught:
        async with asyncio.timeout(60):
            await call.result()
    return caught.value
