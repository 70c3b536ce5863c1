"""Made-up logs, and other processes, for the store tests."""

import asyncio
import sqlite3
import sys
import textwrap
from contextlib import asynccontextmanager, closing
from pathlib import Path

from rota.eventstore import Tip, chain
from tests.postgres import query

EMPTY = Tip()


def commit(after=EMPTY, count=1, **fields):
    """One commit of `count` entries."""
    entries = []
    for left in reversed(range(count)):
        number = after.position + 1
        usual = {"time_us": number * 10, "type": "Noted", "payload": b'{"n":%d}' % number}
        entries.append(chain(after, ends_commit=not left, **usual | fields))
        after = entries[-1].tip
    return entries


async def add(store, count=1, *, attachments=(), erase=(), **fields):
    after = await store.tip()
    entries = commit(after, count, **fields)
    await store.append(entries, after=after, attachments=attachments, erase=erase)
    return entries


async def everything(store, **filters):
    return [entry async for page in store.scan(**filters) for entry in page]


async def stream(*items):
    for item in items:
        if isinstance(item, Exception):
            raise item
        yield item


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.005)


async def sql(target, statement):
    """Go behind the store's back. `{}` stands for the schema of a table."""
    if str(target).startswith("postgres"):
        return await query(target, statement.replace("{}", "rota."))
    with closing(sqlite3.connect(target)) as db, db:
        return db.execute(statement.replace("{}", "")).fetchall()


_PRELUDE = """
import asyncio, os, sys
from rota.eventstore import *
target = sys.argv[1]
async def add(store, count=1, payload=b"{}"):
    while True:
        entries, after = [], await store.tip()
        for left in reversed(range(count)):
            previous = entries[-1].tip if entries else after
            entries.append(chain(previous, time_us=0, type="Noted", subjects=("all",),
                                 actor=str(os.getpid()), ends_commit=not left, payload=payload))
        try:
            await store.append(entries, after=after)
            return entries[-1].position
        except AppendConflictError:
            pass
async def main():
"""


@asynccontextmanager
async def process(target, body, seconds=60):
    """Run `body` as a coroutine in another process, which is killed at the end of the block."""
    script = f"{_PRELUDE}{textwrap.indent(textwrap.dedent(body), '    ')}\nasyncio.run(main())"
    pipe = asyncio.subprocess.PIPE
    on_purpose = "-Wignore:This process:DeprecationWarning"  # 3.12 warns of a fork with threads
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-u", on_purpose, "-c", script, str(target)),
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.STDOUT,
        cwd=Path(__file__).parents[2],
    )
    try:
        async with asyncio.timeout(seconds):
            yield child
    finally:
        if child.returncode is None:
            child.kill()
        await child.communicate()


async def line(child):
    return (await child.stdout.readline()).decode().strip()


async def output(target, body):
    async with process(target, body) as child:
        printed, _ = await child.communicate()
    return printed.decode().splitlines()
