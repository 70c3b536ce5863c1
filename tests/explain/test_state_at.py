import asyncio
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from rota import ClosedError, Engine, History, InvalidInputError, Node, NotFoundError, State
from rota.eventstore import SqliteStore
from rota.explain.lookup.points import parse_when
from rota.projections.reading import log_reader as history_module
from rota.projections.reading import replay, snapshots
from rota.projections.reading.past_states import PastStates, waypoints
from tests.explain.runs_at_random import run_at_random
from tests.support import Cluster, batch

START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("seed", [1, 2])
async def test_every_commit_of_a_random_run_equals_the_live_state(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 100)
    monkeypatch.setattr(history_module, "_NEAR", 20)
    cluster = Cluster(SqliteStore(tmp_path / "log.db"))
    live = await run_at_random(cluster, seed, 60, monkeypatch)
    assert await cluster.store.snapshot_positions()
    async with History(tmp_path / "log.db") as history:  # beside the running engine
        commits = [r.position async for r in history.records() if r.ends_commit]
        assert len(commits) > 100
        Random(seed).shuffle(commits)
        for position in commits:
            assert await history.state_at(position) == live[position]
    async with History(tmp_path / "log.db") as history:
        together = await asyncio.gather(*map(history.state_at, commits[:30]))
        assert together == [live[position] for position in commits[:30]]
    await cluster.stop()


async def test_stepping_either_way_folds_few_events(cluster, monkeypatch):
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    await cluster.submit(batch("many", count=700))
    history, end, folded = cluster.engine.history, cluster.state.position, []
    replay = history_module.replay_through

    async def counting(store, state, stops):
        folded.append(stops[-1] - state.position)
        return await replay(store, state, stops)

    await history.state_at(end)
    monkeypatch.setattr(history_module, "replay_through", counting)
    for position in range(end, end - 600, -1):
        assert (await history.state_at(position)).position == position
    assert sum(folded) < 600 * 10
    folded.clear()
    for position in range(end - 599, end + 1):
        await history.state_at(position)
    assert sum(folded) < 600


@pytest.mark.parametrize("damaged", [False, True])
async def test_stepping_back_past_a_snapshot_finds_the_way_made(cluster, monkeypatch, damaged):
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    store, states, folded = cluster.store, [], []
    for name, count in (("first", 5), ("second", 900), ("third", 100)):
        await cluster.submit(batch(name, count=count))
        states.append(cluster.state)
        if name != "third":
            await snapshots.save_snapshot(store, cluster.state, await store.tip())
    if damaged:
        await store.save_snapshot(states[0].position, [bytes(64), b"another shape"])
    edge, history = states[1].position, cluster.engine.history
    expected = await replay.replay(store, State(), until=edge - 20)
    await history.state_at()
    fold = replay.fold_entry

    def counting(state, entry):
        folded[-1] += 1
        return fold(state, entry)

    monkeypatch.setattr(replay, "fold_entry", counting)
    for position in range(states[2].position, edge - 21, -1):
        folded.append(0)
        state = await history.state_at(position)
    assert state == expected
    assert max(folded) > 900 if damaged else max(folded) < 200


async def test_snapshots_spare_a_burst_and_come_sooner_at_leisure(cluster, monkeypatch):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY", 400)
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    await cluster.submit(batch("burst", count=150))
    await cluster.submit(batch("more", count=1))
    assert await cluster.store.snapshot_positions() == []
    await cluster.clock.advance(timedelta(seconds=10))
    for number in range(10):
        await cluster.submit(batch(f"later{number}", count=1))
    assert len(await cluster.store.snapshot_positions()) == 1


def test_the_cache_is_bounded_whatever_is_asked():
    landmarks, random = PastStates(), Random(0)
    goals = [*range(0, 100_000, 700), *(random.randrange(10**6) for _ in range(100))]
    for goal in goals:
        start = landmarks.nearest(goal)
        if start is None or goal - start.position > 20_000:
            start = State(position=goal - goal % 20_000)
        landmarks.keep(start, [State(position=at) for at in waypoints(start.position, goal)])
        assert landmarks.nearest(goal).position == goal
        assert sum(map(len, landmarks._trails)) < 300


async def test_a_time_stands_for_the_last_event_up_to_it(example):
    async with History(example) as history:
        blocked = await history.state_at(START + timedelta(seconds=59))
        assert blocked.job("web").unplaced == {"app": 1}
        for text in ("2025-01-01 00:00:59", "2025-01-01T02:00:59+02:00", str(blocked.position)):
            assert await history.state_at(text) == blocked
        assert await history.state_at("15m ago") == await history.state_at()
        assert await history.state_at(0) == State()


@pytest.mark.parametrize(
    "at", [-1, 10**30, START - timedelta(seconds=1), "2999-01-01", "0001-01-02"]
)
async def test_a_point_outside_the_log_is_told_the_range(example, at):
    async with History(example) as history:
        end = await history.position_at()
        with pytest.raises(NotFoundError, match=f"from 0 to {end}, and from 2025-01-01T00:00:00"):
            await history.state_at(at)


@pytest.mark.parametrize("at", [True, 1.5, datetime(2025, 1, 1)])
async def test_what_is_no_point_is_refused(example, at):
    async with History(example) as history:
        with pytest.raises(InvalidInputError):
            await history.state_at(at)


@pytest.mark.parametrize(
    ("text", "point"),
    [
        (" 42 ", 42),
        ("1,200", 1200),
        ("now", None),
        ("2025-01-01", START),
        ("2025-01-01t00:00:00z", START),
        ("2025-01-01 00:00 UTC", START),
        ("2024-12-31T19:00-05:00", START),
        ("15m ago", START - timedelta(minutes=15)),
        ("1h30m ago", START - timedelta(minutes=90)),
        ("1.5 Hours ago", START - timedelta(minutes=90)),
        ("2 days 1 sec ago", START - timedelta(days=2, seconds=1)),
    ],
)
def test_what_people_type(text, point):
    assert parse_when(text, now=START) == point


@pytest.mark.parametrize(
    "text", ["", "ago", "15m", "3 moons ago", "2025-13-01", "9" * 200, "99999999999d ago", "1.5"]
)
def test_other_text_is_told_the_forms(text):
    with pytest.raises(InvalidInputError, match="a position, an ISO 8601 time"):
        parse_when(text)


async def test_a_history_that_is_not_open_says_so(example, tmp_path):
    with pytest.raises(ClosedError, match="async with"):
        await History(example).state_at()
    async with Engine(tmp_path / "log.db") as engine:
        await engine.register_node(Node("n1"))
        async with engine.history as history:  # which leaves the store to the engine
            await history.state_at(1)
        await engine.register_node(Node("n2"))
    for question in (history.state_at(1), history.why("n1"), anext(history.records())):
        with pytest.raises(ClosedError, match="the engine is not open"):
            await question


async def test_dropping_a_snapshot_is_logged(cluster, caplog):
    await cluster.start("n1")
    position = cluster.state.position
    await cluster.store.save_snapshot(position, [bytes(64), b"another shape"])
    await cluster.stop()
    await cluster.start()
    assert f"Dropping the snapshot at position {position}" in caplog.text
    assert await cluster.store.snapshot_positions() == []
