"""Each invariant at its edge: the last commit that it allows, and the first that it does not."""

import pytest
from msgspec.structs import replace

from rota import (
    Config,
    Device,
    DeviceRequest,
    Gang,
    HostNetwork,
    Job,
    Lifecycle,
    Node,
    NodeStatus,
    OutcomeStatus,
    Port,
    Preemption,
    Queue,
    Reschedule,
    Task,
    events,
)
from rota.audit.invariants import Invariants
from rota.projections import Attempt, Claim, DeviceGrant, PortBinding, Slot, Tracker, Trigger
from rota.projections.events import NodeCause, PolicySource, Verdict
from rota.projections.model.allocations import DesiredStatus
from rota.projections.model.node_state import PortHold
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import NOTHING
from rota.scheduler import Placement
from tests.audit.audited import Audited
from tests.handmade import at, regrouped, with_side_group
from tests.support import batch, seconds

WEB = Job.single("web", count=2)
GPU = "a/gpu/b"


@pytest.fixture
def log():
    log = Audited("n1", "n2", config=Config(preemption=Preemption(batch=True)))
    log.submit(WEB)
    return log


def claim(**changes):
    return replace(Claim(100, 300, 300), **changes)


def share(thousandths, index=0, name=GPU):
    return claim(devices=(DeviceGrant("main", name, index, thousandths),))


def bound(*bindings):
    return claim(ports=bindings)


def going(status):
    return events.NodeStatusChanged("n1", status=NodeStatus(status), cause=NodeCause.REQUESTED)


def collision(port=80):
    holds = (PortHold(port, "default", None),)
    found = {"spec": Node("n1"), "allocations": (), "port_index": holds, "colliding": holds}
    return events.PortCollisionDetected("n1", **found)


def reschedule(log, id, verdict=Verdict.RETRY, used=0, limit=1):
    return log.about(id, events.RescheduleDecided, verdict=verdict, used=used, limit=limit)


def retry(log, id, count, limit, verdict=Verdict.RETRY):
    sources = {"limit_source": PolicySource.FIELD, "enabled_source": PolicySource.FIELD}
    decided = {"verdict": verdict, "count": count, "limit": limit, **sources}
    return log.about(id, events.PreemptionRetryDecided, **decided)


# Room


@pytest.mark.parametrize("field", ["cpu", "memory_mb", "disk_mb"])
@pytest.mark.parametrize(("more", "codes"), [(500, []), (501, ["overfull"])])
def test_a_node_may_be_filled_and_no_more(log, field, more, codes):
    log.register(Node("n1", **{field: 1000}))
    log.place("web", claim=claim(**{field: 500}))
    assert log.planned("web", index=1, claim=claim(**{field: more})) == codes
    assert not codes or log.said.endswith(f"1001 of 1000 {field.removesuffix('_mb')}")


@pytest.mark.parametrize(
    ("second", "codes"),
    [
        (share(400), []),
        (share(401), ["device"]),
        (share(1000), ["device"]),
        (share(1000, index=1), []),
        (share(1, index=2), ["device"]),
        (share(1, index=-1), ["device"]),
        (share(1, name="other"), ["device"]),
    ],
)
def test_no_more_than_all_of_a_device_that_exists_is_given_out(log, second, codes):
    log.register(Node("n1", devices=[Device(GPU, count=2)]))
    log.place("web", claim=share(600))
    assert log.planned("web", index=1, claim=second) == codes
    assert not codes or "on 'n1'" in log.said


SHARED = PortBinding("s", 80, shared=True)


@pytest.mark.parametrize(
    ("held", "given", "codes"),
    [
        ([PortBinding("p", 80)], [PortBinding("p", 80)], ["port"]),
        ([PortBinding("p", 80)], [PortBinding("p", 81), PortBinding("q", 80, "10.0.0.1")], []),
        ([PortBinding("p", 80)], [SHARED], []),
        ([], [PortBinding("p", 80), SHARED], []),
        ([SHARED], [PortBinding("p", 80), SHARED], ["port"]),
        ([SHARED], [PortBinding("p", 80), replace(SHARED, port=81)], ["port"]),
        ([], [PortBinding("p", 22)], ["port"]),
        ([], [PortBinding("p", 53), PortBinding("q", 25, "10.0.0.1")], []),
        ([], [PortBinding("p", 53, "10.0.0.1")], ["port"]),
        ([], [PortBinding("p", 25, "mail")], ["port"]),
    ],
)
def test_a_port_is_given_once_on_an_address_and_never_if_it_is_reserved(log, held, given, codes):
    networks = [
        HostNetwork("inner", addresses=["10.0.0.1"], reserved_ports=[53]),
        HostNetwork("mail", reserved_ports=[25]),
    ]
    log.register(Node("n1", reserved_ports=[22], host_networks=networks))
    log.place("web", claim=bound(*held))
    assert log.planned("web", index=1, claim=bound(*given)) == codes


