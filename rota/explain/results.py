"""What `why`, `runs`, `diff` and `usage` answer, in codes for programs and sentences for people."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.frozen import EMPTY
from rota.projections.model.policies import MatchedRule
from rota.projections.model.recording import Gap

SubjectKind = Literal["job", "allocation", "node"]

STEPS = 16  # that an explanation has by default: with the findings, they fill one screen


class Finding(Struct, frozen=True):
    """Something that holds at the time asked about. `position` is the event that made it so.

    `facts` has the sentence's numbers and names as fields.
    """

    code: str
    sentence: str
    position: int | None = None
    facts: Mapping[str, Any] = EMPTY


class Step(Struct, frozen=True):
    """An event in the chain of causes. `code` is its type."""

    position: int
    time: datetime
    code: str
    sentence: str
    actor: str
    causes: tuple[int, ...]


class Explanation(Struct, frozen=True, kw_only=True):
    """How things stand at `position`, and the `steps` that led there, oldest first.

    `earlier` says that steps were left out, to keep it short.
    """

    kind: SubjectKind
    name: str
    position: int
    time: datetime
    summary: str
    findings: tuple[Finding, ...]
    steps: tuple[Step, ...]
    earlier: bool = False


class Run(Struct, frozen=True, kw_only=True):
    """One allocation, from its placement at `position` to its end.

    `cause` is `new`, `canary`, `retried`, or the reason why the allocation that it `replaces`
    ended. `reschedules`, `preemptions` and `memory_factor` are what its line had come to when it
    was placed. `charged` is the budget that its own end was put to, with that policy's `verdict`
    and `limit`, and the retry `rule` that decided, if one did.
    """

    allocation: str
    name: str
    job: str
    life: int
    version: int
    node: str
    position: int
    placed_at: datetime
    cause: str
    replaces: str | None = None
    replaced_by: str | None = None
    reschedules: int = 0
    preemptions: int = 0
    status: AllocationStatus = AllocationStatus.PENDING
    started_at: datetime | None = None
    ended_at: datetime | None = None
    ended_position: int | None = None
    reason: str | None = None
    exit_code: int | None = None
    message: str = ""
    preempted_by: str | None = None
    charged: Literal["reschedule", "preemption"] | None = None
    verdict: str | None = None
    limit: int | Literal["unlimited"] | None = None
    sentence: str = ""
    errors: tuple[str, ...] = ()
    rule: MatchedRule | None = None
    memory_factor: float = 1.0


class FieldChange(Struct, frozen=True):
    """`path` leads into the JSON view, as in `spec.groups[app].count`. None stands for absent."""

    path: str
    before: Any
    after: Any


class Change(Struct, frozen=True):
    """`fields` is filled for what was `changed`, and `value` for what was added or removed."""

    kind: Literal["config", "node", "job", "allocation", "evaluation"]
    id: str
    change: Literal["added", "removed", "changed"]
    sentence: str
    fields: tuple[FieldChange, ...] = ()
    value: Mapping[str, Any] | None = None


class Diff(Struct, frozen=True):
    """What differs between the states at the positions `before` and `after`."""

    before: int
    after: int
    changes: tuple[Change, ...]


class Span(Struct, frozen=True):
    """A condition held from the commit that ends at `start` until that at `end`, if it ended."""

    start: int
    start_time: datetime
    end: int | None = None
    end_time: datetime | None = None


class By(StrEnum):
    QUEUE = "queue"
    JOB = "job"
    ACTOR = "actor"


class UsageRow(Struct, frozen=True):
    """Hours are those for which room was held, of 1000 of `cpu`, of 1024 MB and of one GPU.

    `runs` were placed in the period, and the mean is of their waits for room. `waiting` still
    waited at its end, and they count for the longest wait. A batch run that was cut short in the
    period counts as `failed_` or `preempted_` with all its hours, those before the period too.
    """

    name: str
    runs: int
    cpu_hours: float
    memory_gb_hours: float
    gpu_hours: float
    wait_mean_seconds: float
    wait_max_seconds: float
    waiting: int
    failures: int
    failed_cpu_hours: float
    failed_memory_gb_hours: float
    failed_gpu_hours: float
    preemptions: int
    preempted_cpu_hours: float
    preempted_memory_gb_hours: float
    preempted_gpu_hours: float


class Usage(Struct, frozen=True):
    """The time past `after` and up to `until`, which are None in an empty log. Rows go by name.

    `gaps` are the stretches of it that the recorder of a Nomad missed.
    """

    by: By
    after: datetime | None
    until: datetime | None
    rows: tuple[UsageRow, ...]
    total: UsageRow
    gaps: tuple[Gap, ...] = ()
