"""Whose room a placement may take, and which limits and neighbours hold it back."""

import pytest
from msgspec.structs import replace

from rota import (
    Config,
    Constraint,
    Device,
    DeviceRequest,
    Gang,
    Job,
    Node,
    Port,
    Preemption,
    Queue,
    events,
)
from rota.projections import Misfit, Slot
from rota.projections.events import Verdict
from rota.scheduler import Stop
from tests.applier.planning import on, propose
from tests.handmade import Log, assert_has, regrouped, with_side_group
from tests.support import batch

PREEMPTING = Config(preemption=Preemption(batch=True))
APART = Constraint("", "distinct_hosts")
ONE_IN_A_RACK = Constraint("${meta.rack}", "distinct_property")


def full_node(*priorities, **options):
    """A node that is filled by one job of each priority, and their allocations."""
    log = Log(Node("n1", cpu=100 * len(priorities)), config=PREEMPTING)
    jobs = [batch(f"job{n}", priority=each, **options) for n, each in enumerate(priorities)]
    return log, [log.run(job) for job in jobs]


def racks():
    return Log(*(Node(name, meta={"rack": name[0]}) for name in ("a1", "a2", "b1")), "bare")


def replace_unreachable(log, id):
    log.disconnect(id)
    log.tell(id, events.RescheduleDecided, verdict=Verdict.RETRY, used=0, limit=1)


def test_a_victim_is_preempted_charged_and_waited_for():
    log, (victim,) = full_node(40)
    log.submit(batch("urgent"))
    answer = propose(log, "urgent", on(evicts=[victim]))
    assert_has(log[victim], desired="evict", preempted_by="urgent", preemptions=1, slot="owed")
    assert answer.placed[0].waits_for == (victim,)
    preempted = answer.kinds.index("AllocationPreempted")
    position = log.state.position - len(answer.events) + preempted + 1
    assert log.causes[answer.kinds.index("PreemptionRetryDecided")] == (position,)


@pytest.mark.parametrize("why", ["priority too close", "not preemptible", "unreachable"])
def test_a_victim_that_may_not_be_preempted_is_refused(why):
    priority = 41 if why == "priority too close" else 10
    log, (victim,) = full_node(priority, preemptible=why != "not preemptible")
    if why == "unreachable":
        log.disconnect(victim)
    log.submit(batch("urgent"))
    assert propose(log, "urgent", on(evicts=[victim])).misfits == [Misfit("victim", holder=victim)]
    assert log[victim].is_active


def test_nothing_is_evicted_that_the_plan_does_not_name():
    log, _ = full_node(10)
    log.submit(batch("urgent"))
    assert propose(log, "urgent", on()).checks == ["cpu"]


def test_of_more_victims_than_it_needs_the_lowest_priorities_go():
    log, victims = full_node(20, 30, 10)
    log.submit(batch("urgent", cpu=200))
    (placed,) = propose(log, "urgent", on(evicts=victims)).placed
    assert placed.waits_for == (victims[0], victims[2])
    assert log[victims[1]].is_active


def test_one_victim_may_make_room_for_two_placements_and_is_charged_once():
    log = Log(Node("n1", cpu=200), config=PREEMPTING)
    victim = log.run(batch("large", cpu=200, priority=10))
    log.submit(batch("urgent", count=2))
    answer = propose(log, "urgent", on(evicts=[victim]), on(index=1))
    assert [each.waits_for for each in answer.placed] == [(victim,), (victim,)]
    assert log[victim].preemptions == 1


def test_room_that_another_job_is_leaving_must_be_asked_for():
    log, (leaving,) = full_node(90)
    log.stop(leaving)
    log.submit(batch("next"))
    assert propose(log, "next", on()).checks == ["cpu"]
    assert propose(log, "next", on(evicts=[leaving])).placed[0].waits_for == (leaving,)
    assert log[leaving].desired == "stop"


