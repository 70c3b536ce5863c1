"""Reaping the orphans that fall to this process when it is pid 1 or a subreaper, on Linux.

Reaping a child that the host started would rob the host of its exit status. Such a child is in this
process's session or leads one of its own, so a child that does neither is an orphan.
"""

import os
import sys
from contextlib import suppress

import anyio
import psutil

from rota.eventstore.tasks import in_thread

_SWEEP_SECONDS = 0.5


async def keep_reaping(*, is_only_parent: bool = False) -> None:
    """With `is_only_parent`, no code but Rota's starts processes here, so all zombies are fair."""
    earlier: set[int] = set()
    while True:
        await anyio.sleep(_SWEEP_SECONDS)
        zombies = await in_thread(_zombies) if _has_zombie() else set()
        for pid in zombies:
            # A task's own process is reaped by its run at once, and so never lasts two sweeps.
            if _is_orphan(pid) or (is_only_parent and pid in earlier):
                reap(pid)
        earlier = zombies


def reap(pid: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def _has_zombie() -> bool:
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False


def _zombies() -> set[int]:
    found = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.status() == psutil.STATUS_ZOMBIE:
                found.add(child.pid)
    return found


def _is_orphan(pid: int) -> bool:
    with suppress(OSError):
        return os.getsid(pid) not in (pid, os.getsid(0))
    return False
