"""When each node's work last changed, so that a commit wakes only the agents that it concerns."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from rota.eventstore.tasks import Signal
from rota.projections import events
from rota.projections.events import Event

_NODE_NEWS = (events.AllocationEvent, events.NodeEvent, events.Annotated)


class NodeWatch:
    """It follows a node from the first question about it, so it costs nothing without agents."""

    def __init__(self) -> None:
        self._changed_at: dict[str, int] = {}
        self._signals: WeakValueDictionary[str, Signal] = WeakValueDictionary()

    def changed_at(self, node: str, position: int) -> int:
        """A position since which the node has not changed. The log is at `position` now."""
        return self._changed_at.setdefault(node, position)

    def signal(self, node: str) -> Signal:
        return self._signals.setdefault(node, Signal())

    def observe(self, committed: Sequence[Event], position: int) -> None:
        if not self._changed_at:
            return
        for event in committed:
            if isinstance(event, _NODE_NEWS) and event.node in self._changed_at:
                self._changed_at[event.node] = position
                if type(event) is events.NodeRemoved:
                    del self._changed_at[event.node]
                if signal := self._signals.get(event.node):
                    signal.notify()

    def wake_all(self) -> None:
        for signal in list(self._signals.values()):
            signal.notify()