@pytest.mark.parametrize(
    ("awaited", "codes"),
    [
        ("leaving", []),
        ("wanted", ["waits_for"]),
        ("ended", ["waits_for"]),
        ("elsewhere", ["waits_for"]),
    ],
)
def test_a_placement_waits_only_for_what_is_leaving_its_node(log, awaited, codes):
    log.register(Node("n1", cpu=100))
    other = log.run(batch("other"), "n2" if awaited == "elsewhere" else "n1")
    if awaited != "wanted":
        log.complete(other) if awaited == "ended" else log.stop(other)
    assert log.planned("web", waits_for=(other,)) == codes


def test_waiting_twice_for_one_allocation_frees_its_room_once(log):
    log.register(Node("n1", cpu=100))
    log.stop(other := log.run(batch("other")))
    assert log.planned("web", waits_for=(other, other), claim=claim(cpu=101)) == ["overfull"]


@pytest.mark.parametrize(
    ("resource", "limit", "over"),
    [
        ("cpu", Queue(max_cpu=100), claim(cpu=101)),
        ("memory", Queue(max_memory_mb=300), claim(memory_mb=301)),
        ("disk", Queue(max_disk_mb=300), claim(disk_mb=301)),
        ("devices", Queue(max_devices=0), share(1)),
    ],
)
def test_a_queue_may_reach_each_limit_and_no_more(log, resource, limit, over):
    log.add(events.ConfigChanged(config=Config(queues={"default": limit})))
    log.register(Node("n1", devices=[Device(GPU)]))
    assert log.planned("web") == []
    log.complete(log.state.allocations()[0].id)
    assert log.planned("web", claim=over) == ["queue_limit"]
    assert log.said.endswith(f" {resource}")


PHASES = [
    Task("main", cpu=60, memory_mb=10, devices=[DeviceRequest("gpu", count=2, share=300)]),
    Task("beside", cpu=40, memory_mb=10, lifecycle=Lifecycle.SIDECAR),
    Task("before", cpu=10, memory_mb=300, lifecycle=Lifecycle.PRESTART),
]
HTTP, LOOSE = PortBinding("http", 80), PortBinding("loose", 81, shared=True)


@pytest.mark.parametrize(
    ("changes", "short"),
    [
        ({}, None),
        ({"cpu": 99}, "cpu"),
        ({"memory_mb": 299}, "memory"),
        ({"disk_mb": 299}, "disk"),
        ({"ports": (HTTP,)}, "port 'loose'"),
        ({"ports": (replace(HTTP, port=8080), LOOSE)}, "port 'http'"),
        ({"ports": (replace(HTTP, shared=True), LOOSE)}, "sole use of port 'http'"),
        ({"devices": share(599).devices}, "devices"),
    ],
)
def test_a_claim_covers_the_largest_phase_of_its_group(log, changes, short):
    ports = [Port("http", static=80), Port("loose", ignore_collision=True)]
    log.register(Node("n1", devices=[Device(GPU)]))
    log.submit(regrouped(WEB, tasks=PHASES, ports=ports))
    enough = replace(share(600), ports=(HTTP, LOOSE))
    assert log.planned("web", claim=replace(enough, **changes)) == ["claim"] * bool(short)
    assert not short or f"is not given the {short} that" in log.said


# Places


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (going("down"), "closed_node"),
        (events.NodeEligibilityChanged("n1", eligible=False), "closed_node"),
        (collision(), "closed_node"),
        (events.JobStopped("web", version=1), "stopped_job"),
    ],
)
def test_nothing_is_placed_on_a_closed_node_or_for_a_stopped_job(log, event, code):
    log.add(event)
    assert log.planned("web") == [code]
    assert " is placed " in log.said


def test_a_placement_names_a_group_of_its_version_and_a_node_that_exists(log):
    assert log.planned("web", group="side", claim=claim()) == ["sequence"]
    assert log.planned("web", "nowhere") == ["sequence"]
    assert "'nowhere'" in log.said


