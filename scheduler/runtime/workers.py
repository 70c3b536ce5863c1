"""Running evaluations: take a turn, ask the scheduler, and hand its plan to the applier."""

import logging
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import partial

import anyio
import msgspec

from rota.projections import events
from rota.projections.model.config import Algorithm
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.jobs import Job, JobType
from rota.projections.model.plans import Plan
from rota.scheduler.applier.conclusion import block
from rota.scheduler.applier.plans import apply_plan, record_failure
from rota.scheduler.builtin.scheduler import PLAN_SIZE, BuiltinScheduler, is_plain, keep_up
from rota.scheduler.builtin.single import as_single
from rota.scheduler.changes import Touched
from rota.scheduler.clock import Clock
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.leadership import Leadership
from rota.scheduler.runtime.queueing.broker import Broker, Turn
from rota.scheduler.transaction import Transaction
from rota.scheduler.user_code import describe_error, in_own_task, only_exceptions

ACTOR = "scheduler"
_MOST_FRUITLESS_PLANS = 200
_LONGEST_ERROR = 500
_WORKERS = 4
_DEVICEPACK_PLAN_SIZE = 12  # each of its placements takes four times as long
_SLOW_SEARCHES_IN_A_BURST = 4
_MOST_UNREAD = 100  # changed nodes and specs, that are left for the next plan to read

logger = logging.getLogger("rota")


class Workers:
    """Any number of tasks may `run` at once. The broker gives each job to one at a time."""

    def __init__(
        self,
        journal: Journal,
        leadership: Leadership,
        broker: Broker,
        clock: Clock,
        schedulers: Mapping[JobType, Scheduler],
    ) -> None:
        self._journal, self._leadership, self._broker = journal, leadership, broker
        self._clock, self._schedulers = clock, schedulers
        self._fruitless = Counter[str]()
        self._fruitless_since = self._unread = 0
        self.restless_job: str | None = None
        # The jobs that found no room since the cluster last changed, and what they lacked.
        self._dead_ends: dict[Hashable, tuple[str, tuple[Shortfall, ...]]] = {}
        self._opened = journal.head.opened_position

    @property
    def size(self) -> int:
        """How many tasks should `run`. The built-in scheduler never awaits, so it needs but one."""
        never_await = all(type(each) is BuiltinScheduler for each in self._schedulers.values())
        return 1 if never_await else _WORKERS

    @property
    def is_idle(self) -> bool:
        return not self._broker.is_busy and self._broker.peek(self._journal.head) is None

    async def run(self) -> None:
        journal = self._journal
        while True:
            may_work = journal.takes_proposals and self._leadership.leads
            if not may_work or (turn := self._broker.peek(journal.head)) is None:
                if may_work and self._unread > _MOST_UNREAD:
                    self._keep_up()
                await journal.changed.wait()
                continue
            self._broker.take(turn.job)
            try:
                await self._evaluate(turn)
            finally:
                self._broker.release(turn.job)
                journal.changed.notify()

    async def _evaluate(self, turn: Turn) -> None:
        journal = self._journal
        self._leadership.claim_epoch()  # first, so that the plan is made under its rules
        if turn.opening is not None:
            self._leadership.propose(partial(_wake, turn=turn), ACTOR)
        state, generation = journal.head, journal.generation
        job, effort, self._unread = state.jobs[turn.job], 0.0, 0
        packs_devices = state.config.algorithm is Algorithm.DEVICEPACK and self._packs(job.spec)
        reach = journal.within_reach(_DEVICEPACK_PLAN_SIZE if packs_devices else PLAN_SIZE)
        request = PlanRequest(
            state=state,
            evaluation=state.evaluations[str(job.evaluation)],
            now=max(self._clock.now(), state.time),
            limit=min(turn.limit or reach, reach) if reach < PLAN_SIZE else turn.limit,
            changes=journal.changes,
        )
        scheduler = self._schedulers[job.spec.type]
        likeness = _likeness(request) if self._is_repeatable(request, scheduler) else None
        if (known := self._dead_ends.get(likeness)) is not None:
            self._leadership.propose(
                partial(block, request=request, unplaced=known[1], behind=known[0]), ACTOR
            )
            return
        try:
            plan = await ask(scheduler, request)
        except Exception as error:
            logger.warning("scheduler %r failed on job %r", scheduler.name, job.id, exc_info=True)
            command = partial(record_failure, error=describe_error(error)[:_LONGEST_ERROR])
        else:
            command, effort = partial(apply_plan, plan=plan), _effort(plan, packs_devices)
            if likeness and plan == Plan(position=state.position, unplaced=plan.unplaced):
                self._dead_ends[likeness] = (job.id, plan.unplaced)
            if len(plan.placements) >= PLAN_SIZE // 2:
                await journal.let_the_host_in()
        if journal.has_kept(state.position, generation):
            self._leadership.propose(partial(command, request=request, scheduler=scheduler), ACTOR)
            journal.spend(effort)
            self._watch_for_loops(request)

    def _packs(self, job: Job) -> bool:
        is_builtin = type(self._schedulers[job.type]) is BuiltinScheduler
        return is_builtin and self._journal.head.capacity.devices > 0

    def _keep_up(self) -> None:
        self._unread = 0
        for scheduler in {id(each): each for each in self._schedulers.values()}.values():
            keep_up(scheduler, self._journal.changes)

    def observe(self, touched: Touched) -> None:
        self._unread += len(touched.nodes) + len(touched.specs)
        opened = self._journal.head.opened_position
        if touched.nodes or touched.placed_on or touched.rewound_to or opened != self._opened:
            self._dead_ends, self._opened = {}, opened

    def _is_repeatable(self, request: PlanRequest, scheduler: Scheduler) -> bool:
        """Whether it would come out as an equal job's plan, on a cluster that has not changed."""
        return request.evaluation.blocked_since is None and is_plain(scheduler)

    def _watch_for_loops(self, request: PlanRequest) -> None:
        """Notice a job that is planned over and over, with no call or timer to account for it."""
        since = self._journal.prompts
        if since != self._fruitless_since:
            self._fruitless_since, self.restless_job = since, None
            self._fruitless.clear()
        before, after = request.job, self._journal.head.jobs.get(request.job.id)
        if after is not None and after.active <= before.active:
            self._fruitless[before.id] += 1
            if self._fruitless[before.id] > _MOST_FRUITLESS_PLANS:
                self.restless_job = before.id


