"""Logs to audit, and ways to doctor them."""

import random
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import asdict, replace

from rota import (
    Config,
    Engine,
    History,
    Job,
    ManualClock,
    Node,
    Port,
    Preemption,
    Reschedule,
    RotaError,
    Update,
)
from rota.eventstore import MemoryStore, Tip, chain
from rota.projections.reading.records import decode_event, encode_event
from rota.simulator.nodes import SimulatedNodes

PREEMPTING = Config(preemption=Preemption(service=True, batch=True))


def minutes(number):
    return timedelta(minutes=number)


async def small_log(store, **options):
    """Two nodes, a service with a port and a secret, a reschedule, and a preemption."""
    clock, nodes = ManualClock(), SimulatedNodes(auto_health=False)
    async with Engine(store, clock=clock, config=PREEMPTING, **options) as engine:
        for name in ("n1", "n2"):
            await engine.register_node(Node(name, cpu=1000))
        ports, env = [Port("http")], {"TOKEN": "hunter2"}
        await engine.submit(Job.single("web", cpu=400, count=2, ports=ports, env=env))
        await nodes.settle(engine)
        await engine.report(engine.state.allocations("web")[0].id, "failed", result={"code": 1})
        await clock.advance(minutes(1))
        await engine.submit(Job.single("urgent", cpu=900, count=2, priority=90))
        await nodes.settle(engine)
    return store


async def random_log(store, seed, steps=60):
    """Calls and reports of all kinds, at odd times, each given time to take effect."""
    dice, clock = random.Random(seed), ManualClock()
    config = replace(PREEMPTING, retire_after=minutes(5))
    async with Engine(store, clock=clock, config=config) as engine:
        for name in "abc":
            await engine.register_node(Node(name, cpu=2000))
        for _ in range(steps):
            for act in (_call, _report, _report, _report):
                with suppress(RotaError):
                    await act(engine, dice)
                await clock.advance(timedelta(seconds=dice.choice([0, 0, 1, 40])))
    return store


def _call(engine, dice):
    node, kind = dice.choice("abcd"), dice.choice(["service", "batch", "batch", "system"])
    job = Job.single(
        f"{kind}{dice.randrange(2)}",
        type=kind,
        cpu=dice.choice([300, 900]),
        count=1 if kind == "system" else dice.randint(1, 3),
        priority=dice.choice([20, 50, 80]),
        ports=dice.choice([[], [Port("p", static=80)], [Port("p")]]),
        reschedule=None if kind == "system" else Reschedule(attempts=2),
        update=Update(canary=dice.randrange(2)) if kind == "service" else None,
    )
    ttl = dice.choice([None, None, minutes(2)])
    spec = Node(node, cpu=dice.choice([1000, 2000]), heartbeat_ttl=ttl)
    return dice.choice(
        [
            *[lambda: engine.submit(job)] * 6,
            *[lambda: engine.register_node(spec)] * 2,
            lambda: engine.register_node(replace(spec, reserved_ports=[80])),
            lambda: engine.stop_job(job.id),
            lambda: engine.scale(job.id, "main", dice.randint(0, 4)),
            lambda: engine.promote(job.id),
            lambda: engine.evaluate(job.id, force_reschedule=True),
            lambda: engine.mark_down(node),
            lambda: engine.drain(node, deadline=minutes(2)),
            lambda: engine.set_eligible(node, True),
            lambda: engine.remove_node(node),
        ]
    )()


async def _report(engine, dice):
    if not (live := [each for each in engine.state.allocations() if each.is_live]):
        return
    one = dice.choice(live)
    if dice.random() < 0.05:
        await engine.stop_allocation(one.id)
    elif not one.is_active or engine.state.may_start(one):
        status = dice.choice(["running"] * 4 * one.is_active + ["complete", "failed"])
        healthy = dice.choice([None, True, True]) if status == "running" else None
        await engine.report(one.id, status, healthy=healthy, actor=one.node)


async def entries_of(store):
    return [entry async for page in store.scan() for entry in page]


async def first(store, kind, **fields):
    """The position and event of the first entry of a type that has these fields."""
    for entry in await entries_of(store):
        event = decode_event(entry)
        if entry.type == kind and fields.items() <= asdict(event).items():
            return entry.position, event
    raise AssertionError(f"there is no {kind} with {fields}")


async def rewritten(store, changes):
    """A copy under a recomputed chain. `changes` has an event, or entry fields, by position."""
    tip, entries = Tip(), []
    for entry in await entries_of(store):
        fields, change = asdict(entry), changes.get(entry.position, {})
        if not isinstance(change, dict):
            kind = type(change).__name__
            change = {"type": kind, "payload": encode_event(change), "subjects": change.subjects()}
        del fields["position"], fields["hash"]
        entries.append(chain(tip, **fields | change))
        tip = entries[-1].tip
    copy = MemoryStore()
    await copy.append(entries, after=Tip())
    return copy


async def verified(store, **options):
    async with History(store) as history:
        return await history.verify(**options)


async def fault_in(store, **options):
    found = await verified(store, **options)
    assert not found.ok
    return found.fault.position, found.fault.code