@pytest.mark.parametrize(
    ("type", "node", "fields", "codes"),
    [
        ("service", "n2", {}, ["duplicate"]),
        ("service", "n2", {"canary": True}, []),
        ("service", "n1", {"group": "side"}, []),
        ("system", "n2", {}, []),
        ("system", "n1", {"index": 1}, ["duplicate"]),
    ],
)
def test_one_allocation_runs_under_a_name_or_for_a_system_job_on_a_node(
    log, type, node, fields, codes
):
    log.run(with_side_group(Job.single("job", type=type, count=1 if type == "system" else 2)))
    assert log.planned("job", node, **fields) == codes


@pytest.mark.parametrize("first", ["runs", "stopped", "canary", "promoted", "replaced"])
def test_the_count_is_of_ordinary_allocations_that_are_wanted_and_hold_their_slot(log, first):
    id = log.place("web", canary=first in ("canary", "promoted"))
    deployment, audit = log.deploy("web"), Invariants(log.state)
    if first == "stopped":
        stop = log.about(id, events.AllocationStopped, reason=Reason.REQUESTED, slot=Slot.OWED)
        assert log.commit(stop, audit=audit) == []
    if first == "promoted":
        promoted = events.DeploymentPromoted("web", deployment, groups=("main",), canaries=(id,))
        assert log.commit(promoted, audit=audit) == []
    replaces = id if first == "replaced" else None
    assert log.planned("web", index=1, replaces=replaces, audit=audit) == []
    codes = ["count"] if first in ("runs", "promoted") else []
    assert log.planned("web", index=2, audit=audit) == codes


@pytest.mark.parametrize("kind", ["canary", "replacement"])
def test_a_group_that_is_over_its_count_may_still_get_canaries_and_replacements(log, kind):
    ids = [log.place("web", index=n) for n in range(3)]
    fields = {"canary": True} if kind == "canary" else {"replaces": ids[0]}
    assert log.planned("web", **fields) == []


def test_a_group_that_was_removed_has_a_count_of_nothing(log):
    log.submit(regrouped(WEB, name="side"))
    assert log.planned("web", version=0, claim=claim()) == ["count"]


@pytest.mark.parametrize(("others", "codes"), [(0, ["gang"]), (1, [])])
def test_a_plan_leaves_a_gang_whole(log, others, codes):
    log.submit(with_side_group(batch("gang", gang=Gang())))
    log.stop(log.place("gang", group="side"))
    assert log.commit(log.proposal("gang")) == []
    for _ in range(others):
        log.place("gang", group="side")
    assert log.planned("gang") == codes
    assert not codes or log.found[0].position == log.state.position - 1


# Plans


def test_only_a_plan_places_updates_or_preempts(log):
    id = log.place("web")
    assert log.commit(log.placement("web", index=1)) == ["unplanned"]
    assert log.said.endswith("AllocationPlaced")
    assert log.commit(log.about(id, events.AllocationUpdated, version=0)) == ["unplanned"]


def test_each_placement_of_a_plan_is_made_once_or_refused(log):
    wish, id = Placement(group="main", index=0, node="n1"), log.evaluate("web")
    refusal, applied = (
        events.PlanRejected("web", id, refusals=(), attempts=1),
        events.PlanApplied("web", id),
    )
    assert log.commit(log.proposal("web", wish), refusal, applied) == []
    assert log.commit(log.proposal("web", wish), applied) == ["unplanned"]
    assert log.found[0].position == log.state.position - 1
    made = (lambda: log.placement("web"), lambda: log.placement("web", canary=True))
    assert log.commit(log.proposal("web", wish), *made) == ["unplanned"]
    assert log.found[0].position == log.state.position


@pytest.mark.parametrize(("priority", "codes"), [(60, []), (59, ["preemption"])])
def test_a_victim_is_ten_lower(log, priority, codes):
    victim = log.place("web")
    log.submit(batch("urgent", priority=priority))
    preempted = log.about(victim, events.AllocationPreempted, by_job="urgent")
    assert log.planned("urgent", first=[preempted], waits_for=(victim,)) == codes
    assert not codes or log.said.startswith(f"job 'urgent' preempts {victim}")


def test_a_victim_is_in_the_plan_and_something_waits_for_its_room(log):
    victim = log.place("web")
    log.submit(batch("urgent", priority=90))
    preempted = log.about(victim, events.AllocationPreempted, by_job="urgent")
    assert log.planned("urgent", first=[preempted]) == ["preemption", "unplanned"]
    assert {each.position for each in log.found} == {log.state.position - 1}


# Budgets


@pytest.mark.parametrize(("due", "codes"), [(1, []), (1.001, ["budget"])])
def test_a_replacement_comes_at_most_a_second_early(log, due, codes):
    log.fail(old := log.place("web"), Verdict.RETRY, due=due)
    assert log.planned("web", replaces=old, tracker=Tracker(total=1)) == codes


