"""A process's stdout or stderr, copied into rotated files and into its run's output."""

import asyncio
import codecs
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_READ_BYTES = 2**16
_BYTES_A_SECOND = 50_000_000  # a process that prints faster is held up, and the agent is not
_READS_TO_DRAIN = 32  # more than a pipe holds, and a bound in case a stray process still writes


@dataclass(frozen=True)
class Rotation:
    """`files` counts the one being written, and `size` is in bytes."""

    files: int
    size: int


class Capture:
    """It uses no task, so it goes on while a host that cancels all tasks waits for the process."""

    def __init__(self, path: Path, rotation: Rotation, on_text: Callable[[str], None]) -> None:
        self._path, self._rotation, self._on_text = path, rotation, on_text
        path.touch()
        self._size = path.stat().st_size
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._loop = asyncio.get_running_loop()
        self._pipe, self.inlet = os.pipe()
        os.set_blocking(self._pipe, False)
        self._resting: asyncio.TimerHandle | None = None
        self._listen()

    def close(self) -> None:
        """Take what is left. The inlet is the caller's to close."""
        self._loop.remove_reader(self._pipe)
        if self._resting is not None:
            self._resting.cancel()
        with suppress(BlockingIOError):
            for _ in range(_READS_TO_DRAIN):
                if not self._copy():
                    break
        self._on_text(self._decode(b"", True))
        os.close(self._pipe)

    def _listen(self) -> None:
        self._loop.add_reader(self._pipe, self._on_readable)

    def _on_readable(self) -> None:
        with suppress(BlockingIOError):
            copied = self._copy()
            self._loop.remove_reader(self._pipe)
            if copied:
                self._resting = self._loop.call_later(copied / _BYTES_A_SECOND, self._listen)

    def _copy(self) -> int:
        data = os.read(self._pipe, _READ_BYTES)
        self._on_text(self._decode(data))
        with suppress(OSError):  # a full disk must not stop the process
            self._append(data)
        return len(data)

    def _append(self, data: bytes) -> None:
        while data:
            if self._size >= self._rotation.size:
                self._rotate()
            room = self._rotation.size - self._size
            with self._path.open("ab") as file:  # kept open, it would cost each task a descriptor
                self._size += file.write(data[:room])
            data = data[room:]

    def _rotate(self) -> None:
        paths = [self._path]
        while len(paths) < self._rotation.files and paths[-1].exists():
            paths.append(self._path.with_name(f"{self._path.name}.{len(paths)}"))
        paths[-1].unlink(missing_ok=True)
        for number in reversed(range(len(paths) - 1)):
            paths[number].rename(paths[number + 1])
        self._size = 0