def test_room_of_a_gang_that_this_plan_broke_may_be_taken():
    log = Log(Node("n1", cpu=100), Node("n2", cpu=100), config=PREEMPTING)
    first = log.run(batch("gang", count=2, priority=10, gang=Gang()))
    second = log.place("gang", "n2", 1)
    log.submit(batch("urgent", count=2))
    answer = propose(log, "urgent", on(evicts=[first]), on("n2", 1))
    assert [each.waits_for for each in answer.placed] == [(first,), (second,)]


@pytest.mark.parametrize("how", ["stopped", "updated"])
def test_a_job_may_take_the_room_that_it_is_leaving_itself(how):
    log, (old,) = full_node(50)
    log.stop(old) if how == "stopped" else log.submit(batch("job0", memory_mb=9))
    assert propose(log, "job0", on()).placed[0].waits_for == (old,)
    assert log[old].desired == "stop"


def test_the_room_of_an_unreachable_predecessor_is_not_to_be_had():
    log, (old,) = full_node(50)
    replace_unreachable(log, old)
    assert propose(log, "job0", on()).checks == ["cpu"]


@pytest.mark.parametrize("victims", [0, 1, 2])
def test_a_share_comes_from_the_device_that_the_plan_names(victims):
    gpus = [Device("a/gpu/b", count=3)]
    log = Log(Node("n1", cpu=100 * max(victims, 1), devices=gpus), config=PREEMPTING)
    evicts = [log.run(batch(f"low{n}", priority=10)) for n in range(victims)]
    log.submit(batch("model", devices=[DeviceRequest("gpu", share=500)]))
    (placed,) = propose(log, "model", on(device=2, evicts=evicts)).placed
    assert [grant.index for grant in placed.claim.devices] == [2]


@pytest.mark.parametrize("victims", [0, 1, 2])
def test_a_dynamic_port_derives_from_the_position_in_the_log(victims):
    def port_after(idle_events):
        log = Log(Node("n1", cpu=100 * max(victims, 1)), config=PREEMPTING)
        evicts = [log.run(batch(f"low{n}", priority=10)) for n in range(victims)]
        log.add(*[events.LeaderElected(epoch=1)] * idle_events)
        log.submit(batch("api", ports=[Port("http")]))
        return propose(log, "api", on(evicts=evicts)).placed[0].claim.ports[0].port

    assert port_after(0) == port_after(0) != port_after(1)


def test_room_that_is_held_for_a_gang_is_refused_to_later_work():
    log = Log("n1")
    log.submit(batch("gang", gang=Gang()))
    log.add(events.RoomHeld("gang"))
    log.submit(batch("later"))
    assert propose(log, "later", on()).misfits == [Misfit("held_for_gang", "gang")]


@pytest.mark.parametrize(("scope", "placed"), [("job", 1), ("group", 2)])
def test_distinct_hosts_counts_the_job_or_the_group_that_states_it(scope, placed):
    log, job = Log("n1"), with_side_group(Job.single("web", count=2))
    log.run(Job.single("other"))
    change = replace if scope == "job" else regrouped
    log.submit(change(job, constraints=[APART]))
    answer = propose(log, "web", on(), on(index=1), on(group="side"))
    assert len(answer.placed) == placed
    assert answer.misfits[0] == Misfit("distinct_hosts", holder=answer.placed[0].allocation)


def test_under_distinct_hosts_an_update_on_the_same_node_waits_though_there_is_room():
    log, job = Log("n1"), Job.single("web", constraints=[APART])
    old = log.run(job)
    log.submit(job)
    assert propose(log, "web", on()).placed[0].waits_for == (old,)


@pytest.mark.parametrize(
    ("scope", "refused"), [("job", ["main[1]", "side[0]"]), ("group", ["main[1]"])]
)
def test_distinct_property_counts_the_job_or_the_group_that_states_it(scope, refused):
    log, change = racks(), replace if scope == "job" else regrouped
    log.run(change(with_side_group(Job.single("web", count=2)), constraints=[ONE_IN_A_RACK]), "a1")
    answer = propose(log, "web", on("a2", 1), on("a2", group="side"), on("b1", 1))
    assert [each.subject.removeprefix("web.") for each in answer.refusals] == refused
    assert set(answer.misfits) == {Misfit("distinct_property", "${meta.rack}")}


