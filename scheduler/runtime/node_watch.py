"""When each node's work last changed, so that a commit wakes only the agents that it concerns."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from rota.eventstore.tasks import Signal
from rota.projections.model.state import State
from rota.scheduler.changes import Touched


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

    def observe(self, commits: Sequence[Touched], state: State) -> None:
        if not self._changed_at:
            return
        for node in (name for each in commits for name in (*each.nodes, *each.placed_on)):
            if node in self._changed_at:
                self._changed_at[node] = state.position
                if node not in state.nodes:
                    del self._changed_at[node]
                if signal := self._signals.get(node):
                    signal.notify()

    def wake_all(self) -> None:
        for signal in list(self._signals.values()):
            signal.notify()
