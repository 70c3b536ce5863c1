"""What every store does."""

import asyncio
import itertools
from functools import partial

import anyio
import pytest
from msgspec.structs import replace

from rota.eventstore import (
    AppendConflictError,
    Attachment,
    EventStore,
    MemoryStore,
    StoreError,
    Tip,
)
from tests.eventstore.logs import EMPTY, add, commit, everything, stream, turns, until

ODD_NAMES = ("", "a", "a\0b", "a\0c", r"a\0000b", "\\", "é😀", "'\"; --", "a\x1eb", "\n", "1", "%")


async def test_a_new_store_is_empty(store):
    assert await store.tip() == EMPTY
    assert await store.read() == []
    assert await store.position_at(10**18) == 0
    assert await store.first_index_fault() is None
    assert await store.heartbeats() == {}
    assert await store.snapshot_positions() == []
    assert len(store.salt) == 32


async def test_entries_come_back_exactly_after_reopening(store):
    written = []
    payloads = (b"", b' {"b": 1.50,\n "a": "\\u0000"} ', '"é😀"'.encode(), b"1e3")
    for name, payload in zip(ODD_NAMES, itertools.cycle(payloads)):
        names = {"type": name, "actor": name, "subjects": (name, "all", name)}
        written += await add(store, 2, causes=(3, 1), payload=payload, time_us=2**62 + 1, **names)
    salt = store.salt
    await store.close()
    await store.close()
    await asyncio.create_task(store.open())
    assert store.salt == salt
    assert await store.read() == written
    assert await store.read(limit=1) == written[:1]
    assert await store.first_index_fault() is None
    for name in (*ODD_NAMES, "\udc80"):
        expected = [entry for entry in written if entry.type == name]
        assert await store.read(subject=name) == expected
        assert await store.read(types=[name]) == expected


async def test_every_mix_of_filters(store):
    log = []
    for n in range(12):
        log += await add(store, type="ABC"[n % 3], subjects=(f"job:{n % 2}", f"node:{n % 5}"))
    for (after, until_), subject, types, limit, newest_first in itertools.product(
        [(-(2**70), None), (3, 9), (5, 2**70), (9, 3)],
        [None, "job:1"],
        [None, [], ["C", "A", "C"]],
        [0, 2, 2**70],
        [False, True],
    ):
        expected = [
            entry
            for entry in (log[::-1] if newest_first else log)
            if after < entry.position <= (until_ or 12)
            and subject in (None, *entry.subjects)
            and (types is None or entry.type in types)
        ]
        filters = {"subject": subject, "types": types, "newest_first": newest_first}
        assert (
            await store.read(after=after, until=until_, limit=limit, **filters) == expected[:limit]
        )


async def test_a_subject_is_followed_through_a_long_log(store):
    log = await add(store, 1030, subjects=("job",))
    await add(store, 1100)
    log += await add(store, 5, subjects=("job",))
    assert await everything(store, subject="job") == log
    assert await store.read(subject="job", newest_first=True, limit=20) == log[:-21:-1]
    assert await store.read(subject="job", after=1022, until=1024) == log[1022:1024]


async def test_position_at_finds_the_last_of_equal_times(store):
    await add(store, 3, time_us=100)
    await add(store, 2, time_us=200)
    times = (-(2**70), 99, 100, 199, 200, 2**70)
    assert [await store.position_at(time) for time in times] == [0, 0, 3, 3, 5, 5]


