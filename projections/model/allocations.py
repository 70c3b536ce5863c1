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
    """What the scheduler wants of an allocation."""

    RUN = "run"
    """It is to run."""
    STOP = "stop"
    """It is to stop."""
    EVICT = "evict"
    """It is to stop, as it was preempted."""


class AllocationStatus(StrEnum):
    """How an allocation stands."""

    PENDING = "pending"
    """It is placed, and has not been reported running."""
    RUNNING = "running"
    """Its node has reported it running."""
    COMPLETE = "complete"
    """It exited cleanly, by itself or because it was told to stop."""
    FAILED = "failed"
    """It failed."""
    LOST = "lost"
    """Its node is gone, so it is taken to have ended."""
    UNKNOWN = "unknown"
    """Its node is silent, and its `Disconnect` policy waits."""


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
    """An allocation's claim on its place in its group's count."""

    HELD = "held"
    """It runs, or has done its work."""
    OWED = "owed"
    """A replacement is to take over from it."""
    DENIED = "denied"
    """Its budget is spent. It fills its place, and is not replaced."""
    RELEASED = "released"
    """It was replaced, or its place is gone."""


class TrackerAnnotation(StrEnum):
    """Whether a replacement that was due found a node."""

    OK = "ok"
    """It did."""
    NO_PLACEMENT = "no placement"
    """It did not, and waits for room at no cost in attempts."""


class Attempt(Value, frozen=True):
    """One reschedule."""

    time: datetime
    """When the replacement was placed."""
    allocation: str
    """The id of the one that was replaced."""
    node: str
    """Where that had run."""
    delay: timedelta
    """How long the replacement was made to wait."""


class RuleUse(Value, frozen=True):
    """How often a line has run again under a rule's own limit. `rule` has only the conditions."""

    rule: RetryRule
    """The rule, with only its conditions."""
    count: int
    """How often."""


class Tracker(Value, frozen=True):
    """The reschedules of a line of allocations, which each replacement inherits."""

    attempts: tuple[Attempt, ...] = ()
    """Those that the policy needs: all within its interval, or the last six."""
    total: int = 0
    """How many there have ever been."""
    annotation: TrackerAnnotation | None = None
    """Whether a replacement that was due found a node."""
    rule_uses: tuple[RuleUse, ...] = ()
    """What the line has used of retry rules' own limits."""
    memory_factor: float = SAME_MEMORY
    """How far retry rules have grown the line's memory."""

    def uses_of(self, rule: RetryRule) -> int:
        """Internal: how often the line has run again under this rule."""
        return next((each.count for each in self.rule_uses if each.rule == conditions(rule)), 0)

    def using(self, rule: RetryRule, count: int) -> "Tracker":
        """Internal: a copy with that count for the rule."""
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
    """One run of one copy of a group, on one node.

    The allocations that replace each other in one place of a group's count form a line.
    """

    id: str
    """Such as `a17`."""
    job: str
    """The job's id."""
    group: str
    """The group's name."""
    index: int
    """Which copy of the group it is, from 0."""
    node: str
    """The node's name."""
    version: int
    """The version of the job that it runs."""
    queue: str
    """The queue that its room counts against."""
    claim: Claim
    """What it holds on the node."""
    position: int
    """That of its placement. It grows along a line, so it can fence old runs out."""
    placed_at: datetime
    """When it was placed."""
    score: float = 0.0
    """Its node's score in the plan."""
    desired: DesiredStatus = DesiredStatus.RUN
    """What the scheduler wants of it."""
    status: AllocationStatus = AllocationStatus.PENDING
    """How it stands."""
    slot: Slot = Slot.HELD
    """Its claim on its place in the group's count."""
    replaces: str | None = None
    """The id of the one before it in its line."""
    replaced_by: str | None = None
    """The id of the one after it."""
    waits_for: tuple[str, ...] = ()
    """The allocations whose room it takes. It may start once they have ended."""
    tracker: Tracker = NO_ATTEMPTS
    """The reschedule attempts that its line has used."""
    preemptions: int = 0
    """How often its line has been preempted."""
    deployment: str | None = None
    """The id of the deployment that it is part of, if any."""
    canary: bool = False
    """Whether it is a canary that has not been promoted."""
    healthy: bool | None = None
    """The verdict on its health, once there is one."""
    started_at: datetime | None = None
    """When it was reported running."""
    ended_at: datetime | None = None
    """When it ended."""
    lost_at: datetime | None = None
    """While it is `unknown`, when it will be lost."""
    reason: str | None = None
    """Why it was stopped or ended: a `Reason`, or a word that its node reported."""
    exit_code: int | None = None
    """As it was reported."""
    message: str = ""
    """As it was reported. It is in the log for good."""
    result_digest: str | None = None
    """Stands for its result, which `History.attachment` gives."""
    preempted_by: str | None = None
    """The job that pushed it out."""
    # While a replacement is owed: when it is due, and the delay to enter if it costs an attempt.
    due_at: datetime | None = None
    """While a replacement is owed, when that is due."""
    attempt_delay: timedelta | None = None
    """The delay that the tracker enters, if that replacement costs an attempt."""
    notes: Notes = NO_NOTES
    """Where `annotations` are kept."""
    attempt_is_free: bool = False
    """Internal: a retry rule pays for the replacement, so the tracker enters none."""
    errors: tuple[str, ...] = ()
    """The names of its exception's class and of that one's bases."""
    backfills: tuple[str, ...] = ()
    """The jobs for which its node was held, and to which it yields."""

    @property
    def name(self) -> str:
        """Its place, such as `web.app[0]`, which its whole line shares."""
        return f"{self.job}.{self.group}[{self.index}]"

    @property
    def ports(self) -> Mapping[str, int]:
        """Its host ports, by label."""
        return FrozenDict({binding.label: binding.port for binding in self.claim.ports})

    @property
    def devices(self) -> tuple[DeviceGrant, ...]:
        """The devices that it was granted."""
        return self.claim.devices

    @property
    def annotations(self) -> Mapping[str, str]:
        """What `annotate` has noted on it."""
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
    """Why an index failed for good, which means that it will not be tried again."""

    reason: str
    """A `Reason`, or a word that its node reported."""
    message: str = ""
    """As it was reported."""
    allocation: str = ""
    """The id of its last run."""
    exit_code: int | None = None
    """As it was reported."""
    errors: tuple[str, ...] = ()
    """The names of the exception's class and of that one's bases."""


class FinishedRun(Value, frozen=True):
    """What is needed again of an allocation that succeeded, when its retired job comes back."""

    id: str
    """The allocation's id."""
    group: str
    """Its group's name."""
    index: int
    """Its index there."""
    node: str
    """Where it ran."""
    position: int
    """That of its placement."""
    placed_at: datetime
    """When it was placed."""
    ended_at: datetime | None
    """When it ended."""
    result_digest: str | None = None
    """Stands for its result."""
