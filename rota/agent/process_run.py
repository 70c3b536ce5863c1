"""One task's process, from its start until nothing of it is left."""

import asyncio
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rota.agent import processes
from rota.agent.drivers import TaskError
from rota.eventstore.tasks import to_the_end

_POLL_SECONDS = 0.05
_SHORT_SECONDS = 2.0  # too short for pids to be given out again


class ProcessRun:
    """The first cancellation sends `stop_signal`, and waits. The next one kills."""

    def __init__(self, record: Path, directory: Path, stop_signal: signal.Signals) -> None:
        self._record, self._directory, self._stop_signal = record, directory, stop_signal
        self._began, self._pids_before = time.monotonic(), frozenset(psutil.pids())
        self._sessions: set[int] = set()
        self._process: asyncio.subprocess.Process | None = None

    async def run(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> int:
        """Its exit status, which is negative if a signal ended it."""
        try:
            await to_the_end(self._start(command, env, cwd))
            return await self._exit_status()
        except asyncio.CancelledError:
            await self._ask_to_stop()
            raise
        finally:
            await to_the_end(self._kill())

    @property
    def _older(self) -> frozenset[int]:
        """Pids that cannot be the task's. Skipping them keeps short tasks cheap."""
        return self._pids_before if time.monotonic() - self._began < _SHORT_SECONDS else frozenset()

    async def _start(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        with (
            (self._directory / "stdout.log").open("ab") as stdout,
            (self._directory / "stderr.log").open("ab") as stderr,
        ):
            try:
                self._process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=cwd,
                    env={**env, processes.MARK: str(self._record)},
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                # The message goes into the log for good, so only the file names the command.
                stderr.write(f"rota: {error}\n".encode(errors="backslashreplace"))
                cause = error.strerror if isinstance(error, OSError) else "it holds invalid text"
                raise TaskError(f"its command could not be started: {cause}") from None
        self._sessions.add(self._process.pid)
        processes.write_record(self._record, self._process.pid)

    async def _exit_status(self) -> int:
        return await self._process.wait() if self._process else 0

    async def _ask_to_stop(self) -> None:
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, self._stop_signal)
            await self._process.wait()
            # A wrapper may die at once, while its children are still putting things in order.
            while await asyncio.to_thread(self._group_lives, self._process.pid):
                await asyncio.sleep(_POLL_SECONDS)

    def _group_lives(self, group: int) -> bool:
        for process in processes.find(self._record, self._sessions, self._older):
            with suppress(ProcessLookupError):
                if os.getpgid(process.pid) == group:
                    return True
        return False

    async def _kill(self) -> None:
        if self._process is not None:
            older = self._older - {self._process.pid}
            await asyncio.to_thread(processes.kill, self._record, self._sessions, older)
            await self._process.wait()
        self._record.unlink(missing_ok=True)
