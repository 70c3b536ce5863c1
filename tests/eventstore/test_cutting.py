"""A log that loses its beginning, and what expiry asks, in every store."""

import pytest

from rota.eventstore import AppendConflictError, ArchivedError, Attachment, EventStore, Piece
from rota.eventstore.contract import TRIM_ENTRIES
from rota.eventstore.entry import Base, Cut, Holding, Leftover
from tests.eventstore.logs import add, commit, everything


def base(last):
    return Base(last, "/far\\away", b"catalogue", b"state")


async def test_a_read_is_whole_or_refused_at_every_step_of_a_cut(store, other):
    log = await add(store, TRIM_ENTRIES + 10, subjects=("all",)) + await add(store, 2)
    at = len(log) - 2
    await store.save_snapshot(5, [b"old"])
    await store.save_snapshot(at + 2, [b"new"])
    assert (await other.cut_point(), await other.load_base(until=at)) == (Cut(), None)
    await store.cut(base(log[at - 1]), after=0)
    assert await other.cut_point() == Cut(at, "/far\\away")
    for is_more in (True, False, False):
        assert await store.trim() is is_more
        for question in (
            other.read(),
            other.read(after=1, subject="all"),
            other.read(types=["Other"], newest_first=True),
            other.position_at(10),
            other.load_base(until=at - 1),
        ):
            with pytest.raises(ArchivedError, match=f"position {at}.*/far"):
                await question
        assert await everything(other, after=at - 1) == log[at - 1 :]
        assert await other.read(subject="all", newest_first=True, limit=1) == [log[at - 1]]
        assert await other.first_index_fault() is None
    assert await other.snapshot_positions() == [at + 2]
    assert (await other.catalogue(), await other.load_base(until=at)) == (b"catalogue", b"state")
    assert await other.load_base(after=at, until=at + 1) is None
    assert await other.position_at(at * 10) == at


async def test_a_cut_needs_the_last_cut_and_the_same_log(store):
    log = await add(store) + await add(store) + await add(store)
    await store.cut(base(log[1]), after=0)
    for wrong, after in ((log[2], 0), (commit(log[1].tip, actor="other")[0], 2)):
        with pytest.raises(AppendConflictError):
            await store.cut(base(wrong), after=after)
    await store.cut(base(log[2]), after=2)
    await store.trim()
    assert (await add(store))[0].position == 4


async def test_an_empty_store_can_begin_at_a_cut(store):
    last = commit(count=7, subjects=("a", "a"))[-1]
    await store.cut(base(last), after=0)
    added = await add(store)
    assert await everything(store, after=6) == [last, *added]
    assert await store.first_index_fault() is None


async def test_holdings_and_leftovers(store, other):
    await add(store, attachments=[Attachment("d", "a/\\", b"1"), Attachment("e", "b", b"2")])
    await store.add_output([Piece(1, "a/2", name, 0, 1, 1, b"x") for name in "st"])
    rows = [Leftover(at, at * 10, "a/\\") for at in (1, 2, 3)]
    await store.change_leftovers(rows, ())
    await store.change_leftovers([Leftover(1, 5, "")], [3])
    assert await other.leftovers(after=0, limit=5) == [Leftover(1, 5, ""), rows[1]]
    assert await other.leftovers(after=1, limit=1) == [rows[1]]
    assert await other.holdings(["a/\\", "a/2", "none"]) == {
        "a/\\": Holding(["d"], [], 2),
        "a/2": Holding([], [1], 0),
    }
    assert await other.owners("a/") == ["a/2", "a/\\"]
    assert await EventStore.holdings(store, ["b"]) == {"b": Holding(["e"])}
