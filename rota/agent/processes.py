"""Finding and ending the processes of tasks.

A pid proves nothing, since it is given out again. A process belongs to a task if it carries the
task's mark in its environment, or if it is in the session of the task's first process, known by pid
and start time, or in the session of one that carries the mark.

Run as a script, this is the watchdog: it waits for its input to close, which happens however the
agent ends, and then kills what is left. It imports nothing of Rota, so that it stays small.
"""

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
_GONE = (psutil.Error, OSError)


def write_record(record: Path, pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        record.write_text(f"{pid} {psutil.Process(pid).create_time()!r}")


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
            if psutil.Process(int(pid)).create_time() == float(started):
                sessions.add(int(pid))
    kill(records, sessions)
    shutil.rmtree(records, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clear(Path(sys.argv[1]))