def test_distinct_property_allows_its_limit_and_no_node_without_the_property():
    log = racks()
    log.submit(Job.single("web", count=4, constraints=[replace(ONE_IN_A_RACK, value="2")]))
    answer = propose(log, "web", on("a1"), on("a2", 1), on("a1", 2), on("bare", 3))
    assert [each.subject for each in answer.refusals] == ["web.main[2]", "web.main[3]"]


def test_a_replacement_frees_the_rack_of_its_predecessor_and_takes_its_own():
    log, job = racks(), Job.single("web", count=3, constraints=[ONE_IN_A_RACK])
    log.run(job, "a1")
    log.submit(job)
    assert propose(log, "web", on("a2")).checks == []
    log.submit(job)
    answer = propose(log, "web", on("b1"), on("b1", 1), on("a1", 1), on("a2", 2))
    assert [(each.node, each.index) for each in answer.placed] == [("b1", 0), ("a1", 1)]


def test_a_replacement_gets_no_credit_in_another_rack_or_for_one_that_was_stopped():
    log, job = racks(), Job.single("web", count=3, constraints=[ONE_IN_A_RACK])
    log.stop(log.run(job, "a1"), Slot.OWED)
    log.place("web", "a2", 1)
    log.place("web", "b1", 2)
    log.submit(job)
    assert propose(log, "web", on("a1"), on("a1", 2)).checks == ["distinct_property"] * 2


def test_an_unreachable_predecessor_still_counts_for_its_rack():
    log = racks()
    replace_unreachable(log, log.run(Job.single("web", count=2, constraints=[ONE_IN_A_RACK]), "a1"))
    answer = propose(log, "web", on("a2"), on("b1"), on("a2", 1))
    assert [each.node for each in answer.placed] == ["b1"]


def test_a_stop_frees_its_rack_within_the_plan():
    log = racks()
    id = log.run(Job.single("web", count=2, constraints=[ONE_IN_A_RACK]), "a1")
    assert propose(log, "web", on("a2", 1), stops=[Stop(id)]).checks == []


def limited():
    return Log("n1", "n2", config=Config(queues={"small": Queue(max_cpu=200)}))


def test_a_queue_takes_work_up_to_its_limit():
    log = limited()
    log.submit(Job.single("web", count=3, queue="small"))
    answer = propose(log, "web", *(on(index=n) for n in range(3)))
    assert (len(answer.placed), answer.misfits) == (2, [Misfit("queue_limit", "cpu")])


@pytest.mark.parametrize(("cpu", "checks"), [(200, []), (201, ["queue_limit"])])
def test_an_update_is_charged_only_for_its_growth(cpu, checks):
    log = limited()
    log.run(Job.single("web", queue="small"))
    log.submit(Job.single("web", queue="small", cpu=cpu))
    assert propose(log, "web", on()).checks == checks


@pytest.mark.parametrize("predecessor", ["stopped", "unreachable", "in another queue"])
def test_a_predecessor_that_frees_nothing_in_the_queue_earns_no_credit(predecessor):
    log, job = limited(), Job.single("web", queue="small")
    old = log.run(replace(job, queue="other") if predecessor == "in another queue" else job)
    log.run(Job.single("rest", queue="small", cpu=100 if predecessor == "unreachable" else 200))
    if predecessor == "stopped":
        log.stop(old, Slot.OWED)
    if predecessor == "unreachable":
        replace_unreachable(log, old)
    log.submit(job)
    assert propose(log, "web", on("n2")).checks == ["queue_limit"]


def test_a_node_that_takes_no_work_or_does_not_suit_is_refused():
    log = Log("cordoned", Node("elsewhere", pool="other"), "n1")
    log.add(events.NodeEligibilityChanged("cordoned", eligible=False))
    log.submit(batch("etl", count=3))
    answer = propose(log, "etl", on("cordoned"), on("elsewhere", 1), on("n1", 2))
    assert answer.checks == ["ineligible", "pool"]
    assert [each.node for each in answer.placed] == ["n1"]
