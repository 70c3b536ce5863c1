"""Each way of tampering with a store is caught, at its position."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from rota import Engine, History, InvalidInputError, Job, Node
from rota.eventstore import MemoryStore
from rota.projections.fold.tables import change_node
from rota.projections.reading import snapshots
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from tests.audit.logs import entries_of, fault_in, first, rewritten, small_log, verified


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def cut_after(path, position):
    run_sql(path, "".join(f"DELETE FROM {table} WHERE position > {position};" for table in TABLES))


TABLES = ("entries", "subjects")
SWAP = """UPDATE entries SET position = -1 WHERE position = 2;
    UPDATE entries SET position = 2 WHERE position = 3;
    UPDATE entries SET position = 3 WHERE position = -1"""


async def test_a_sound_log_passes_with_everything_counted(log):
    entries, found = await entries_of(log), await verified(log, strict=True)
    assert (found.ok, found.fault, found.plans_not_checked) == (True, None, ())
    assert found.anchor == f"{len(entries)}:{entries[-1].hash.hex()}"
    assert found.commits == sum(entry.ends_commit for entry in entries)
    assert found.plans_checked == sum(entry.type == "PlanProposed" for entry in entries) > 2
    assert (found.attachments_checked, found.attachments_missing) == (2, 0)


async def test_an_empty_log_passes():
    assert (await verified(MemoryStore(), anchors=[f"0:{'0' * 64}"])).ok


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("UPDATE entries SET payload = replace(payload, '1000', '9000')", (2, "hash")),
        ("UPDATE entries SET subjects = '[\"job:x\"]' WHERE position = 4", (4, "hash")),
        ("UPDATE entries SET type = 'JobStopped' WHERE position = 4", (4, "hash")),
        ("UPDATE entries SET time_us = time_us + 1 WHERE position = 5", (5, "hash")),
        ("UPDATE entries SET actor = 'mallory' WHERE position = 4", (4, "hash")),
        ("UPDATE entries SET causes = 'junk' WHERE position = 9", (9, "unreadable")),
        ("UPDATE subjects SET subject = 'job:x' WHERE position = 4", (4, "index")),
        ("DELETE FROM subjects WHERE position = 5", (5, "index")),
        ("DELETE FROM entries WHERE position = 7", (7, "missing")),
        ("DELETE FROM entries WHERE position = 1", (1, "missing")),
        (SWAP, (2, "hash")),
        ("UPDATE contents SET content = replace(content, 'hunter2', 'x')", (4, "attachment")),
    ],
)
async def test_an_edit_is_found(db, script, fault):
    run_sql(db, script)
    assert await fault_in(db) == fault


async def test_a_cut_tail_needs_an_anchor_unless_it_splits_a_commit(db):
    anchor = (await verified(db)).anchor
    cut_after(db, 5)
    assert (await verified(db)).ok
    assert await fault_in(db, anchors=[anchor]) == (6, "cut_short")
    cut_after(db, 4)
    assert await fault_in(db) == (5, "cut_short")


async def test_an_anchor_holds_as_the_log_grows_and_shows_a_rewrite(log):
    before = await verified(log)
    async with Engine(log) as engine:
        await engine.register_node(Node("n3"))
        assert (await engine.history.verify(anchors=[before.anchor])).ok
    forged = await rewritten(log, {2: {"actor": "mallory"}})
    assert (await verified(forged)).ok
    assert await fault_in(forged, anchors=[before.anchor]) == (before.position, "anchor")


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"subjects": ()}, "subjects"),
        ({"causes": (5,)}, "causes"),
        ({"time_us": 0}, "time"),
        ({"actor": "mallory"}, "commit"),
        ({"type": "JobTeleported"}, "unreadable"),
        ({"payload": b"{}"}, "unreadable"),
    ],
)
async def test_a_recomputed_chain_does_not_hide_a_wrong_column(log, fields, code):
    assert await fault_in(await rewritten(log, {5: fields})) == (5, code)


async def test_snapshots_are_held_against_the_replay(log, monkeypatch):
    async with History(log) as history:
        state = await history.state_at(12)
    tip = (await entries_of(log))[11].tip
    await snapshots.save_snapshot(log, state, tip)
    assert (await verified(log)).snapshots_checked == 1

    await log.save_snapshot(12, (await log.load_snapshot(12))[:-1])
    assert await fault_in(log) == (12, "snapshot")

    await snapshots.save_snapshot(log, change_node(state, "n2", eligible=False), tip)
    assert await snapshots.load_snapshot(log, 12) is not None  # its seal is good
    fault = (await verified(log)).fault
    assert str(fault) == "position 12: the snapshot differs from a replay of the log, in: nodes"

    monkeypatch.setattr(snapshots, "_shape", lambda: b"that of a later release")
    found = await verified(log)
    assert (found.ok, found.snapshots_checked) == (True, 0)


async def test_a_snapshot_past_the_end_shows_a_cut(log):
    await log.save_snapshot(1000, [b"anything"])
    assert await fault_in(log) == ((await log.tip()).position + 1, "cut_short")


async def test_redaction_passes_and_an_unexplained_gap_is_counted(db):
    run_sql(db, "DELETE FROM attachments WHERE rowid = 1")
    found = await verified(db)
    assert (found.ok, found.attachments_missing) == (True, 1)
    async with Engine(db) as engine:
        await engine.redact("web")
    found = await verified(db)
    assert (found.ok, found.attachments_checked, found.attachments_missing) == (True, 0, 0)


async def test_a_valid_but_different_plan_is_found_only_by_deciding_again():
    async with Engine(log := MemoryStore()) as engine:
        await engine.register_node(Node("snug", cpu=1000))
        await engine.register_node(Node("roomy", cpu=8000))
        await engine.submit(Job.single("web", cpu=500))
        await engine.settle()
    at, proposed = await first(log, "PlanProposed")
    placed_at, placed = await first(log, "AllocationPlaced", node="snug")
    plan = replace(proposed.plan, placements=(replace(proposed.plan.placements[0], node="roomy"),))
    forged = await rewritten(
        log, {at: replace(proposed, plan=plan), placed_at: replace(placed, node="roomy")}
    )
    assert (await verified(forged, levels=["chain", "invariants"])).ok
    fault = (await verified(forged)).fault
    assert (fault.position, fault.level, fault.code) == (at, "plans", "plan_differs")
    assert "placements[0]" in fault.message


class Slow(BuiltinScheduler):
    """The built-in scheduler under another name, which can be held up."""

    def __init__(self):
        super().__init__()
        self.name, self.asked, self.go = "slow", asyncio.Event(), asyncio.Event()
        self.go.set()

    async def plan(self, request):
        self.asked.set()
        await self.go.wait()
        return await super().plan(request)


async def test_plans_of_another_scheduler_or_version_are_never_passed_unseen():
    log = await small_log(MemoryStore(), schedulers=Slow())
    at, _ = await first(log, "PlanProposed")
    found = await verified(log)
    [unchecked] = found.plans_not_checked
    assert (found.ok, found.plans_checked) == (True, 0)
    assert (unchecked.scheduler, unchecked.first_position) == ("slow", at)
    assert await fault_in(log, strict=True) == (at, "plan_not_checked")
    assert (await verified(log, strict=True, schedulers=[Slow()])).plans_checked == unchecked.count
    newer = Slow()
    newer.version += ".1"
    assert await fault_in(log, strict=True, schedulers=[newer]) == (at, "plan_not_checked")


@pytest.mark.parametrize("overtaken_by", [2, 140])
async def test_a_plan_is_decided_again_on_the_state_that_it_saw(overtaken_by):
    slow = Slow()
    slow.go.clear()
    async with Engine(":memory:", schedulers=slow) as engine:
        await engine.register_node(Node("roomy", cpu=8000))
        await engine.submit(Job.single("web", cpu=500))
        await slow.asked.wait()
        for number in range(overtaken_by):
            await engine.register_node(Node(f"snug{number}", cpu=500))
        slow.go.set()
        await engine.settle()
        assert engine.state.allocations("web")[0].node == "roomy"
        assert (await engine.history.verify(schedulers=[Slow()], strict=True)).plans_checked == 1


@pytest.mark.parametrize(
    "options",
    [
        {"levels": []},
        {"levels": ["hashes"]},
        {"anchors": ["12:abc"]},
        {"anchors": [f"1:{'0' * 64}"], "levels": ["plans"]},
        {"strict": True, "levels": ["chain"]},
    ],
)
async def test_options_that_would_check_nothing_are_refused(options):
    with pytest.raises(InvalidInputError):
        await verified(MemoryStore(), **options)


def test_the_command_exits_with_0_1_or_2(db, rota):
    status, out, _ = rota("verify", db, "--strict")
    assert status == 0
    assert [line.split()[:2] for line in out.splitlines()[:3]] == [
        [level, "ok"] for level in ("chain", "invariants", "plans")
    ]
    assert rota("verify", db, "--anchor", out.split()[-1])[0] == 0
    assert rota("verify", db, "--anchor", "nonsense")[0] == 2
    assert rota("verify", db, "--scheduler", "no.such:thing")[0] == 2
    assert rota("verify", db.with_name("absent.db"))[0] == 2
    run_sql(db, "DELETE FROM entries WHERE position = 7")
    assert rota("verify", db)[:2] == (1, "FAILED at position 7 (chain): the entry is missing\n")
    status, out, _ = rota("verify", db, "--json")
    assert (status, json.loads(out)["fault"]["position"]) == (1, 7)
