"""Output in every store, and the erasing of single attachments and runs."""

import random

from rota.eventstore import Attachment, Piece, SqliteStore
from rota.eventstore.contract import ONE_DIGEST, ONE_RUN
from tests.eventstore.logs import add, sql


def piece(start, content=b"0123456789", run=1, owner="job", stream="text", keep=25):
    return Piece(run, owner, stream, start, start + len(content), keep, content)


async def test_a_stream_keeps_its_tail_and_takes_no_piece_twice(store, other):
    odd = piece(0, b"\0\xff ", stream="a\\b", owner="o\\\0")
    await store.add_output([piece(0), piece(10), piece(10, b"again"), odd, piece(0, run=2)])
    assert await other.read_output(1, "text") == [piece(0), piece(10)]
    await store.add_output([piece(20), piece(15), piece(30)])
    assert await other.read_output(1, "text") == [piece(10), piece(20), piece(30)]
    assert await other.read_output(1, "text", after=30) == [piece(30)]
    assert await other.read_output(1, "a\\b") == [odd]
    assert await other.read_output(2, "text") == [piece(0, run=2)]


async def test_erasing_an_owner_ends_the_output_of_its_earlier_runs(store):
    await add(store, 2)
    await store.add_output([piece(0, run=2), piece(0, owner="other")])
    await add(store, erase=["job"])
    await store.add_output([piece(10, run=2), piece(0, run=4)])
    assert [len(await store.read_output(run, "text")) for run in (1, 2, 4)] == [1, 0, 1]


async def test_one_attachment_or_one_run_can_be_erased(store):
    await add(store, 2, attachments=[Attachment(name, "job", b"1") for name in ("1", "2")])
    await store.add_output([piece(0), piece(0, run=2)])
    await add(store, erase=[f"{ONE_DIGEST}1", f"{ONE_RUN}2", f"{ONE_RUN}9"])
    assert [each.digest async for each in store.attachments()] == ["2"]
    assert [len(await store.read_output(run, "text")) for run in (1, 2)] == [1, 0]


async def test_sqlite_reuses_erased_space_and_leaves_no_copies(path):
    draw, sizes, live = random.Random(1), [], {}
    async with SqliteStore(path) as store:
        for turn in range(60):
            owner, old = f"job-{turn}", f"job-{turn - 10}"
            live[owner] = [
                Attachment(f"{turn}-{n}", owner, b"<%d>\0" % turn * int(2 ** draw.uniform(-1, 11)))
                for n in range(30)
            ]
            await add(store, attachments=live[owner], erase=[old])
            await store.add_output([piece(0, b"<%d>" % turn * 9, turn + 1, owner)])
            live.pop(old, None)
            sizes += await sql(path, "SELECT sum(length(content)) FROM contents")
        expected = {each for kept in live.values() for each in kept}
        assert {each async for each in store.attachments()} == expected
    assert sizes[-1][0] < 1.5 * sizes[19][0]
    data = path.read_bytes()
    assert [turn for turn in range(60) if b"<%d>" % turn in data] == list(range(50, 60))
