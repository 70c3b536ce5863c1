"""Which of a machine's processes work for one store, so that they do not each offer all of it.

A seat's number names its node. A process takes the lowest that is free, so one that starts again
gets its old node back, and the work that was interrupted there runs again at once. The seats are in
a small database in the temporary folder, and one is free as soon as its process is gone.
"""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from secrets import token_hex
from tempfile import gettempdir
from typing import NamedTuple

import psutil

_SCHEMA = "CREATE TABLE IF NOT EXISTS seats (holder PRIMARY KEY, place, number, team, pid, started)"

logger = logging.getLogger("rota.agent")


class Seat(NamedTuple):
    """`sharers` counts the seats of its team, which are the processes with the same code."""

    number: int
    sharers: int


class Seats:
    """`place` stands for the store and the machine. With None, no other process can be there.

    Its methods block.
    """

    def __init__(self, place: str | None) -> None:
        self._place, self._holder = place, token_hex(8)
        self._shunned: set[int] = set()
        self._seat: Seat | None = Seat(1, 1)  # the last answer stands while none can be had
        self._has_complained = False

    def claim(self, team: str, most: int) -> Seat | None:
        """Keep or take a seat. There is none while `most` others of the team have one."""
        try:
            with closing(self._connect()) as db, db:
                self._seat = self._claim(db, team, most)
        except (OSError, sqlite3.Error) as error:
            if not self._has_complained:
                logger.warning("the worker cannot see the others on its machine: %s", error)
            self._has_complained = True
        return self._seat

    def shun(self, number: int) -> None:
        """A process that this one cannot see has the seat, such as another user's."""
        self._shunned.add(number)
        self._seat = Seat(max(self._shunned) + 1, 1)
        self.release()

    def release(self) -> None:
        with suppress(OSError, sqlite3.Error), closing(self._connect()) as db, db:
            db.execute("DELETE FROM seats WHERE holder = ?", [self._holder])

    def _claim(self, db: sqlite3.Connection, team: str, most: int) -> Seat | None:
        others, own = dict[int, str](), None
        for holder, place, number, its_team, *process in db.execute(
            "SELECT * FROM seats"
        ).fetchall():
            if holder == self._holder:
                own = number, its_team
            elif _start_of(process[0]) != process[1]:
                db.execute("DELETE FROM seats WHERE holder = ?", [holder])
            elif place == self._place:
                others[number] = its_team
        mates = list(others.values()).count(team)
        if own is None and mates >= most:
            return None
        free = (each for each in count(1) if each not in others and each not in self._shunned)
        number = next(free) if own is None else own[0]
        if own != (number, team):
            row = (self._holder, self._place, number, team, os.getpid(), _start_of(os.getpid()))
            db.execute("REPLACE INTO seats VALUES (?, ?, ?, ?, ?, ?)", row)
        return Seat(number, mates + 1)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(":memory:" if self._place is None else _file(), isolation_level=None)
        try:
            db.execute("BEGIN IMMEDIATE")
            db.execute(_SCHEMA)
        except sqlite3.Error:
            db.close()
            raise
        return db


def _file() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(gettempdir(), f"rota-workers-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != user:
        raise PermissionError(f"{folder} belongs to another user")
    return folder / "seats.db"


def _start_of(pid: int) -> float | None:
    """None if it is gone. It counts from the boot, so setting the clock changes nothing."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time(), 1)
    return None
