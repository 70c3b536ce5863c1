"""What a scheduler is asked, and what it must offer."""

from datetime import datetime
from typing import Protocol

from msgspec import Struct

from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Plan
from rota.projections.model.state import State
from rota.scheduler.changes import ChangeLog


class PlanRequest(Struct, frozen=True, gc=False, kw_only=True):
    """Everything that a plan may depend on."""

    state: State
    """The state to plan on."""
    evaluation: Evaluation
    """What asks for the plan."""
    now: datetime
    """The time, which is recorded with the plan."""
    limit: int | None = None
    """If set, the most placements to make: those that the job's queue is due before another queue's
    turn, or that can be decided between another process's writes.
    """
    changes: ChangeLog | None = None
    """Internal: tells the built-in scheduler which of its caches still hold. It is no input."""

    @property
    def job(self) -> JobState:
        """The job to plan."""
        return self.state.jobs[self.evaluation.job]


class Scheduler(Protocol):
    """Proposes plans. Raise `version` whenever the same request could get another plan."""

    @property
    def name(self) -> str:
        """What its plans are recorded under, and what `verify` finds it by."""
        ...

    @property
    def version(self) -> str:
        """Recorded with each plan too."""
        ...

    async def plan(self, request: PlanRequest) -> Plan:
        """Decide what should change for the request's job."""
        ...
