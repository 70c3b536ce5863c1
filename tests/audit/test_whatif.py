"""Replays whose outcome can be worked out by hand, and forks."""

import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from rota import (
    Config,
    ConflictError,
    Engine,
    History,
    InvalidInputError,
    Job,
    ManualClock,
    Node,
    NotFoundError,
    State,
    StoreError,
    events,
)
from rota.eventstore import MemoryStore
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.transaction import Transaction
from rota.simulator.nodes import SimulatedNodes
from rota.whatif import compare
from rota.whatif.calls import call_again
from rota.whatif.options import with_reschedule, with_settings
from tests.audit.logs import PREEMPTING, entries_of, minutes, verified


class Cluster:
    """Nodes with room for one task each."""

    def __init__(self, engine):
        self.engine, self.store = engine, engine._store
        self._nodes = SimulatedNodes(auto_health=False)

    async def submit(self, id, **options):
        await self.engine.submit(Job.single(id, cpu=1000, **{"type": "batch"} | options))
        await self._nodes.settle(self.engine)

    async def wait(self, length):
        with self.engine.clock.settling(lambda: self._nodes.settle(self.engine)):
            await self.engine.clock.advance(minutes(length))

    async def end(self, job, *, after, status="complete"):
        await self.wait(after)
        running = next(each for each in self.engine.state.allocations(job) if each.is_live)
        await self.engine.report(running.id, status, actor=running.node)
        await self._nodes.settle(self.engine)

    async def whatif(self, *start, **change):
        """The comparison, and each run of the changed replay as (job, node, from, to)."""
        found = await self.engine.history.whatif(*start, **change, into=(fork := MemoryStore()))
        assert found.baseline_matches_record
        async with History(fork) as history:
            state = await history.state_at()

        def minute(time):
            return time and round((time - ManualClock().now()) / minutes(1), 2)

        runs = state.allocations()
        return found, [(a.job, a.node, minute(a.started_at), minute(a.ended_at)) for a in runs]


@asynccontextmanager
async def cluster(*names, config=None, store=":memory:", **node):
    config = replace(config or Config(), retire_after=None)
    async with Engine(store, clock=ManualClock(), config=config) as engine:
        for name in names:
            await engine.register_node(Node(name, cpu=1000, **node))
        yield Cluster(engine)


async def two_jobs_in_turn(c):
    await c.submit("first")
    await c.submit("second")
    await c.end("first", after=10)
    await c.end("second", after=5)


async def test_with_another_node_the_second_job_runs_at_once_for_as_long_as_it_took():
    async with cluster("n1") as c:
        await two_jobs_in_turn(c)
        before = await entries_of(c.store)
        found, runs = await c.whatif(add_nodes=[Node("spare", cpu=2000)])
        assert await entries_of(c.store) == before
    assert runs == [("first", "n1", 0, 10), ("second", "spare", 0, 5)]
    assert not found.provisional
    base, changed = found.baseline, found.changed
    assert (base.wait_max_seconds, base.wait_mean_seconds, base.blocked_seconds) == (600, 300, 600)
    assert (changed.wait_max_seconds, changed.jobs_succeeded) == (0, 2)
    assert (base.cpu_utilisation, changed.cpu_utilisation) == (1, pytest.approx(1 / 3, abs=1e-6))


async def test_with_a_node_less_work_queues_and_the_rest_is_unplaced():
    async with cluster("n1", "n2", "n3") as c:
        for id in "abc":
            await c.submit(id)
        for id in "abc":
            await c.end(id, after=4)
        await c.engine.drain("n3")
        found, runs = await c.whatif(remove_nodes=["n2", "n3"], until=None)
    assert runs == [("a", "n1", 0, 4), ("b", "n1", 4, 12), ("c", "n1", 12, None)]
    assert (found.changed.wait_max_seconds, found.changed.jobs_succeeded) == (720, 2)


