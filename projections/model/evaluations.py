"""An evaluation: the standing request to bring one job in line with its spec.

A job has at most one current evaluation, which is pending or blocked. A new trigger merges into
it or wakes it. Beside that it may have follow-ups, which are pending with a `wait_until`.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from rota.projections.model.frozen import Value
from rota.projections.model.policies import SAME_MEMORY
from rota.projections.model.reasons import Check, Trigger


class EvaluationStatus(StrEnum):
    """How an evaluation stands."""

    PENDING = "pending"
    """It waits for a scheduler, or for its time."""
    BLOCKED = "blocked"
    """It waits for room."""
    COMPLETE = "complete"
    """Nothing is left to do for now."""
    FAILED = "failed"
    """It ran out of attempts."""
    CANCELED = "canceled"
    """It is no longer needed."""


_S = EvaluationStatus
NEXT_STATUSES: Mapping[EvaluationStatus, frozenset[EvaluationStatus]] = {
    _S.PENDING: frozenset({_S.PENDING, _S.BLOCKED, _S.COMPLETE, _S.FAILED, _S.CANCELED}),
    _S.BLOCKED: frozenset({_S.PENDING, _S.CANCELED}),
    _S.COMPLETE: frozenset(),
    _S.FAILED: frozenset(),
    _S.CANCELED: frozenset(),
}


class Rejection(Value, frozen=True):
    """How many nodes one check was the first to turn away."""

    check: Check
    """The check."""
    nodes: int
    """How many nodes."""
    detail: str = ""
    """The rule or the resource concerned."""


class Shortfall(Value, frozen=True):
    """Placements of one group that found no node."""

    group: str
    """The group's name."""
    count: int
    """How many."""
    version: int | None = None
    """The version that they were to run, if not the current one."""
    rejections: tuple[Rejection, ...] = ()
    """What turned the nodes away."""
    memory_factor: float = SAME_MEMORY
    """How far retry rules have grown their memory."""

    @property
    def is_at_max_running(self) -> bool:
        """Whether they wait for the group's own runs to end, and not for room."""
        return bool(self.rejections) and self.rejections[0].check is Check.MAX_RUNNING


class Evaluation(Value, frozen=True, kw_only=True):
    """A request that the scheduler look at one job."""

    id: str
    """Such as `e4`."""
    job: str
    """The job's id."""
    trigger: Trigger
    """Why it was asked for."""
    created_at: datetime
    """When it was made."""
    requested_position: int
    """The last event that asked for it. A plan must have seen that one."""
    changed_position: int
    """The last event that changed it, which is the cause of its plan."""
    status: EvaluationStatus = EvaluationStatus.PENDING
    """How it stands."""
    wait_until: datetime | None = None
    """The time that it waits for, if any."""
    attempts: int = 0
    """How many of its plans have failed or been refused."""
    avoid: tuple[str, ...] = ()
    """The nodes that refused a plan, which the next leaves for last."""
    unplaced: tuple[Shortfall, ...] = ()
    """What it found no node for."""
    seen_position: int = 0
    """The position that it was last planned on."""
    blocked_since: datetime | None = None
    """When it began to wait for room."""
    ended_at: datetime | None = None
    """When it ended."""

    @property
    def is_ready(self) -> bool:
        """Whether it waits only for a scheduler."""
        return self.status is EvaluationStatus.PENDING and self.wait_until is None
