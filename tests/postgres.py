"""A PostgreSQL server for tests.

Import the fixtures that a test module or its conftest.py needs:

    from tests.postgres import own_postgres, postgres_url  # noqa: F401

`postgres_url` is an empty database on the server that ROTA_TEST_POSTGRES names, or else on a
throw-away one. `own_postgres` is always a throw-away server, which a test may stop and restart.
Where there is no server to be had the test is skipped, or fails if ROTA_REQUIRE_POSTGRES=1.
"""

import asyncio
import atexit
import functools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest


async def query(url, statement, *values):
    """The rows of one statement, on a connection of its own."""
    import asyncpg

    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(statement, *values)]
    finally:
        await connection.close()


class Server:
    def __init__(self, url):
        self.url = url

    def execute(self, statement):
        # On a thread, so that it can be called with or without a running event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: asyncio.run(query(self.url, statement))).result()

    @contextmanager
    def database(self, options=""):
        """The URL of a new, empty database, which is dropped afterwards."""
        name = f"rota_test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        parts = urlsplit(self.url)
        try:
            yield f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".rstrip("?")
        finally:
            self.drop(name)

    def drop(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


class ThrowawayServer(Server):
    """A server on a free loopback port, with its own directory and password.

    Its methods block; from a coroutine, call them through `asyncio.to_thread`.
    """

    def __init__(self, binaries, *, fsync=False):
        self.password = secrets.token_hex(12)
        self.port = _free_port()
        super().__init__(f"postgresql://rota:{self.password}@127.0.0.1:{self.port}/postgres")
        self._binaries = binaries
        self._fsync = fsync
        self._process = None
        self._directory = Path(tempfile.mkdtemp(prefix="rota-postgres-"))
        self._options = {"cwd": self._directory, "stderr": subprocess.STDOUT}
        (self._directory / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._run_as("nobody")

    def _run_as(self, name):
        import pwd

        user = pwd.getpwnam(name)
        for path in (self._directory, self._directory / "password"):
            os.chown(path, user.pw_uid, user.pw_gid)
        self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def create(self):
        options = "-D data -U rota --pwfile password -A password -E UTF8 --no-locale --no-sync"
        command = [self._binaries / "initdb", *options.split()]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stdout}")

    def start(self):
        """Start the server, unless it is running, and wait until it takes connections."""
        if self._process is not None:
            return
        command = [
            self._binaries / "postgres",
            *("-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
            *("-c", f"fsync={self._fsync}", "-c", "shared_buffers=32MB"),
        ]
        log, status = self._directory / "log", self._directory / "data" / "postmaster.pid"
        with log.open("a") as output:
            self._process = subprocess.Popen(command, stdout=output, **self._options)
        deadline = time.monotonic() + 60
        while not (status.exists() and "\nready" in status.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
            time.sleep(0.01)

    def stop(self, *, crash=False):
        """Cut off every client. After `crash`, the next start has to recover from the WAL."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def drop(self, name):
        """Nothing: the databases go with the server, and dropping one forces a checkpoint."""

    def destroy(self):
        self.stop(crash=True)
        shutil.rmtree(self._directory, ignore_errors=True)


def find_binaries():
    """The directory that holds initdb and postgres, or None."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


def shared_server():
    _need_driver()
    url = os.environ.get("ROTA_TEST_POSTGRES")
    return Server(url) if url else throwaway_server()


def throwaway_server():
    """This process's own server, running. Tests in one process run one at a time, so share it."""
    _need_driver()
    if (binaries := find_binaries()) is None:
        _unavailable("PostgreSQL's initdb is not installed, so no throw-away server can start")
    server = _created_server(binaries)
    server.start()
    return server


@functools.cache
def _created_server(binaries):
    server = ThrowawayServer(binaries)
    atexit.register(server.destroy)
    server.create()
    return server


def _need_driver():
    if find_spec("asyncpg") is None:
        _unavailable('asyncpg is not installed: pip install ".[postgres]"')


def _unavailable(reason):
    if os.environ.get("ROTA_REQUIRE_POSTGRES") == "1":
        pytest.fail(f"ROTA_REQUIRE_POSTGRES=1, but {reason}", pytrace=False)
    pytest.skip(reason)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def postgres():
    return shared_server()


@pytest.fixture
def postgres_url():
    with shared_server().database() as url:
        yield url


@pytest.fixture
def own_postgres():
    return throwaway_server()
