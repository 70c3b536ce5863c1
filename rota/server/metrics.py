"""Prometheus metrics.

Counts come from the log, which each scrape reads on from where the last one stopped. So they need
no background task, survive restarts, and are the same whichever process is scraped.
"""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import anyio
from anyio.lowlevel import checkpoint
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from rota.engine import EngineHistory
from rota.projections import events
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobStatus
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.resources import NOTHING
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.records import Record
from rota.scheduler.rules.shares import queue_shares
from rota.server.source import Source

CONTENT_TYPE = "text/plain; version=0.0.4"

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_SLICE = 1000

_COUNTED: dict[type[events.Event], tuple[str, str]] = {
    events.AllocationPlaced: ("placements", "Allocations placed."),
    events.AllocationFailed: ("allocation_failures", "Allocations that failed."),
    events.AllocationPreempted: ("preemptions", "Allocations preempted."),
    events.PlanRejected: ("plan_refusals", "Plans that the applier refused, in whole or in part."),
    events.PortCollisionDetected: ("port_collisions", "Port collisions found on nodes."),
    events.SchedulerFailed: ("scheduler_failures", "Times that a scheduler raised or hung."),
}
_BY_QUEUE = {
    "share": "the largest fraction of any resource that it holds.",
    "due_share": "the share below which it may take room back.",
    "demand": "its share if all that waits were placed, within its limits.",
    "blocked_jobs": "its jobs that wait for room.",
    "wait_seconds": "the longest that one of its blocked jobs has waited so far.",
}
_ANSWERS = (events.EvaluationCompleted, events.EvaluationBlocked, events.EvaluationFailed)
_TIMED = (events.EvaluationCreated, events.EvaluationWoken, events.EvaluationCanceled, *_ANSWERS)
_TYPES = [kind.__name__ for kind in _COUNTED] + [kind.__name__ for kind in _TIMED]


class Metrics:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._registry = registry = CollectorRegistry()
        self._counters = {
            kind: Counter(f"rota_{name}", text, registry=registry)
            for kind, (name, text) in _COUNTED.items()
        }
        self._latency = self._histogram(
            "evaluation", "From an evaluation being ready to its being complete, blocked or failed."
        )
        self._position = self._gauge("log_position", "The position of the last event.")
        self._blocked = self._gauge("blocked_evaluations", "Evaluations that wait for room.")
        self._ready = self._gauge("ready_evaluations", "Evaluations that wait for a scheduler.")
        self._live = self._gauge("live_allocations", "Allocations that hold resources.")
        self._nodes = self._gauge("nodes", "Nodes, by the label status.", "status")
        self._jobs = self._gauge(
            "jobs", "Jobs that are not retired, by the label status.", "status"
        )
        self._queues = {
            name: self._gauge(f"queue_{name}", f"By the label queue: {text}", "queue")
            for name, text in _BY_QUEUE.items()
        }
        if (engine := source.engine) is not None and isinstance(engine.history, EngineHistory):
            commits = self._histogram("commit", "The time that this process's writes took.")
            engine.history.commit_watchers.append(commits.observe)
            leader = self._gauge("leader", "1 if this process runs the schedulers and timers.")
            leader.set_function(lambda: engine.is_leader)
        self._counted = 0
        self._ready_since: dict[str, datetime] = {}
        self._scraping = anyio.Lock()

    async def scrape(self) -> bytes:
        async with self._scraping:
            state = await self._source.now()
            await self._count_until(state.position)
            await self._measure(state)
            return generate_latest(self._registry)

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(f"rota_{name}_seconds", text, buckets=_BUCKETS, registry=self._registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"rota_{name}", text, labels, registry=self._registry)

    async def _count_until(self, position: int) -> None:
        history = self._source.history
        self._counted = max(self._counted, (await store_of(history).cut_point()).position)
        async for record in history.records(after=self._counted, until=position, types=_TYPES):
            self._count(record)
            self._counted = record.position  # a scrape that is cut short loses no work
        self._counted = position

    def _count(self, record: Record) -> None:
        match event := record.event:
            case events.EvaluationCreated(wait_until=None) | events.EvaluationWoken():
                self._ready_since.setdefault(event.evaluation, record.time)
            case events.EvaluationEvent() if isinstance(event, _TIMED):
                since = self._ready_since.pop(event.evaluation, None)
                if since is not None and isinstance(event, _ANSWERS):
                    self._latency.observe((record.time - since).total_seconds())
            case _:
                self._counters[type(event)].inc()

    async def _measure(self, state: State) -> None:
        jobs: Tally[str] = Tally()
        live = blocked = ready = 0
        waits = defaultdict[str, list[datetime]](list)
        for index, job in enumerate(state.jobs.values(), 1):
            jobs[job.status] += 1
            live += job.live
            if (evaluation := state.evaluations.get(job.evaluation or "")) is not None:
                blocked += evaluation.status is EvaluationStatus.BLOCKED
                ready += evaluation.is_ready
                if evaluation.blocked_since is not None and job.wanted != NOTHING:
                    waits[job.spec.queue].append(evaluation.blocked_since)
            if index % _SLICE == 0:
                await checkpoint()
        self._position.set(state.position)
        self._live.set(live)
        self._blocked.set(blocked)
        self._ready.set(ready)
        _set_each(self._jobs, JobStatus, jobs)
        _set_each(self._nodes, NodeStatus, Tally(node.status for node in state.nodes.values()))
        self._measure_queues(state, waits)

    def _measure_queues(self, state: State, waits: Mapping[str, list[datetime]]) -> None:
        """A queue that is not in the settings is shown only while it has work."""
        shares, engine = queue_shares(state), self._source.engine
        now = max(state.time, engine.clock.now() if engine else datetime.now(UTC))
        for gauge in self._queues.values():
            gauge.clear()
        for queue in sorted({*state.config.queues, *shares}):
            own, since = shares.get(queue), waits.get(queue, [])
            figures = {
                **({"share": own.share, "due_share": own.due, "demand": own.demand} if own else {}),
                "blocked_jobs": len(since),
                "wait_seconds": (now - min(since, default=now)).total_seconds(),
            }
            for name, gauge in self._queues.items():
                gauge.labels(queue).set(figures.get(name, 0))


def _set_each(gauge: Gauge, statuses: Iterable[str], counts: Tally[str]) -> None:
    for status in statuses:
        gauge.labels(status).set(counts[status])
