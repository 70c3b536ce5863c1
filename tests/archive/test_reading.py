"""Questions across a cut, with the archive and without it."""

import io
import json
import lzma
import shutil

import pytest

from rota import ArchivedError, Engine, History, NotFoundError, StoreError
from rota.client.address import Address
from rota.client.remote_store import RemoteStore
from rota.eventstore import EventStore, MemoryStore, StoreFormatError, open_store
from rota.eventstore.archive.folder import Folder
from rota.eventstore.archive.segments import decode_segment, encode_segment
from rota.eventstore.contract import ReadOnlyStore
from rota.eventstore.entry import Tip
from rota.eventstore.merkle import Tree
from rota.projections.reading.whole_log import WholeLog
from rota.server import create_app
from tests.archive.logs import batch, run, write_past
from tests.eventstore.logs import commit, sql
from tests.server.harness import SECRETS, TOKENS, client_for, http_for, served


async def answers(history):
    end, export = await history.position_at(), io.BytesIO()
    await history.export(export)
    records = [each async for each in history.records()]
    filters = [{"job": "job-7"}, {"node": "n1", "types": ["AllocationPlaced"]}, {"job": "none"}]
    verified = await history.verify(strict=True)
    return [
        records,
        export.getvalue(),
        (verified.fault, verified.root, verified.anchor, verified.plans_checked),
        [await history.state_at(at) for at in (end, *range(0, end, 37))],
        [await history.position_at(each.time) for each in records[::9]],
        [await history.why(name) for name in ("job-0", "job-11.main[0]", "web", "n1")],
        [
            [each async for each in history.records(**each, newest_first=backwards)]
            for each in filters
            for backwards in (False, True)
        ],
        await history.runs("job-3"),
        [await history.usage(by, after=at) for by in ("job", "actor") for at in (0, 90, end - 20)],
        await history.diff(5, end - 5),
        await history.bisect(lambda state: state.job("web").live),
        await history.prove("job-5"),
        (await history.whatif(40, until=90)).changed,
        (await history.whatif(end - 30)).changed,
    ]


async def test_every_answer_is_the_same_across_a_cut(anywhere, folder):
    await write_past(anywhere)
    async with History(anywhere) as history:
        before, end = await answers(history), await history.position_at()
    for point in (end // 3, end - 40, 10):
        done = await History.archive(anywhere, folder, before=point)
    assert end - 50 < done.position <= end - 40 and done.entries == 0
    assert list(folder.glob("*.index-2"))
    async with History(anywhere, archive=folder) as history:
        assert await answers(history) == before
    async with open_store(anywhere) as store:
        with pytest.raises(ArchivedError):
            await store.read(after=done.position - 2)


@pytest.fixture
async def cut(folder):
    """All but the last two jobs are archived."""
    store = MemoryStore()
    clock = await write_past(store)
    async with History(store) as history:
        position = (await history.runs("job-22"))[0].life - 1
    assert (await History.archive(store, folder, before=position)).position == position
    return store, clock, position


async def test_without_the_archive_the_past_is_refused_and_the_present_is_whole(cut, folder):
    store, _, position = cut
    async with History(store) as history:
        for question in (
            history.why("job-3"),
            history.runs("web"),
            history.state_at(position - 1),
            history.state_at("2025-01-01T01:00:00Z"),
            anext(history.records()),
            anext(history.records(job="job-3")),
            history.export(io.BytesIO()),
            history.whatif(),
            history.prove("job-3"),
            history.verify(anchors=[f"1:{'0' * 64}"]),
        ):
            with pytest.raises(ArchivedError, match=f"position {position}.*{folder}"):
                await question
        with pytest.raises(NotFoundError):
            await history.why("never")
        found = await history.verify(strict=True)
        assert (found.ok, found.since, found.plans_checked) == (True, position, 2)
        questions = (History.why, History.runs, History.prove)
        present = [await question(history, "job-23") for question in questions]
        assert await history.output("web.main[0]") == ""
        assert (await history.whatif(position)).baseline_matches_record
        async with history.fork() as fork:
            assert fork.state == await history.state_at()
    async with History(store, archive=folder) as history:
        assert [await question(history, "job-23") for question in questions] == present
        assert (await history.verify()).root == found.root


async def test_a_question_about_one_job_opens_few_segments(cut, folder, monkeypatch):
    opened, usual = set(), Folder.opened
    monkeypatch.setattr(Folder, "opened", lambda *call: opened.add(call[1]) or usual(*call))
    async with History(cut[0], archive=folder) as history:
        await history.why("job-9")
    assert len(list(folder.glob("*.events.*"))) > 10
    assert 1 <= sum(".events." in name for name in opened) <= 4


async def test_common_tools_read_a_segment_and_it_holds_no_attachment(cut, folder):
    texts = [lzma.decompress(each.read_bytes()) for each in sorted(folder.glob("*.xz"))]
    lines = [json.loads(line) for text in texts for line in text.splitlines()]
    assert [each["position"] for each in lines if "event" in each] == list(range(1, cut[2] + 1))
    assert not any(b"secret-" in text for text in texts)


def test_a_segment_keeps_any_payload_exactly():
    entries = commit(payload=b' {"a":\n1} ', subjects=("\n",))
    assert decode_segment(encode_segment(Tip(), Tree(), entries)).entries == entries


async def test_verify_names_any_file_that_is_changed_or_gone(cut, folder):
    files = sorted(folder.iterdir())
    async with History(cut[0], archive=folder) as history:
        assert (await history.verify()).archive_files_checked == len(files)
        for number, file in enumerate(files):
            good = file.read_bytes()
            changes = [
                good[:-1] + bytes([good[-1] ^ 1]),
                good + b"\0" * 4,
                files[number - 2].read_bytes(),
                None,
            ]
            for change in changes if "index" in file.name else [changes[number % 4]]:
                file.unlink() if change is None else file.write_bytes(change)
                fault = (await history.verify(levels=["chain"])).fault
                assert fault.code == "archive" and file.name in fault.message
            file.write_bytes(good)


async def test_a_foreign_or_second_folder_is_refused(cut, folder, tmp_path):
    store, other = cut[0], MemoryStore()
    await write_past(other, jobs=4)
    files = {each.name: each.read_bytes() for each in folder.iterdir()}
    with pytest.raises(StoreFormatError, match=r"0001\.events.*another log"):
        await History.archive(other, folder, before="now")
    with pytest.raises(StoreError, match="is missing"):
        await History.archive(store, tmp_path / "second", before="now")
    assert {each.name: each.read_bytes() for each in folder.iterdir()} == files
    await History.archive(other, tmp_path / "theirs", before="now")
    async with History(other, archive=folder) as history:
        with pytest.raises(StoreFormatError, match=r"0001\..*another log"):
            await history.record(1)
    shutil.move(folder, tmp_path / "moved")
    await History.archive(store, tmp_path / "moved", before="now")
    assert (await store.cut_point()).location == str(tmp_path / "moved")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("UPDATE entries SET actor = 'x' WHERE position = (SELECT position FROM base)", "hash"),
        ("UPDATE base SET state = substr(state, 1, 99)", "base"),
        ("UPDATE base SET catalogue = catalogue || 'x'", "base"),
    ],
)
async def test_verify_finds_a_change_to_what_the_store_keeps(path, folder, change, code):
    await write_past(path, jobs=2)
    await History.archive(path, folder, before=20)
    await sql(path, change)
    async with History(path) as alone, History(path, archive=folder) as whole:
        assert (await alone.verify()).fault.code == code
        assert not await whole.verify()


