"""Who waits for a node's work or a job's end, so that a commit wakes only those it concerns."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from rota.eventstore.tasks import Signal
from rota.projections.model.state import State
from rota.scheduler.changes import Touched


class Waiters:
    """It follows a node from the first question about it, so it costs nothing without agents."""

    def __init__(self) -> None:
        self._changed_at: dict[str, int] = {}
        self._nodes: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self._jobs: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self._steps: WeakValueDictionary[str, Signal] = WeakValueDictionary()

    def changed_at(self, node: str, position: int) -> int:
        """A position since which the node has not changed. The log is at `position` now."""
        return self._changed_at.setdefault(node, position)

    def changing(self, node: str) -> Signal:
        return self._nodes.setdefault(node, Signal())

    def finishing(self, job: str) -> Signal:
        """Notified at each change to the job once it has finished, and when the engine closes."""
        return self._jobs.setdefault(job, Signal())

    def advancing(self, job: str) -> Signal:
        """Notified at each change to the job, and when the engine closes."""
        return self._steps.setdefault(job, Signal())

    def observe(self, commits: Sequence[Touched], state: State) -> None:
        for each in commits if self._changed_at else ():
            for node in (*each.nodes, *each.placed_on):
                if node in self._changed_at:
                    self._changed_at[node] = state.position
                    if node not in state.nodes:
                        del self._changed_at[node]
                    if signal := self._nodes.get(node):
                        signal.notify()
        for id in (id for each in commits for id in each.jobs) if self._jobs else ():
            if (signal := self._jobs.get(id)) and (id not in state.jobs or state.jobs[id].outcome):
                signal.notify()
        for id in {id for each in commits for id in each.jobs} if self._steps else ():
            if signal := self._steps.get(id):
                signal.notify()

    def wake_all(self) -> None:
        for signal in [*self._nodes.values(), *self._jobs.values(), *self._steps.values()]:
            signal.notify()
