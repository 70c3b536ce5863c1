"""What a forked child must let go of: the sockets and the file locks of its parent's stores."""

import os
import threading
from weakref import WeakSet

from rota.eventstore.errors import StoreError


def inherited(store: str) -> StoreError:
    return StoreError(f"{store} was opened before this process was forked; open it anew")


class ForkAware:
    """Is told of each `os.fork` in this process, from the thread that forks."""

    def __init__(self) -> None:
        with _forking:
            _aware.add(self)

    def before_fork(self) -> None:
        """Come to rest, until one of the two methods below is called."""

    def in_parent(self) -> None:
        """Go on."""

    def in_child(self) -> None:
        """Give up what was inherited, without disturbing the parent's use of it."""


_aware: WeakSet[ForkAware] = WeakSet()
_paused: list[ForkAware] = []
_forking = threading.Lock()


def _before() -> None:
    _forking.acquire()
    _paused[:] = _aware
    for each in _paused:
        each.before_fork()


def _in_parent() -> None:
    while _paused:
        _paused.pop().in_parent()
    _forking.release()


def _in_child() -> None:
    _aware.clear()
    _forking.release()
    while _paused:
        _paused.pop().in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