async def test_a_refused_append_changes_nothing(store):
    kept = Attachment("d", "job", b"kept")
    log = await add(store, 2, attachments=[kept])
    tip = log[-1].tip
    extras = {"attachments": [Attachment("new", "job", b"x")], "erase": ["job"]}
    for after in (EMPTY, log[0].tip, Tip(2, log[0].hash), Tip(3, tip.hash)):
        with pytest.raises(AppendConflictError):
            await store.append(commit(after), after=after, **extras)
    first, second, third = commit(tip, 3)
    for entries, cause in [
        ([first, third], "position 4 comes next"),
        ([second, third], "position 3 comes next"),
        ([first, second], "does not end a commit"),
        ([replace(commit(tip)[0], hash=b"short")], "not 32 bytes"),
        (commit(tip, time_us=2**63), "64 bits"),
        *((commit(tip, payload=bad), "not JSON text") for bad in (b"\xff", b"\0", b"\x1e")),
    ]:
        with pytest.raises(StoreError, match=cause):
            await store.append(entries, after=tip, **extras)
    assert await store.read() == log
    assert [found async for found in store.attachments()] == [kept]


async def test_racing_writers_and_a_subscriber_agree_on_one_order(store, other):
    async def write(through, name):
        mine = []
        while len(mine) < 10:
            try:
                mine += await add(through, 2, actor=name)
            except AppendConflictError:
                continue
        return mine

    async def follow():
        subscription = other.subscribe()
        return [await anext(subscription) for _ in range(640)]

    backlog = await add(store, 600)
    async with asyncio.timeout(30):
        writers = [write(through, str(n)) for n, through in enumerate([store, other] * 2)]
        seen, *written = await asyncio.gather(follow(), *writers)
    acknowledged = sorted(itertools.chain(backlog, *written), key=lambda entry: entry.position)
    assert seen == acknowledged == await everything(store)


async def test_waiters_wake_each_for_its_own_position(store, other):
    first, second, third = (asyncio.create_task(store.wait(after)) for after in (0, 0, 1))
    await turns(5)
    first.cancel()  # it was asking the database on behalf of all three
    async with asyncio.timeout(30):
        await add(other)
        await second
        assert not third.done()
        await add(store)
        await third


@pytest.mark.parametrize("style", ["asyncio", "anyio"])
async def test_a_cancelled_append_is_whole_or_absent(store, style):
    async def attempt(scope, after):
        attached = [Attachment(f"at {after.position}", "job", b"x")]
        with scope:
            await store.append(commit(after, 3), after=after, attachments=attached)

    for delay in range(12):
        after, scope = await store.tip(), anyio.CancelScope()
        task = asyncio.create_task(attempt(scope, after))
        await turns(delay)
        interrupted = task.cancel() if style == "asyncio" else scope.cancel()
        await asyncio.wait([task])
        assert task.cancelled() if interrupted else task.result() is None
        landed = await store.read(after=after.position)
        assert landed in ([], commit(after, 3))
        assert await store.attachment(f"at {after.position}") == (b"x" if landed else None)
        end = landed[-1].tip if landed else after
        await store.append(commit(end), after=end)


async def test_attachments_are_kept_once_and_erased_by_owner(store):
    many = [Attachment(f"d{n:02}", "b", bytes([n]) * n) for n in range(70)]
    odd = Attachment("é\0", "a\0", bytes(range(256)))
    await add(store, attachments=[odd, *many[::-1], replace(odd, content=b"twice")])
    await add(store, attachments=[replace(odd, owner="b", content=b"again")])
    assert [found async for found in store.attachments()] == [*many, odd]
    assert await store.attachment("d00") == b""
    asked = [*map(str, range(300)), *(each.digest for each in (*many, odd, odd))]
    assert await store.read_attachments(asked) == {e.digest: e.content for e in (*many, odd)}
    back = Attachment("d05", "b", b"stored after the erasure")
    await add(store, erase=["b", "a", "nobody"], attachments=[back])
    assert [found async for found in store.attachments()] == [back, odd]
    assert await store.attachment("d06") is None
    assert await store.attachment(odd.digest) == odd.content
    for owner_of in (store.owner_of, partial(EventStore.owner_of, store)):
        assert (await owner_of(odd.digest), await owner_of("d06")) == (odd.owner, None)
    assert await store.read_attachments(["d05", "d06"]) == {"d05": back.content}


