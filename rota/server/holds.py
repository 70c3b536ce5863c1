"""Requests that wait for something, and must let go when the server stops."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from rota.client.wire import HOLD_SECONDS
from rota.projections.errors import ClosedError


class Holds:
    def __init__(self) -> None:
        self.generation = 0  # of the tokens: a stream lasts no longer than those it began under
        self._ended = False
        self._scopes: set[anyio.CancelScope] = set()

    def check_open(self) -> None:
        if self._ended:
            raise ClosedError("the server is shutting down")

    @contextmanager
    def holding(self, seconds: float = HOLD_SECONDS) -> Iterator[None]:
        """Leave the block quietly after `seconds`, or with `ClosedError` once holds are ended."""
        self.check_open()
        with anyio.move_on_after(seconds) as scope:
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.remove(scope)
        if scope.cancelled_caught:
            self.check_open()

    def end(self) -> None:
        self._ended = True
        for scope in self._scopes:
            scope.cancel()
