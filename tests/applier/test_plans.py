"""What is recorded of a whole plan, and what becomes of its evaluation."""

import pytest
from msgspec.structs import replace

from rota import Config, Gang, Job, Node, events
from rota.projections import Misfit, Refusal, Shortfall, Slot, Trigger
from rota.projections.events import Verdict
from rota.projections.model.reasons import Reason
from rota.scheduler import Plan, Rollout, Stop
from rota.scheduler.applier.plans import record_failure
from tests.applier.planning import on, propose, request_for
from tests.handmade import Log, assert_has, at, regrouped, with_side_group
from tests.support import Scripted, batch, seconds

WEB = Job.single("web", count=2)
GANG = batch("gang", count=2, gang=Gang())
ONE_SHORT = (Shortfall("main", 1),)


@pytest.fixture
def log():
    log = Log("n1", "n2")
    log.submit(WEB)
    return log


def wake(log, job):
    log.add(events.EvaluationWoken(job, log.state.job(job).evaluation, trigger=Trigger.REQUESTED))


def crash(log, request):
    return log.decide(record_failure, request, Scripted(), "boom")


def test_a_plan_is_recorded_with_every_input_that_is_not_in_the_state(log):
    request = request_for(log, "web", limit=7)
    log.now, id = at(5), request.evaluation.id
    proposed, _, applied, completed = propose(log, request, on()).events
    assert_has(proposed, evaluation=id, scheduler="scripted", scheduler_version="1", limit=7)
    assert_has(proposed, decided_at=at(0), plan=Plan(position=4, placements=(on(),)))
    assert log.causes[0] == (request.evaluation.requested_position,)
    assert applied == events.PlanApplied("web", id, placed=1)
    assert completed == events.EvaluationCompleted("web", id)


def test_an_empty_plan_is_applied_and_a_wholly_refused_one_is_not(log):
    assert propose(log, "web").kinds == ["PlanProposed", "PlanApplied", "EvaluationCompleted"]
    assert propose(log, "web", on("nowhere")).kinds == ["PlanProposed", "PlanRejected"]


@pytest.mark.parametrize(
    "parts", [["stops"], ["updates"], ["stops", "updates"], ["stops", "placements"]]
)
def test_the_valid_part_of_a_plan_is_applied(log, parts):
    first, second = log.place("web"), log.place("web", index=1)
    log.submit(WEB)
    valid = {"stops": [Stop(first)], "updates": [second], "placements": [on()]}
    answer = propose(log, "web", rollouts=[Rollout("x", 1)], **{p: valid[p] for p in parts})
    applied = answer.one(events.PlanApplied)
    assert (applied.stopped, applied.updated, applied.placed) == tuple(p in parts for p in valid)


def test_refused_nodes_are_avoided_and_only_plans_that_place_nothing_use_up_attempts(log):
    for placements, attempts, avoid in [
        ([on("n2", 9), on("nowhere")], 1, ("n2",)),
        ([on("n1", 9)], 2, ("n1", "n2")),
        ([on("n1", 9), on()], 0, ("n1", "n2")),
    ]:
        rejected = propose(log, "web", *placements).one(events.PlanRejected)
        assert_has(rejected, attempts=attempts, avoid=avoid)


@pytest.mark.parametrize("how", ["refused", "crashed"])
def test_after_five_attempts_the_job_lets_go_of_its_hold_and_waits_a_minute(log, how):
    request = request_for(log, "web")
    log.add(events.RoomHeld("web"))
    for _ in range(5):
        assert log.state.job("web").evaluation == request.evaluation.id
        last = crash(log, request) if how == "crashed" else propose(log, request, on("x")).events
    failed, released, follow_up = last[-3:]
    assert failed == events.EvaluationFailed("web", request.evaluation.id)
    assert released == events.RoomReleased("web")
    assert_has(follow_up, trigger="failed-follow-up", wait_until=at(60))
    assert log.causes[-1] == (log.state.position - 2,)


def test_a_crash_is_recorded_only_while_its_evaluation_is_the_current_one(log):
    request = request_for(log, "web")
    (failed,) = crash(log, request)
    assert_has(failed, evaluation=request.evaluation.id, scheduler="scripted", error="boom")
    assert (failed.attempts, log.causes) == (1, [(request.evaluation.requested_position,)])
    log.add(events.EvaluationCanceled("web", request.evaluation.id))
    assert crash(log, request) == []


@pytest.mark.parametrize("meanwhile", ["blocked", "retired", "job retired"])
def test_an_answer_that_nobody_waits_for_leaves_no_trace(log, meanwhile):
    request = request_for(log, "web")
    id = request.evaluation.id
    log.add(
        {
            "blocked": events.EvaluationBlocked("web", id, unplaced=ONE_SHORT, seen_position=1),
            "retired": events.Retired(evaluations=(id,)),
            "job retired": events.JobRetired("web"),
        }[meanwhile]
    )
    assert propose(log, request, on()).events == crash(log, request) == []