async def urgent_job_arrives(c):
    await c.submit("low", priority=10)
    await c.wait(4)
    await c.submit("high", priority=90)


async def test_a_run_that_is_no_longer_preempted_takes_as_long_as_its_retry_did():
    async with cluster("n1", config=PREEMPTING) as c:
        await urgent_job_arrives(c)
        await c.end("high", after=2)
        await c.end("low", after=10)
        found, runs = await c.whatif(config=with_settings(["preemption.batch=false"]))
    assert runs == [("low", "n1", 0, 10), ("high", "n1", 10, 12)]
    assert (found.baseline.preemptions, found.changed.preemptions) == (1, 0)
    assert found.changed.runs_guessed == 0


async def test_a_run_that_is_now_preempted_starts_its_work_again_if_the_policy_lets_it():
    async with cluster("n1") as c:
        await urgent_job_arrives(c)
        await c.end("low", after=6)
        await c.end("high", after=2)
        await c.wait(10)
        await c.engine.register_node(Node("late"))
        _, runs = await c.whatif(config=with_settings(["preemption.batch=true"]))
        assert runs == [("low", "n1", 0, 4), ("high", "n1", 4, 6), ("low", "n1", 6, 16)]
        settings = ["preemption.batch=true", "preemption_retry.max_retries=0"]
        found, runs = await c.whatif(config=with_settings(settings))
    assert runs == [("low", "n1", 0, 4), ("high", "n1", 4, 6)]
    assert (found.changed.jobs_failed, found.changed.jobs_succeeded) == (1, 1)


async def test_a_retry_that_was_never_recorded_is_guessed_from_its_group():
    async with cluster("n1", "n2") as c:
        await c.engine.submit(with_reschedule(["attempts=0"])(Job.single("j", **BATCH_OF_TWO)))
        await c.end("j", after=1, status="failed")
        await c.end("j", after=2)
        await c.wait(10)
        await c.engine.register_node(Node("late"))
        found, runs = await c.whatif(jobs=with_reschedule(["attempts=1", "delay=1m"]))
    assert [run[2:] for run in runs] == [(0, 1), (0, 3), (2, 5)]
    assert (found.baseline.jobs_failed, found.changed.jobs_succeeded) == (1, 1)
    assert found.changed.runs_guessed == 1
    assert (found.changed.wait_max_seconds, found.changed.blocked_seconds) == (60, 0)
    assert (found.change, found.jobs_not_reached) == (("jobs changed: 1",), ())


async def test_work_that_never_finds_a_node_counts_among_the_waits():
    async with cluster("n1", "n2") as c:
        await c.submit("web", type="service", count=2)
        start = c.engine.state.position
        await c.wait(11)
        await c.engine.annotate("seen", "yes", job="web")
        for fork in (0, start):
            change = {"remove_nodes": ["n2"], "jobs": with_reschedule(["delay=1m"])}
            found, _ = await c.whatif(fork, **change)
            assert (found.changed.unplaced, found.changed.wait_max_seconds) == (1, 660)
    assert (found.change, found.jobs_not_reached) == (("nodes removed: n2",), ("web",))


BATCH_OF_TWO = {"type": "batch", "count": 2, "cpu": 1000}


async def test_work_that_runs_at_the_fork_ends_when_it_did():
    async with cluster("n1") as c:
        await c.submit("first")
        await c.wait(3)
        await c.submit("second")
        start = c.engine.state.position
        await c.end("first", after=7)
        await c.end("second", after=5)
        _, runs = await c.whatif(start, add_nodes=[Node("spare")])
    assert runs == [("first", "n1", 0, 10), ("second", "spare", 3, 8)]


