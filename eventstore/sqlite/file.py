"""Recognising a store's file, connecting to it, and explaining what went wrong with it.

Only SQLite may open the file. If Python opened and closed it, POSIX would drop the locks of
every connection in this process.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rota.eventstore.checks import check_format
from rota.eventstore.errors import StoreError, StoreFormatError
from rota.eventstore.sqlite.schema import APPLICATION_ID, create_tables, is_blank, migrate

CALL = "CALL ?"

_WRITER_SETTINGS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;  -- on macOS, a plain fsync stops at the drive's cache
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;  -- no attachment may reach a temporary file
    PRAGMA cache_size = -16000;
    PRAGMA wal_autocheckpoint = 4000;  -- index pages are rewritten often; copy them seldom
    PRAGMA journal_size_limit = 32000000;
"""

_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened",
    sqlite3.SQLITE_IOERR: "could not be read or written; the disk may be full or failing",
}
_FORMAT_CAUSES = {
    sqlite3.SQLITE_NOTADB: "is not a Rota store",
    sqlite3.SQLITE_CORRUPT: "is damaged or truncated",
    sqlite3.SQLITE_ERROR: "does not have the tables of a Rota store",
}


def error_code(error: sqlite3.Error) -> int:
    """SQLite's primary result code, or 0 if the error is Python's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Connection(sqlite3.Connection):
    """Knows one more statement, `CALL`, whose parameter is a function of the connection."""

    busy: AbstractContextManager[object] = nullcontext()  # held during a call, and while closing

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if sql != CALL:
            return super().execute(sql, parameters)
        with self.busy:
            parameters[0](self)
        return self.cursor()

    def close(self) -> None:
        with self.busy:
            super().close()


def connect(path: Path, options: str, timeout: float = 0) -> Connection:
    uri = f"{path.as_uri()}?{options}"
    return Connection(uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into a store's."""
    try:
        yield
    except sqlite3.Error as error:
        code = error_code(error)
        if code in _FORMAT_CAUSES:
            raise StoreFormatError(f"{name} {_FORMAT_CAUSES[code]} ({error})") from error
        raise StoreError(f"{name} {_CAUSES.get(code, 'failed')} ({error})") from error
    except OSError as error:
        raise StoreError(f"{name} cannot be used: {error.strerror}") from error


@dataclass(frozen=True)
class StoreFile:
    name: str  # as the user gave it, for messages
    path: Path  # with links resolved, so that every process finds the same side files
    timeout: float

    def connect_writer(self, *, create: bool) -> Connection:
        self._recognise(create=create)
        if not self._is_writable():
            raise StoreError(f"{self.name} or its directory is read-only")
        with ExitStack() as on_error:
            db = connect(self.path, "mode=rwc" if create else "mode=rw", self.timeout)
            on_error.callback(db.close)
            db.executescript(_WRITER_SETTINGS)
            # Tables come before WAL mode, so that the main file has the mark `_recognise` needs.
            if create and is_blank(db):
                create_tables(db)
            self._check_format(db)
            self._enter_wal_mode(db)
            migrate(db)
            on_error.pop_all()
        return db

    def connect_reader(self) -> Connection:
        self._recognise(create=False)
        with ExitStack() as on_error:
            db = connect(self.path, self._reader_options(), self.timeout)
            on_error.callback(db.close)
            if self._has_lone_wal():  # its index then lives in memory
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("PRAGMA query_only = ON")
            self._check_format(db)
            on_error.pop_all()
        return db

    def is_sealed(self) -> bool:
        """Whether the file is at rest, and this process may not make side files for it."""
        return self._has_lone_wal() or not (self._wal.exists() or self._is_writable())

    def stamp(self) -> list[tuple[int, int]]:
        """It changes when a writer comes to a sealed file."""
        stamps = []
        for path in (self.path, self._wal, self._shm):
            with suppress(FileNotFoundError):
                stamps.append(((found := path.stat()).st_size, found.st_mtime_ns))
        return stamps

    def _has_lone_wal(self) -> bool:
        """As in a copy of a crashed store on a read-only disk, where no `-shm` can be made."""
        lacks_index = self._wal.exists() and not self._shm.exists()
        return lacks_index and not os.access(self.path.parent, os.W_OK)

    def _reader_options(self) -> str:
        if self._has_lone_wal():
            return "mode=ro&vfs=unix-none"  # `immutable` would ignore the WAL
        if self.is_sealed():
            return "mode=ro&immutable=1"
        # SQLite makes side files even to read, and with mode=ro it would leave them behind.
        return "mode=ro" if self._wal.exists() else "mode=rw"

    @property
    def _wal(self) -> Path:
        return self.path.with_name(f"{self.path.name}-wal")

    @property
    def _shm(self) -> Path:
        return self.path.with_name(f"{self.path.name}-shm")

    def _is_writable(self) -> bool:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            return False
        return self._wal.exists() or os.access(self.path.parent, os.W_OK)

    def _recognise(self, *, create: bool) -> None:
        """Refuse what is not a store, without locking, recovering or creating anything."""
        if not self.path.parent.is_dir():
            raise StoreError(f"{self.name}: the directory {self.path.parent} does not exist")
        if not self.path.exists():
            if not create:
                raise StoreError(f"{self.name} does not exist")
            return
        if not self.path.is_file():
            raise StoreFormatError(f"{self.name} is not a Rota store: it is not a regular file")
        has_wal = _size(self._wal) > 0
        if size := _size(self.path):
            page_size = self._check_header()
            if size % page_size and not has_wal:
                raise StoreFormatError(f"{self.name} is damaged or truncated: it ends in mid-page")
        elif has_wal:
            raise StoreFormatError(f"{self.name} is damaged or truncated: only its WAL is left")
        elif not create:
            raise StoreFormatError(f"{self.name} is not a Rota store: it is empty")

    def _check_header(self) -> int:
        """Look for Rota's mark, and return the page size."""
        with closing(connect(self.path, "mode=ro&immutable=1")) as db:
            # This lets SQLite read the header of a file that a checkpoint is still extending.
            db.execute("PRAGMA writable_schema = ON")
            if _pragma(db, "application_id") != APPLICATION_ID:
                raise StoreFormatError(f"{self.name} is not a Rota store")
            check_format(self.name, _pragma(db, "user_version"))
            return _pragma(db, "page_size")

    def _check_format(self, db: sqlite3.Connection) -> None:
        if _pragma(db, "application_id") != APPLICATION_ID:
            raise StoreFormatError(f"{self.name} is not a Rota store")
        check_format(self.name, _pragma(db, "user_version"))

    def _enter_wal_mode(self, db: sqlite3.Connection) -> None:
        # SQLite does not wait for the lock that this change needs.
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                [(mode,)] = db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        if mode != "wal":
            raise StoreError(f"{self.name} is on a file system that cannot do SQLite's WAL mode")

    def empty_wal(self, db: sqlite3.Connection, *, wait: bool) -> bool:
        """Move the WAL into the file and cut it to nothing; say whether that could be done."""
        # Other writers are held up meanwhile, so give up well before they would.
        db.execute(f"PRAGMA busy_timeout = {int(self.timeout * 1000 / 5) if wait else 0}")
        try:
            return not _pragma(db, "wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError:
            return False  # a full disk, say; the commit before it stands
        finally:
            db.execute(f"PRAGMA busy_timeout = {int(self.timeout * 1000)}")


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchall()[0][0])


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
