"""An export brings back the same store, or nothing."""

import io
import json
import os
import sqlite3
from contextlib import closing

import pytest

from rota import Engine, History, InvalidInputError, Job, NotFoundError, StoreError
from rota.audit.transfer import restore
from rota.eventstore import MemoryStore, Tip, chain
from tests.audit.logs import entries_of, verified
from tests.postgres import postgres, postgres_url  # noqa: F401

AWKWARD = 'é 😀 \u2028 \x1b[31m \x9b \x7f \\u00e9 \\\\é "\n'


async def exported(store, **options):
    async with History(store) as history:
        await history.export(file := io.BytesIO(), **options)
    return file.getvalue()


async def imported(data):
    await History.restore(store := MemoryStore(), io.BytesIO(data))
    return store


async def test_the_round_trip_through_another_kind_of_store_changes_nothing(log, tmp_path):
    async with Engine(log) as engine:
        await engine.submit(Job.single("odd", meta={"k": AWKWARD}, env={"K": AWKWARD}), actor="é")
    data = await exported(log)
    assert data.isascii()
    lines = [json.loads(line) for line in data.splitlines()]
    [odd] = [e for e in lines if e.get("type") == "JobSubmitted" and e["actor"] == "é"]
    assert odd["event"]["spec"]["meta"] == {"k": AWKWARD}

    done = await History.restore(copy := tmp_path / "copy.db", io.BytesIO(data))
    assert (done.anchor, done.attachments) == ((await verified(log)).anchor, 3)
    assert await exported(copy) == data
    assert await entries_of(await imported(data)) == await entries_of(log)
    async with History(copy) as history:
        job = await history.unseal((await history.state_at()).job("odd").spec)
    assert job.groups[0].tasks[0].env == {"K": AWKWARD}


async def test_a_move_to_postgres_is_all_or_nothing(db, postgres_url):  # noqa: F811
    data = await exported(db)
    with pytest.raises(InvalidInputError, match="cut short"):
        await History.restore(postgres_url, io.BytesIO(data[:-20]))
    await History.restore(postgres_url, io.BytesIO(data))
    assert await exported(postgres_url) == data
    assert await verified(postgres_url) == await verified(db)


@pytest.mark.parametrize(
    "payload", [b'{"a": 1.50, "b":1E3}', b'"\\u00e9"', b" 1 ", b"{\n}", b"null", b"no json", b""]
)
async def test_any_payload_comes_back_byte_for_byte(payload):
    entry = chain(Tip(), time_us=1, type="FromALaterRelease", payload=payload)
    await (store := MemoryStore()).append([entry], after=Tip())
    assert await entries_of(await imported(await exported(store))) == [entry]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b" \n\n"),
        lambda data: data.rstrip(),
    ],
)
async def test_a_file_as_editors_save_it_imports_the_same(log, saved):
    data = await exported(log)
    assert await exported(await imported(saved(data))) == data


async def test_a_redacted_export_has_no_secret_and_still_verifies(log):
    data = await exported(log, redact=True)
    assert b"hunter2" in await exported(log)
    assert b"hunter2" not in data
    assert log.salt.hex().encode() not in data
    found = await verified(copy := await imported(data), strict=True)
    assert (found.anchor, found.attachments_missing) == ((await verified(log)).anchor, 2)
    async with History(copy) as history:
        with pytest.raises(NotFoundError):
            await history.unseal((await history.state_at()).job("web").spec)


async def test_a_cut_after_any_line_or_any_one_line_lost_changes_nothing(log):
    lines = (await exported(log)).splitlines(keepends=True)
    for at in range(len(lines)):
        for kept in (lines[:at], lines[:at] + lines[at + 1 :]):
            with pytest.raises(InvalidInputError):
                await History.restore(store := MemoryStore(), io.BytesIO(b"".join(kept)))
            assert await store.tip() == Tip()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.replace(b'"cpu":1000', b'"cpu":9000'), "line 3: the entry at position 2 does"),
        (lambda d: d.replace(b'"n1"', b'"\xff1"'), "line 3: the entry at position 2 does"),
        (lambda d: d.replace(b'"name":"n1"', b'"name":"\\ud800"'), "line 3: "),
        (lambda d: d.replace(b"hunter2", b"hunter3"), "attachment does not match"),
        (lambda d: d.replace(b'"format":1', b'"format":2'), "line 1: its format is 2"),
        (lambda d: d[:-20], "cut short"),
        (lambda d: d + d, "goes on after its trailer"),
        (lambda d: b"SQLite format 3\0", "line 1: this is not the header"),
        (lambda d: b"", "is empty"),
    ],
)
async def test_damage_is_named_and_leaves_no_file(log, tmp_path, damage, message):
    with pytest.raises(InvalidInputError, match=message):
        await History.restore(tmp_path / "new.db", io.BytesIO(damage(await exported(log))))
    assert list(tmp_path.iterdir()) == []


async def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(restore, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(InvalidInputError, match="line 1: the line is longer than 1 MiB"):
        await imported(b"[" * 2**21)


async def test_a_store_that_is_not_empty_is_left_alone(db, log):
    before = await exported(db)
    with pytest.raises(StoreError, match="already"):
        await History.restore(db, io.BytesIO(await exported(log)))
    assert await exported(db) == before


async def test_an_import_makes_snapshots(log, monkeypatch):
    monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 10)
    found = await verified(await imported(await exported(log)))
    assert (found.ok, found.snapshots_checked) == (True, found.position // 10)


def test_the_commands(db, rota, tmp_path):
    file, copy = tmp_path / "backup.jsonl", tmp_path / "copy.db"
    status, out, _ = rota("export", db, "-o", file, "--json")
    assert status == 0
    assert os.name != "posix" or file.stat().st_mode & 0o777 == 0o600
    assert rota("import", copy, file, "--json") == (0, out, "")
    assert rota("export", copy) == (0, file.read_text(), "")
    assert rota("import", copy, file)[0] == 2
    assert rota("export", db, "-o", copy)[0] == 2
    assert rota("verify", copy, "--anchor", json.loads(out)["anchor"])[0] == 0

    with closing(sqlite3.connect(db)) as connection:
        connection.executescript("UPDATE entries SET actor = 'mallory' WHERE position = 3")
    status, _, errors = rota("export", db, "-o", tmp_path / "broken.jsonl")
    assert (status, "position 3" in errors) == (2, True)
    assert not (tmp_path / "broken.jsonl").exists()
