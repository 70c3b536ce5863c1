"""An allocation: one run of one of a job's groups, on one node.

Three fields describe where it stands, and they move independently:

- `desired` is what the scheduler wants of it.
- `status` is what its node last reported. It holds its resources while that is live.
- `slot` is its claim on its place in the group's count. That claim passes along a line of
  replacements together with both retry budgets, so a line is never broken by waiting.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec.structs import replace

from rota.projections.model.frozen import EMPTY, FrozenDict, Spec, Value
from rota.projections.model.policies import SAME_MEMORY, RetryRule
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import Claim, DeviceGrant


class DesiredStatus(StrEnum):
    RUN = "run"
    STOP = "stop"
    EVICT = "evict"


class AllocationStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    LOST = "lost"
    UNKNOWN = "unknown"


_S = AllocationStatus
NEXT_STATUSES: Mapping[AllocationStatus, frozenset[AllocationStatus]] = {
    _S.PENDING: frozenset({_S.RUNNING, _S.COMPLETE, _S.FAILED, _S.LOST}),
    _S.RUNNING: frozenset({_S.COMPLETE, _S.FAILED, _S.LOST, _S.UNKNOWN}),
    _S.UNKNOWN: frozenset({_S.RUNNING, _S.COMPLETE, _S.FAILED, _S.LOST}),
    _S.COMPLETE: frozenset(),
    _S.FAILED: frozenset(),
    _S.LOST: frozenset(),
}
_LIVE = frozenset(status for status, following in NEXT_STATUSES.items() if following)


class Slot(StrEnum):
    HELD = "held"  # it runs, or has done its work
    OWED = "owed"  # a replacement is to take over from it
    DENIED = "denied"  # its budget is spent; it fills its place and is not replaced
    RELEASED = "released"  # it was replaced, or its place is gone


class TrackerAnnotation(StrEnum):
    OK = "ok"
    NO_PLACEMENT = "no placement"


class Attempt(Value, frozen=True):
    """One reschedule: when the replacement was placed, of what, and after which delay."""

    time: datetime
    allocation: str
    node: str
    delay: timedelta


class RuleUse(Value, frozen=True):
    """How often a line has run again under a rule's own limit. `rule` has only the conditions."""

    rule: RetryRule
    count: int


class Tracker(Value, frozen=True):
    """A line's reschedules. `attempts` is trimmed to what the policy needs; `total` never is.

    `memory_factor` is how far the line's memory has grown.
    """

    attempts: tuple[Attempt, ...] = ()
    total: int = 0
    annotation: TrackerAnnotation | None = None
    rule_uses: tuple[RuleUse, ...] = ()
    memory_factor: float = SAME_MEMORY

    def uses_of(self, rule: RetryRule) -> int:
        return next((each.count for each in self.rule_uses if each.rule == conditions(rule)), 0)

    def using(self, rule: RetryRule, count: int) -> "Tracker":
        others = [each for each in self.rule_uses if each.rule != conditions(rule)]
        return replace(self, rule_uses=(*others, RuleUse(conditions(rule), count)))


def conditions(rule: RetryRule) -> RetryRule:
    """A rule stays the same one, for its count, when its terms or its place in the list change."""
    return replace(rule, limit=None, delay=None, memory_factor=SAME_MEMORY)


NO_ATTEMPTS = Tracker()


class Notes(Spec, frozen=True):
    """Users' keys and values on a job, node or allocation."""

    values: Mapping[str, str] = EMPTY


NO_NOTES = Notes()


class Allocation(Value, frozen=True, kw_only=True):
    """`position` is that of its placement, so it grows along a line and can fence old runs out."""

    id: str
    job: str
    group: str
    index: int
    node: str
    version: int
    queue: str
    claim: Claim
    position: int
    placed_at: datetime
    score: float = 0.0
    desired: DesiredStatus = DesiredStatus.RUN
    status: AllocationStatus = AllocationStatus.PENDING
    slot: Slot = Slot.HELD
    replaces: str | None = None
    replaced_by: str | None = None
    waits_for: tuple[str, ...] = ()
    tracker: Tracker = NO_ATTEMPTS
    preemptions: int = 0
    deployment: str | None = None
    canary: bool = False
    healthy: bool | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    lost_at: datetime | None = None
    reason: str | None = None
    exit_code: int | None = None
    message: str = ""
    result_digest: str | None = None
    preempted_by: str | None = None
    # While a replacement is owed: when it is due, and the delay to enter if it costs an attempt.
    due_at: datetime | None = None
    attempt_delay: timedelta | None = None
    notes: Notes = NO_NOTES
    attempt_is_free: bool = False  # a retry rule pays for it, so the tracker enters none
    errors: tuple[str, ...] = ()
    backfills: tuple[str, ...] = ()  # the jobs for which its node was held, and to which it yields

    @property
    def name(self) -> str:
        return f"{self.job}.{self.group}[{self.index}]"

    @property
    def ports(self) -> Mapping[str, int]:
        return FrozenDict({binding.label: binding.port for binding in self.claim.ports})

    @property
    def devices(self) -> tuple[DeviceGrant, ...]:
        return self.claim.devices

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.notes.values

    @property
    def is_live(self) -> bool:
        """Whether it may still be running, and so holds its resources."""
        return self.status in _LIVE

    @property
    def is_active(self) -> bool:
        """Whether it is live and meant to be."""
        return self.desired is DesiredStatus.RUN and self.status in _LIVE

    @property
    def has_succeeded(self) -> bool:
        """Whether it exited cleanly by itself, and not because it was told to stop."""
        return self.status is _S.COMPLETE and (
            self.desired is DesiredStatus.RUN or self.reason == Reason.COMPLETED
        )


class Failure(Value, frozen=True):
    """Why an index failed for good. `errors` names an exception's class, and then its bases."""

    reason: str
    message: str = ""
    allocation: str = ""
    exit_code: int | None = None
    errors: tuple[str, ...] = ()


class FinishedRun(Value, frozen=True):
    """What is needed again of an allocation that succeeded, when its retired job comes back."""

    id: str
    group: str
    index: int
    node: str
    position: int
    placed_at: datetime
    ended_at: datetime | None
    result_digest: str | None = None
