"""Facts about evaluations and their plans."""

from datetime import datetime

from rota.projections.evaluations import Shortfall
from rota.projections.events.base import EvaluationEvent
from rota.projections.plans import Plan, Refusal
from rota.projections.reasons import Trigger


class EvaluationCreated(EvaluationEvent, frozen=True, kw_only=True):
    """With `wait_until` it is a follow-up, and otherwise the job's current evaluation."""

    trigger: Trigger
    wait_until: datetime | None = None


class EvaluationMerged(EvaluationEvent, frozen=True, kw_only=True):
    """Another trigger joined a pending evaluation. A plan that has not seen it is not the last."""

    trigger: Trigger


class EvaluationWoken(EvaluationEvent, frozen=True, kw_only=True):
    """A blocked evaluation or a follow-up is ready. `node` is where room appeared."""

    trigger: Trigger
    node: str | None = None


class EvaluationBlocked(EvaluationEvent, frozen=True, kw_only=True):
    """It waits for room that appears after `seen_position`, or for `wait_until`."""

    unplaced: tuple[Shortfall, ...]
    seen_position: int
    wait_until: datetime | None = None


class EvaluationCompleted(EvaluationEvent, frozen=True):
    """Nothing is left to do for now."""


class EvaluationCanceled(EvaluationEvent, frozen=True):
    """Its job was stopped, or it is a follow-up with no work of its own left."""


class EvaluationFailed(EvaluationEvent, frozen=True):
    """It ran out of attempts. A follow-up tries again later."""


class SchedulerFailed(EvaluationEvent, frozen=True, kw_only=True):
    """The scheduler raised, hung, or returned something that is no plan."""

    scheduler: str
    error: str
    attempts: int


class PlanProposed(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, with each input of it that is not in the state at `plan.position`."""

    plan: Plan
    scheduler: str
    scheduler_version: str
    decided_at: datetime
    limit: int | None = None


class PlanApplied(EvaluationEvent, frozen=True, kw_only=True):
    """The valid part of a plan was committed."""

    placed: int = 0
    stopped: int = 0
    updated: int = 0


class PlanRejected(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, or a part of it, was refused. The next one leaves the nodes in `avoid` for last."""

    refusals: tuple[Refusal, ...]
    attempts: int
    avoid: tuple[str, ...] = ()

    def subjects(self) -> tuple[str, ...]:
        nodes = {each.node for each in self.refusals if each.node in self.avoid}
        return ("job:" + self.job, *sorted(f"node:{node}" for node in nodes))
