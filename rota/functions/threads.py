"""The threads in which plain functions run."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_Work = tuple[Callable[[], Any], "asyncio.Future[Any]"]


class Threads:
    """As many as there are calls at a time. They are daemons, since one may hang for good.

    The standard executor would wait for that one when the program ends.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: list[tuple[SimpleQueue[_Work | None], threading.Thread]] = []
        self._is_closed = False

    def start(self, work: Callable[[], Any]) -> "asyncio.Future[Any]":
        """`work` must not raise."""
        if self._idle:
            inbox, _ = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(None, self._serve, "rota-function", [inbox], daemon=True).start()
        context, ended = contextvars.copy_context(), self._loop.create_future()
        inbox.put((lambda: context.run(work), ended))
        return ended

    def close(self) -> None:
        """Those that are busy end with their calls."""
        self._is_closed = True
        for inbox, _ in self._idle:
            inbox.put(None)
        for _, thread in self._idle:
            thread.join()

    def _serve(self, inbox: "SimpleQueue[_Work | None]") -> None:
        def hand_back(ended: "asyncio.Future[Any]", ending: Any) -> None:
            ended.set_result(ending)
            if self._is_closed:
                inbox.put(None)
            else:
                self._idle.append((inbox, thread))

        thread = threading.current_thread()
        while (work := inbox.get()) is not None:
            ending = work[0]()
            try:
                self._loop.call_soon_threadsafe(hand_back, work[1], ending)
            except RuntimeError:  # it has outlived the loop
                return
            del work, ending
