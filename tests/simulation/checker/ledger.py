"""The checker's own books, kept from the log alone.

Nothing in this folder imports the scheduler or the fold, so a mistake there is not repeated here.
Budgets are counted from what happened, never read from the trackers that the events carry.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rota.projections.model.config import Config
from tests.simulation.checker import room


class Violation(Exception):
    def __init__(self, rule, detail):
        super().__init__(f"{rule}: {detail}")
        self.rule = rule


def require(holds, rule, detail):
    if not holds:
        raise Violation(rule, detail)


@dataclass(eq=False)
class NodeBook:
    spec: Any
    ready: bool = True
    eligible: bool = True
    drain: Any = None
    opened_at: int = 0  # when it last became a place for work
    collision_noted: bool = False


@dataclass(eq=False)
class JobBook:
    id: str
    life: int
    specs: dict = field(default_factory=dict)
    version: int = 0
    stopped: bool = False
    finished: bool = False
    outcome: str | None = None  # the last that it had
    given_up: Any = None
    results_since: int = 0  # work that finished under an earlier version runs again
    awaited: dict = field(default_factory=dict)  # its dependencies that are not met, by job
    expires_at: datetime | None = None  # until it starts
    has_started: bool = False  # ever, in this life
    erased: set = field(default_factory=set)  # digests
    evaluation: str | None = None  # the last that was its current one
    lacks: tuple = ()  # the room that it waits for
    blocked_since: datetime | None = None
    queued_at: int = 0
    planned_at: int = 0  # the state that its last concluded plan had seen
    runs: list = field(default_factory=list)
    retired_runs: dict = field(default_factory=dict)  # those whose results a retry must bring back
    seats: dict = field(default_factory=dict)  # who answers for each slot
    done: set = field(default_factory=set)  # slots whose work is finished, with the version
    deployment: str | None = None  # that of the current version
    deployment_status: str | None = None
    unpromoted: dict = field(default_factory=dict)  # groups, and how many canaries each may have

    @property
    def spec(self):
        return self.specs[self.version]

    def is_erased(self, spec):
        return bool(self.erased & digests(spec))

    @property
    def per_node(self):
        return self.spec.type in ("system", "sysbatch")

    @property
    def wanted(self):
        return [run for run in self.runs if run.is_active]

    @property
    def holds_room(self):
        return any(run.is_live for run in self.runs)


@dataclass(eq=False, repr=False)
class Run:
    """`attempts` are the times at which its line was rescheduled, and `delays` what came first."""

    id: str
    book: JobBook
    group: str
    index: int
    node: str
    version: int
    claim: Any
    waits_for: tuple
    canary: bool
    deployment: str | None
    backfills: tuple = ()
    ordinal: int = 0
    status: str = "pending"
    wanted: bool = True
    healthy: bool | None = None
    fate: str | None = None  # the first thing that ended or stopped it
    fate_at: int = 0
    attempts: tuple = ()
    delays: tuple = ()
    preemptions: int = 0
    rule_uses: tuple = ()  # the conditions of a rule with a limit, each time that it paid
    memory_factor: float = 1
    started_at: datetime | None = None
    failure: tuple | None = None  # the reason, exit code, errors and message that a rule is asked
    # What was decided about its replacement:
    charge: Any = None  # the delay, if a failure was judged
    is_free: bool = False  # a rule pays, and so it costs no attempt
    charged_preemptions: int | None = None
    denied: bool = False
    not_before: datetime | None = None

    def __post_init__(self):
        self.queue = self.book.spec.queue

    def __repr__(self):
        return f"{self.id} ({self.name} on {self.node})"

    @property
    def job(self):
        return self.book.id

    @property
    def name(self):
        return f"{self.job}.{self.group}[{self.index}]"

    @property
    def slot(self):
        if self.book.per_node:
            return self.group, self.node, False
        return self.group, self.index, self.canary

    @property
    def spec(self):
        return self.book.specs[self.version]

    @property
    def group_spec(self):
        return self.spec.group(self.group)

    @property
    def is_live(self):
        return self.status in ("pending", "running", "unknown")

    @property
    def is_active(self):
        return self.wanted and self.is_live

    @property
    def is_seated(self):
        return self.book.seats.get(self.slot) is self

    @property
    def is_finite(self):
        return self.spec.type in ("batch", "sysbatch")

    @property
    def is_kept(self):
        """Whether it ran the same work as the job's current version has."""
        return self.is_finite and self.version >= self.book.results_since

    @property
    def has_checks(self):
        policies = (self.group_spec.update, self.group_spec.migrate)
        return any(each and each.health_check != "running" for each in policies)


