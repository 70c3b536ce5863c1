"""A roster saves listing a large job's allocations, and must change nothing else."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest
from msgspec.structs import replace
from rpds import HashTrieMap

from rota import (
    Config,
    ConflictError,
    Constraint,
    Disconnect,
    Engine,
    Group,
    Job,
    ManualClock,
    Migrate,
    Node,
    Preemption,
    Reschedule,
    Task,
    Update,
    events,
)
from rota.projections.model.rosters import Roster
from rota.scheduler.applier.plans import apply_plan
from rota.scheduler.builtin.reconcile.lineup import line_up
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.reactions import drains
from rota.scheduler.transaction import Transaction
from tests.simulation.runs import play
from tests.simulation.script import script_of

plain_plan = BuiltinScheduler.plan


def outcome(request, plan, scheduler):
    tx = Transaction(request.state, request.now)
    apply_plan(tx, request, plan, scheduler)
    return Counter(repr(e) for e in tx.events if not isinstance(e, events.EvaluationCanceled))


@pytest.fixture
def seen(monkeypatch):
    """Every job of several has a roster, and each plan is also made and applied without."""
    monkeypatch.setattr("rota.projections.model.rosters.LEAST_COUNT", 2)
    monkeypatch.setattr("rota.scheduler.builtin.columns.own._SEATS_FOR_A_NODE", 2)
    found, faults = Counter(), []

    def compare(request, plan, expected, scheduler):
        state, job = request.state, request.job
        bare = replace(request, state=replace(state, rosters=HashTrieMap()))
        assert plan == expected
        for each in (plan, replace(plan, placements=(), unplaced=())):
            assert outcome(request, each, scheduler) == outcome(bare, each, scheduler)
        if job.id in state.rosters:
            assert state.rosters[job.id] == Roster.of(job, state.allocations(job.id))
        for group in job.spec.groups if job.spec.type == "service" else ():
            for ask in (drains._spare, lambda *given: set(drains._movable(*given))):
                assert ask(state, job.id, group) == ask(bare.state, job.id, group)
        lineup = line_up(state, job, request.now, lambda *_: ())
        for each in set(state.open_allocations(job.id)) - set(lineup.listed):
            old = "old " if each.version < job.version else ""
            found[f"{old}{job.spec.type} {each.slot}{' later' if each.due_at else ''}"] += 1

    async def plan(self, request):
        made = await plain_plan(self, request)
        bare = replace(request, state=replace(request.state, rosters=HashTrieMap()), changes=None)
        try:
            compare(request, made, await plain_plan(BuiltinScheduler(), bare), self)
        except AssertionError as error:  # the engine would take it for the scheduler's own
            faults.append(error)
        return made

    monkeypatch.setattr(BuiltinScheduler, "plan", plan)
    yield found
    if faults:
        raise faults[0]


def some_job(chance, kind):
    rolls = kind != "batch" and chance.random() < 0.8
    canary = chance.choice([0, 0, 30 if kind == "system" else 2])
    counted = {
        "count": chance.choice([9, 12, 12]),
        "reschedule": Reschedule(
            attempts=5, delay=timedelta(seconds=chance.choice([5, 60])), delay_function="constant"
        ),
        "disconnect": Disconnect(lost_after=timedelta(minutes=2)),
    }
    own = {
        "batch": {**counted, "max_running": chance.choice([None, None, 6])},
        "service": {**counted, "migrate": Migrate(max_parallel=2)},
        "system": {},
    }
    group = Group(
        "app",
        tasks=[Task("main", cpu=chance.choice([500, 500, 499]))],
        update=Update(max_parallel=2, canary=canary, auto_promote=bool(canary)) if rolls else None,
        constraints=[Constraint("${meta.rack}", "!=", "c")],
        **own[kind],
    )
    return Job(kind, type=kind, groups=[group], meta={"note": chance.choice("ab")})


async def some_step(engine, chance, kind):
    state, roll, name = (
        engine.state,
        chance.random(),
        f"n{chance.randrange(14 if kind == 'system' else 7)}",
    )
    live = [each for each in state.allocations() if each.is_live]
    if roll < 0.1 or name not in state.nodes:
        await engine.register_node(Node(name, cpu=1500, meta={"rack": chance.choice("aaaaabc")}))
    elif roll < 0.18:
        acts = [engine.remove_node, engine.mark_down, engine.drain, engine.cancel_drain]
        await chance.choice(acts)(name)
    elif roll < 0.26 or not live:
        await engine.submit(some_job(chance, kind))
    elif roll < 0.3:
        await engine.submit(Job.single("rival", cpu=1500, count=chance.randrange(5), priority=90))
    elif roll < 0.4:
        await engine.clock.advance(timedelta(seconds=chance.choice([3, 40])))
    else:
        for each in chance.sample(live, min(len(live), 3)):
            if each.is_active and chance.random() < 0.85:
                await engine.report(each.id, "running", healthy=True)
            else:
                await engine.report(each.id, chance.choice(["failed", "failed", "complete"]))


@pytest.mark.parametrize(
    ("kind", "left_out"),
    [
        ("service", {"service held", "old service held", "service owed later"}),
        ("batch", {"batch held", "batch owed", "batch owed later"}),
        ("system", {"system held", "old system held"}),
    ],
)
async def test_plans_are_made_and_applied_as_without_a_roster(seen, kind, left_out):
    config = Config(preemption=Preemption(service=True), system_deployments=True)
    for seed in range(2):
        chance = random.Random(seed)
        async with Engine(":memory:", config=config, clock=ManualClock()) as engine:
            for _ in range(120):
                with suppress(ConflictError):
                    await some_step(engine, chance, kind)
                await engine.settle()
    assert left_out <= seen.keys()


@pytest.mark.parametrize("seed", range(4, 7))
def test_every_guarantee_holds_where_each_job_has_a_roster(seen, seed):
    if failure := play(script_of(seed)).failure:
        raise failure
    assert seen
