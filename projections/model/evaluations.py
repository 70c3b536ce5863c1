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
    PENDING = "pending"
    BLOCKED = "blocked"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELED = "canceled"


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
    nodes: int
    detail: str = ""


class Shortfall(Value, frozen=True):
    """`count` placements of a group found no node. `version` is the one that they were to run."""

    group: str
    count: int
    version: int | None = None
    rejections: tuple[Rejection, ...] = ()
    memory_factor: float = SAME_MEMORY

    @property
    def is_at_max_running(self) -> bool:
        """Whether they wait for the group's own runs to end, and not for room."""
        return bool(self.rejections) and self.rejections[0].check is Check.MAX_RUNNING


class Evaluation(Value, frozen=True, kw_only=True):
    """The `_position` fields tell what a plan has not seen yet, and what caused it."""

    id: str
    job: str
    trigger: Trigger
    created_at: datetime
    requested_position: int
    changed_position: int
    status: EvaluationStatus = EvaluationStatus.PENDING
    wait_until: datetime | None = None
    attempts: int = 0
    avoid: tuple[str, ...] = ()
    unplaced: tuple[Shortfall, ...] = ()
    seen_position: int = 0
    blocked_since: datetime | None = None
    ended_at: datetime | None = None

    @property
    def is_ready(self) -> bool:
        return self.status is EvaluationStatus.PENDING and self.wait_until is None
