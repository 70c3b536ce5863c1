"""Which placements and stops the applier takes, by who fills the job's slots."""

import pytest
from msgspec.structs import replace

from rota import Constraint, Job, Node, Update, events
from rota.projections import Attempt, Misfit, Refusal, Slot, Tracker
from rota.projections.events import Verdict
from rota.projections.model.reasons import Reason
from rota.scheduler import NodeScore, Rollout, Stop
from tests.applier.planning import on, propose
from tests.handmade import Log, assert_has, at, regrouped, with_side_group
from tests.support import batch, seconds

WEB = Job.single("web", count=2)
ROLLED = regrouped(WEB, update=Update())
LOGS = Job.single("logs", type="system")
SWEEP = Job.single("sweep", type="sysbatch")


@pytest.fixture
def log():
    return Log("n1", "n2", "n3")


def larger(job):
    return regrouped(job, disk_mb=400)


def test_a_placement_starts_a_line_with_the_score_of_its_node(log):
    log.submit(WEB)
    scores = (NodeScore("n2", 0.7), NodeScore("n1", 0.2))
    first, second = propose(log, "web", on("n2", 1, scores=scores), on()).placed
    assert_has(first, job="web", node="n2", index=1, version=0, score=0.7, canary=False)
    assert_has(second, score=0, replaces=None, tracker=Tracker(), preemptions=0, deployment=None)
    assert first.allocation == f"a{log[first.allocation].position}"


def test_a_refusal_names_the_place_the_node_and_who_is_in_the_way(log):
    holder = log.run(WEB)
    refusal = Refusal("web.main[0]", Misfit("duplicate_name", holder=holder), "n2")
    assert propose(log, "web", on("n2")).refusals == [refusal]


def test_a_full_group_takes_no_more_even_under_a_free_index(log):
    log.run(WEB, index=5)
    answer = propose(log, "web", on(index=0), on(index=1))
    assert (len(answer.placed), answer.checks) == (1, ["count"])


def test_a_reschedule_hands_both_budgets_on(log):
    old = log.run(WEB, tracker=Tracker(total=3), preemptions=2)
    log.fail(old, Verdict.RETRY, due=30)
    assert propose(log, "web", on("n2")).misfits == [Misfit("not_due", holder=old)]
    log.now = at(30)
    (new,) = propose(log, "web", on("n2")).placed
    tracker = Tracker((Attempt(at(30), old, "n1", seconds(30)),), 4, "ok")
    assert_has(new, replaces=old, tracker=tracker, preemptions=2)
    assert_has(log[old], desired="stop", slot="released")


@pytest.mark.parametrize(("failed", "reason"), [(True, "rescheduled"), (False, "updated")])
def test_a_predecessor_is_stopped_with_the_reason(log, failed, reason):
    old = log.run(WEB)
    log.fail(old, Verdict.RETRY) if failed else log.submit(WEB)
    stopped = propose(log, "web", on("n2")).one(events.AllocationStopped)
    assert_has(stopped, allocation=old, reason=reason, slot="owed")


def test_a_predecessor_is_not_stopped_twice(log):
    log.stop(log.run(WEB), Slot.OWED)
    answer = propose(log, "web", on("n2"))
    assert (len(answer.placed), answer.all(events.AllocationStopped)) == (1, [])


def test_an_update_starts_a_new_line(log):
    old = log.run(WEB, tracker=Tracker(total=3), preemptions=2)
    log.submit(larger(WEB))
    (new,) = propose(log, "web", on("n2")).placed
    assert_has(new, replaces=old, version=1, tracker=Tracker(), preemptions=0)


@pytest.mark.parametrize(("spec", "checks"), [(WEB, ["duplicate_name"]), (larger(WEB), [])])
def test_only_a_real_change_revives_a_line_whose_budget_is_spent(log, spec, checks):
    log.fail(log.run(WEB), Verdict.EXHAUSTED)
    log.submit(spec)
    assert propose(log, "web", on()).checks == checks


def test_only_a_replacement_may_run_an_old_version_and_only_its_own(log):
    log.submit(WEB)
    log.fail(log.run(WEB), Verdict.RETRY)
    log.submit(larger(WEB))
    answer = propose(log, "web", on(version=0), on(index=1, version=1), on(version=1), on(index=1))
    assert answer.misfits == [Misfit("job_version", "0"), Misfit("job_version", "1")]
    old, new = answer.placed
    assert [(each.version, each.claim.disk_mb) for each in (old, new)] == [(1, 300), (2, 400)]


