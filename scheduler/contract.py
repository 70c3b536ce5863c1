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
    """Everything that a plan may depend on.

    `limit`, if set, is how many placements to make at most: those that the job's queue is due
    before another queue's turn, or that can be decided between another process's writes.
    `changes` is no input: it only tells the built-in scheduler which of its caches still hold.
    """

    state: State
    evaluation: Evaluation
    now: datetime
    limit: int | None = None
    changes: ChangeLog | None = None

    @property
    def job(self) -> JobState:
        return self.state.jobs[self.evaluation.job]


class Scheduler(Protocol):
    """Proposes plans. Raise `version` whenever the same request could get another plan."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    async def plan(self, request: PlanRequest) -> Plan: ...