@pytest.mark.parametrize("meanwhile", ["new version", "deployment ended"])
def test_a_plan_that_was_overtaken_is_refused_at_no_cost(log, meanwhile):
    deployment = log.deploy("web")
    request = request_for(log, "web")
    if meanwhile == "new version":
        log.submit(WEB)
    else:
        log.add(events.DeploymentEnded("web", deployment, status="failed", reason="unhealthy"))
    answer, version = propose(log, request, on()), str(log.state.job("web").version)
    assert answer.refusals == [Refusal("web", Misfit("job_version", version))]
    assert (answer.placed, answer.one(events.PlanRejected).attempts) == ([], 0)
    assert propose(log, "web", on()).checks == []


def test_a_plan_that_names_a_position_before_the_jobs_last_change_is_the_schedulers_fault(log):
    changed = log.state.job("web").changed_position
    assert propose(log, "web", on(), position=changed - 1).one(events.PlanRejected).attempts == 1
    assert propose(log, "web", on(), position=changed).checks == []


def test_a_plan_may_be_asked_for_straight_after_a_change(log):
    log.evaluate("web")
    log.submit(WEB)
    assert propose(log, "web", on()).checks == []


def test_a_plan_for_an_evaluation_that_has_ended_is_refused(log):
    request = request_for(log, "web")
    for _ in range(5):
        crash(log, request)
    assert propose(log, request, on()).kinds == ["PlanProposed", "PlanRejected"]


@pytest.mark.parametrize(
    ("part", "ending"),
    [
        ("placement", "PlanApplied"),
        ("update", "PlanApplied"),
        ("stop", "EvaluationCompleted"),
        ("refusal", "PlanRejected"),
    ],
)
def test_a_plan_is_continued_only_if_it_made_headway_and_nothing_was_refused(log, part, ending):
    id = log.place("web", index=1)
    log.submit(WEB)
    parts = {
        "placement": {"placements": [on()]},
        "update": {"updates": [id]},
        "stop": {"stops": [Stop(id)]},
        "refusal": {"placements": [on(), on()]},
    }
    assert propose(log, "web", more=True, **parts[part]).kinds[-1] == ending


def test_a_trigger_that_the_plan_has_not_seen_keeps_the_evaluation_open(log):
    request = request_for(log, "web")
    log.add(events.EvaluationMerged("web", request.evaluation.id, trigger=Trigger.REQUESTED))
    assert propose(log, request, on()).kinds[-1] == "PlanApplied"


def test_only_a_shortfall_that_makes_sense_blocks_the_evaluation(log):
    nonsense = (Shortfall("main", 0), Shortfall("main", 1, version=7), Shortfall("side", 1))
    assert propose(log, "web", unplaced=nonsense).kinds[-1] == "EvaluationCompleted"
    request, real = request_for(log, "web"), (*ONE_SHORT, Shortfall("main", 1, version=0))
    log.register(Node("late"))
    blocked = propose(log, request, unplaced=nonsense + real, hold=True).events[-1]
    assert_has(blocked, unplaced=real, seen_position=request.state.position, wait_until=None)
    assert log.state.holds == ()


def test_a_follow_up_that_nothing_waits_for_is_cancelled(log):
    log.evaluate("web", wait_until=at(60))
    propose(log, "web")
    assert log.state.job("web").follow_ups == ()


@pytest.mark.parametrize("admitted", [(), (Shortfall("main", 5),)])
def test_a_due_replacement_cannot_be_passed_over_in_silence(log, admitted):
    ids = [log.place("web", index=n) for n in range(2)]
    for id in ids:
        log.fail(id, Verdict.RETRY)
    blocked = propose(log, "web", unplaced=admitted).one(events.EvaluationBlocked)
    assert blocked.unplaced == (admitted or (Shortfall("main", 2),))
    assert [log[id].tracker.annotation for id in ids] == ["no placement"] * 2
    wake(log, "web")
    assert "RescheduleAnnotated" not in propose(log, "web").kinds


