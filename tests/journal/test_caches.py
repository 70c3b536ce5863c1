"""What is kept beside the log counts only while it matches the log and the time."""

from datetime import timedelta

from rota import Engine, History, ManualClock, Node
from rota.eventstore import MemoryStore
from rota.projections.reading.snapshots import save_snapshot


async def test_a_snapshot_of_another_log_of_the_same_length_is_passed_over():
    ours, theirs = MemoryStore(), MemoryStore()
    for store, name in ((ours, "ours"), (theirs, "theirs")):
        async with Engine(store) as engine:
            await engine.register_node(Node(name))
    await save_snapshot(theirs, engine.state, await theirs.tip())
    await ours.save_snapshot(1, await theirs.load_snapshot(1))
    async with History(ours) as history:
        assert list((await history.state_at()).nodes) == ["ours"]
    async with Engine(ours) as engine:
        assert (list(engine.state.nodes), await ours.snapshot_positions()) == (["ours"], [])


async def test_a_key_expires_on_time_though_no_leader_has_retired_it():
    store, clock = MemoryStore(), ManualClock()
    async with Engine(store, clock=clock, lead=False) as engine:
        first = await engine.register_node(Node("n1"), key="k")
        await clock.advance(timedelta(hours=24, microseconds=-1))
        assert await engine.register_node(Node("n1"), key="k") == first
        await clock.advance(timedelta(microseconds=1))
        assert "k" in engine.state.keys
        assert (await engine.register_node(Node("n2"), key="k")).changed
