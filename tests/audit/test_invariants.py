"""Each rule fails on a log that breaks it, even under a recomputed chain."""

import ast
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from rota import Config, Engine, Gang, Job, Node, Port, Queue
from rota.audit import invariants
from rota.eventstore import MemoryStore
from rota.projections import events
from rota.projections.events import Verdict
from rota.projections.model.allocations import Tracker
from rota.projections.model.resources import DeviceGrant
from tests.audit.logs import PREEMPTING, first, rewritten, verified

TOMORROW = datetime(2025, 1, 2, tzinfo=UTC)


def setting(**fields):
    return lambda event: replace(event, **fields)


def claiming(**fields):
    return lambda event: replace(event, claim=replace(event.claim, **fields))


def specifying(**fields):
    return lambda event: replace(event, spec=replace(event.spec, **fields))


async def breach(log, kind, fields, change):
    at, event = await first(log, kind, **fields)
    fault = (await verified(await rewritten(log, {at: change(event)}), levels="invariants")).fault
    assert fault is not None
    return fault.code


QUEUE_OF_500 = replace(PREEMPTING, queues={"default": Queue(max_cpu=500)})
BREACHES = [
    ("overfull", "AllocationPlaced", {}, claiming(cpu=1001)),
    ("overfull", "AllocationPlaced", {"job": "urgent", "index": 1}, setting(waits_for=())),
    ("claim", "AllocationPlaced", {}, claiming(memory_mb=1)),
    ("claim", "AllocationPlaced", {}, claiming(ports=())),
    ("device", "AllocationPlaced", {}, claiming(devices=(DeviceGrant("main", "a/b/c", 0),))),
    ("port", "NodeRegistered", {}, specifying(reserved_ports=list(range(20000, 32001)))),
    ("identity", "AllocationPlaced", {}, setting(allocation="a1")),
    ("identity", "AllocationStarted", {}, setting(job="other")),
    ("unplanned", "AllocationPlaced", {}, setting(index=7)),
    ("duplicate", "AllocationPlaced", {"index": 1}, setting(index=0)),
    ("tracker", "AllocationPlaced", {"replaces": "a8"}, setting(tracker=Tracker())),
    ("budget", "RescheduleDecided", {}, setting(verdict=Verdict.EXHAUSTED)),
    ("budget", "RescheduleDecided", {}, setting(due_at=TOMORROW)),
    ("budget", "PreemptionRetryDecided", {}, setting(limit=0)),
    ("budget", "PreemptionRetryDecided", {}, setting(count=0)),
    ("preemption", "ConfigChanged", {}, setting(config=Config())),
    ("preemption", "JobSubmitted", {"job": "urgent"}, specifying(priority=59)),
    ("preemption", "JobSubmitted", {"job": "web"}, specifying(preemptible=False)),
    ("queue_limit", "ConfigChanged", {}, setting(config=QUEUE_OF_500)),
    ("version", "JobSubmitted", {}, setting(version=3)),
    ("epoch", "LeaderElected", {}, setting(epoch=0)),
    ("rules", "LeaderElected", {}, setting(rules=0)),
    ("sequence", "AllocationStarted", {}, setting(allocation="a999")),
    ("retired", "RescheduleDecided", {}, lambda e: events.Retired(allocations=(e.allocation,))),
    ("stopped_job", "AllocationStarted", {}, lambda e: events.JobStopped(e.job, version=1)),
    ("closed_node", "AllocationStarted", {}, lambda e: events.NodeRemoved(e.node)),
    (
        "status",
        "AllocationFailed",
        {},
        lambda e: events.AllocationStarted(e.job, e.node, e.allocation),
    ),
    (
        "forgotten",
        "EvaluationCreated",
        {"trigger": "alloc-failure"},
        lambda e: events.Annotated(key="k", value="v", job=e.job),
    ),
]


@pytest.mark.parametrize(("code", "kind", "fields", "change"), BREACHES)
async def test_a_broken_rule_is_named(log, code, kind, fields, change):
    assert await breach(log, kind, fields, change) == code


async def two_on_one_node(**options):
    async with Engine(log := MemoryStore()) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("pair", count=2, ports=[Port("http")], **options))
        await engine.settle()
    return log


def with_count(count):
    return lambda e: specifying(groups=[replace(e.spec.groups[0], count=count)])(e)


async def test_a_port_given_twice_a_count_passed_and_a_partial_gang():
    log = await two_on_one_node()
    _, other = await first(log, "AllocationPlaced", index=0)
    assert await breach(log, "AllocationPlaced", {"index": 1}, setting(claim=other.claim)) == "port"
    assert await breach(log, "JobSubmitted", {}, with_count(1)) == "count"
    gang = await two_on_one_node(type="batch", gang=Gang())
    assert await breach(gang, "JobSubmitted", {}, with_count(3)) == "gang"


async def test_a_node_that_comes_back_smaller_breaks_no_rule():
    async with Engine(await two_on_one_node()) as engine:
        taken = engine.state.allocations("pair")[0].ports["http"]
        await engine.register_node(Node("n1", cpu=50, reserved_ports=[taken]))
        assert engine.state.node("n1").colliding_ports == (taken,)
        assert (await engine.history.verify()).fault is None


def test_the_rules_share_no_code_with_the_scheduler():
    imported = {
        node.module.split(".")[1]
        for path in Path(invariants.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rota.")
    }
    assert imported == {"audit", "projections"}