@pytest.mark.parametrize(
    "why", ["not due", "due since", "failed since", "placed since", "free", "unreachable"]
)
def test_only_a_reschedule_that_the_scheduler_saw_to_be_due_counts_as_missed(log, why):
    id = None if why == "placed since" else log.place("web")
    if why in ("not due", "due since"):
        log.fail(id, Verdict.RETRY, due=30)
    elif why == "free":
        log.stop(id, Slot.OWED)
    elif why == "unreachable":
        log.disconnect(id)
        retry = {"verdict": Verdict.RETRY, "delay": seconds(5)}
        log.tell(id, events.RescheduleDecided, used=0, limit=1, **retry)
    request = request_for(log, "web")
    if why in ("failed since", "placed since"):
        log.fail(id or log.place("web"), Verdict.RETRY)
    log.now = at(30 if why == "due since" else 0)
    assert propose(log, request).kinds[-1] == "EvaluationCompleted"


@pytest.mark.parametrize(("canaries", "version"), [(None, 1), (0, 1), (1, 0)])
def test_a_waiting_replacement_moves_to_the_new_version_unless_canaries_wait(
    log, canaries, version
):
    log.fail(id := log.place("web"), Verdict.RETRY)
    propose(log, "web")
    log.submit(WEB)
    if canaries is not None:
        log.deploy("web", Rollout("main", 2, canaries))
    wake(log, "web")
    propose(log, "web")
    assert log[id].version == version


def test_no_member_of_a_gang_is_missed_while_another_may_not_be_replaced_yet(log):
    log.fail(log.run(GANG), Verdict.RETRY)
    log.fail(log.place("gang", index=1), Verdict.RETRY, due=30)
    assert propose(log, "gang").kinds[-1] == "EvaluationCompleted"
    log.now = at(30)
    assert propose(log, "gang").one(events.EvaluationBlocked).unplaced == (Shortfall("main", 2),)


def test_a_blocked_gang_is_looked_at_again_when_its_patience_ends(log):
    log.submit(GANG)
    for second, wait_until in [(5, at(605)), (604, at(605)), (605, None)]:
        log.now = at(second)
        assert propose(log, "gang", unplaced=ONE_SHORT).events[-1].wait_until == wait_until
        wake(log, "gang")
    log.add(events.ConfigChanged(config=Config(gang_patience=None)))
    assert propose(log, "gang", unplaced=ONE_SHORT).events[-1].wait_until is None


def test_room_is_held_for_a_gang_only_while_it_asks_and_is_short(log):
    log.submit(GANG)
    for hold in (False, True, True):
        propose(log, "gang", unplaced=ONE_SHORT, hold=hold)
        assert log.state.holds == ("gang",) * hold
        wake(log, "gang")
    propose(log, "gang", hold=True)
    assert log.state.holds == ()


@pytest.mark.parametrize(
    ("spec", "check"), [(GANG, "gang"), (replace(WEB, all_at_once=True), "all_at_once")]
)
def test_one_refusal_takes_back_the_whole_plan_of_a_job_that_is_changed_as_one(log, spec, check):
    log.submit(spec)
    answer = propose(log, spec.id, on(), on("nowhere", 1))
    assert answer.kinds == ["PlanProposed", "PlanRejected"]
    assert answer.refusals[1:] == [Refusal(spec.id, Misfit(check))]


def test_a_gang_is_placed_whole_and_stopped_whole(log):
    log.submit(GANG)
    assert propose(log, "gang", on()).misfits == [Misfit("gang", "1 of 2")]
    stops = [Stop(each.allocation) for each in propose(log, "gang", on(), on(index=1)).placed]
    assert propose(log, "gang", stops=stops[:1]).misfits == [Misfit("gang", "1 of 2")]
    assert propose(log, "gang", stops=stops).checks == []


def test_a_gang_that_is_short_already_may_be_left_alone_or_lose_a_surplus_member(log):
    log.run(with_side_group(GANG))
    ids = [log.place("gang", index=n) for n in (1, 2)]
    assert propose(log, "gang").checks == []
    assert propose(log, "gang", stops=[Stop(ids[1], Reason.SURPLUS)]).checks == []


def test_a_gang_runs_one_version(log):
    log.run(GANG)
    log.place("gang", index=1)
    log.submit(regrouped(GANG, disk_mb=400))
    assert propose(log, "gang", on()).misfits == [Misfit("gang", "members of two versions")]
    assert propose(log, "gang", on(), on(index=1)).checks == []


@pytest.mark.parametrize(
    ("nodes", "agree"), [(("a1", "a2"), True), (("a1", "b1"), False), (("n1", "n2"), False)]
)
def test_a_gang_keeps_to_one_value_of_its_label(log, nodes, agree):
    for name in ("a1", "a2", "b1"):
        log.register(Node(name, meta={"rack": name[0]}))
    log.submit(replace(GANG, gang=Gang(uniform_label="${meta.rack}")))
    answer = propose(log, "gang", on(nodes[0]), on(nodes[1], 1))
    assert answer.misfits == ([] if agree else [Misfit("uniform_label", "${meta.rack}")])
