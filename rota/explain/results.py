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
    """Something that holds at the time asked about."""

    code: str
    """For programs. Codes are stable, and more may be added."""
    sentence: str
    """For people, on one printable line. Its wording may change."""
    position: int | None = None
    """That of the event that made it so, if there is one."""
    facts: Mapping[str, Any] = EMPTY
    """The sentence's numbers and names, with users' text as it is."""


class Step(Struct, frozen=True):
    """An event in the chain of causes."""

    position: int
    """Its position."""
    time: datetime
    """Its time."""
    code: str
    """Its type, such as `AllocationFailed`."""
    sentence: str
    """The event, for people."""
    actor: str
    """Who asked for it."""
    causes: tuple[int, ...]
    """The positions of what led to it."""


class Explanation(Struct, frozen=True, kw_only=True):
    """The answer of `why`. It stays short however large the job is.

    Allocations that stand alike are told through one of them, for the three most troubled
    situations. Of the steps, routine and old ones are left out first.
    """

    kind: SubjectKind
    """Whether it is about a job, an allocation or a node."""
    name: str
    """That one's id or name."""
    position: int
    """The point in the log that it is about."""
    time: datetime
    """The time there."""
    summary: str
    """One sentence."""
    findings: tuple[Finding, ...]
    """How things stand."""
    steps: tuple[Step, ...]
    """The chain of causes that led there, oldest first."""
    earlier: bool = False
    """Whether steps were left out."""

    def __str__(self) -> str:
        """The summary and the findings, a line each."""
        lines = (each.sentence for each in self.findings if each.sentence != self.summary)
        return "\n- ".join((self.summary, *lines))


class Run(Struct, frozen=True, kw_only=True):
    """One allocation, from its placement to its end. Its line is the runs that led up to it."""

    allocation: str
    """Its id."""
    name: str
    """Such as `web.app[0]`."""
    job: str
    """The job's id, or that of the child of a periodic or parameterized job."""
    life: int
    """The position of the job's first submission, which tells uses of one id apart."""
    version: int
    """The job's version."""
    node: str
    """Where it ran."""
    position: int
    """That of its placement."""
    placed_at: datetime
    """When it was placed."""
    cause: str
    """`new`, `canary`, `disconnected`, `retried`, or the reason why the run before it ended."""
    replaces: str | None = None
    """The id of the run before it."""
    replaced_by: str | None = None
    """The id of the run after it."""
    reschedules: int = 0
    """The attempts that its line had used when it was placed."""
    preemptions: int = 0
    """How often its line had been preempted by then."""
    status: AllocationStatus = AllocationStatus.PENDING
    """How it stands."""
    started_at: datetime | None = None
    """When it was reported running."""
    ended_at: datetime | None = None
    """When it ended."""
    ended_position: int | None = None
    """The position at which it ended."""
    reason: str | None = None
    """Why it was stopped or ended."""
    exit_code: int | None = None
    """As it was reported."""
    message: str = ""
    """As it was reported."""
    preempted_by: str | None = None
    """The job that pushed it out."""
    charged: Literal["reschedule", "preemption"] | None = None
    """The budget that its own end was put to."""
    verdict: str | None = None
    """That policy's answer."""
    limit: int | Literal["unlimited"] | None = None
    """That policy's limit."""
    sentence: str = ""
    """The whole run, for people."""
    errors: tuple[str, ...] = ()
    """The names of its exception's class and of that one's bases."""
    rule: MatchedRule | None = None
    """The retry rule that gave the verdict, if one did."""
    memory_factor: float = 1.0
    """How far its line's memory had grown."""


class FieldChange(Struct, frozen=True):
    """One field that differs."""

    path: str
    """It leads into the JSON view, as in `spec.groups[app].count`."""
    before: Any
    """The value at the first point, or None if it was absent."""
    after: Any
    """The value at the second."""


class Change(Struct, frozen=True):
    """One thing that differs between two states."""

    kind: Literal["config", "node", "job", "allocation", "evaluation"]
    """What it is."""
    id: str
    """Its id or name."""
    change: Literal["added", "removed", "changed"]
    """How it differs."""
    sentence: str
    """The same, for people."""
    fields: tuple[FieldChange, ...] = ()
    """What differs in one that was `changed`."""
    value: Mapping[str, Any] | None = None
    """The whole of one that was `added` or `removed`."""


class Diff(Struct, frozen=True):
    """What differs between two states."""

    before: int
    """The position of the one."""
    after: int
    """The position of the other."""
    changes: tuple[Change, ...]
    """The settings, nodes, jobs, allocations and evaluations that differ."""


class Span(Struct, frozen=True):
    """A stretch of the log over which a condition held."""

    start: int
    """The end of the commit that made it true."""
    start_time: datetime
    """The time there."""
    end: int | None = None
    """The end of the commit that made it false, or None if it still holds."""
    end_time: datetime | None = None
    """The time there."""


class By(StrEnum):
    QUEUE = "queue"
    JOB = "job"
    ACTOR = "actor"


class UsageRow(Struct, frozen=True):
    """One queue's, job's or actor's usage.

    Hours are those for which room was held, from placement to exit, used or not. Batch work that
    was cut short counts as lost with all its hours in the period that lost it, so that can exceed
    the hours held in the period. A service's hours are never lost.
    """

    name: str
    """That of the queue, the job or the actor."""
    runs: int
    """How many allocations were placed in the period."""
    cpu_hours: float
    """In hours of 1000 `cpu`. On a recorded Nomad that is a GHz."""
    memory_gb_hours: float
    """In hours of 1024 MB."""
    gpu_hours: float
    """In hours of one device of the type `gpu`."""
    wait_mean_seconds: float
    """How long those runs waited for room, from when no node was found for them. Waiting for a
    dependency, a time, a key or `max_running` does not count.
    """
    wait_max_seconds: float
    """The longest such wait, unfinished ones included."""
    waiting: int
    """How many runs still waited at the period's end."""
    failures: int
    """How many runs failed in the period. A lost node, a time limit and being stopped for another
    run's failure count.
    """
    failed_cpu_hours: float
    """The cpu hours that were lost so."""
    failed_memory_gb_hours: float
    """The memory hours that were lost so."""
    failed_gpu_hours: float
    """The GPU hours that were lost so."""
    preemptions: int
    """How many runs were preempted in the period. A node's shutdown counts."""
    preempted_cpu_hours: float
    """The cpu hours that were lost so."""
    preempted_memory_gb_hours: float
    """The memory hours that were lost so."""
    preempted_gpu_hours: float
    """The GPU hours that were lost so."""


class Usage(Struct, frozen=True):
    """What was held, waited and lost in a period."""

    by: By
    """Whether a row is a `queue`, a `job` or an `actor`."""
    after: datetime | None
    """The period starts past this time. It is None in an empty log."""
    until: datetime | None
    """It ends with this time."""
    rows: tuple[UsageRow, ...]
    """By name."""
    total: UsageRow
    """All the rows together."""
    gaps: tuple[Gap, ...] = ()
    """The stretches of it that the recorder of a Nomad missed."""
