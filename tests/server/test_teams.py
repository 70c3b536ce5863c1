"""The role `submit`: `ml` and `web` each have the queue of their name, and `both` has the two."""

import asyncio
from datetime import timedelta

import httpx
import pytest

from rota import (
    Concurrency,
    Config,
    Engine,
    History,
    InvalidInputError,
    Job,
    ManualClock,
    Node,
    OutputUpdate,
    Parameterized,
    Periodic,
    Reschedule,
    Update,
)
from rota.client import AccessError, Client
from rota.eventstore import MemoryStore
from rota.scheduler.commands.jobs import Submit
from rota.server import Caller, Token, create_app
from rota.server.tokens import load_tokens
from tests.server.harness import SECRETS, TOKENS, client_for, http_for
from tests.support import batch

CANARY = "canary-91c2"
RETIREMENT = timedelta(hours=2)


def ours(id, **options):
    return batch(id, **{"queue": "ml", "reschedule": Reschedule(attempts=0), **options})


def theirs(id, **options):
    return ours(id, queue="web", **options)


@pytest.fixture
async def ml(connect):
    return await connect("ml")


@pytest.fixture
async def web(connect):
    return await connect("web")


@pytest.fixture(autouse=True)
async def node(engine):
    await engine.register_node(Node("n1"))


async def finish(engine, job):
    """Its run prints the canary and returns it. This gives that run."""
    await engine.settle()
    run = engine.state.allocations(job)[-1]
    await engine.send_output(run.id, OutputUpdate(text=CANARY))
    await engine.report(run.id, "complete", result=CANARY)
    return engine.state.allocation(run.id)


ACTS = {
    "submit": lambda team, _: team.submit(ours("job", priority=10)),
    "submit_all": lambda team, _: team.submit_all([ours("new"), ours("job", priority=10)]),
    "submit_text": lambda team, _: team.submit_text(
        "{id: job, type: batch, queue: ml, groups: [{name: g, tasks: [{name: t}]}]}"
    ),
    "plan": lambda team, _: team.plan(ours("job")),
    "scale": lambda team, _: team.scale("job", "main", 2),
    "revert": lambda team, _: team.revert("job", 0),
    "evaluate": lambda team, _: team.evaluate("job"),
    "promote": lambda team, _: team.promote("service"),
    "retry": lambda team, _: team.retry("job", ours("job", priority=10)),
    "stop_job": lambda team, _: team.stop_job("job"),
    "stop_allocation": lambda team, id: team.stop_allocation(id),
    "annotate": lambda team, id: team.annotate("note", "x", allocation=id),
    "annotate a job": lambda team, _: team.annotate("note", "x", job="job"),
    "dispatch": lambda team, _: team.dispatch("form"),
    "launch": lambda team, _: team.launch("tick"),
    "redact": lambda team, _: team.redact("job"),
}


@pytest.fixture
async def allocation(engine):
    service = Job.single("service", queue="ml", update=Update())
    templates = {"parameterized": Parameterized()}, {"periodic": Periodic(crons=["0 0 1 6 *"])}
    jobs = [ours("job"), ours("form", **templates[0]), ours("tick", **templates[1]), service]
    await engine.submit_all(jobs)
    await engine.settle()
    return engine.state.allocations("job")[0].id


@pytest.mark.parametrize("act", ACTS)
async def test_a_team_acts_on_its_own_jobs_and_on_no_others(engine, ml, web, allocation, act):
    before = engine.state
    with pytest.raises(AccessError, match="'web' may act only in 'web'"):
        await ACTS[act](web, allocation)
    assert engine.state is before
    await ACTS[act](ml, allocation)


def test_every_command_for_teams_is_tried(app):
    posts = [h for route in app._litestar.routes for h in route.route_handlers]
    names = {
        h.handler_name for h in posts if "POST" in h.http_methods and "submit" in h.opt["roles"]
    }
    assert names == {name.split()[0] for name in ACTS}


async def test_a_team_annotates_no_node(ml):
    with pytest.raises(AccessError):
        await ml.annotate("rota/agent", "x", node="n1")


@pytest.mark.parametrize("is_retired", [False, True])
async def test_an_id_stays_with_its_queue(engine, ml, web, is_retired):
    await ml.submit(ours("job"))
    await finish(engine, "job")
    await engine.clock.advance(RETIREMENT * is_retired)
    assert ("job" in engine.state.jobs) != is_retired
    for call in (
        web.submit(theirs("job")),
        web.submit_all([theirs("fine"), theirs("job")]),
        web.plan(theirs("job")),
        web.retry("job", theirs("job")),
        web.retry("job"),
        web.redact("job"),
        web.submit(theirs("leech", after=["job"])),
    ):
        with pytest.raises(AccessError, match="job 'job' is in the queue 'ml'"):
            await call
    assert "fine" not in engine.state.jobs
    await ml.submit_all([ours("last", after=["next"]), ours("next", after=["job"])])
    assert (await ml.submit(ours("job", priority=10))).changed


