"""What all events share. A subject is `job:ID`, `node:NAME` or `allocation:ID`."""

from rota.projections.frozen import Value


class Event(Value, frozen=True, tag=True, tag_field="type"):
    """A fact, with its whole outcome. The fold applies it and decides nothing."""

    def subjects(self) -> tuple[str, ...]:
        return ()


class JobEvent(Event, frozen=True):
    job: str

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job,)


class NodeEvent(Event, frozen=True):
    node: str

    def subjects(self) -> tuple[str, ...]:
        return ("node:" + self.node,)


class AllocationEvent(JobEvent, frozen=True):
    node: str
    allocation: str

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)


class EvaluationEvent(JobEvent, frozen=True):
    evaluation: str
