"""Who is evicted from a full node, and what that is taken to cost."""

import pytest
from msgspec.structs import replace

from rota import Device, DeviceRequest, Gang, Job, Migrate, Node, Port
from rota.projections import Claim, DeviceGrant, PortBinding
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.victims import choose_victims, net_priority, removable
from tests.handmade import Log, regrouped
from tests.support import batch


def victims(log, *, evicted=None, **wants):
    """The jobs whose allocations on n1 make way, oldest first."""
    state, job = log.state, batch("urgent", priority=90, **wants)
    candidates = removable(state, job, state.holders("n1"))
    demand = demand_of(job.groups[0])
    node, use = state.node("n1"), state.use("n1")
    chosen = choose_victims(state, node, use, demand, candidates, evicted or {})
    return None if chosen is None else [each.job for each in chosen]


def filled_with(*jobs, **node):
    log = Log(Node("n1", cpu=sum(job.groups[0].tasks[0].cpu for job in jobs), **node), "n2")
    for job in jobs:
        log.run(job)
    return log


def test_only_what_is_ten_lower_or_is_leaving_can_be_had():
    log = filled_with(
        batch("low", priority=80), batch("close", priority=81), batch("top", priority=99)
    )
    assert (victims(log), victims(log, cpu=200)) == (["low"], None)
    log.stop(log.state.allocations("top")[0].id)
    assert (victims(log), victims(log, cpu=200)) == (["top"], ["low", "top"])


def test_the_lowest_priority_goes_first_and_among_equals_the_newest():
    log = filled_with(
        batch("old", priority=20), batch("new", priority=20), batch("higher", priority=30)
    )
    assert (victims(log), victims(log, cpu=200)) == (["new"], ["old", "new"])


def test_one_that_a_later_victim_makes_needless_is_spared():
    small = [batch(f"small{n}", priority=10 + n) for n in range(2)]
    log = filled_with(*small, batch("large", priority=20, cpu=400))
    assert (victims(log, cpu=400), victims(log, cpu=500)) == (["large"], ["small0", "large"])


@pytest.mark.parametrize("resource", ["cpu", "memory_mb", "disk_mb", "devices"])
def test_among_equal_priorities_the_closest_in_size_goes(resource):
    gpus = [Device("a/gpu/b", count=3)]
    log = Log(Node("n1", cpu=10**4, devices=gpus))
    for index, (id, times) in enumerate([("half", 0.5), ("alike", 1), ("double", 2)]):
        sizes = {"cpu": 100, "memory_mb": 300, "disk_mb": 300, "devices": 400}
        sizes[resource] = int(sizes[resource] * times)
        grant = DeviceGrant("main", "a/gpu/b", index, sizes.pop("devices"))
        log.run(batch(id), claim=Claim(**sizes, devices=(grant,)))
    log.register(Node("n1", cpu=log.state.use("n1").held.cpu + 50, devices=gpus))
    assert victims(log, devices=[DeviceRequest("gpu", share=400)]) == ["alike"]


def test_each_further_victim_is_matched_to_what_is_still_needed():
    sizes = {"first": 600, "fits the rest": 200, "too large": 500}
    log = Log(Node("n1", cpu=sum(sizes.values())))
    for id, cpu in sizes.items():
        log.run(batch(id, cpu=cpu))
    assert victims(log, cpu=800) == ["first", "fits the rest"]


def holding(port):
    return Claim(100, 300, 300, ports=(PortBinding("p", port),))


def test_the_holder_of_a_wanted_port_goes_before_a_lower_priority():
    log = Log(Node("n1", cpu=300))
    log.run(batch("lowest", priority=10))
    log.run(batch("holder", priority=30), claim=holding(80))
    log.run(batch("low", priority=20))
    assert victims(log, cpu=200, ports=[Port("p", static=80)]) == ["lowest", "holder"]


def test_nothing_is_evicted_for_a_dynamic_port():
    log = Log(Node("n1", dynamic_ports=[9000, 9000]))
    log.run(batch("holder"), claim=holding(9000))
    assert victims(log, ports=[Port("p")]) is None


@pytest.mark.parametrize(
    ("type", "parallel", "taken", "victim"),
    [
        ("service", 1, 0, "web"),
        ("service", 1, 1, "etl"),
        ("service", 2, 1, "web"),
        ("batch", 1, 1, "web"),
    ],
)
def test_a_service_loses_no_more_at_once_than_a_drain_would_take(type, parallel, taken, victim):
    web = regrouped(Job.single("web", type=type), migrate=Migrate(max_parallel=parallel))
    log = filled_with(web, batch("etl", cpu=150))
    assert victims(log, evicted={("web", "main"): taken} if taken else {}) == [victim]


def test_room_to_migrate_does_not_make_a_service_the_better_victim():
    web = regrouped(Job.single("web", cpu=150), migrate=Migrate(max_parallel=5))
    assert victims(filled_with(batch("etl"), web)) == ["etl"]


@pytest.mark.parametrize(("elsewhere", "expected"), [(0, ["gang", "gang"]), (1, ["single"])])
def test_a_gang_goes_as_one_and_its_members_elsewhere_count_against_that(elsewhere, expected):
    log = Log(Node("n1", cpu=250), "n2")
    log.run(batch("single", cpu=150))
    log.submit(batch("gang", count=2 + elsewhere, gang=Gang()))
    for index, node in enumerate(["n1", "n1", *["n2"] * elsewhere]):
        log.place("gang", node, index, claim=Claim(50, 150, 150))
    assert victims(log) == expected


def test_allocations_of_one_job_go_singly_unless_they_run_as_a_gang():
    for gang, stopped, going in [(None, False, 1), (Gang(), False, 2), (Gang(), True, 1)]:
        log = Log(Node("n1", cpu=200))
        ids = [log.run(replace(batch("pair", count=2), gang=gang)), log.place("pair", index=1)]
        for id in ids if stopped else ():
            log.stop(id)
        assert victims(log) == ["pair"] * going


def test_the_cost_is_the_highest_priority_and_then_how_much_goes_with_it():
    log = Log("n1", "n2")
    low, high = log.run(batch("low", priority=10, count=2)), log.run(batch("high", priority=40))
    member = log.run(batch("gang", priority=20, count=3, gang=Gang()))
    log.place("low", "n2", 1)
    for index in (1, 2):
        log.place("gang", "n2", index)

    def cost(*ids):
        return net_priority(log.state, [log[id] for id in ids])

    assert (cost(low), cost(low, high), cost(member)) == (11, 41.25, 23)
    log.stop(high)
    assert (cost(high), cost(low, high)) == (0, 11)
