"""Finding and ending the processes of tasks.

A pid proves nothing, since it is given out again. A process belongs to a task if it carries the
task's mark in its environment, or if it is in the session of the task's first process, known by pid
and start time, or in the session of one that carries the mark.

Run as a script, this is the watchdog. Its input is a file that the agent has locked, so it gets the
lock however the agent ends, and then kills what is left. A pipe would not do, since the host's
forks would keep it open. It imports nothing of Rota, so that it stays small.
"""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "ROTA_RAW_EXEC"  # its value is the path of the task's record
_KILL_SECONDS = 5.0
_START_FIELD = 19  # of those after the command's name
_GONE = (psutil.Error, OSError)


def write_record(record: Path, pid: int) -> None:
    with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        record.write_text(f"{pid} {_start_of(pid)}")


def _start_of(pid: int) -> str:
    """On Linux, psutil's start time moves when the clock is set. Ticks since the boot do not."""
    if sys.platform != "linux":
        return repr(psutil.Process(pid).create_time())
    ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[_START_FIELD]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}:{int(ticks)}"


def find(mark: Path, sessions: set[int], older: Collection[int] = ()) -> list[psutil.Process]:
    """The live processes with a mark at or below `mark`, or in `sessions`, which grows by theirs.

    The pids in `older` were in use before the task began, and are not looked at.
    """
    seen = []
    for pid in psutil.pids():
        with suppress(*_GONE):
            if pid not in older and (session := os.getsid(pid)) != os.getsid(0):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    seen.append((session, process))
                    if Path(process.environ().get(MARK, "")).is_relative_to(mark):
                        sessions.add(session)
    return [process for session, process in seen if session in sessions]


def kill(mark: Path, sessions: set[int], older: Collection[int] = ()) -> None:
    """Go on until none is left, since they may be forking."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (found := find(mark, sessions, older)) and time.monotonic() < deadline:
        for process in found:
            with suppress(*_GONE):
                process.kill()
        time.sleep(0.005)


def clear(records: Path) -> None:
    """Kill all that was started under this directory of records, and remove it."""
    if not records.exists():
        return
    sessions = set()
    for record in records.glob("*"):
        with suppress(*_GONE, ValueError):  # a crash may have left it half written
            pid, started = record.read_text().split()
            of_first_release = repr(psutil.Process(int(pid)).create_time())
            if started in (_start_of(int(pid)), of_first_release):
                sessions.add(int(pid))
    kill(records, sessions)
    shutil.rmtree(records, ignore_errors=True)


if __name__ == "__main__":
    fcntl.lockf(sys.stdin, fcntl.LOCK_EX)
    clear(Path(sys.argv[1]))
