"""A PostgreSQL server for tests.

Import the fixtures that a test module or its conftest.py needs:

    from tests.postgres import own_postgres, postgres_url  # noqa: F401

`postgres_url` is an empty database on the server that ROTA_TEST_POSTGRES names, or else on a
throw-away one. `own_postgres` is always a throw-away server, which a test may stop and restart.
`replicated` is a throw-away primary with a synchronous standby.
Where there is no server to be had the test is skipped, or fails if ROTA_REQUIRE_POSTGRES=1.
"""

import asyncio
import atexit
import functools
import os
import re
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
    """The rows of one statement, on a connection of its own, by another driver than Rota's."""
    import asyncpg

    connection = await asyncpg.connect(url, statement_cache_size=0)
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

    def __init__(self, binaries, *, fsync=False, password=None):
        self.password = password or secrets.token_hex(12)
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
        self._run("initdb", *options.split())

    def follow(self, primary):
        """Become a standby of `primary`, with none of its own earlier data."""
        self.stop(crash=True)
        shutil.rmtree(self._directory / "data", ignore_errors=True)
        self._run("pg_basebackup", "-d", primary.url, "-Ddata", "-RN", "-cfast")
        self.start()

    def promote(self):
        self.execute("SELECT pg_promote()")

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}")

    @contextmanager
    def pooler(self, *settings):
        """The port of a PgBouncer in front of the server."""
        if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
            _unavailable("pgbouncer is not installed")
        port = _free_port()
        (self._directory / "users").write_text(f'"rota" "{self.password}"\n')
        (self._directory / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\n" + "".join(f"{each}\n" for each in settings)
        )
        with subprocess.Popen([program, "-q", "pooler.ini"], **self._options) as process:
            try:
                while not _accepts(port):
                    assert process.poll() is None, "pgbouncer did not start"
                    time.sleep(0.01)
                yield port
            finally:
                process.kill()

    def start(self):
        """Start the server, unless it is running, and wait until it takes connections."""
        if self._process is not None:
            return
        command = [
            self._binaries / "postgres",
            *("-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
            *("-c", f"fsync={self._fsync}", "-c", "shared_buffers=32MB"),
            *("-c", "wal_retrieve_retry_interval=50ms", "-c", "wal_keep_size=128MB"),
        ]
        log, status = self._directory / "log", self._directory / "data" / "postmaster.pid"
        status.unlink(missing_ok=True)
        with log.open("a") as output:
            self._process = subprocess.Popen(command, stdout=output, **self._options)
        deadline = time.monotonic() + 60
        while not (status.exists() and re.search("\n(ready|standby)", status.read_text())):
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


class Pair:
    """A primary that waits for its standby at each commit. Its methods block."""

    def __init__(self, binaries):
        self.primary = ThrowawayServer(binaries)
        self.standby = ThrowawayServer(binaries, password=self.primary.password)
        atexit.register(self.primary.destroy)
        atexit.register(self.standby.destroy)
        self.primary.create()
        self.primary.start()
        self.primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.restart()
        self.standby.follow(self.primary)

    def with_both(self, url):
        """The URL with both hosts, the standby first."""
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in (self.standby, self.primary))
        return re.sub("@[^/]*", f"@{hosts}", url)

    def fail_over(self):
        """The primary is lost with all that the standby has not got. Its place is taken anew."""
        self.primary.stop(crash=True)
        self.standby.start()
        self.standby.promote()
        self.primary, self.standby = self.standby, self.primary
        self.standby.follow(self.primary)

    async def end_waits(self, how="terminate"):
        """End the commits' waits for the standby, or `cancel` them. Says whether there were any."""
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        return bool(await query(self.primary.url, f"SELECT pg_{how}_backend(pid) {waiting}"))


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
    server = _created_server(_binaries())
    server.start()
    return server


def _binaries():
    _need_driver()
    if (binaries := find_binaries()) is None:
        _unavailable("PostgreSQL's initdb is not installed, so no throw-away server can start")
    return binaries


_created_pair = functools.cache(Pair)


@functools.cache
def _created_server(binaries):
    server = ThrowawayServer(binaries)
    atexit.register(server.destroy)
    server.create()
    return server


def _need_driver():
    if not (find_spec("psycopg") and find_spec("asyncpg")):
        _unavailable('the drivers are not installed: pip install ".[dev]"')


def _unavailable(reason):
    if os.environ.get("ROTA_REQUIRE_POSTGRES") == "1":
        pytest.fail(f"ROTA_REQUIRE_POSTGRES=1, but {reason}", pytrace=False)
    pytest.skip(reason)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def replicated():
    pair = _created_pair(_binaries())
    pair.primary.start()
    pair.standby.start()
    return pair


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
