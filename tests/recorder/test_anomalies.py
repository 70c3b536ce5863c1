"""Each of Nomad's faults is found, and what only looks like it is not."""

import pytest

from rota import Engine, InvalidInputError
from tests.recorder.fake_nomad import NO_CPU, RESCHEDULED, SECOND

ONCE = {"Attempts": 1, "Interval": 3600 * SECOND, "Delay": 5 * SECOND, "DelayFunction": "constant"}


@pytest.fixture
def codes(replay):
    async def codes():
        return [each.code for each in await (await replay()).anomalies()]

    return codes


def batch(nomad, **policy):
    return nomad.job("etl", type="batch", group={"ReschedulePolicy": ONCE | policy})


async def test_a_replacement_that_lost_its_history(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.reschedule(job, nomad.fail(nomad.run(job, node)), node))
    nomad.change(old, DesiredStatus="stop", DesiredDescription=RESCHEDULED)
    new = nomad.write(nomad.allocation(job, node))
    history = await replay()
    (found,) = await history.anomalies()
    assert (found.code, found.index) == ("lost_history", nomad.index)
    assert (found.allocations, found.facts["before"]) == ((new["ID"], old["ID"]), 1)
    told = {(await history.record(position)).type for position in found.evidence}
    assert told == {"AllocationPlaced", "AllocationFailed", "AllocationStopped"}


@pytest.mark.parametrize("between", [{"count": 0}, {"Stop": True}])
async def test_a_place_that_was_given_up_starts_afresh(nomad, codes, between):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.run(job, node))
    nomad.change(old, DesiredStatus="stop", DesiredDescription=RESCHEDULED)
    nomad.job("web", **between)
    nomad.run(nomad.job("web"), node)
    assert await codes() == []


async def test_a_replacement_that_never_comes_is_found_even_after_collection(nomad, replay):
    node, job = nomad.node("n1"), batch(nomad)
    old = nomad.fail(nomad.run(job, node))
    nomad.change(nomad.delay(job, old), Status="complete")
    index = nomad.index
    nomad.purge(job)
    (found,) = await (await replay()).anomalies()
    assert (found.code, found.index, found.facts["room_on"]) == ("never_replaced", index, "n1")


@pytest.mark.parametrize(
    "excuse", ["waiting", "replaced", "no room", "no attempts", "deployment", "count"]
)
async def test_a_failure_that_is_rightly_not_replaced(nomad, codes, excuse):
    node, job = nomad.node("n1"), batch(nomad, Attempts=int(excuse != "no attempts"))
    old = nomad.fail(nomad.run(job, node))
    if excuse == "no room":
        nomad.run(nomad.job("hog", cpu=3600), node)
    if excuse == "count":
        nomad.run(job, node, 1)
    if excuse == "deployment":
        nomad.change(nomad.deployment(job), Status="failed")
    evaluation = nomad.evaluation(job) if excuse == "no attempts" else nomad.delay(job, old)
    if excuse != "waiting":
        nomad.change(evaluation, Status="complete")
    if excuse == "replaced":
        nomad.reschedule(job, old, node)
    assert await codes() == []


@pytest.mark.parametrize(
    ("lacks", "minutes", "is_found"),
    [({"DimensionExhausted": {"cpu": 1}}, 6, True), ({}, 1, False), (NO_CPU, 6, False)],
)
async def test_an_evaluation_that_stays_blocked_beside_room(nomad, codes, lacks, minutes, is_found):
    node, job = nomad.node("n1"), batch(nomad)
    nomad.fail(nomad.run(job, node))
    nomad.evaluation(job, "queued-allocs", "blocked", FailedTGAllocs={"app": lacks})
    nomad.now += minutes * 60 * SECOND
    nomad.job("later")
    assert await codes() == ["never_replaced"] * is_found


async def test_two_holders_of_a_port(nomad, replay):
    node = nomad.node("n1")
    first = nomad.run(nomad.job("web"), node, port=80)
    nomad.run(nomad.job("elsewhere"), nomad.node("n2"), port=80)
    second = nomad.run(nomad.job("api"), node, port=80)
    nomad.run(nomad.job("bystander"), node, port=81)
    (found,) = await (await replay()).anomalies()
    assert (found.code, found.facts["port"]) == ("duplicate_port", 80)
    assert found.allocations == (second["ID"], first["ID"])


async def test_two_holders_of_a_name(nomad, codes):
    job = nomad.job("web")
    nomad.run(job, nomad.node("n1"))
    nomad.run(job, nomad.node("n2"))
    assert await codes() == ["duplicate_name"]


@pytest.mark.parametrize("excuse", ["canary", "out of reach", "system"])
async def test_a_name_that_is_rightly_shared(nomad, codes, excuse):
    job = nomad.job("web", type="system" if excuse == "system" else "service")
    first = nomad.run(job, nomad.node("n1"))
    if excuse == "out of reach":
        nomad.report(first, "unknown")
    nomad.run(job, nomad.node("n2"), DeploymentStatus={"Canary": excuse == "canary"})
    assert await codes() == []


async def test_an_overfilled_node_counts_what_is_reserved(nomad, replay):
    node = nomad.node("n1", cpu=1000, ReservedResources={"Cpu": {"CpuShares": 100}})
    nomad.run(nomad.job("web", cpu=500), node)
    nomad.run(nomad.job("fits", cpu=400), node)
    nomad.run(nomad.job("api", cpu=1), node)
    (found,) = await (await replay()).anomalies()
    assert (found.code, found.job) == ("overfilled_node", "api")
    assert found.facts == {"cpu": {"held": 901, "size": 900}}


async def test_a_plan_may_reuse_the_port_name_and_room_of_what_it_stops(nomad, codes):
    node, job = nomad.node("n1", cpu=500), nomad.job("web")
    old = nomad.run(job, node, port=80)
    old["DesiredStatus"] = "stop"
    nomad.write(nomad.allocation(job, node, port=80), old)
    assert await codes() == []


async def test_nothing_is_blamed_on_nomad_that_a_gap_explains(nomad, replay):
    node, job = nomad.node("n1", cpu=500), nomad.job("web")
    old = nomad.run(job, node, port=80)
    await replay()
    nomad.report(old, "complete")
    nomad.frames.clear()
    nomad.run(job, node, port=80)
    assert await (await replay()).anomalies() == []


async def test_a_store_of_rotas_own_is_refused():
    async with Engine(":memory:") as engine:
        with pytest.raises(InvalidInputError, match="no recording"):
            await engine.history.anomalies()
