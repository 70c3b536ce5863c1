"""What commits touched. Every cache and every waiter beside the state learns it from here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from rota.projections import events
from rota.projections.events import Event
from rota.projections.model.state import State

_STRETCH = 1024  # a log of changes reaches back over one to two of these


@dataclass(slots=True)
class Touched:
    """What to look up again after a run of events. Dicts serve as ordered sets.

    `placed_on` is apart from `nodes`, because a placement frees no room and sets no deadline.
    `specs` has the jobs whose spec came, changed or went. The events after `rewound_to` were
    taken back.
    """

    jobs: dict[str, None] = field(default_factory=dict)
    specs: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, None] = field(default_factory=dict)
    placed_on: dict[str, None] = field(default_factory=dict)
    allocations: dict[str, None] = field(default_factory=dict)
    evaluations: dict[str, None] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    rewound_to: int | None = None

    @classmethod
    def joined(cls, steps: Iterable[Touched]) -> Touched:
        """All the subjects that have deadlines."""
        whole = cls()
        for each in steps:
            whole.jobs |= each.jobs
            whole.nodes |= each.nodes
            whole.allocations |= each.allocations
            whole.evaluations |= each.evaluations
            whole.keys |= each.keys
        return whole

    def add(self, happened: Iterable[Event]) -> Touched:
        for event in happened:
            self.note(event)
        return self

    def include(self, other: Touched) -> Touched:
        for name in _SETS:
            getattr(self, name).update(getattr(other, name))
        return self

    def add_all_of(self, state: State) -> Touched:
        """For a leap from or to this state, over events that are not known."""
        jobs, nodes = dict.fromkeys(sorted(state.jobs)), dict.fromkeys(sorted(state.nodes))
        everything = Touched(
            jobs=jobs,
            specs=jobs,
            nodes=nodes,
            allocations=dict.fromkeys(sorted(state.allocations_by_id)),
            evaluations=dict.fromkeys(sorted(state.evaluations)),
            keys=dict.fromkeys(sorted(state.keys)),
        )
        return self.include(everything)

    def note(self, event: Event) -> None:
        if isinstance(event, events.JobEvent):
            self.jobs[event.job] = None
            if isinstance(event, events.EvaluationEvent):
                self.evaluations[event.evaluation] = None
            elif isinstance(event, events.AllocationPlaced):
                self.placed_on[event.node] = None
                if event.replaces is not None:
                    self.allocations[event.replaces] = None
            elif isinstance(event, events.AllocationEvent):
                self.allocations[event.allocation] = self.nodes[event.node] = None
            elif isinstance(event, events.JobSubmitted | events.JobRetired):
                self.specs[event.job] = None
            elif isinstance(event, events.RoomReleased):
                self.nodes.update(dict.fromkeys(event.nodes))
            elif isinstance(event, events.DependencyMet):
                self.jobs[event.dependency] = None
            elif isinstance(event, events.JobGivenUp) and event.why.dependency is not None:
                self.jobs[event.why.dependency] = None
        elif isinstance(event, events.NodeEvent | events.Annotated) and event.node is not None:
            self.nodes[event.node] = None
        elif isinstance(event, events.KeyRemembered):
            self.keys[event.remembered.key] = None
        elif isinstance(event, events.Retired):
            self.allocations.update(dict.fromkeys(event.allocations))
            self.evaluations.update(dict.fromkeys(event.evaluations))
            self.keys.update(dict.fromkeys(event.keys))


_SETS = [each.name for each in fields(Touched) if each.name != "rewound_to"]


class Mark(NamedTuple):
    """The first `length` steps of a list that only grows."""

    steps: list[Touched]
    length: int


class ChangeLog:
    """The last steps on the way to `state`. It is immutable, and cheap to keep and to extend."""

    __slots__ = ("_earlier", "mark", "state")

    def __init__(self, state: State, mark: Mark | None = None, earlier: Mark | None = None) -> None:
        self.state, self.mark, self._earlier = state, mark or Mark([], 0), earlier

    def __reduce__(self) -> tuple[Any, ...]:
        return ChangeLog, (self.state,)  # no cache could know a copy's steps again

    def then(self, state: State, touched: Touched) -> ChangeLog:
        """The step may lead back as well as on, if `touched` covers what was taken back."""
        steps, length = self.mark
        if length < len(steps) or length == _STRETCH:
            return ChangeLog(state, Mark([touched], 1), self.mark)
        steps.append(touched)
        return ChangeLog(state, Mark(steps, length + 1), self._earlier)

    def since(self, other: Mark) -> list[Touched] | None:
        """The steps between another log's state and this one's, if they are known."""
        passed: list[Touched] = []
        for steps, length in filter(None, (self.mark, self._earlier)):
            if steps is other.steps:
                return passed + steps[min(length, other.length) : max(length, other.length)]
            passed = steps[:length]
        return None
