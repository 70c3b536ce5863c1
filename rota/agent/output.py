"""A run's output on its way to the cluster. Writing it never waits, whatever the cluster does."""

import asyncio
import logging
import threading
import traceback
from collections import deque
from contextlib import suppress

import anyio
from msgspec.structs import replace

from rota.agent.contact import Contact, is_passing
from rota.agent.link import Link
from rota.agent.waiting import cancel
from rota.eventstore import RotaError
from rota.projections.model.output import (
    KEPT_CHARACTERS,
    MESSAGE_CHARACTERS,
    PIECE_CHARACTERS,
    OutputUpdate,
    TaskFailure,
    TaskProgress,
    cut_mark,
)
from rota.scheduler.user_code import error_text, first_error

SENDERS = 4  # runs of one agent that send at a time, each at most at this rate
_CHARACTERS_A_SECOND = 1_000_000
_GATHER_SECONDS, _RETRY_SECONDS = 0.1, 1.0
_LEAST_PATIENCE_SECONDS = 5.0

logger = logging.getLogger("rota.agent")


class Outbox:
    """Holds the tail of what is not yet sent. Any thread may write to it."""

    def __init__(self, allocation: str, contact: Contact, senders: anyio.Semaphore) -> None:
        self._allocation, self._contact, self._senders = allocation, contact, senders
        self._loop, self._lock = asyncio.get_running_loop(), threading.Lock()
        self._texts: deque[str] = deque()
        self._start = self._end = 0  # the offsets between which those lie
        self._news = OutputUpdate()  # all that is unsent but text
        self._taken: OutputUpdate | None = None  # it is sent again until it is answered
        self._has_failed = self._is_sending = self._is_closed = False
        self._turn = asyncio.Lock()
        self._sender: asyncio.Task[None] | None = None

    def write(self, text: str) -> None:
        tail = _storable(text[-KEPT_CHARACTERS:])
        with self._lock:
            if not tail or self._is_closed:
                return
            if len(tail) < len(text):
                self._texts.clear()
                self._start = self._end = self._end + len(text) - len(tail)
            for at in range(0, len(tail), PIECE_CHARACTERS):
                self._texts.append(tail[at : at + PIECE_CHARACTERS])
            self._end += len(tail)
            while self._end - self._start - len(self._texts[0]) >= KEPT_CHARACTERS:
                self._start += len(self._texts.popleft())
            self._wake()

    def set_progress(self, fraction: float, message: str) -> None:
        progress = TaskProgress(fraction, _storable(message[:MESSAGE_CHARACTERS]))
        with self._lock:
            self._news = replace(self._news, revision=self._news.revision + 1, progress=progress)
            self._wake()

    def keep_failure(self, failure: TaskFailure) -> None:
        texts = map(_shortened, (failure.error, failure.message, failure.traceback))
        failure = TaskFailure(*texts)
        self.write(failure.traceback)
        with self._lock:
            if not self._has_failed:
                self._has_failed, self._news = True, replace(self._news, failure=failure)
                self._wake()

    async def flush(self, link: Link) -> None:
        """Send all that has been written so far, or as much as gets through in good time."""
        if self._is_sending:
            with anyio.move_on_after(self._patience):
                # One may be on its way, and two in a row hold more than one piece's worth.
                for _ in range(2 * (self._end - self._start) // PIECE_CHARACTERS + 2):
                    if not await self._send(link):
                        return

    async def close(self) -> None:
        self.discard()
        if self._sender is not None:
            await cancel(self._sender)

    def discard(self) -> None:
        """Send nothing more."""
        with self._lock:
            self._is_closed = True
            self._texts.clear()

    @property
    def _patience(self) -> float:
        return max(self._contact.patience_seconds, _LEAST_PATIENCE_SECONDS)

    def _wake(self) -> None:
        if not (self._is_sending or self._is_closed):
            self._is_sending = True
            with suppress(RuntimeError):  # a thread has outlived the loop
                self._loop.call_soon_threadsafe(self._start_sender)

    def _start_sender(self) -> None:
        if not self._is_closed:
            self._sender = asyncio.create_task(self._keep_sending(), name="rota-output")

    async def _keep_sending(self) -> None:
        while True:
            sent = None
            async with self._senders:
                with anyio.move_on_after(self._patience):
                    sent = await self._send(self._contact.link)
                if sent:
                    await anyio.sleep(len(sent.text) / _CHARACTERS_A_SECOND)
            if not sent or self._end - self._start < PIECE_CHARACTERS:
                await anyio.sleep(_RETRY_SECONDS if self._taken else _GATHER_SECONDS)
            with self._lock:
                if self._is_closed or not (self._texts or self._taken or self._has_news):
                    self._is_sending = False
                    return

    @property
    def _has_news(self) -> bool:
        return bool(self._news.progress or self._news.failure)

    async def _send(self, link: Link) -> OutputUpdate | None:
        """The next update, if there was one and it got through."""
        async with self._turn:
            self._taken = update = self._taken or self._take()
            if update is None or self._is_closed:
                return None
            try:
                if send := getattr(link, "send_output", None):
                    await send(self._allocation, update)
            except Exception as error:  # whatever a link does, the run must be reported
                logger.info("the output of %s was not taken: %s", self._allocation, error)
                if not (isinstance(error, RotaError) and is_passing(error)):
                    self.discard()
                return None
            self._taken = None
            return update

    def _take(self) -> OutputUpdate | None:
        with self._lock:
            if not (self._texts or self._has_news):
                return None
            offset, texts = self._start, []
            while self._texts and self._start - offset + len(self._texts[0]) <= PIECE_CHARACTERS:
                texts.append(self._texts.popleft())
                self._start += len(texts[-1])
            news, self._news = self._news, OutputUpdate(revision=self._news.revision)
            return replace(news, offset=offset, text="".join(texts))


def failure_of(error: BaseException) -> TaskFailure:
    cause = first_error(error)
    return TaskFailure(
        type(cause).__name__, error_text(cause), "".join(traceback.format_exception(error))
    )


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _shortened(text: str) -> str:
    """A traceback's beginning and its end both matter."""
    if len(text) > PIECE_CHARACTERS:
        half = PIECE_CHARACTERS // 2 - 50
        text = f"{text[:half]}\n{cut_mark(len(text) - 2 * half)}{text[-half:]}"
    return _storable(text)
