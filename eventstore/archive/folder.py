"""An archive's files. Each appears whole and durably, and is never replaced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from rota.eventstore.errors import StoreError, StoreFormatError

_DRAFT = ".draft-"


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def fault(self, name: str, cause: str) -> StoreFormatError:
        return StoreFormatError(f"the archive's file {self.path / name} {cause}")

    def not_ours(self, name: str) -> StoreFormatError:
        return self.fault(name, "is damaged, was swapped for another, or is of another log")

    @contextmanager
    def opened(self, name: str) -> Iterator[BinaryIO]:
        try:
            with (self.path / name).open("rb") as file:
                yield file
        except FileNotFoundError:
            raise self.fault(name, "is missing") from None
        except OSError as error:
            raise StoreError(f"{self.path / name} cannot be read: {error.strerror}") from error

    def read(self, name: str, digest: str | None = None) -> bytes:
        with self.opened(name) as file:
            content = file.read()
        if digest not in (None, digest_of(content)):
            raise self.not_ours(name)
        return content

    def publish(self, name: str, content: bytes | None) -> bytes:
        """What the file holds afterwards, as read back. One that is there already stays."""
        try:
            if content is not None:
                self._write(name, content)
            _sync(self.path)
        except OSError as error:
            cause = f"cannot be written: {error.strerror}"
            raise StoreError(f"the archive {self.path} {cause}") from error
        return self.read(name)

    def sweep(self) -> None:
        """Remove the drafts that were left by a run that was killed, once their files exist."""
        with suppress(OSError):
            for draft in self.path.glob(f"{_DRAFT}*"):
                if self.has(draft.name.removeprefix(_DRAFT).partition("-")[2]):
                    draft.unlink(missing_ok=True)

    def _write(self, name: str, content: bytes) -> None:
        for folder in reversed([e for e in (self.path, *self.path.parents) if not e.exists()]):
            folder.mkdir(exist_ok=True)
            _sync(folder.parent)
        draft = self.path / f"{_DRAFT}{token_hex(8)}-{name}"
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            # Unlike a rename, a link replaces nothing. Another run may be first, and sweep ours.
            with suppress(FileExistsError, FileNotFoundError):
                os.link(draft, self.path / name)
        finally:
            draft.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