def test_a_group_that_was_removed_gets_no_replacement(log):
    log.fail(log.run(with_side_group(WEB), group="side"), Verdict.RETRY)
    log.submit(WEB)
    assert propose(log, "web", on(group="side", version=0)).checks == ["unknown_group"]


@pytest.mark.parametrize(("updated", "desired"), [(False, "run"), (True, "stop")])
def test_an_unreachable_predecessor_may_yet_be_kept_unless_it_is_outdated(log, updated, desired):
    log.disconnect(old := log.run(WEB))
    if updated:
        log.submit(larger(WEB))
    else:
        log.tell(old, events.RescheduleDecided, verdict=Verdict.RETRY, used=0, limit=1)
    assert propose(log, "web", on("n2")).placed[0].replaces == old
    assert log[old].desired == desired


@pytest.mark.parametrize(("updated", "reason"), [(False, "completed"), (True, "updated")])
def test_one_that_exited_by_itself_is_released_when_its_gap_is_filled(log, updated, reason):
    log.complete(old := log.run(WEB))
    if updated:
        log.submit(WEB)
    answer = propose(log, "web", on())
    assert_has(answer.one(events.AllocationReleased), allocation=old, reason=reason)
    assert answer.placed[0].replaces is None


def test_canaries_have_slots_of_their_own_up_to_the_number_wanted(log):
    log.run(ROLLED)
    log.place("web", index=1)
    log.submit(larger(ROLLED))
    id = log.deploy("web", Rollout("main", 2, canaries=2))
    answer = propose(log, "web", *(on(index=n, canary=True) for n in (4, 0, 3, 1)))
    assert [each.subject for each in answer.refusals] == ["web.main[4]", "web.main[1]"]
    for each in answer.placed:
        assert_has(each, canary=True, deployment=id, replaces=None)


def test_there_may_be_more_canaries_than_the_count(log):
    log.submit(regrouped(ROLLED, count=1))
    log.deploy("web", Rollout("main", 1, canaries=3))
    assert propose(log, "web", *(on(index=n, canary=True) for n in (0, 1, 5))).checks == []


@pytest.mark.parametrize("why", ["no deployment", "promoted", "failed", "other group"])
def test_a_canary_needs_a_deployment_that_waits_for_one(log, why):
    log.submit(ROLLED)
    if why != "no deployment":
        id = log.deploy("web", Rollout("side" if why == "other group" else "main", 2, 1))
    if why == "promoted":
        log.add(events.DeploymentPromoted("web", id, groups=("main",), canaries=()))
    if why == "failed":
        log.add(events.DeploymentEnded("web", id, status="failed", reason="unhealthy"))
    assert propose(log, "web", on(canary=True)).misfits == [Misfit("count", "no canary is wanted")]


@pytest.mark.parametrize("why", ["ended", "other group", "other version"])
def test_a_placement_joins_only_a_running_deployment_of_its_group_and_version(log, why):
    log.submit(ROLLED)
    id = log.deploy("web", Rollout("side" if why == "other group" else "main", 2))
    if why == "ended":
        log.add(events.DeploymentEnded("web", id, status="failed", reason="unhealthy"))
    if why == "other version":
        log.submit(ROLLED)
    assert propose(log, "web", on()).placed[0].deployment is None


def test_a_system_job_has_one_slot_on_each_node(log):
    log.submit(LOGS)
    answer = propose(log, "logs", on("n1"), on("n2"), on("n2"), on("n3", 1))
    assert [each.node for each in answer.placed] == ["n1", "n2"]
    assert answer.checks == ["duplicate_name", "count"]
    log.submit(regrouped(LOGS, count=0))
    assert propose(log, "logs", on("n3")).checks == ["count"]


def test_a_system_allocation_that_ended_is_replaced_and_left_as_it_is(log):
    log.fail(old := log.run(LOGS))
    assert propose(log, "logs", on()).placed[0].replaces == old
    assert log[old].desired == "run"


