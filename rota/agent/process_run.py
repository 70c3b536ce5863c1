"""One task's process, from its start until nothing of it is left.

It does not use asyncio's subprocesses: one whose start is cancelled along with all other tasks,
as at the end of `asyncio.run`, is waited for without end.
"""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from rota.agent import orphans, processes
from rota.agent.capture import Capture
from rota.agent.drivers import TaskError
from rota.agent.waiting import first_of
from rota.agent.workspace import Workspace
from rota.eventstore.tasks import to_the_end
from rota.projections.model.jobs import Task

_POLL_SECONDS = 0.05
_SHORT_SECONDS = 2.0  # too short for pids to be given out again


class ProcessRun:
    """The first cancellation sends `stop_signal`, and waits. The next one kills.

    It is held to the memory limit of `limited`, if that is given.
    """

    def __init__(
        self,
        workspace: Workspace,
        capture: Callable[[str], Capture],
        stop_signal: signal.Signals,
        limited: Task | None,
    ) -> None:
        self._record, self._in_thread = workspace.new_record(), workspace.in_thread
        self._capture, self._stop_signal = capture, stop_signal
        self._began, self._pids_before = time.monotonic(), frozenset(psutil.pids())
        self._memory, self._limited = workspace.memory, limited
        self._sessions: set[int] = set()
        self._is_status_lost = False

    async def run(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> int:
        """Its exit status, which is negative if a signal ended it."""
        with ExitStack() as captures:
            return await self._see_through(self._start(command, env, cwd, captures))

    async def _see_through(self, process: subprocess.Popen[bytes]) -> int:
        self._sessions.add(process.pid)
        try:
            processes.write_record(self._record, process.pid)
            if self._limited is None:
                await self._wait(process)
            else:
                limit = self._memory.enforce(self._limited, process.pid, str(self._record))
                await first_of(self._wait(process), limit)
        except asyncio.CancelledError:
            await self._ask_to_stop(process)
            raise
        finally:
            await to_the_end(self._kill(process))
        if self._is_status_lost:
            raise TaskError("its exit status is not known, since the host reaps all its children")
        return process.returncode

    @property
    def _older(self) -> frozenset[int]:
        """Pids that cannot be the task's. Skipping them keeps short tasks cheap."""
        return self._pids_before if time.monotonic() - self._began < _SHORT_SECONDS else frozenset()

    def _start(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, captures: ExitStack
    ) -> subprocess.Popen[bytes]:
        with ExitStack() as inlets:

            def inlet(name: str) -> BinaryIO:
                capture = captures.enter_context(closing(self._capture(name)))
                return inlets.enter_context(open(capture.inlet, "wb"))

            stdout, stderr = inlet("stdout.log"), inlet("stderr.log")
            try:
                return subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=cwd,
                    env={**env, processes.MARK: str(self._record)},
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                # The message goes into the log for good, so only the output names the command.
                stderr.write(f"rota: {str(error)[:1000]}\n".encode(errors="backslashreplace"))
                cause = error.strerror if isinstance(error, OSError) else "it holds invalid text"
                raise TaskError(f"its command could not be started: {cause}") from None

    async def _wait(self, process: subprocess.Popen[bytes]) -> None:
        """`Popen.poll` would take a status that somebody else has reaped for a success."""
        while process.returncode is None:
            try:
                ended, status = os.waitpid(process.pid, os.WNOHANG)
            except ChildProcessError:
                ended, status, self._is_status_lost = process.pid, 0, True
            if ended:
                process.returncode = os.waitstatus_to_exitcode(status)
            else:
                await may_have_ended(process.pid)

    async def _ask_to_stop(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, self._stop_signal)
        await self._wait(process)
        # A wrapper may die at once, while its children are still putting things in order.
        while await self._in_thread(self._group_lives, process.pid):
            await asyncio.sleep(_POLL_SECONDS)

    def _group_lives(self, group: int) -> bool:
        for process in processes.find(self._record, self._sessions, self._older):
            with suppress(ProcessLookupError):
                if os.getpgid(process.pid) == group:
                    return True
        return False

    async def _kill(self, process: subprocess.Popen[bytes]) -> None:
        older = self._older - {process.pid}
        await self._in_thread(processes.kill, self._record, self._sessions, older)
        await self._wait(process)
        for leader in self._sessions - {process.pid}:  # a sweep could not tell them for orphans
            orphans.reap(leader)
        self._record.unlink(missing_ok=True)


async def may_have_ended(pid: int) -> None:
    """Linux says when a process ends. Elsewhere, and on old kernels, it takes polling."""
    handle = None
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # some builds of Python lack the call
            handle = os.pidfd_open(pid)
    if handle is None:
        await asyncio.sleep(_POLL_SECONDS)
        return
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(handle, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(handle)
        os.close(handle)
