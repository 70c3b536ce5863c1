"""Plans that releases made are decided again, under the rules that were in force for each."""

import gzip
import io
import logging
from pathlib import Path

import pytest

from rota import ConflictError, Engine, History, Job, ManualClock, Node, events
from rota.cli import main
from rota.eventstore import MemoryStore
from rota.scheduler.builtin import scheduler as builtin
from rota.scheduler.rules import versions, victims
from tests.compatibility import write_plans

HERE = Path(__file__).parent
LOGS = sorted(HERE.glob("rules-*/*.jsonl.gz"))


async def restored(log, store=None):
    store = store or MemoryStore()
    await History.restore(store, io.BytesIO(gzip.decompress(log.read_bytes())))
    return store


async def verified(store):
    async with History(store) as history:
        return await history.verify(strict=True)


def test_each_released_version_has_every_kind_of_plan():
    released = [version for version in versions.VERSIONS if version < versions.LATEST]
    for version in released:
        kept = {log.name.partition(".")[0] for log in LOGS if log.parent.name == f"rules-{version}"}
        assert kept == {story.__name__ for story in write_plans.STORIES}
    assert released


@pytest.mark.parametrize("log", LOGS, ids=lambda log: f"{log.parent.name}-{log.name}")
async def test_an_old_log_verifies_takes_new_work_under_the_new_rules_and_verifies_again(log):
    store = await restored(log)
    before = await verified(store)
    assert (before.fault, before.plans_not_checked) == (None, ())
    assert before.plans_checked > 3
    async with Engine(store, clock=ManualClock()) as engine:
        await engine.register_node(Node("new", pool="new"))
        await engine.submit(Job.single("later", pool="new"))
        await engine.settle()
        assert [each.node for each in engine.state.allocations("later")] == ["new"]
        assert engine.state.rules == versions.LATEST
        after = await engine.history.verify(strict=True, anchors=[before.anchor])
    assert after.fault is None
    assert after.plans_checked > before.plans_checked


@pytest.mark.parametrize(
    ("log", "module", "name", "value"),
    [
        ("large", versions, "VERSIONS", {1: versions.Rules(plan_size=99)}),
        ("large", builtin, "_GROWTH", 7),
        ("preemption", victims, "PRIORITY_GAP", 9),
        ("gangs", versions, "VERSIONS", {1: versions.VERSIONS[2]}),
    ],
)
async def test_a_rule_that_changes_with_no_new_version_is_noticed(
    monkeypatch, log, module, name, value
):
    monkeypatch.setattr(module, name, value)
    found = await verified(await restored(HERE / f"rules-1/{log}.jsonl.gz"))
    assert found.fault.code == "plan_differs"


@pytest.fixture
def release_with(monkeypatch):
    """Stands in for another release, whose newest rules are of that version."""
    known = dict(versions.VERSIONS)

    def switch(latest):
        rules = {n: known.get(n, known[max(known)]) for n in range(1, latest + 1)}
        monkeypatch.setattr(versions, "VERSIONS", rules)
        monkeypatch.setattr(versions, "LATEST", latest)

    return switch


def mixed_gang():
    sizes = enumerate([2, 2, 2, 3, 3, 4])
    groups = [write_plans.group(f"m{n}", gpus=gpus) for n, gpus in sizes]
    return Job("mixed", type="batch", gang=write_plans.Gang(), groups=groups)


async def test_what_the_old_rules_blocked_is_placed_once_a_newer_release_leads(release_with):
    store, latest = MemoryStore(), versions.LATEST
    release_with(1)
    async with Engine(store, clock=ManualClock()) as engine:
        await write_plans.add_nodes(engine, 2, gpus=8)
        await write_plans.run(engine, mixed_gang())
        assert engine.state.allocations("mixed") == []
    release_with(latest)
    async with Engine(store, clock=ManualClock()) as engine:
        await engine.settle()
        assert len(engine.state.allocations("mixed")) == 6
        elections = engine.history.records(types=["LeaderElected"])
        assert [each.event async for each in elections] == [
            events.LeaderElected(epoch=1),
            events.LeaderElected(epoch=2, rules=latest),
        ]
        assert (await engine.history.verify(strict=True)).fault is None


async def test_a_preview_and_the_first_plan_of_a_store_follow_the_newest_rules():
    async with Engine(":memory:", clock=ManualClock()) as engine:
        await write_plans.add_nodes(engine, 2, gpus=8)
        assert len((await engine.plan(mixed_gang())).placed) == 6
        await write_plans.run(engine, mixed_gang())
        [first] = [each.event async for each in engine.history.records(types=["PlanProposed"])]
        assert len(first.plan.placements) == 6


async def test_opening_an_old_store_in_which_nothing_waits_leaves_it_as_it_was():
    store = await restored(HERE / "rules-1/deployments.jsonl.gz")
    before = await verified(store)
    async with Engine(store, clock=ManualClock()) as engine:
        await engine.settle()
        assert (engine.state.position, engine.state.rules) == (before.position, 1)


@pytest.fixture
async def from_the_future(release_with, tmp_path):
    latest = versions.LATEST
    release_with(latest + 1)
    async with Engine(tmp_path / "store.db") as engine:
        await engine.register_node(Node("n1"))
        await write_plans.run(engine, Job.single("first"))
    release_with(latest)
    return tmp_path / "store.db"


async def test_a_release_that_lacks_the_rules_says_so_and_does_not_lead(from_the_future, caplog):
    with caplog.at_level(logging.WARNING, logger="rota"):
        async with Engine(from_the_future) as engine:
            assert not engine.is_leader
            assert (await engine.submit(Job.single("second"))).changed
            with pytest.raises(ConflictError, match="planning rules"):
                await engine.plan(Job.single("third"))
    assert "does not lead" in caplog.text
    assert "needs a newer one" in caplog.text


def test_verify_says_plainly_which_plans_it_could_not_check(from_the_future, capsys):
    assert main(["verify", str(from_the_future)]) == 0
    said = capsys.readouterr().out
    assert "plans       INCOMPLETE (decided again: 0, not checked: 1)" in said
    assert "planning rules" in said
    assert main(["verify", "--strict", str(from_the_future)]) == 1
    assert "cannot be checked" in capsys.readouterr().out