async def test_a_move_needs_both_queues(connect, engine, ml, web):
    await ml.submit(ours("job"))
    for call in (ml.submit(theirs("job")), ml.retry("job", theirs("job"))):
        with pytest.raises(AccessError, match="names the queue 'web'"):
            await call
    await (await connect("both")).submit(theirs("job"))
    for call in (ml.stop_job("job"), web.revert("job", 0)):
        with pytest.raises(AccessError):
            await call
    assert (await web.stop_job("job")).changed


async def test_a_team_cannot_stand_in_the_way_of_a_launch_or_erase_anothers_child(engine, ml, web):
    await ml.submit(ours("tick", periodic=Periodic(crons=["0 0 1 6 *"])))
    due = int(engine.state.job("tick").next_launch.timestamp())
    with pytest.raises(AccessError, match="children"):
        await web.submit(theirs(f"tick/periodic-{due}"))
    child = (await ml.launch("tick")).job
    await ml.submit(ours(child, priority=10))
    await engine.submit(theirs("tick", periodic=Periodic(crons=["0 0 1 6 *"])))
    with pytest.raises(AccessError, match="in the queue 'ml'"):
        await web.redact("tick")


async def test_a_concurrency_key_holds_within_a_team_and_not_between_teams(engine, ml, web):
    key = Concurrency("db")
    await web.submit(theirs("squatter", concurrency=key))
    await web.submit(theirs("forger", concurrency=Concurrency("ml/db")))
    await ml.submit_all([ours("first", concurrency=key), ours("second", concurrency=key)])
    await engine.settle()
    assert {each.job for each in engine.state.allocations()} == {"squatter", "forger", "first"}
    for again in (ours("first", concurrency=key), engine.state.job("first").spec):
        assert not (await ml.submit(again)).changed


async def test_an_idempotency_key_is_each_callers_own(admin, ml, web):
    first = await ml.submit(ours("a"), key="k")
    assert (await web.submit(theirs("b"), key="k")).changed
    assert (await admin.submit(ours("c"), key="k")).changed
    assert await ml.submit(ours("a"), key="k") == first
    text = "{id: d, queue: web, groups: [{name: g, tasks: [{name: t}]}]}"
    await admin.stop_job("c", key="text")
    assert (await web.submit_text(text, key="text")).receipts[0].changed


def secret_paths(run, payload):
    return [
        f"/v1/wait?job={run.job}&results=true",
        f"/v1/results?job={run.job}",
        f"/v1/output?allocation={run.id}",
        f"/v1/output?allocation={run.name}",
        f"/v1/store/output?run={run.position}&stream=text",
        *(f"/v1/attachment?digest={each}" for each in (payload, run.result_digest)),
        f"/v1/store/attachment?digest={payload}",
    ]


async def statuses(app, name, paths):
    async with http_for(app, name) as http:
        answers = [await http.get(path) for path in paths]
    assert all(each.is_success or CANARY not in each.text for each in answers)
    return [each.status_code for each in answers]


@pytest.mark.parametrize("is_retired", [False, True])
async def test_secrets_are_for_the_jobs_own_queue(app, engine, ml, is_retired):
    await ml.submit(ours("job", payload=CANARY))
    run = await finish(engine, "job")
    paths = secret_paths(run, payload := engine.state.job("job").spec.sealed["payload"])
    await engine.clock.advance(RETIREMENT * is_retired)
    assert set(await statuses(app, "ml", paths)) == {200}
    assert set(await statuses(app, "web", paths)) == {403}
    assert (await ml.wait("job")).result == await ml.output(run.id) == CANARY
    assert await ml.attachment(payload) == CANARY
    alone = create_app(engine.history, tokens=TOKENS)
    assert set(await statuses(alone, "ml", paths[2:])) == {200}
    assert set(await statuses(alone, "web", paths[2:])) == {403}


async def test_an_id_that_an_admin_used_again_keeps_its_lives_apart(app, engine, ml, web):
    await ml.submit(ours("job", payload=CANARY))
    old = await finish(engine, "job")
    paths = secret_paths(old, engine.state.job("job").spec.sealed["payload"])
    await engine.clock.advance(RETIREMENT)
    await engine.submit(theirs("job"))
    await finish(engine, "job")
    assert await statuses(app, "web", paths) == [200, 200, 403, 200, 403, 403, 403, 403]
    assert await statuses(app, "ml", paths) == [403, 403, 200, 403, 200, 403, 403, 403]
    with pytest.raises(AccessError, match="has been in the queue 'ml'"):
        await web.redact("job")