async def test_verify_finds_a_base_that_is_not_the_replay(folder, monkeypatch):
    from msgspec.structs import replace

    from rota.projections.reading import archiving

    await write_past(store := MemoryStore(), jobs=1)
    usual = archiving.encode_base
    monkeypatch.setattr(archiving, "encode_base", lambda s, tip: usual(replace(s, epoch=9), tip))
    await History.archive(store, folder, before="now")
    async with History(store, archive=folder) as history:
        fault = (await history.verify()).fault
    assert (fault.code, fault.message[-5:]) == ("base", "epoch")


async def test_a_subscriber_behind_the_cut_is_told_and_one_at_it_goes_on(cut, folder):
    store, clock, position = cut
    async with Engine(store, clock=clock) as engine:
        [web] = engine.state.allocations("web")
        await engine.report(web.id, "running")  # its name is in the archive
        app = create_app(engine, tokens=TOKENS, stream_seconds=0.05)
        async with client_for(app, "ops") as client, http_for(app, "ops") as http:
            for source in (engine, client):
                with pytest.raises(ArchivedError):
                    await anext(source.subscribe(after=3))
                assert (await anext(source.subscribe(after=position))).position == position + 1
            assert [each async for each in client.records(after=position, job="web")]
            assert (await http.get("/metrics")).status_code == 200
    async with Engine(store, clock=clock, archive=folder) as engine:
        assert (await anext(engine.subscribe())).position == 1
        async with http_for(create_app(engine, tokens=TOKENS), "viewer") as http:
            for route in ("outline", "cluster?at=9", "event?at=9", "why?at=60&kind=job&id=job-1"):
                assert (await http.get(f"/ui/data/{route}")).status_code == 200


@pytest.mark.parametrize("who_has_it", ["server", "caller"])
async def test_a_history_on_a_url_reads_across_the_cut(cut, folder, who_has_it):
    theirs, ours = (folder, None) if who_has_it == "server" else (None, folder)
    async with Engine(cut[0], clock=cut[1], archive=theirs) as engine:
        await run(engine, batch("new"))
        async with served(create_app(engine, tokens=TOKENS)) as url:
            remote = RemoteStore(Address(url, token=SECRETS["ops"]), secrets=True)
            async with History(remote, archive=ours) as history:
                assert "succeeded" in (await history.why("job-4")).summary
                found = await history.verify(strict=True)
                assert (found.ok, found.since) == (True, 0)


def test_the_whole_log_passes_on_every_way_to_read_a_store():
    """One that it inherited would answer as a store with nothing in it."""
    inherited = {name for name in vars(EventStore) if not name.startswith("_")}
    inherited -= {*vars(WholeLog), *vars(ReadOnlyStore)}
    of_the_engine = {"ask_for_turn", "turn_asked_at", "probe_write", "forget_heartbeats"}
    assert inherited == {"scan", "subscribe", *of_the_engine}