@pytest.mark.parametrize("start", [0, 3])
async def test_nodes_lapse_only_when_they_did_even_one_named_like_the_engine(start):
    async with cluster("n1", "timer", heartbeat_ttl=minutes(2)) as c:
        await c.submit("web", type="service", count=2)
        for _ in range(6):
            await c.engine.heartbeat("timer")
            await c.wait(1)
        await c.end("web", after=0, status="failed")
        found, runs = await c.whatif(start)
    assert runs == [("web", "n1", 0, 2), ("web", "timer", 0, 6), ("web", "timer", 6, None)]
    assert (found.changed.lost, found.changed.failures) == (1, 1)


def avoiding_n1():
    return BuiltinScheduler(filters={"not-n1": lambda job, group, node: node.name != "n1"})


async def test_a_custom_scheduler_on_a_scratch_file(monkeypatch):
    monkeypatch.setattr(compare, "_MOST_IN_MEMORY", 0)
    async with cluster("n1", "n2") as c:
        await two_jobs_in_turn(c)
        _, runs = await c.whatif(schedulers=avoiding_n1())
    assert runs == [("first", "n2", 0, 10), ("second", "n2", 10, None)]


async def test_a_change_that_makes_no_sense_is_refused_and_leaves_no_file(log, tmp_path):
    async with History(log) as history:
        for error, change in [
            (NotFoundError, {"remove_nodes": ["n9"]}),
            (InvalidInputError, {"add_nodes": [Node("n1")]}),
            (InvalidInputError, {"config": with_settings(["algorithm=best"])}),
            (InvalidInputError, {"config": with_settings(["colour=red"])}),
            (InvalidInputError, {"jobs": lambda job: replace(job, id="other")}),
            (InvalidInputError, {"until": 0}),
        ]:
            with pytest.raises(error):
                await history.whatif(**change, into=tmp_path / "fork.db")
            assert list(tmp_path.iterdir()) == []
        with pytest.raises(StoreError, match="already"):
            await history.whatif(into=log)


def test_the_command(db, rota, tmp_path):
    change = ("--from", 0, "--copy-node", "n1=2", "--algorithm", "spread")
    status, out, _ = rota("whatif", db, *change, "--json", "--into", tmp_path / "fork.db")
    found = json.loads(out)
    assert (status, found["provisional"], found["baseline_matches_record"]) == (0, False, True)
    assert (found["baseline"]["preemptions"], found["changed"]["preemptions"]) == (2, 0)
    assert rota("verify", tmp_path / "fork.db", "--strict")[0] == 0
    out = rota("whatif", db, *change)[1]
    assert out.startswith("An estimate")
    assert out.splitlines()[1] == 'Change: algorithm="spread"; nodes added: 2'
    assert ["preemptions", "2", "2", "0"] in [line.split() for line in out.splitlines()]
    for wrong in (["--copy-node", "n1=0"], ["--copy-node", "n9"], ["--reschedule", "tries=3"]):
        assert rota("whatif", db, *wrong)[0] == 2


async def test_a_fork_is_a_live_engine_on_a_copy(log, tmp_path):
    before = await entries_of(log)
    async with History(log) as history:
        # Position 4 is the submission, whose commit ends with its evaluation at 5.
        async with history.fork(4) as engine:
            assert engine.state == await history.state_at(3)
        async with history.fork(5, into=tmp_path / "fork.db") as engine:
            await engine.scale("web", "main", 4)
            await engine.clock.advance(minutes(1))
            assert len(engine.state.allocations("web")) == 4
            job = await engine.history.unseal(engine.state.job("web").spec)
            assert job.groups[0].tasks[0].env == {"TOKEN": "hunter2"}
    assert await entries_of(log) == before
    assert (await verified(tmp_path / "fork.db", anchors=[f"5:{before[4].hash.hex()}"])).ok


@pytest.mark.parametrize(
    "event", [events.RoomHeld("web"), events.PortCollisionCleared("n1"), events.Retired()]
)
def test_a_call_that_a_replay_does_not_know_is_not_passed_over_in_silence(event):
    with pytest.raises(ConflictError, match=type(event).__name__):
        call_again(Transaction(State(), datetime.now(UTC)), event)
