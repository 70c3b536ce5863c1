"""One run: real engines on one store, a storm of faults, a calm, and the checks."""

import asyncio
import logging
from collections import Counter
from datetime import timedelta
from itertools import count
from random import Random

from msgspec.structs import replace

from rota import ClosedError, RotaError
from rota.eventstore import MemoryStore, StoreError
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.jobs import digests_of
from rota.projections.model.state import State
from rota.projections.reading.records import decode_record, fold_entries
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.contract import PlanRequest
from tests.simulation.checker.gates import may_start
from tests.simulation.checker.ledger import Ledger, Violation, require
from tests.simulation.checker.liveness import check_rest, is_excused
from tests.simulation.checker.log import LogChecker
from tests.simulation.hosts import Host
from tests.simulation.machines import Machines
from tests.simulation.mishaps import Mishaps
from tests.simulation.script import SPARE_THE_ENGINE
from tests.simulation.specs import LONGEST_DELAY
from tests.simulation.virtual_time import elapsed, pause

_MOST_EVENTS = 20_000  # a dozen holds on one node can take 11,000, and then come to rest
_LONGEST_CALM_SECONDS = 3600
_QUIET_SECONDS = LONGEST_DELAY.total_seconds() + 10
_TRIES = 4


class World(logging.Handler):
    """`failure` is the first thing that went wrong. As a handler it hears of engines' crashes."""

    def __init__(self, script, archive):
        super().__init__(logging.ERROR)
        self.script, self.archive = script, archive
        self.store = MemoryStore(salt=b"simulation".ljust(32))
        self.entries, self._replayed = [], State()
        self.ledger = Ledger()
        self.log_checker = LogChecker(self.ledger, is_prompt=script.faults <= SPARE_THE_ENGINE)
        self.states, self.damaged_snapshots = [], []
        self.struck = Counter()
        self.failure = None
        self.hosts = [Host(self, name) for name in "AB"[: 1 + ("two engines" in script.faults)]]
        self.machines = Machines(self)
        self.is_stormy = True
        self._last_news = 0.0
        self._tasks = {}
        self._callers = count()
        self._routes = self.random("routes")
        self._over = asyncio.Event()

    async def run(self):
        for routine in (*(h.run for h in self.hosts), self.machines.beat, self.machines.work):
            self.spawn(routine())
        self.spawn(self._play()).add_done_callback(lambda _: self._over.set())
        await self._over.wait()
        for host in self.hosts:
            host.connection.severed.set()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def random(self, purpose):
        """A stream of its own for each purpose, so that dropping a step disturbs little else."""
        return Random(f"{self.script.seed} {purpose}")

    def suffers(self, fault, random, rate):
        strikes = self.is_stormy and fault in self.script.faults and random.random() < rate
        self.struck[fault] += strikes
        return strikes

    def spawn(self, coroutine):
        task = asyncio.create_task(coroutine)
        self._tasks[task] = None
        task.add_done_callback(self._reap)
        return task

    def fail(self, error):
        if not self._over.is_set():
            self.failure = error
            self._over.set()

    def emit(self, record):
        self.fail(record.exc_info[1] if record.exc_info else Violation("log", record.getMessage()))

    def appended(self, entries, writer):
        self.entries += entries
        self._last_news = elapsed()
        self.machines.stirred.set()
        if self._over.is_set():
            return
        try:
            for entry in entries:
                self.log_checker.read(entry, decode_record(entry), writer)
            if any(entry.type == "AttachmentsExpired" for entry in entries):
                self._check_nothing_needed_expired()
            require(entries[-1].ends_commit, "partial commit", f"at {entries[-1].position}")
            require(len(self.entries) < _MOST_EVENTS, "quiet", "the log does not stop growing")
        except Exception as error:  # it must not reach the engine, as if the store had raised it
            self.fail(error)

    def _check_nothing_needed_expired(self):
        self._replayed = state = fold_entries(
            self._replayed, self.entries[self._replayed.position :]
        )
        for job in state.jobs.values():
            needed = digests_of(job.spec) - set(job.erased)
            is_whole = needed <= self.store._attachments.keys() or job.parent in self._redacted()
            require(is_whole, "expiry", f"{job.id} has lost content by {state.position}")

    def _redacted(self):
        return {e.subjects[0][len("job:") :] for e in self.entries if e.type == "JobRedacted"}

    def check_state(self, state):
        """Keep a state that an engine showed, to compare it with a replay in the end."""
        self.states.append(state)

    def any_state(self):
        engine = self._any_engine()
        return engine and engine.state

    async def call(self, verb, *arguments, **options):
        """Call as a careful client does: what may have been lost is repeated under its key."""
        actor = f"caller-{next(self._callers)}"
        keyed = verb not in ("heartbeat", "report", "mark_down")
        if verb != "heartbeat":
            options = {**options, "actor": actor, "key": actor if keyed else None}
        for attempt in range(_TRIES if keyed else 1):
            if (engine := self._any_engine()) is not None:
                try:
                    receipt = await getattr(engine, verb)(*arguments, **options)
                except (StoreError, ClosedError):
                    pass
                except RotaError:
                    return self.log_checker.refused(actor)
                else:
                    return self._answered(engine, actor, receipt)
            await pause(1 + 5 * attempt)
        return None

    def _answered(self, engine, actor, receipt):
        if receipt is not None:
            self.log_checker.acknowledged(actor, receipt, engine.state.position)
            if receipt.position % 8 == 0:
                self.check_state(engine.state)

    def _any_engine(self):
        engines = [host.engine for host in self.hosts if host.engine is not None]
        return self._routes.choice(engines) if engines else None

    def _reap(self, task):
        del self._tasks[task]
        if not task.cancelled() and task.exception() is not None:
            self.fail(task.exception())

    async def _play(self):
        await pause(1)
        await self._insist("configure", self.script.config)
        mishaps = Mishaps(self)
        for step in self.script.steps:
            await pause(step.pause)
            if (mishap := getattr(mishaps, step.verb, None)) is not None:
                self.struck[step.verb] += 1
                self.spawn(mishap(*step.arguments))
            else:
                self.spawn(self.call(step.verb, *step.arguments, **step.options))
        await pause(20)
        await self._calm_down()
        await self._wait_for_quiet()
        self._check_the_end()
        await self._check_nothing_is_left()

    async def _calm_down(self):
        """Faults stop, clocks are put right, and users end what would go on for ever."""
        self.is_stormy = False
        for host in self.hosts:
            host.connection.commits_to_live = None
        await pause(80)  # for stalls to pass, and the calls that they held up
        latest = max(self.ledger.now, *(host.clock.now() for host in self.hosts))
        for host in self.hosts:
            host.clock.jump(latest - host.clock.now() + timedelta.resolution)
        if self.ledger.config.paused:
            await self._insist("configure", replace(self.ledger.config, paused=False))
        for job in list(self.ledger.jobs.values()):
            if job.spec.periodic:
                await self.call("stop_job", job.id)
            elif "reckless plans" in self.script.faults:  # they may have left work out
                await self.call("evaluate", job.id)

    async def _insist(self, verb, config):
        while self.ledger.config != config:
            await self.call(verb, config)

    async def _wait_for_quiet(self):
        limit = elapsed() + _LONGEST_CALM_SECONDS
        self._last_news = elapsed()
        while (left := self._last_news + _QUIET_SECONDS - elapsed()) > 0:
            require(elapsed() < limit, "quiet", "the log still grows an hour after the last fault")
            await pause(left + 0.01)

    def _check_the_end(self):
        for host in self.hosts:
            require(host.engine is not None, "restart", "an engine did not open again")
            current = host.engine.state.position == len(self.entries) and host.has_heard_all
            require(current, "catching up", "an engine or its subscriber stays behind the log")
            self.check_state(host.engine.state)
        leaders = sum(host.engine.is_leader for host in self.hosts)
        require(leaders == 1, "leadership", f"{leaders} engines lead")
        check_rest(self.ledger, self.machines.is_silent, self.hosts[0].clock.now())

    async def _check_nothing_is_left(self):
        """A second opinion on wake-ups: asked once more, the scheduler finds nothing to do."""
        engine, scheduler = self.hosts[0].engine, BuiltinScheduler()
        for id, job in self.ledger.jobs.items():
            if job.stopped or job.spec.periodic or job.spec.parameterized or is_excused(job):
                continue
            if not may_start(self.ledger, job, now := engine.clock.now()):
                continue
            evaluation = Evaluation(
                id="e0",
                job=id,
                trigger="requested",
                created_at=now,
                requested_position=0,
                changed_position=0,
            )
            request = PlanRequest(state=engine.state, evaluation=evaluation, now=now)
            plan = await scheduler.plan(request)
            left = [(each.group, each.index, each.node) for each in plan.placements]
            require(not left, "not running", f"another evaluation of {id} would place {left}")