def _effort(plan: Plan, packs_devices: bool) -> float:
    """The share of a burst that it took to make. It is a count, so that a simulation repeats."""
    if len(plan.placements) >= PLAN_SIZE // 2:
        return 1
    slow = len(plan.placements) if packs_devices else sum(bool(e.evicts) for e in plan.placements)
    return (slow + len(plan.unplaced)) / _SLOW_SEARCHES_IN_A_BURST


def _likeness(request: PlanRequest) -> Hashable:
    spec, single = request.job.spec, as_single(request)
    return single and (single, spec.groups[0].name, spec.type, spec.priority, spec.queue)


async def ask(scheduler: Scheduler, request: PlanRequest) -> Plan:
    """The scheduler's plan, as it will read back from the log."""
    if type(scheduler) is BuiltinScheduler:  # it never awaits, so no timeout could stop it
        with only_exceptions():  # its filters and scores may be the user's
            return await scheduler.plan(request)
    timeout = request.state.config.scheduler_timeout
    with anyio.move_on_after(timeout.total_seconds()):
        answer = await in_own_task(partial(scheduler.plan, request))
        if not isinstance(answer, Plan):
            raise TypeError(f"it returned {type(answer).__name__}, not a Plan")
        plan = msgspec.json.decode(msgspec.json.encode(answer), type=Plan)
        if not 0 <= plan.position <= request.state.position:
            raise ValueError(f"its plan names position {plan.position}, which it cannot have seen")
        return plan
    raise TimeoutError(f"it gave no plan within {timeout.total_seconds():g} s")


def _wake(tx: Transaction, turn: Turn) -> None:
    if turn.opening is not None:
        position, node = turn.opening
        blocked = tx.state.evaluations[str(tx.state.jobs[turn.job].evaluation)]
        woken = events.EvaluationWoken(turn.job, blocked.id, trigger=turn.trigger, node=node)
        tx.emit(woken, position, blocked.changed_position)
