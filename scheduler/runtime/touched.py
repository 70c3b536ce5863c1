"""What a run of events concerned, so that caches can look those up again."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rota.projections import events
from rota.projections.events import Event


@dataclass(slots=True)
class Touched:
    """Dicts serve as ordered sets. The events after `rewound_to` were taken back."""

    jobs: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, None] = field(default_factory=dict)
    allocations: dict[str, None] = field(default_factory=dict)
    evaluations: dict[str, None] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    config: bool = False
    rewound_to: int | None = None

    def add(self, happened: Iterable[Event]) -> "Touched":
        for event in happened:
            if isinstance(event, events.JobEvent):
                self._add_job_event(event)
            elif isinstance(event, events.NodeEvent):
                self.nodes[event.node] = None
            elif isinstance(event, events.KeyRemembered):
                self.keys[event.remembered.key] = None
            elif isinstance(event, events.Retired):
                self.allocations.update(dict.fromkeys(event.allocations))
                self.evaluations.update(dict.fromkeys(event.evaluations))
                self.keys.update(dict.fromkeys(event.keys))
            elif isinstance(event, events.ConfigChanged):
                self.config = True
        return self

    def _add_job_event(self, event: events.JobEvent) -> None:
        self.jobs[event.job] = None
        if isinstance(event, events.AllocationPlaced):  # it frees no room and sets no deadline
            if event.replaces is not None:
                self.allocations[event.replaces] = None
        elif isinstance(event, events.AllocationEvent):
            self.allocations[event.allocation] = self.nodes[event.node] = None
        elif isinstance(event, events.EvaluationEvent):
            self.evaluations[event.evaluation] = None
