"""Streams as people save them."""

import codecs
import gzip

import pytest

from rota import ConflictError, Engine, InvalidInputError, Node
from rota.recorder.record import record
from tests.recorder.fake_nomad import SECOND, START, FakeNomad, recorded


@pytest.fixture
def story(nomad):
    node, job = nomad.node("n1"), nomad.job("web", count=3)
    for index in range(3):
        nomad.run(job, node, index)
    return nomad


FORMS = {
    "gzipped": gzip.compress,
    "gzipped in two parts": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "gzipped and long": lambda data: gzip.compress(b" " * 3_000_000 + data) + gzip.compress(b""),
    "from Windows": lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
    "with heartbeats": lambda data: b"{}\n" + data.replace(b"\n", b"\n{}\n\n"),
    "with no last newline": bytes.rstrip,
    "with frames sent twice": lambda data: data + data,
}


@pytest.mark.parametrize("form", FORMS)
async def test_each_form_gives_the_same_log(story, replay, tmp_path, form):
    (clean := tmp_path / "clean").write_bytes(story.stream())
    state = await (await replay(FORMS[form](story.stream()))).state_at()
    assert state == await record(clean, ":memory:")


async def test_reading_a_file_again_adds_only_what_is_new(story, replay):
    story.index -= 2
    story.job("api")  # at the index of the frame before
    await replay(story.stream(story.frames[:-1]))
    end = await (await replay()).position_at()
    history = await replay()
    assert (await history.position_at(), await history.gaps()) == (end, [])
    assert recorded(await history.state_at()) == story.listed()


async def test_a_file_that_leaves_a_hole_leaves_a_gap(story, replay):
    await replay(story.stream(story.frames[:3]))
    (gap,) = await (await replay(story.stream(story.frames[5:]))).gaps()
    assert (gap.after_index, gap.until_index) == (14, 19)


async def test_a_damaged_line_is_a_gap_and_the_rest_is_kept(story, replay):
    lines = story.stream().splitlines(keepends=True)
    lines[2] = lines[2][:50] + b"\xff\n"
    history = await replay(b"".join(lines))
    assert [gap.cause for gap in await history.gaps()] == ["unreadable"]
    assert recorded(await history.state_at()) == story.listed()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_a_file_that_was_cut_off_is_read_as_far_as_it_goes(story, replay, pack):
    told = []
    history = await replay(pack(story.stream())[:-20], tell=told.append)
    assert len((await history.state_at()).allocations()) == 3
    assert "could not be read to its end" in told[0]
    history = await replay()
    assert (recorded(await history.state_at()), await history.gaps()) == (story.listed(), [])


@pytest.mark.parametrize(
    "content", [b"", b"{}\n", b"hello\n", b'{\n  "Index": 3\n}\n', b"\x1f\x8bx"]
)
async def test_what_is_no_stream_is_refused_and_makes_no_store(tmp_path, content):
    (file := tmp_path / "stream").write_bytes(content)
    with pytest.raises(InvalidInputError, match="no event stream"):
        await record(file, tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


async def test_another_clusters_stream_is_refused(story, replay):
    end = await (await replay()).position_at()
    other = FakeNomad(START + 3600 * SECOND)
    other.job("db")
    with pytest.raises(ConflictError, match="another cluster"):
        await replay(other.stream())
    assert await (await replay()).position_at() == end


async def test_an_engines_store_is_refused(story, replay):
    async with Engine(replay.store) as engine:
        await engine.register_node(Node("n1"))
    with pytest.raises(ConflictError, match="an engine has written"):
        await replay()