def test_a_system_allocation_follows_what_last_ran_on_its_node_and_waits_for_it(log):
    log.stop(old := log.run(LOGS))
    here, elsewhere = propose(log, "logs", on("n1"), on("n2")).placed
    assert_has(here, replaces=old, waits_for=(old,))
    assert_has(elsewhere, replaces=None, waits_for=())


def test_a_stop_of_needed_work_leaves_a_replacement_owed(log):
    id = log.run(regrouped(WEB, count=1))
    answer = propose(log, "web", stops=[Stop(id, Reason.DRAINED)] * 2)
    assert_has(log[id], desired="stop", slot="owed", reason="drained")
    assert answer.one(events.PlanApplied).stopped == 1


def test_a_stop_does_not_run_finished_work_again(log):
    log.complete(id := log.run(batch("etl")))
    assert propose(log, "etl", on(), stops=[Stop(id)]).checks == ["duplicate_name"]
    assert_has(log[id], desired="stop", slot="held")


def test_only_as_many_are_surplus_as_the_count_was_passed_by(log):
    log.submit(WEB)
    ids = [log.place("web", index=n) for n in range(4)]
    answer = propose(log, "web", stops=[Stop(id, Reason.SURPLUS) for id in ids[:3]])
    assert answer.refusals == [Refusal(ids[2], Misfit("count", "it is no longer surplus"))]
    assert [log[id].slot for id in ids] == ["released", "released", "held", "held"]
    assert (log[ids[0]].reason, answer.one(events.PlanApplied).stopped) == ("surplus", 2)


def test_stopping_a_surplus_makes_no_place_for_another(log):
    log.submit(WEB)
    ids = [log.place("web", index=n) for n in range(3)]
    answer = propose(log, "web", on(), stops=[Stop(ids[0], Reason.SURPLUS)])
    assert answer.misfits == [Misfit("count")]


def test_a_canary_is_needed_however_full_the_group_is(log):
    log.submit(WEB)
    ids = [log.place("web", index=n % 3, canary=n == 3) for n in range(4)]
    propose(log, "web", stops=[Stop(ids[3])])
    assert log[ids[3]].slot == "owed"


@pytest.mark.parametrize("spec", [WEB, regrouped(with_side_group(WEB), count=0)])
def test_failed_work_of_a_group_that_is_gone_is_marked_stopped(log, spec):
    log.fail(id := log.run(with_side_group(WEB), group="side"), Verdict.RETRY)
    log.submit(spec)
    answer = propose(log, "web", stops=[Stop(id, Reason.GROUP_REMOVED)])
    assert_has(log[id], desired="stop", slot="released")
    assert answer.one(events.AllocationStopped).reason == "group_removed"


def test_failed_work_that_is_surplus_is_only_released(log):
    log.fail(id := log.run(regrouped(WEB, count=1), index=1), Verdict.RETRY)
    log.place("web")
    propose(log, "web", stops=[Stop(id, Reason.SURPLUS)])
    assert_has(log[id], desired="run", slot="released")


@pytest.mark.parametrize(
    ("spec", "suits", "slot"),
    [(LOGS, True, "owed"), (LOGS, False, "released"), (SWEEP, False, "held")],
)
def test_work_on_every_node_is_needed_where_the_node_suits_it(log, spec, suits, slot):
    id = log.run(replace(spec, constraints=[Constraint("${node.class}", "!=", "tiny")]))
    log.register(Node("n1", node_class="large" if suits else "tiny"))
    propose(log, spec.id, stops=[Stop(id, Reason.NODE_UNSUITABLE)])
    assert_has(log[id], desired="stop", slot=slot, reason="node_unsuitable")


def test_sysbatch_work_keeps_its_turn_when_its_group_is_scaled_to_nothing(log):
    log.complete(id := log.run(SWEEP))
    log.submit(regrouped(SWEEP, count=0))
    answer = propose(log, "sweep", on(), stops=[Stop(id)])
    assert answer.misfits == [Misfit("duplicate_name", holder=id)]
    assert_has(log[id], desired="run", slot="held")


def test_system_work_on_a_node_that_was_removed_is_released(log):
    log.fail(id := log.run(LOGS))
    log.add(events.NodeRemoved("n1"))
    propose(log, "logs", stops=[Stop(id)])
    assert log[id].slot == "released"
