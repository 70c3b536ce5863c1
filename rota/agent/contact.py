"""Calls to a cluster that may be out of reach for a while."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import cycle
from typing import TypeVar

import anyio

from rota.agent.link import Link
from rota.eventstore import RotaError, StoreError
from rota.scheduler.runtime.tasks import Signal

T = TypeVar("T")

BEATS_IN_A_TTL = 4
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 0.02, 1.0
_LONGEST_PATIENCE_SECONDS = 60.0

logger = logging.getLogger("rota.agent")


def is_passing(error: RotaError) -> bool:
    """An error of no particular kind is a server's or a proxy's own trouble, and no answer."""
    return isinstance(error, StoreError) or type(error) is RotaError


class Contact:
    """A call that hangs is given up early enough to try another server before the node lapses."""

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

    async def ask_each_once(self, call: Callable[[Link], Awaitable[T]]) -> T:
        """The first answer that a server gives, or else the last one's error."""
        for _ in range(self._count - 1):
            with suppress(StoreError):
                return await call(self.link)
            self.link = next(self._links)
        return await call(self.link)

    async def ask(self, call: Callable[[Link], Awaitable[T]]) -> T:
        """Repeat the call, on one server after another, until it gets an answer."""
        patience, delay = self.patience_seconds, _FIRST_DELAY_SECONDS
        self.in_flight += 1
        try:
            while True:
                link = self.link
                try:
                    with anyio.move_on_after(patience):
                        answer = await call(link)
                        self._found()
                        return answer
                    self._lose(link, f"no answer within {patience:.3g} s")
                    patience = max(patience, min(patience * 1.25, _LONGEST_PATIENCE_SECONDS))
                except RotaError as error:
                    if not is_passing(error):
                        raise
                    self._lose(link, str(error))
                    await anyio.sleep(min(delay, self.patience_seconds))
                    delay = min(2 * delay, _LONGEST_DELAY_SECONDS)
        finally:
            self.in_flight -= 1
            self.answered += 1
            self.changed.notify()

    def _lose(self, link: Link, cause: str) -> None:
        if link is not self.link:  # another call has moved on already
            return
        self.link = next(self._links)
        if not self.is_lost:
            logger.warning("node %r is out of contact, and keeps trying: %s", self._node, cause)
            self.is_lost = True
            self.changed.notify()

    def _found(self) -> None:
        if self.is_lost:
            logger.info("node %r is in contact again", self._node)
            self.is_lost = False
            self.regained.notify()