async def test_restore_is_all_or_nothing(store, other):
    log, attached = commit(count=2100, subjects=("job",)), Attachment("d", "job", b"x")
    salt = store.salt
    for items, error in [
        ([attached, *log[:-1], OSError("the source broke")], OSError),
        (log[:5], StoreError),
        ([log[0], log[-1]], StoreError),
    ]:
        with pytest.raises(error):
            await store.restore(stream(*items), salt=b"new")
        assert (await store.tip(), store.salt, await store.attachment("d")) == (EMPTY, salt, None)
    await store.restore(stream(*log, attached), salt=b"new")
    assert await other.tip() == log[-1].tip
    assert store.salt == other.salt == b"new"
    assert await everything(other, subject="job") == log
    assert await other.attachment("d") == b"x"
    with pytest.raises(StoreError, match="empty"):
        await store.restore(stream(), salt=b"newer")


async def test_a_cancelled_restore_leaves_the_store_empty_and_free(store):
    stalled = asyncio.Event()

    async def source():
        for entry in commit(count=2001):
            yield entry
        stalled.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(store.restore(source(), salt=b"new"))
    await stalled.wait()
    assert await store.tip() == EMPTY
    task.cancel()
    await asyncio.wait([task])
    assert await add(store) == commit()


async def test_snapshots(store):
    chunks = [bytes([n]) * n for n in range(12)]
    await store.save_snapshot(100, chunks)
    await store.save_snapshot(20, chunks)
    await store.save_snapshot(20, [b"replaced"])
    await store.save_snapshot(30, [])
    assert await store.snapshot_positions() == [20, 100]
    assert await store.load_snapshot(100) == chunks
    assert await store.load_snapshot(20) == [b"replaced"]
    await store.drop_snapshot(100)
    await store.drop_snapshot(7)
    assert await store.snapshot_positions() == [20]
    assert await store.load_snapshot(100) == []


async def test_the_lease_has_one_holder(store, other):
    assert await store.hold_lease("a", 600)
    assert await store.hold_lease("a", 600)
    await other.release_lease("b")
    assert not await other.hold_lease("b", 600)
    assert not await store.hold_lease("c", 600)
    await store.release_lease("a")
    assert await other.hold_lease("b", 0.02)
    await until(lambda: store.hold_lease("a", 600))
    assert not await other.hold_lease("b", 600)
    await store.release_lease("a")
    won = await asyncio.gather(store.hold_lease("a", 600), other.hold_lease("b", 600))
    assert sorted(won) == [False, True]


async def test_heartbeats_are_shared(store, other):
    await store.beat(dict.fromkeys(ODD_NAMES, 1))
    await other.beat({"a": 2**62 + 1})
    await other.beat({})
    assert await store.heartbeats() == dict.fromkeys(ODD_NAMES, 1) | {"a": 2**62 + 1}


async def test_turns_are_shared_and_like_probes_are_no_heartbeats(store, other):
    assert await other.turn_asked_at() is None
    for position in (7, 0):
        await store.ask_for_turn(position)
        await store.probe_write()
        assert await other.turn_asked_at() == position
    assert await other.heartbeats() == {}


async def test_a_store_that_knows_only_heartbeats_passes_turns_and_probes_through_them():
    class FirstRelease(MemoryStore):
        ask_for_turn, turn_asked_at = EventStore.ask_for_turn, EventStore.turn_asked_at
        probe_write = EventStore.probe_write

    store = FirstRelease()
    assert await store.turn_asked_at() is None
    await store.ask_for_turn(7)
    await store.probe_write()
    assert await store.turn_asked_at() == 7
    assert await store.heartbeats() == {"\tturn": 7, "\tprobe": 0}


async def test_heartbeats_can_be_forgotten(store, other):
    await store.beat(dict.fromkeys([*ODD_NAMES, "kept"], 1))
    await other.forget_heartbeats([*ODD_NAMES, "unknown"])
    assert await store.heartbeats() == {"kept": 1}
