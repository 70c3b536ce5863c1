"""Calls to a cluster that may be out of reach for a while."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from itertools import cycle
from typing import TypeVar

import anyio

from rota.agent.link import Link
from rota.eventstore import RotaError, StoreError
from rota.eventstore.tasks import Signal

T = TypeVar("T")

BEATS_IN_A_TTL = 4
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 0.02, 1.0
_LONGEST_PATIENCE_SECONDS = 60.0
_CALLS_AT_ONCE = 32

logger = logging.getLogger("rota.agent")


def is_passing(error: RotaError) -> bool:
    """An error of no particular kind is a server's or a proxy's own trouble, and no answer."""
    return isinstance(error, StoreError) or type(error) is RotaError


class Contact:
    """Heartbeats find out whether a server hangs, early enough to try another before a lapse.

    Other calls are patient, since repeating them would only add to a busy server's load.
    """

    def __init__(self, links: Sequence[Link], node: str, ttl: timedelta) -> None:
        self.link = links[0]
        self._links = cycle([*links[1:], links[0]])
        self._count = len(links)
        self.patience_seconds = ttl.total_seconds() / BEATS_IN_A_TTL
        self.is_lost = False
        self.regained = Signal()
        self.in_flight = self.answered = 0
        self.changed = Signal()
        self._node = node
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._tries: dict[asyncio.Timeout, None] = {}

    async def ask_each_once(self, call: Callable[[Link], Awaitable[T]]) -> T:
        """The first answer that a server gives, or else the last one's error.

        Waiting out a frozen server would let the node lapse, so a silent one is come back to last.
        """
        silent: list[Link] = []
        errors: list[RotaError] = []
        for _ in range(self._count):
            try:
                with anyio.move_on_after(self.patience_seconds):
                    return await call(self.link)
                silent.append(self.link)
            except RotaError as error:
                if not is_passing(error):
                    raise
                errors.append(error)
            self.link = next(self._links)
        if not silent:
            raise errors[-1]
        while self.link is not silent[0]:
            self.link = next(self._links)
        return await call(self.link)

    async def ask(self, call: Callable[[Link], Awaitable[T]], *, urgent: bool = False) -> T:
        """Repeat the call, on one server after another, until it gets an answer."""
        self.in_flight += 1
        try:
            if urgent:
                return await self._repeat(call, self.patience_seconds)
            async with self._slots:
                return await self._repeat(call, _LONGEST_PATIENCE_SECONDS)
        finally:
            self.in_flight -= 1
            self.answered += 1
            self.changed.notify()

    async def _repeat(self, call: Callable[[Link], Awaitable[T]], patience: float) -> T:
        delay = _FIRST_DELAY_SECONDS
        while True:
            link = self.link
            self._tries[limit := asyncio.timeout(patience)] = None
            try:
                async with limit:
                    answer = await call(link)
                self._found()
                return answer
            except TimeoutError:
                if not limit.expired():
                    raise
                cause = f"no answer within {patience:.3g} s"
                patience = max(patience, min(patience * 1.25, _LONGEST_PATIENCE_SECONDS))
            except RotaError as error:
                if not is_passing(error):
                    raise
                cause = str(error)
            finally:
                del self._tries[limit]
            self._lose(link, cause)
            await anyio.sleep(min(delay, self.patience_seconds / 4))
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)

    def _lose(self, link: Link, cause: str) -> None:
        if link is not self.link:  # another call has moved on already
            return
        self.link = next(self._links)
        if self.link is not link:
            for limit in self._tries:
                if not limit.expired():
                    limit.reschedule(0)
        if not self.is_lost:
            logger.warning("node %r is out of contact, and keeps trying: %s", self._node, cause)
            self.is_lost = True
            self.changed.notify()

    def _found(self) -> None:
        if self.is_lost:
            logger.info("node %r is in contact again", self._node)
            self.is_lost = False
            self.regained.notify()
