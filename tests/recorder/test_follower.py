"""Following a server that loses frames, deletes in silence and goes away."""

import asyncio
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace

import anyio
import pytest

from rota import ConflictError, History, InvalidInputError
from rota.eventstore import MemoryStore
from rota.recorder.api import Api, DeniedError, UnreachableError
from rota.recorder.backlog import _decode_position
from rota.recorder.follower import Follower, Pace
from rota.recorder.record import record
from rota.recorder.writer import Writer
from tests.recorder.fake_nomad import RESCHEDULED, SECOND, START, FakeNomad, recorded, stamp
from tests.recorder.fake_server import FakeServer

QUICK = Pace(heartbeat=30, settle=0.1, look=0.02, relist=0.05, rests=0, retry=0.02)


class Rig:
    def __init__(self, server):
        self.server, self.store, self.told = server, MemoryStore(), []

    @asynccontextmanager
    async def recording(self, pace=QUICK, **settings):
        async with Api(self.server.address, settings) as api, self.store:
            self.writer = await Writer.on(self.store, keep_secrets=False)
            self.task = asyncio.create_task(
                Follower(api, self.writer, pace, self.told.append).run()
            )
            try:
                yield
            finally:
                self.task.cancel()
                with suppress(asyncio.CancelledError):
                    await self.task

    async def until(self, holds):
        with anyio.fail_after(60):
            while not holds():
                if self.task.done():
                    self.task.result()
                await anyio.sleep(0.005)

    async def caught_up(self):
        writer, nomad = self.writer, self.server.nomad

        def is_level():
            is_whole = writer.state.recording and not writer.unflushed
            return is_whole and writer.recording.index >= nomad.index * bool(nomad.frames)

        await self.until(lambda: is_level() and recorded(writer.state) == nomad.listed())

    async def catch_up(self):
        async with self.recording():
            await self.caught_up()

    async def gaps(self):
        async with History(self.store) as history:
            return await history.gaps()

    async def types(self):
        async with History(self.store) as history:
            return [each.type async for each in history.records()]


@pytest.fixture
async def rig(nomad):
    async with FakeServer(nomad) as server:
        yield Rig(server)


async def test_it_follows_from_an_empty_cluster_and_only_reads(nomad, rig):
    async with rig.recording():
        await rig.caught_up()
        nomad.fail(nomad.run(nomad.job("web"), nomad.node("n1")))
        await rig.caught_up()
    assert await rig.gaps() == []
    assert (await rig.types()).count("AllocationStarted") == 1
    assert {head.split()[0] for head in rig.server.requests} == {"GET"}


