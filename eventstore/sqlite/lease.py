"""The lease of a SQLite store: a row that expires, and a locked file that shows who is alive.

Each holder locks an empty file of its own, named by the token in the row. The system drops the
lock when the process dies. SQLite does the locking: it is portable, it works between two
connections of one process, and a forked child does not inherit the lock.

The row's `holder` is the name and then a deadline by the monotonic clock, which all processes of a
machine share and nobody sets. `expires` is by the wall clock, for the first release.
"""

import glob
import secrets
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from rota.eventstore.checks import SEPARATOR
from rota.eventstore.sqlite.file import connect, error_code
from rota.eventstore.sqlite.schema import transaction

_TOKEN_BYTES = 8
_APART = SEPARATOR.decode()  # no stored name holds it
_IS_HOLDER = "instr(holder, ?) = 1"


class Lease:
    """Methods that write run on the writer's thread, and `close` after it has ended."""

    def __init__(self, store: Path) -> None:
        self._prefix = f"{store}-lease-"
        self._token = secrets.token_hex(_TOKEN_BYTES)
        self._lock: sqlite3.Connection | None = None

    def is_refused(self, db: sqlite3.Connection, holder: str) -> bool:
        """Whether somebody else has the lease and is alive. This only reads."""
        rows = db.execute("SELECT holder, token, expires FROM lease").fetchall()
        if not rows:
            return False
        [(stored, token, expires)] = rows
        name, _, deadline = stored.partition(_APART)
        left = float(deadline) - time.monotonic() if deadline else expires - time.time()
        return name != holder and left > 0 and _is_locked(Path(f"{self._prefix}{token}"))

    def names(self, db: sqlite3.Connection, holder: str) -> bool:
        query = f"SELECT 1 FROM lease WHERE {_IS_HOLDER}"
        return bool(db.execute(query, [holder + _APART]).fetchall())

    def release(self, db: sqlite3.Connection, holder: str) -> None:
        db.execute(f"DELETE FROM lease WHERE {_IS_HOLDER}", [holder + _APART])

    def hold(self, db: sqlite3.Connection, holder: str, seconds: float) -> bool:
        def row() -> tuple[str, float, str]:
            stored = f"{holder}{_APART}{time.monotonic() + seconds}"
            return stored, time.time() + seconds, self._token

        renewal = db.execute(
            f"UPDATE lease SET holder = ?, expires = ? WHERE token = ? AND {_IS_HOLDER}",
            (*row(), holder + _APART),
        )
        if renewal.rowcount:
            return True
        with transaction(db):
            if self.is_refused(db, holder):
                return False
            # Under the write lock, nobody is between making such a file and locking it.
            self._remove_files_of_the_dead()
            self._lock = self._lock or _lock(Path(self._prefix + self._token))
            db.execute("REPLACE INTO lease (id, holder, expires, token) VALUES (1, ?, ?, ?)", row())
        return True

    def unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            lock.close()

    def close(self) -> None:
        if self._lock is not None:
            self.unlock()
            _remove(Path(self._prefix + self._token))

    def _remove_files_of_the_dead(self) -> None:
        for name in glob.glob(glob.escape(self._prefix) + "[0-9a-f]" * 2 * _TOKEN_BYTES):
            if not _is_locked(Path(name)):
                _remove(Path(name))


def _lock(path: Path) -> sqlite3.Connection:
    db = connect(path, "mode=rwc", timeout=1)
    db.execute("PRAGMA journal_mode = OFF").fetchall()
    db.execute("BEGIN EXCLUSIVE")
    return db


def _is_locked(path: Path) -> bool:
    try:
        with closing(connect(path, "mode=ro")) as db:
            db.execute("PRAGMA schema_version").fetchall()
    except sqlite3.OperationalError as error:
        # A file that this user may not open proves no death, so the lease must run out.
        return error_code(error) == sqlite3.SQLITE_BUSY or path.exists()
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):  # an empty file left behind does no harm
        path.unlink()