class Ledger:
    def __init__(self):
        self.config = Config()
        self.now = datetime(1970, 1, 1, tzinfo=UTC)
        self.position = 0
        self.nodes, self.jobs, self.runs, self.live = {}, {}, {}, {}
        self.evaluations = {}  # the open ones: their job, and whether they are blocked
        self.holds = {}
        self.lives = {}  # every job there has been, retired or not
        self.endings = {}  # by position: the life that ended, and its outcome
        self.counts = Counter()
        self._plan_position = 0

    def holders(self, node):
        return [run for run in self.live.values() if run.node == node]

    def enter(self, record):
        self.now, self.position = record.time, record.position
        self.counts[record.type] += 1
        if (step := getattr(self, f"_{record.type}", None)) is not None:
            step(record.event)

    def _ConfigChanged(self, event):
        self.config = event.config

    def _NodeRegistered(self, event):
        node = self.nodes.setdefault(event.node, NodeBook(event.spec))
        node.spec, node.ready, node.opened_at = event.spec, True, self.position

    def _NodeStatusChanged(self, event):
        node = self.nodes[event.node]
        node.ready, node.opened_at = event.status == "ready", self.position

    def _NodeEligibilityChanged(self, event):
        node = self.nodes[event.node]
        node.eligible, node.opened_at = event.eligible, self.position

    def _NodeDrainStarted(self, event):
        self.nodes[event.node].drain, self.nodes[event.node].eligible = event.drain, False

    def _NodeDrainEnded(self, event):
        self.nodes[event.node].drain = None

    def _NodeRemoved(self, event):
        del self.nodes[event.node]

    def _PortCollisionDetected(self, event):
        self.nodes[event.node].collision_noted = True

    def _PortCollisionCleared(self, event):
        self.nodes[event.node].collision_noted = False

    def _JobSubmitted(self, event):
        job = self.jobs.get(event.job) or self._new_book(event)
        if job.stopped or job.finished:
            job.queued_at = self.position
        self._new_version(job, event.version, event.spec)
        job.stopped = job.finished = False
        job.given_up, job.expires_at, job.lacks = None, event.expires_at, ()
        job.awaited = {each.job: each for each in event.dependencies if each.met_at is None}
        if not event.keeps_finished:
            job.results_since = event.version
        if event.origin in ("submit", "retry"):
            job.erased -= digests(event.spec)

    def _new_book(self, event):
        job = JobBook(event.job, event.life, stopped=True, results_since=event.version)
        if past := self.lives.get(event.life):
            job.has_started, job.retired_runs = past.has_started, results_of(past)
        self.jobs[event.job] = self.lives[event.life] = job
        return job

    def last_life(self, id):
        return max((job for job in self.lives.values() if job.id == id), key=lambda job: job.life)

    def _ResultsRestored(self, event):
        job = self.jobs[event.job]
        for each in event.runs:
            require(each.id in job.retired_runs, "finished work", f"{each.id} had not succeeded")
            past = job.retired_runs.pop(each.id)
            run = Run(
                past.id, job, past.group, past.index, past.node, job.version, None, (), False, None
            )
            run.status, run.fate = "complete", "finished"
            self.runs[run.id] = job.seats[run.slot] = run
            job.runs.append(run)

    def _DependencyMet(self, event):
        del self.jobs[event.job].awaited[event.dependency]

    def _JobGivenUp(self, event):
        self.jobs[event.job].given_up = event.why

    def _JobRedacted(self, event):
        job = self.last_life(event.job)
        job.erased = set().union(*map(digests, job.specs.values()))

    def _JobStopped(self, event):
        job = self.jobs[event.job]
        self._new_version(job, event.version, job.spec)
        job.stopped = True

    def _new_version(self, job, version, spec):
        job.version, job.specs[version] = version, spec
        job.deployment, job.deployment_status, job.unpromoted = None, None, {}

    def _JobFinished(self, event):
        job = self.jobs[event.job]
        job.finished, job.outcome = True, event.outcome
        self.endings[self.position] = job.life, event.outcome

    def _JobRetired(self, event):
        for run in self.jobs.pop(event.job).runs:
            del self.runs[run.id]

    def _Retired(self, event):
        for id in event.allocations:
            run = self.runs.pop(id)
            run.book.runs.remove(run)

    def _RoomHeld(self, event):
        self.holds[event.job] = event.hold

    def _RoomReleased(self, event):
        del self.holds[event.job]

    def _DeploymentStarted(self, event):
        job = self.jobs[event.job]
        job.deployment, job.deployment_status = event.deployment, "running"
        job.unpromoted = {each.group: each.canaries for each in event.rollouts if each.canaries}

    def _DeploymentPromoted(self, event):
        job = self.jobs[event.job]
        for group in event.groups:
            del job.unpromoted[group]
        for run in map(self.runs.get, event.canaries):
            seated = self._unseat(run)
            run.canary = False
            if seated:
                job.seats[run.slot] = run

    def _DeploymentEnded(self, event):
        if (job := self.jobs[event.job]).deployment == event.deployment:
            job.deployment_status = event.status

    def _EvaluationCreated(self, event):
        self._EvaluationWoken(event)
        job = self.jobs[event.job]
        if event.wait_until is None and not (job.runs or job.per_node or job.spec.concurrency):
            groups = job.spec.groups
            job.lacks = room.total((g, min(g.count, g.max_running or g.count)) for g in groups)

    def _EvaluationWoken(self, event):
        self.evaluations[event.evaluation] = (event.job, False)
        self.jobs[event.job].finished = False
        if not getattr(event, "wait_until", None):
            self.jobs[event.job].evaluation = event.evaluation

    def _PlanProposed(self, event):
        self._plan_position = event.plan.position

    def _EvaluationBlocked(self, event):
        self.evaluations[event.evaluation] = (event.job, True)
        job = self.jobs[event.job]
        job.planned_at, job.blocked_since = event.seen_position, job.blocked_since or self.now
        job.lacks = room.total(
            (room.grown(job.spec.group(each.group), each.memory_factor), each.count)
            for each in event.unplaced
            if not each.is_at_max_running
        )

    def _EvaluationCompleted(self, event):
        self._EvaluationCanceled(event)
        self.jobs[event.job].planned_at = self._plan_position

    def _EvaluationCanceled(self, event):
        del self.evaluations[event.evaluation]
        if (job := self.jobs[event.job]).evaluation == event.evaluation:
            job.lacks, job.blocked_since = (), None

    _EvaluationFailed = _EvaluationCanceled

    def run_of(self, event):
        """The allocation that an `AllocationPlaced` makes, with what its line has spent."""
        job = self.jobs[event.job]
        fields = ("group", "index", "node", "version", "claim", "waits_for", "canary", "deployment")
        run = Run(event.allocation, job, *(getattr(event, name) for name in fields))
        run.backfills = event.backfills
        run.ordinal = sum(each.name == run.name for each in job.runs)
        previous = job.seats.get(run.slot)
        tracker = event.tracker
        spent = tracker.total or tracker.rule_uses or tracker.memory_factor > 1 or event.preemptions
        starts_afresh = not spent
        if previous is not None and not (starts_afresh and is_update(previous, run)):
            run.attempts, run.delays = previous.attempts, previous.delays
            run.rule_uses, run.memory_factor = previous.rule_uses, previous.memory_factor
            if previous.charge is not None and not previous.is_free:
                run.attempts, run.delays = (*run.attempts, self.now), (*run.delays, previous.charge)
            run.preemptions = previous.charged_preemptions or previous.preemptions
        return run

    def _AllocationPlaced(self, event):
        run = self.runs[event.allocation] = self.live[event.allocation] = self.run_of(event)
        require(not run.book.is_erased(run.spec), "erased", f"{run} has lost its content")
        taken = zip(run.book.lacks, room.size_of(run.claim), strict=False)
        run.book.lacks = tuple(max(0, lacks - has) for lacks, has in taken)
        run.book.runs.append(run)
        run.book.seats[run.slot] = run

    def _AllocationUpdated(self, event):
        run = self.runs[event.allocation]
        run.version, run.deployment = event.version, event.deployment
        run.queue = run.book.spec.queue
        run.healthy = None if event.deployment else run.healthy

    def _AllocationStarted(self, event):
        run = self.runs[event.allocation]
        run.status, run.started_at = "running", self.now
        self._begin(run)

    def _begin(self, run):
        if run.wanted:
            run.book.has_started, run.book.expires_at = True, None

    def _AllocationHealthReported(self, event):
        self.runs[event.allocation].healthy = event.healthy

    def _AllocationCompleted(self, event):
        run = self._end(event, "complete", "finished")
        self._begin(run)
        if run.fate == "finished" and run.is_finite and run.is_seated:
            run.book.done.add((run.slot, run.version))

    def _AllocationFailed(self, event):
        run = self._end(
            event, "failed", "shut down" if event.reason == "node_shutdown" else "failed"
        )
        run.failure = event.reason, event.exit_code, event.errors, event.message
        self._begin(run)

    def _AllocationLost(self, event):
        run = self._end(event, "lost", "lost")
        if run.wanted:
            run.charge, run.not_before, run.wanted = None, None, False
            run.failure = "node_lost", None, (), ""

    def _end(self, event, status, fate):
        run = self.live.pop(event.allocation)
        run.status = status
        self._seal(run, fate)
        return run

    def _seal(self, run, fate):
        if run.fate is None:
            run.fate, run.fate_at = fate, self.position

    def _AllocationDisconnected(self, event):
        self.runs[event.allocation].status = "unknown"

    def _AllocationReconnected(self, event):
        run = self.runs[event.allocation]
        run.status = "running"
        if event.kept:
            run.charge = run.not_before = None
            run.book.seats[run.slot] = run

    def _AllocationStopped(self, event):
        run = self.runs[event.allocation]
        run.wanted = False
        self._seal(run, str(event.reason))
        if event.reason in ("drained", "time_limit"):
            run.failure = event.reason, None, (), ""
        if event.slot == "released":
            self._unseat(run)

    def _AllocationReleased(self, event):
        self._unseat(self.runs[event.allocation])

    def _unseat(self, run):
        return run.is_seated and run.book.seats.pop(run.slot)

    def _AllocationPreempted(self, event):
        run = self.runs[event.allocation]
        run.wanted = False
        self._seal(run, "preempted")

    def _RescheduleDecided(self, event):
        run = self.runs[event.allocation]
        run.denied = event.verdict not in ("retry", "forced")
        run.charge, run.is_free = event.delay, event.is_free
        if event.verdict == "retry" and event.matched:
            rule = event.matched.rule
            if rule.limit is not None:  # a gang's members all take the count of the highest
                others = [each for each in run.rule_uses if each != conditions(rule)]
                run.rule_uses = (*others, *[conditions(rule)] * (event.used + 1))
            run.memory_factor *= rule.memory_factor if run.fate != "gang_broken" else 1
        run.not_before = self.now + event.delay if event.verdict == "retry" else None

    def _AllocationRetried(self, event):
        run = self.runs[event.allocation]
        run.attempts = run.delays = run.rule_uses = ()
        run.charge = run.charged_preemptions = run.not_before = None
        run.preemptions, run.memory_factor, run.denied = 0, 1, False

    def _RescheduleAnnotated(self, event):
        if event.version is not None:
            self.runs[event.allocation].version = event.version

    def _PreemptionRetryDecided(self, event):
        run = self.runs[event.allocation]
        run.denied, run.charge = event.verdict != "retry", None
        run.charged_preemptions, run.not_before = event.count, event.due_at


def digests(spec):
    parts = [spec, *spec.groups, *(task for group in spec.groups for task in group.tasks)]
    return {digest for part in parts for digest in part.sealed.values()}


def conditions(rule):
    return rule.action, rule.exit_codes, rule.errors, rule.reasons, rule.message


def results_of(job):
    return {run.id: run for run in job.seats.values() if run.fate == "finished" and run.is_kept}


def is_update(previous, run):
    """Whether a new version gives the slot a fresh start."""
    if previous.version == run.version:
        return False
    other_work = run.is_finite and not previous.is_kept
    return previous.fate in (None, "updated") or other_work or needs_restart(previous, run.spec)


def needs_restart(run, spec):
    """Whether `spec` asks for something else than what the allocation was started with."""

    def started_with(job, name):
        group = job.group(name)
        return group and (
            job.gang,
            group.tasks,
            group.ports,
            group.disk_mb,
            group.sticky,
            group.sealed,
        )

    names = [group.name for group in spec.groups] if spec.gang else [run.group]
    return any(started_with(run.spec, name) != started_with(spec, name) for name in names)