async def test_a_first_picture_dates_what_was_there_and_finds_old_versions(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web/a b")
    old = nomad.fail(nomad.run(job, node))
    failed_at = nomad.now
    nomad.now += 600 * SECOND
    nomad.reschedule(nomad.job("web/a b", cpu=600), old, node)
    rig.server.forget_frames()
    await rig.catch_up()
    async with History(rig.store) as history:
        first, second = await history.runs("web/a b")
        assert first.placed_at.isoformat() == stamp(old["CreateTime"])
        assert first.ended_at.isoformat() == stamp(failed_at)
        assert (first.version, second.version, second.replaces) == (0, 1, old["ID"])
        assert "before_recording" in {e.code for e in (await history.why("web/a b")).findings}
        assert (await history.verify()).ok


async def test_a_picture_makes_up_no_anomaly(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    last = nomad.fail(nomad.reschedule(job, nomad.fail(nomad.run(job, node)), node))
    nomad.change(last, DesiredStatus="stop", DesiredDescription=RESCHEDULED)
    rig.server.forget_frames()
    await rig.catch_up()
    async with History(rig.store) as history:
        assert await history.anomalies() == []


async def test_frames_that_are_older_than_the_picture_do_not_take_it_back(nomad, rig):
    allocation = nomad.run(nomad.job("web"), nomad.node("n1"))
    rig.server.forget_frames()
    nomad.report(allocation, "running")
    nomad.fail(allocation)
    await rig.catch_up()
    assert (await rig.types()).count("AllocationPlaced") == 1


async def test_it_resumes_with_no_loss_and_no_repeat(nomad, rig, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    allocation = nomad.run(job, node)
    for _ in range(3):
        await rig.catch_up()
        allocation = nomad.reschedule(job, nomad.fail(allocation), node)
    await rig.catch_up()
    in_one_go = [each.type async for each in (await replay()).records()]
    facts = [[t for t in types if t != "IndexReached"] for types in (await rig.types(), in_one_go)]
    assert facts[0] == facts[1]


async def test_what_ended_and_was_collected_while_it_was_away_is_still_told(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    await rig.catch_up()
    nomad.collect(nomad.fail(nomad.run(job, node)))
    await rig.catch_up()
    async with History(rig.store) as history:
        assert [run.exit_code for run in await history.runs("web")] == [137]


@pytest.mark.parametrize("frames_left", [False, True])
async def test_lost_frames_are_a_gap_of_which_every_answer_tells(nomad, rig, frames_left):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.run(job, node)
    nomad.run(other := nomad.job("other"), node)
    await rig.catch_up()
    held = nomad.index
    new = nomad.reschedule(job, nomad.fail(old), node)
    nomad.purge(other)
    missed = nomad.index
    rig.server.forget_frames()
    if frames_left:
        nomad.report(new, "running")
    await rig.catch_up()
    async with History(rig.store) as history:
        (gap,) = (await history.verify()).gaps
        assert gap.after_index == held < missed <= gap.until_index
        assert "gap" in {each.code for each in (await history.why("web")).findings}
        assert await history.gaps(until=f"index:{held}") == []
        within = await history.state_at(f"index:{held + 2}")
        assert within.recording.unsure_until is not None
        assert await history.gaps(after=within.position, until=within.position) == [gap]
        assert (await history.state_at()).recording.unsure_until is None


async def test_what_was_collected_in_a_gap_holds_nothing_after_it(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.run(job, node, port=80)
    await rig.catch_up()
    nomad.collect(nomad.report(old, "complete"))
    nomad.run(job, node, port=80)
    rig.server.forget_frames()
    await rig.catch_up()
    async with History(rig.store) as history:
        assert await history.anomalies() == []


async def test_what_ended_after_a_gap_and_was_collected_keeps_its_end(nomad, rig):
    allocation = nomad.run(nomad.job("web"), nomad.node("n1"))
    await rig.catch_up()
    rig.server.forget_frames()
    nomad.collect(nomad.fail(allocation))
    await rig.catch_up()
    assert "AllocationVanished" not in await rig.types()


async def test_a_job_that_was_purged_and_submitted_again_in_a_gap_is_a_new_one(nomad, rig):
    job = nomad.job("web")
    await rig.catch_up()
    nomad.purge(job)
    nomad.job("web", cpu=900)
    rig.server.forget_frames()
    await rig.catch_up()
    assert rig.writer.state.job("web").spec.groups[0].tasks[0].cpu == 900


async def test_a_replacement_that_was_called_off_in_a_gap_is_no_anomaly(nomad, rig):
    job = nomad.job("web")
    follow_up = nomad.delay(job, nomad.fail(nomad.run(job, nomad.node("n1"))))
    await rig.catch_up()
    nomad.change(follow_up, Status="canceled")
    nomad.job("web", Stop=True)
    rig.server.forget_frames()
    await rig.catch_up()
    async with History(rig.store) as history:
        assert await history.anomalies() == []


async def test_it_outwaits_a_restart_of_nomad(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    async with rig.recording(Pace(settle=30, look=0.02, retry=0.02)):
        await rig.caught_up()
        rig.server.is_down = True
        await rig.server.hang_up()
        await rig.until(lambda: any("No cluster leader" in each for each in rig.told))
        nomad.run(job, node)
        rig.server.is_down = False
        await rig.caught_up()
    assert await rig.gaps() == []


async def test_it_follows_a_restore_back_to_an_older_state(nomad, rig):
    allocation = nomad.run(nomad.job("web"), nomad.node("n1"))
    saved = dict(allocation)
    later = nomad.job("later")
    nomad.fail(allocation)
    await rig.catch_up()
    nomad.collect(later)
    allocation.clear()
    allocation.update(saved)
    rig.server.forget_frames()
    await rig.catch_up()
    assert len(await rig.gaps()) == 1


async def test_it_learns_of_silent_deletions_at_their_own_index(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    doomed = [nomad.fail(nomad.run(job, node)), nomad.evaluation(job, status="complete"), node]
    async with rig.recording():
        await rig.caught_up()
        nomad.collect(*doomed)
        await rig.caught_up()
    assert (await rig.gaps(), list(rig.writer.state.sightings)) == ([], ["job:web"])
    async with History(rig.store) as history:
        assert len((await history.state_at(f"index:{nomad.index - 1}")).allocations()) == 1
        assert "exit code 137" in (await history.why("web")).findings[0].sentence


@pytest.mark.parametrize("is_overtaken", [False, True])
async def test_a_new_namespace_is_followed_with_a_gap_only_if_frames_were_passed(
    nomad, rig, is_overtaken
):
    node = nomad.node("n1")
    async with rig.recording(replace(QUICK, relist=600)):
        await rig.caught_up()
        allocation = nomad.run(nomad.job("web", Namespace="team"), node)
        if is_overtaken:
            nomad.job("other")
            await rig.until(lambda: "other" in rig.writer.state.jobs)
        rig.server.namespaces.add("team")
        await rig.caught_up()
        nomad.fail(allocation)
        await rig.caught_up()
    assert {gap.cause for gap in await rig.gaps()} == ({"not_streamed"} if is_overtaken else set())


async def test_a_stream_that_falls_silent_is_given_up(nomad, rig):
    node = nomad.node("n1")
    async with rig.recording():
        await rig.caught_up()
        nomad.run(nomad.job("web"), node)
        nomad.frames[1:] = []
        await rig.until(lambda: rig.server.subscriptions > 1)
        nomad.job("other")
        await rig.caught_up()
    assert len(await rig.gaps()) == 1


async def test_a_version_that_was_inferred_wrongly_is_put_right_from_the_lists(nomad, rig):
    node, job = nomad.node("n1"), nomad.job("web")
    nomad.job("web", cpu=600)
    nomad.run(job, node)  # its plan was made before the new version came
    await rig.catch_up()
    assert await rig.gaps() == []


async def test_putting_a_version_right_does_not_run_ahead_of_the_stream(nomad, rig, monkeypatch):
    node, job, fetch = nomad.node("n1"), nomad.job("web"), Api.fetch
    nomad.job("web", cpu=600)
    allocation = nomad.run(job, node)

    async def late_fetch(api, summary):
        if summary.id == allocation["ID"] and allocation["ClientStatus"] == "running":
            nomad.report(allocation, "complete")
        return await fetch(api, summary)

    monkeypatch.setattr(Api, "fetch", late_fetch)
    await rig.catch_up()
    assert (allocation["ClientStatus"], await rig.gaps()) == ("complete", [])


async def test_it_keeps_reading_while_a_write_is_stuck(nomad, rig, monkeypatch):
    node, job, stuck = nomad.node("n1"), nomad.job("web"), asyncio.Event()
    append, read = rig.store.append, []

    async def slow_append(*arguments, **options):
        await stuck.wait()
        await append(*arguments, **options)

    async with rig.recording():
        await rig.caught_up()
        monkeypatch.setattr(rig.store, "append", slow_append)
        monkeypatch.setattr("rota.recorder.backlog._decode_position", noting(read))
        try:
            allocation = nomad.run(job, node)
            await rig.until(lambda: rig.writer.unflushed)
            nomad.fail(allocation)
            await rig.until(lambda: nomad.index in read)
        finally:
            stuck.set()
        await rig.caught_up()


def noting(indexes):
    def decode(line):
        indexes.append((found := _decode_position(line)).index)
        return found

    return decode


async def test_a_last_write_that_has_no_frame_is_learnt_from_the_lists(nomad, rig):
    nomad.run(nomad.job("web"), nomad.node("n1"))
    async with rig.recording():
        await rig.caught_up()
        nomad.job("web", cpu=600)
        nomad.frames.pop()
        await rig.until(lambda: recorded(rig.writer.state) == nomad.listed())
    assert [each.cause for each in await rig.gaps()] == ["not_streamed"]


@pytest.mark.parametrize("is_another", [True, False])
async def test_a_cluster_is_known_by_its_nodes(nomad, rig, is_another):
    """It is still the same one if they were all replaced while the recorder was away."""
    nomad.run(nomad.job("web"), old := nomad.node("n1"))
    await rig.catch_up()
    before = await rig.types()
    nomad.collect(old, *nomad.tables["Allocation"].values())
    nomad.node("n2", **{"CreateIndex": old["CreateIndex"]} if is_another else {})
    rig.server.forget_frames()
    nomad.job("other")
    with pytest.raises(ConflictError, match="another cluster") if is_another else nullcontext():
        await rig.catch_up()
    assert (await rig.types() == before) == is_another


async def test_a_wiped_cluster_is_refused(nomad, rig):
    nomad.run(nomad.job("web"), nomad.node("n1"))
    await rig.catch_up()
    before = await rig.types()
    rig.server.nomad = FakeNomad(START + 3600 * SECOND)
    rig.server.nomad.job("other")
    with pytest.raises(ConflictError, match="another cluster"):
        await rig.catch_up()
    assert await rig.types() == before


@pytest.mark.parametrize(
    ("path", "lacks"), [("nodes", "node:read"), ("allocations", "read-job"), ("event", "read-job")]
)
async def test_it_names_the_acl_that_it_lacks_and_never_the_token(nomad, rig, path, lacks):
    nomad.node("n1")
    rig.server.denied = (path,)
    with pytest.raises(DeniedError, match=lacks) as refusal:
        await record(rig.server.address, rig.store, settings={"NOMAD_TOKEN": "s3cret\n"})
    assert "s3cret" not in str(refusal.value)
    assert all("X-Nomad-Token: s3cret\r\n" in head for head in rig.server.requests)


async def test_credentials_stay_out_of_the_store(nomad, rig):
    nomad.node("n1")
    rig.server.address = rig.server.address.replace("//", "//me:s3cret@")
    async with rig.recording(NOMAD_TOKEN="s3cret", NOMAD_REGION="west"):
        await rig.caught_up()
        assert b"s3cret" not in b"".join(entry.payload for entry in await rig.store.read())
    assert "s3cret" not in str(rig.told)
    assert all("region=west" in head and "Basic" in head for head in rig.server.requests)


async def test_a_stream_with_no_heartbeat_is_an_error(rig):
    rig.server.is_mute = True
    with pytest.raises(UnreachableError, match=r"no heartbeat.*node:read"):
        async with rig.recording(Pace(heartbeat=0.05)):
            await rig.caught_up()


async def test_no_store_is_made_for_a_server_that_does_not_answer(rig, tmp_path):
    rig.server.is_down = True
    with pytest.raises(UnreachableError, match="No cluster leader"):
        await record(rig.server.address, tmp_path / "new.db", settings={})
    assert list(tmp_path.iterdir()) == []


async def test_a_store_keeps_to_its_namespaces(nomad, rig):
    nomad.node("n1")
    await rig.catch_up()
    with pytest.raises(ConflictError, match="NOMAD_NAMESPACE"):
        await record(rig.server.address, rig.store, settings={"NOMAD_NAMESPACE": "team"})


def test_a_certificate_that_cannot_be_read_names_its_variable(tmp_path):
    with pytest.raises(InvalidInputError, match="NOMAD_CACERT"):
        Api("https://127.0.0.1", {"NOMAD_CACERT": str(tmp_path / "missing.pem")})
