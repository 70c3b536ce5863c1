"""The directory of `raw_exec`.

in-use                               locked while an agent uses the directory
running/RUN/N                        one record for each live task of one run of the agent
allocations/ID-TIME/alloc/           shared by the allocation's tasks
allocations/ID-TIME/NUMBER-TASK/     a task's working directory, with its output
"""

import asyncio
import fcntl
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import timedelta
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import TypeVar

import anyio

from rota.agent import orphans, processes
from rota.agent.drivers import TaskContext
from rota.agent.memory import MemoryWatch
from rota.agent.waiting import cancel
from rota.eventstore.tasks import in_thread, to_the_end
from rota.projections.errors import ConflictError, InvalidInputError

T = TypeVar("T")

_THREADS = 8
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_OURS = re.compile(r"[A-Za-z0-9_-]+-\d{8}T\d{6}\.\d{6}Z")
_LONGEST_NAME = 60
# An allocation's directory is idle for a moment between two of its tasks, so this is the least
# time for which it is kept, too.
_PRUNE_EVERY_SECONDS = 60.0


class Workspace:
    def __init__(self, root: Path, keep_for: timedelta | None) -> None:
        self._root, self._keep_for = Path(os.path.realpath(root)), keep_for
        self._records = self._root / "running" / f"rota-{token_hex(8)}"
        self.memory = MemoryWatch()
        self._numbers = count()
        self._in_use = Counter[Path]()
        self._pruned_at: float | None = None
        self._exits = AsyncExitStack()
        self._threads = anyio.Semaphore(_THREADS)

    async def open(self) -> None:
        """Take the directory, and kill whatever an earlier agent left running in it."""
        try:
            self._lock()
            for records in self._records.parent.glob("rota-*"):
                await in_thread(processes.clear, records)
            self._records.mkdir(parents=True)
            self._start_watchdog()
            self._exits.push_async_callback(cancel, asyncio.create_task(orphans.keep_reaping()))
        except BaseException as error:
            await to_the_end(self.close())
            if isinstance(error, OSError | sqlite3.Error):
                cause = error.strerror if isinstance(error, OSError) else error
                raise InvalidInputError(f"raw_exec cannot use {self._root}: {cause}") from error
            raise

    async def close(self) -> None:
        await self._exits.aclose()

    async def in_thread(self, call: Callable[..., T], *arguments: object) -> T:
        """Only a few at a time, or a thousand tasks that end together would starve the loop."""
        async with self._threads:
            return await in_thread(call, *arguments)

    def new_record(self) -> Path:
        return self._records / str(next(self._numbers))

    @asynccontextmanager
    async def task_directory(self, context: TaskContext) -> AsyncIterator[Path]:
        allocation, names = context.allocation, [task.name for task in context.group.tasks]
        placed = f"{allocation.placed_at:%Y%m%dT%H%M%S.%f}Z"  # another store has the same ids
        parent = self._root / "allocations" / f"{_safe(allocation.id)}-{placed}"
        directory = parent / f"{names.index(context.task.name)}-{_safe(context.task.name)}"
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (parent / "alloc").mkdir(exist_ok=True)
        directory.mkdir(exist_ok=True)
        (directory / "secrets").mkdir(mode=0o700, exist_ok=True)
        (directory / "result.json").unlink(missing_ok=True)
        self._in_use[parent] += 1
        try:
            await self._prune()
            yield directory
        finally:
            self._in_use -= Counter([parent])
            with suppress(OSError):
                os.utime(parent)

    def _lock(self) -> None:
        """SQLite's lock holds within one process too, and unlike `flock` no fork inherits it."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        taken = ConflictError(f"another agent is using {self._root}")
        try:
            with suppress(FileNotFoundError), (self._root / "lock").open() as of_first_release:
                fcntl.flock(of_first_release, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock = sqlite3.connect(self._root / "in-use", timeout=0)
            self._exits.enter_context(closing(lock))
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except BlockingIOError:
            raise taken from None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise taken from None

    def _start_watchdog(self) -> None:
        # It has no name, since closing any other handle to it would drop this process's lock.
        alive = self._exits.enter_context(tempfile.TemporaryFile(dir=self._root))  # noqa: SIM115
        fcntl.lockf(alive, fcntl.LOCK_EX)
        watchdog = subprocess.Popen(
            [sys.executable, "-P", processes.__file__, self._records],
            stdin=alive,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of the signals that end the agent
        )

        async def dismiss() -> None:
            await in_thread(processes.clear, self._records)
            watchdog.kill()
            await in_thread(watchdog.wait)

        self._exits.push_async_callback(dismiss)

    async def _prune(self) -> None:
        now = time.monotonic()
        due = self._pruned_at is None or now - self._pruned_at >= _PRUNE_EVERY_SECONDS
        if self._keep_for is not None and due:
            self._pruned_at = now
            before = time.time() - max(self._keep_for.total_seconds(), _PRUNE_EVERY_SECONDS)
            await in_thread(self._remove_ended, before, set(self._in_use))

    def _remove_ended(self, before: float, in_use: set[Path]) -> None:
        for path in (self._root / "allocations").iterdir():
            with suppress(OSError):
                if (
                    _OURS.fullmatch(path.name)
                    and path not in in_use
                    and path.stat().st_mtime < before
                ):
                    shutil.rmtree(path, ignore_errors=True)


def _safe(name: str) -> str:
    return _UNSAFE.sub("_", name[:_LONGEST_NAME])