@pytest.mark.parametrize(
    ("failed", "total", "preemptions", "codes"),
    [
        (True, 4, 2, []),
        (True, 3, 2, ["tracker"]),
        (False, 3, 2, []),
        (False, 4, 2, ["tracker"]),
        (False, 3, 0, ["tracker"]),
    ],
)
def test_a_replacement_carries_both_counts_on(log, failed, total, preemptions, codes):
    old = log.place("web", tracker=Tracker(total=3), preemptions=2)
    log.fail(old, Verdict.RETRY) if failed else log.stop(old, Slot.OWED)
    counts = {"tracker": Tracker(total=total), "preemptions": preemptions}
    assert log.planned("web", replaces=old, **counts) == codes


@pytest.mark.parametrize("since", ["nothing", "new version", "released"])
def test_a_spent_line_goes_on_only_as_a_new_one(log, since):
    log.fail(old := log.place("web"), Verdict.EXHAUSTED)
    if since == "new version":
        log.submit(WEB)
    if since == "released":
        log.stop(old)
    assert log.planned("web", replaces=old) == ["budget"] * (since == "nothing")


@pytest.mark.parametrize(
    ("verdict", "reason", "slot", "codes"),
    [
        (Verdict.EXHAUSTED, Reason.REQUESTED, Slot.OWED, ["budget"]),
        (Verdict.EXHAUSTED, Reason.UPDATED, Slot.OWED, []),
        (Verdict.EXHAUSTED, Reason.REQUESTED, Slot.RELEASED, []),
        (Verdict.RETRY, Reason.REQUESTED, Slot.OWED, []),
    ],
)
def test_a_stop_does_not_revive_a_spent_line(log, verdict, reason, slot, codes):
    log.fail(id := log.place("web"), verdict)
    assert log.commit(log.about(id, events.AllocationStopped, reason=reason, slot=slot)) == codes


def test_an_allocation_is_replaced_once_and_from_its_own_group(log):
    log.stop(old := log.run(with_side_group(WEB)), Slot.OWED)
    assert log.planned("web", group="side", replaces=old) == ["succession"]
    assert log.planned("web", replaces=old) == ["succession"]


@pytest.mark.parametrize(
    ("gang", "now", "verdict", "used", "codes"),
    [
        (None, 59, Verdict.RETRY, 0, ["budget"]),
        (None, 60, Verdict.RETRY, 9, []),
        (None, 59, Verdict.FORCED, 0, []),
        (Gang(), 59, Verdict.RETRY, 4, []),
        (Gang(), 60, Verdict.RETRY, 5, ["budget"]),
    ],
)
def test_attempts_are_counted_again_from_the_policy_except_in_a_gang(
    log, gang, now, verdict, used, codes
):
    tried = Tracker((Attempt(at(0), "a1", "n1", seconds(5)),), 1)
    policy = Reschedule(attempts=1, interval=seconds(60))
    log.fail(id := log.run(batch("etl", reschedule=policy, gang=gang), tracker=tried))
    log.evaluate("etl")
    log.now = at(now)
    assert log.commit(reschedule(log, id, verdict, used, limit=5)) == codes


@pytest.mark.parametrize(
    ("count", "limit", "verdict", "codes"),
    [
        (2, 2, Verdict.RETRY, []),
        (2, "unlimited", Verdict.RETRY, []),
        (2, 1, Verdict.EXHAUSTED, []),
        (2, 1, Verdict.RETRY, ["budget"]),
        (1, 2, Verdict.RETRY, ["budget"]),
    ],
)
def test_a_preemption_is_counted_and_retried_within_its_limit(log, count, limit, verdict, codes):
    id = log.place("web", preemptions=1)
    log.evaluate("web")
    assert log.commit(retry(log, id, count, limit, verdict)) == codes


def test_a_replacement_that_is_owed_needs_an_evaluation_now_or_later(log):
    log.fail(id := log.place("web"))
    assert log.commit(reschedule(log, id, Verdict.EXHAUSTED)) == []
    assert log.commit(reschedule(log, id)) == log.commit(retry(log, id, 1, 1)) == ["forgotten"]
    log.evaluate("web", wait_until=at(5))
    assert log.commit(reschedule(log, id)) == []


# Lives


def test_an_event_names_the_job_and_the_node_of_its_allocation(log):
    assert log.commit(events.AllocationStarted("web", "n2", log.place("web"))) == ["identity"]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (events.AllocationCompleted, {"reason": "completed"}),
        (events.AllocationLost, {"slot": Slot.OWED}),
    ],
)
def test_an_allocation_ends_once(log, kind, fields):
    log.fail(id := log.place("web"))
    assert log.commit(log.about(id, kind, **fields)) == ["status"]


