"""A process that runs one function, call after call.

It and its worker exchange pickled tuples over a socket, each after its length. None is stored.

    to the child   (ORIGIN) once; then for each call ("call", GIVEN, FIELDS), and
                   ("answer", NUMBER, VALUE, ERROR) for each request
    to the worker  ("output", METHOD, ARGUMENTS), ("ask", NUMBER, REQUEST, ARGUMENTS),
                   ("drop", NUMBER), and at last ("end", ENDING, IS_REUSABLE)
"""

import asyncio
import contextvars
import fcntl
import importlib.util
import inspect
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import count
from multiprocessing import spawn
from queue import SimpleQueue
from typing import Any, TextIO, cast

from rota.agent.drivers import TaskContext
from rota.functions import running
from rota.functions.cluster import RELAY
from rota.functions.context import RUNNING
from rota.functions.origin import IMPORTING, Origin
from rota.functions.signature import Signature
from rota.scheduler.clock import SystemClock

LENGTH_BYTES = 8


def framed(*message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(LENGTH_BYTES) + content


class _Line:
    """The way to the worker. Any thread may use it."""

    def __init__(self, descriptor: int) -> None:
        self.inbox = SimpleQueue[tuple[Any, ...]]()
        self._socket, self._sending = socket.socket(fileno=descriptor), threading.Lock()
        self._socket.set_inheritable(False)
        self._numbers, self._answers = count(), dict[int, Future[Any]]()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, *message: object) -> None:
        with self._sending:
            self._socket.sendall(framed(*message))

    async def ask(self, request: Callable[..., Any], *arguments: object) -> Any:
        number = next(self._numbers)
        self._answers[number] = answer = Future[Any]()
        answer.set_running_or_notify_cancel()
        self.send("ask", number, request, arguments)
        try:
            return await asyncio.wrap_future(answer)
        finally:
            if self._answers.pop(number, None):
                self.send("drop", number)

    def _listen(self) -> None:
        try:
            with self._socket.makefile("rb") as stream:
                while length := int.from_bytes(stream.read(LENGTH_BYTES)):
                    self._take(pickle.loads(stream.read(length)))
        finally:
            os.killpg(0, signal.SIGKILL)

    def _take(self, message: tuple[Any, ...]) -> None:
        if message[0] != "answer":
            self.inbox.put(message)
        elif answer := self._answers.pop(message[1], None):
            _, _, value, error = message
            answer.set_exception(error) if error else answer.set_result(value)


class _Outbox:
    """Stands for the run's own. What a thread writes after the call must not reach the next one."""

    def __init__(self, line: _Line) -> None:
        self.line: _Line | None = line

    def __getattr__(self, method: str) -> Callable[..., None]:
        def forward(*arguments: object) -> None:
            if line := self.line:
                line.send("output", method, arguments)

        return forward


class _Copying:
    """What is printed goes to the call's output too."""

    def __init__(self, stream: TextIO, task: TaskContext) -> None:
        self._stream, self._task = stream, task

    def write(self, text: str) -> int:
        self._task.log(text, end="")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main(descriptor: int, lifeline: int) -> None:
    _die_with(lifeline)
    line = _Line(descriptor)
    [origin] = line.inbox.get()
    try:
        code = _imported(origin)
        run = partial(_run, line, code, Signature(origin.function, code, {}))
    except BaseException as error:
        line.inbox.get()
        line.send("end", running.raised(error), False)
        threading.Event().wait()  # until it is killed, or that would be taken for a crash
    while True:
        _, given, fields = line.inbox.get()
        line.send("end", contextvars.Context().run(run, given, fields), True)


def _run(
    line: _Line, code: Callable[..., Any], signature: Signature, given: running.Given, fields: Any
) -> Any:
    outbox = _Outbox(line)
    task = TaskContext(**fields, clock=SystemClock(), _outbox=cast(Any, outbox))
    RUNNING.set(task)
    RELAY.set(line.ask)
    streams: list[Any] = [_Copying(sys.stdout, task), _Copying(sys.stderr, task)]
    try:
        with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
            ending = running.run(code, signature, given)
            return asyncio.run(ending) if inspect.iscoroutine(ending) else ending
    except asyncio.CancelledError as error:
        return running.raised(error)
    finally:
        outbox.line = None
        with suppress(OSError, ValueError):  # it may be killed at any time from here on
            sys.stdout.flush()


def _die_with(lifeline: int) -> None:
    """On Linux the kernel kills the group when the worker goes, even while the GIL is held."""
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _imported(origin: Origin) -> Callable[..., Any]:
    sys.path[:], sys.argv[:] = origin.path, origin.argv
    os.environ[IMPORTING] = "1"
    try:
        found: Any = _module(origin)
    finally:
        del os.environ[IMPORTING]
    for name in origin.qualified_name.split("."):
        found = getattr(found, name)
    code: Callable[..., Any] = found.__wrapped__ if hasattr(found, "submit") else found
    return code


def _module(origin: Origin) -> object:
    if origin.module == "__main__":  # under another name, so that its guard holds
        by_name = origin.main_name and not origin.main_name.endswith("__main__")
        how = {"init_main_from_name": origin.main_name} if by_name else {}
        spawn.prepare(how or {"init_main_from_path": origin.file})
        return sys.modules["__mp_main__"]
    with suppress(ModuleNotFoundError):
        if importlib.util.find_spec(origin.module):
            return importlib.import_module(origin.module)
    # It was loaded from its file, as pytest can do with a test module.
    spec: Any = importlib.util.spec_from_file_location(origin.module, origin.file)
    sys.modules[origin.module] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
