"""Noticing that a task's processes use more memory than they may."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio
import psutil

from rota.agent.drivers import CausedError
from rota.agent.processes import MARK
from rota.eventstore.tasks import in_thread
from rota.projections.model.jobs import Task
from rota.projections.model.reasons import Reason

LOOK_SECONDS = 0.1
_MEGABYTE = 2**20
_GONE = (psutil.Error, OSError)


@dataclass(frozen=True, eq=False)
class _Watched:
    leader: int
    mark: str
    limit: int


class MemoryWatch:
    """One look at the machine's processes serves all tasks. It runs only while any is watched."""

    def __init__(self) -> None:
        self._watched: dict[_Watched, asyncio.Future[int]] = {}
        self._marks: dict[int, str] = {}  # by session, so that each environment is read once
        self._looker = anyio.Lock()

    async def enforce(self, task: Task, leader: int, mark: str) -> None:
        """Raise once the session of `leader`, with those that carry `mark`, is over the limit."""
        limit = task.memory_max_mb or task.memory_mb
        watched = _Watched(leader, mark, limit * _MEGABYTE)
        excess = self._watched[watched] = asyncio.get_running_loop().create_future()
        looking = asyncio.create_task(self._take_turn())
        try:
            used = await excess
        finally:
            del self._watched[watched]
            looking.cancel()
        message = f"it used {-(-used // _MEGABYTE):,} MB of memory, and its limit is {limit:,} MB"
        raise CausedError(message, reason=Reason.OUT_OF_MEMORY)

    async def _take_turn(self) -> None:
        """Whoever has the turn looks for all. The pace holds however often the turn passes on."""
        async with self._looker:
            while True:
                await anyio.sleep(-anyio.current_time() % LOOK_SECONDS)
                for watched, used in (await in_thread(self._excesses, list(self._watched))).items():
                    if (excess := self._watched.get(watched)) and not excess.done():
                        excess.set_result(used)

    def _excesses(self, all_watched: Sequence[_Watched]) -> dict[_Watched, int]:
        sessions = _sessions()
        self._marks = marks = {
            session: self._marks[session] if session in self._marks else _mark_of(pids[0])
            for session, pids in sessions.items()
        }
        by_mark = defaultdict[str, set[int]](set)
        for session, mark in marks.items():
            by_mark[mark].add(session)
        found = {}
        for each in all_watched:
            pids = [p for s in {each.leader, *by_mark[each.mark]} for p in sessions.get(s, ())]
            # The resident size is cheap, but counts a page that forks share once for each of them.
            if (
                sum(map(_resident, pids)) > each.limit
                and (used := sum(map(_proportional, pids))) > each.limit
            ):
                found[each] = used
        return found


def _sessions() -> Mapping[int, list[int]]:
    found = defaultdict[int, list[int]](list)
    for pid in psutil.pids():
        with suppress(OSError):
            found[os.getsid(pid)].append(pid)
    found.pop(os.getsid(0), None)
    return found


def _mark_of(pid: int) -> str:
    with suppress(*_GONE):
        return psutil.Process(pid).environ().get(MARK, "")
    return ""


def _resident(pid: int) -> int:
    with suppress(*_GONE):
        return psutil.Process(pid).memory_info().rss
    return 0


def _proportional(pid: int) -> int:
    with suppress(*_GONE, AttributeError):  # only Linux has it
        return psutil.Process(pid).memory_full_info().pss
    return _resident(pid)