def test_an_allocation_that_was_stopped_is_never_wanted_again(log):
    log.stop(id := log.place("web"))
    again = {"reason": Reason.REQUESTED, "slot": Slot.HELD, "desired": DesiredStatus.RUN}
    assert log.commit(log.about(id, events.AllocationStopped, **again)) == ["status"]


def test_a_job_has_one_current_evaluation_and_any_number_of_follow_ups(log):
    def created(id, **fields):
        return events.EvaluationCreated("web", id, trigger=Trigger.REQUESTED, **fields)

    assert log.commit(created("e1"), created("e2", wait_until=at(5))) == []
    assert log.commit(created("e2", wait_until=at(9))) == ["identity"]
    assert log.commit(created("e3")) == ["evaluation"]


def test_versions_count_up_from_zero_under_the_jobs_own_id(log):
    assert log.commit(events.JobStopped("web", version=2)) == ["version"]
    assert log.said.endswith("and not 1")
    assert log.commit(events.JobSubmitted("api", spec=WEB, version=0, life=9))[0] == "identity"


def test_an_election_raises_the_epoch_and_never_lowers_the_rules(log):
    assert (
        log.commit(events.LeaderElected(epoch=1, rules=2), events.LeaderElected(epoch=2, rules=2))
        == []
    )
    assert log.commit(events.LeaderElected(epoch=2, rules=2)) == ["epoch"]
    assert log.commit(events.LeaderElected(epoch=3, rules=1)) == ["rules"]


FINISHED = events.JobFinished("web", outcome=OutcomeStatus.FAILED, reason="task_failed")


def test_a_job_that_is_over_wants_nothing_to_run(log):
    id = log.place("web")
    assert log.commit(FINISHED) == ["stopped_job"]
    assert log.found[0].position == log.state.position
    log.stop(id)
    assert log.commit(FINISHED) == []


@pytest.mark.parametrize("left", [None, "outcome", "evaluation", "follow-up"])
def test_a_job_is_retired_only_when_it_is_over(log, left):
    if left in ("evaluation", "follow-up"):
        log.evaluate("web", wait_until=at(5) if left == "follow-up" else None)
    if left != "outcome":
        log.add(FINISHED)
    assert log.commit(events.JobRetired("web")) == ["retired"] * bool(left)


def test_only_what_has_ended_and_counts_no_more_is_retired(log):
    released, owed = log.place("web"), log.place("web", index=1)
    log.fail(released)
    log.stop(released)
    log.fail(owed, Verdict.RETRY)
    ended = log.evaluate("web")
    log.add(events.EvaluationCompleted("web", ended))
    assert log.commit(events.Retired(allocations=(released,), evaluations=(ended,))) == []
    assert log.commit(events.Retired(allocations=(owed,))) == ["retired"]
    assert log.commit(events.Retired(evaluations=(log.evaluate("web"),))) == ["retired"]


@pytest.mark.parametrize(
    ("unreachable", "event", "codes"),
    [
        (False, going("down"), ["closed_node"]),
        (True, going("disconnected"), []),
        (True, events.NodeRemoved("n1"), ["closed_node"]),
    ],
)
def test_only_unreachable_work_stays_on_a_silent_node_and_none_on_one_that_is_gone(
    log, unreachable, event, codes
):
    id = log.place("web")
    if unreachable:
        log.disconnect(id)
    assert log.commit(event) == codes
    assert not codes or log.found[0].position == log.state.position


def test_a_node_that_reserves_a_port_in_use_has_the_collision_on_record(log):
    log.place("web", claim=bound(PortBinding("p", 80, "inner")))

    def reserving(port):
        network = HostNetwork("inner", reserved_ports=[port])
        return events.NodeRegistered("n1", spec=Node("n1", host_networks=[network]))

    assert log.commit(reserving(81)) == []
    assert log.commit(reserving(80)) == ["port"]
    assert log.commit(reserving(80), collision()) == []


@pytest.mark.parametrize("table", ["jobs", "node_use"])
def test_the_states_own_totals_are_not_trusted(log, table):
    id = log.place("web")
    key, wrong = ("web", {"active": 2}) if table == "jobs" else ("n1", {"held": NOTHING})
    rows = getattr(log.state, table)
    log.state = replace(log.state, **{table: rows.insert(key, replace(rows[key], **wrong))})
    assert log.commit(log.about(id, events.AllocationStarted)) == ["totals"]