@pytest.mark.parametrize("route", ["wait", "results"])
async def test_a_job_that_moves_during_a_wait_keeps_its_results(engine, ml, route):
    await ml.submit(ours("job"))
    waiting = asyncio.create_task(
        ml.wait("job") if route == "wait" else ml.results("job", timeout=9)
    )
    for _ in range(200):
        await asyncio.sleep(0)
    await engine.submit(theirs("job"))
    await finish(engine, "job")
    with pytest.raises(AccessError):
        await waiting


async def nothing_more(engine):
    pass


async def come_and_go(engine):
    await finish(engine, "job")
    await engine.clock.advance(RETIREMENT)


@pytest.mark.parametrize("then", [nothing_more, come_and_go])
@pytest.mark.parametrize("spec", [ours("job", priority=10), ours("leech", after=["job"])])
@pytest.mark.parametrize("was_ours", [False, True])
async def test_ownership_holds_when_the_command_is_decided(
    engine, ml, monkeypatch, was_ours, spec, then
):
    """Between a command's check and its decision, an admin gives the id to another queue."""
    if was_ours:
        await ml.submit(ours("job"))
    informed = Submit.informed

    async def overtaken(self, store, refresh):
        decision = await informed(self, store, refresh)
        monkeypatch.undo()
        await engine.submit(theirs("job"))
        await then(engine)
        return decision

    monkeypatch.setattr(Submit, "informed", overtaken)
    with pytest.raises(AccessError, match="in the queue 'web'"):
        await ml.submit(spec)
    assert all(job.spec.queue == "web" for job in engine.state.jobs.values())


async def test_of_two_teams_that_race_for_an_id_one_gets_it(engine, ml, web):
    calls = ml.submit(ours("job")), web.submit(theirs("job"))
    answers = await asyncio.gather(*calls, return_exceptions=True)
    assert sorted(type(each).__name__ for each in answers) == ["AccessError", "Receipt"]
    assert engine.state.job("job").version == 0


async def test_a_guard_can_give_the_role(engine):
    async def guard(scope):
        return Caller("ann", role="submit", queues=["ml"])

    transport = httpx.ASGITransport(create_app(engine, guard=guard))
    async with Client("http://rota", transport=transport) as ann:
        await ann.submit(ours("job"))
        for call in (ann.submit(theirs("other")), ann.configure(Config(paused=True))):
            with pytest.raises(AccessError):
                await call
        await engine.settle()
        assert [row.name for row in (await ann.usage("actor")).rows] == ["ann"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"role": "submit"}, "needs a list of queues"),
        ({"role": "submit", "queues": "ml"}, "must be a list"),
        ({"role": "submit", "queues": [""]}, "a queue of 'ann'"),
        ({"role": "submit", "queues": [["ml"]]}, "a queue of 'ann'"),
        ({"role": "admin", "queues": ["ml"]}, "only the role submit"),
    ],
)
def test_a_token_with_the_wrong_queues_is_refused(options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Token("ann", SECRETS["ml"], **options)


async def test_a_file_of_tokens_gives_the_queues(engine, tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(f'[ann]\nrole = "submit"\nqueues = ["ml"]\nsecret = "{SECRETS["ml"]}"')
    async with client_for(create_app(engine, tokens=load_tokens(path)), "ml") as ann:
        await ann.submit(ours("job"))
        with pytest.raises(AccessError):
            await ann.submit(theirs("other"))


@pytest.mark.parametrize("has_archive", [False, True])
async def test_an_archived_job_keeps_its_id_while_it_has_secrets(tmp_path, has_archive):
    store, clock, folder = MemoryStore(), ManualClock(), tmp_path / "archive"
    async with Engine(store, clock=clock) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit_all([ours("old"), ours("lasting", payload=CANARY)])
        digest = (await finish(engine, "old")).result_digest
        await clock.advance(RETIREMENT)
    await History.archive(store, folder, before=clock.now())
    async with Engine(store, clock=clock, archive=folder if has_archive else None) as engine:
        app = create_app(engine, tokens=TOKENS)
        async with client_for(app, "web") as web, client_for(app, "ml") as ml:
            for call in (web.submit(theirs("old")), web.attachment(digest), web.redact("old")):
                with pytest.raises(AccessError, match="'ml'" if has_archive else "archive"):
                    await call
            assert (await web.submit(theirs("new"))).changed
            payload = engine.state.job("lasting").spec.sealed["payload"]
            assert await ml.attachment(payload) == CANARY
            assert (await ml.redact("lasting")).changed
