"""Servers and agents as real processes on loopback. The failover benchmark uses them too."""

import asyncio
import os
import secrets
import signal
import sqlite3
import sys
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import httpx

from rota.client import Client

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 90


async def eventually(probe, every=0.05):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            found = probe()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(every)


class Server:
    def __init__(self, process, url, client):
        self.process, self.url, self.client = process, url, client


class Cluster(AsyncExitStack):
    """Every process that it starts is killed when it is left."""

    def __init__(self, store, directory):
        super().__init__()
        self.store, self.directory = str(store), directory
        self.token = secrets.token_hex(16)
        self._http = httpx.AsyncClient(trust_env=False, timeout=PATIENCE_SECONDS)
        self.push_async_callback(self._http.aclose)

    async def python(self, *arguments, env=(), **options):
        with (self.directory / "stderr").open("a") as stderr:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *map(str, arguments),
                **{"stdout": asyncio.subprocess.PIPE, "stderr": stderr} | options,
                cwd=ROOT,
                env=os.environ
                | {"ROTA_TOKEN": self.token, "OPENBLAS_NUM_THREADS": "1"}
                | dict(env),
                start_new_session=True,
            )
        self.push_async_callback(_kill, process)
        return process

    async def server(self):
        process, line = await self._rota("serve", self.store, "--port", 0)
        url = line.split()[-1]
        client = await self.enter_async_context(Client(url, token=self.token))
        return Server(process, url, client)

    async def agent(self, name, servers, *options):
        urls = [server.url for server in servers]
        directory = self.directory / name
        process, _ = await self._rota(
            "agent", *urls, "--name", name, "--raw-exec", directory, *options
        )
        return process

    async def leads(self, server):
        return (await self._http.get(f"{server.url}/health")).json().get("leader")

    async def leader_first(self, servers):
        async def ordered():
            leaders = [server for server in servers if await self.leads(server)]
            return len(leaders) == 1 and sorted(servers, key=lambda each: each not in leaders)

        return await eventually(ordered)

    async def freeze(self, server):
        """Stop the process at a moment when it does not hold SQLite's write lock.

        One that is frozen with the lock blocks every writer, which is a stated limit and has a
        test of its own. Returns how many tries met that limit.
        """
        for tries in range(100):
            server.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(0.02)  # for its threads to stop, too
            if self.store.startswith("postgres") or await asyncio.to_thread(self._is_writable):
                return tries
            server.process.send_signal(signal.SIGCONT)
            await asyncio.sleep(0.05)
        raise AssertionError("the server always holds the write lock")

    def complaints(self):
        return (self.directory / "stderr").read_text()

    def _is_writable(self):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self.store, 1)) as db:
            db.execute("BEGIN IMMEDIATE")
            return True
        return False

    async def _rota(self, *arguments):
        """The command's process, and the first line that it prints."""
        process = await self.python("-m", "rota", *arguments)
        async with asyncio.timeout(PATIENCE_SECONDS):
            line = await process.stdout.readline()
        assert line, self.complaints()
        return process, line.decode()


async def _kill(process):
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.communicate()
