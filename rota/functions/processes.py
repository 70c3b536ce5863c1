"""The processes in which functions with `process=True` run. `child` is their side of it."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from rota.agent import gpus, processes
from rota.agent.drivers import CausedError, TaskContext
from rota.agent.environment import visible_gpus
from rota.agent.memory import MemoryWatch
from rota.agent.process_run import may_have_ended
from rota.agent.waiting import cancel, first_of
from rota.eventstore.tasks import in_thread, to_the_end
from rota.functions.child import LENGTH_BYTES, framed
from rota.functions.cluster import Cluster
from rota.functions.origin import Origin, origin_of
from rota.functions.running import Definition, Given

_IDLE_SECONDS = 60.0
_PROGRAM = "import sys; sys.path[:0] = sys.argv[3:]; from rota.functions.child import main; "
_PROGRAM += "main(int(sys.argv[1]), int(sys.argv[2]))"
_CONTEXT = ("job", "group", "task", "allocation", "node")

_Key = tuple[str, str | None]  # a function, and the cards that it sees


class Processes:
    """A process serves one function on one set of cards, so it can keep a model loaded."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._memory = cluster, MemoryWatch()
        self._idle: dict[_Process, tuple[_Key, asyncio.TimerHandle]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    async def run(self, definition: Definition, task: TaskContext, given: Given) -> Any:
        name, environment = definition.template.id, visible_gpus(task, os.environ)
        key = (name, environment.get(gpus.VISIBLE))
        await self._free_cards(key)
        process = self._take(key) or _Process(origin_of(name, definition.code), environment)
        try:
            waits = [process.call(self._cluster, task, given), process.outlive()]
            if task.task.memory_max_mb:
                waits.append(self._memory.enforce(task.task, process.pid, process.mark))
            await first_of(*waits)
        except BaseException:
            await to_the_end(process.kill())  # only then is its room free
            raise
        if process.is_reusable:
            expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss, process)
            self._idle[process] = key, expiry
        else:
            await to_the_end(process.kill())
        return process.take_ending()

    async def close(self) -> None:
        for process in list(self._idle):
            self._dismiss(process)
        await asyncio.gather(*self._ending)

    def _take(self, wanted: _Key) -> "_Process | None":
        for process in [each for each, (key, _) in reversed(self._idle.items()) if key == wanted]:
            if process.is_alive():
                self._idle.pop(process)[1].cancel()
                return process
            self._dismiss(process)
        return None

    async def _free_cards(self, wanted: _Key) -> None:
        """An idle process still holds the memory of its cards, which are another call's now."""
        if cards := set(filter(None, (wanted[1] or "").split(","))):
            for process, (key, _) in list(self._idle.items()):
                if key != wanted and cards.intersection((key[1] or "").split(",")):
                    self._dismiss(process)
            if self._ending:
                await asyncio.wait(self._ending)

    def _dismiss(self, process: "_Process") -> None:
        self._idle.pop(process)[1].cancel()
        self._ending.add(killing := asyncio.create_task(process.kill()))
        killing.add_done_callback(self._ending.discard)


class _Process:
    def __init__(self, origin: Origin, environment: dict[str, str]) -> None:
        self.mark, self.is_reusable = f"/rota-function-{token_hex(8)}", False
        self._ending: Any = None
        self._unsent = framed(origin)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._socket, theirs = socket.socketpair()
        self._lifeline, lifeline = socket.socketpair()
        with theirs, lifeline:
            descriptors = (theirs.fileno(), lifeline.fileno())
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *map(str, descriptors), *origin.path],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **environment, processes.MARK: self.mark},
                pass_fds=descriptors,
                start_new_session=True,
            )
        self.pid = self._popen.pid

    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def take_ending(self) -> Any:
        ending, self._ending = self._ending, None
        return ending

    async def call(self, cluster: Cluster, task: TaskContext, given: Given) -> None:
        """If the process breaks off, this waits for `outlive` to say how."""
        self._streams = self._streams or await asyncio.open_connection(sock=self._socket)
        reader, writer = self._streams
        fields = {name: getattr(task, name) for name in _CONTEXT}
        writer.write(self._unsent + framed("call", given, fields))
        self._unsent, requests = b"", dict[int, asyncio.Task[None]]()

        async def answer(number: int, request: Callable[..., Any], arguments: Any) -> None:
            try:
                writer.write(framed("answer", number, await request(cluster, *arguments), None))
            except Exception as error:
                writer.write(framed("answer", number, None, error))
            del requests[number]

        try:
            while True:
                length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
                match pickle.loads(await reader.readexactly(length)):
                    case "output", method, arguments:
                        _OUTPUT[method](task, *arguments)
                    case "ask", number, request, arguments:
                        requests[number] = asyncio.create_task(answer(number, request, arguments))
                    case "drop", number if number in requests:
                        await cancel(requests[number])
                    case "end", ending, is_reusable:
                        self._ending, self.is_reusable = ending, is_reusable
                        return
        except (asyncio.IncompleteReadError, ConnectionError):
            self._signal_group()
            await asyncio.Event().wait()
        finally:
            await cancel(*requests.values())

    async def outlive(self) -> None:
        await self._ended()
        if (status := self._popen.returncode) >= 0:
            raise CausedError(f"its process exited with status {status}", exit_code=status)
        cause = f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
        raise CausedError(cause, exit_code=128 - status)

    async def kill(self) -> None:
        """With all that it has started."""
        self._signal_group()
        await self._ended()
        await in_thread(processes.kill, Path(self.mark), {self.pid})
        self._lifeline.close()
        self._streams[1].transport.abort() if self._streams else self._socket.close()

    def _signal_group(self) -> None:
        if self._popen.returncode is None:  # else its pid may be another's by now
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    async def _ended(self) -> None:
        while self.is_alive():
            await may_have_ended(self.pid)


_OUTPUT: dict[str, Callable[..., None]] = {
    "write": lambda task, text: task.log(text, end=""),
    "set_progress": TaskContext.progress,
    "keep_failure": TaskContext.keep_failure,
}
