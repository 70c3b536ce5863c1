"""The invariants on batch work: a commit that each allows, and the nearest that it does not."""

import pytest
from msgspec.structs import replace

from rota import (
    After,
    Concurrency,
    Config,
    Job,
    Node,
    OutcomeStatus,
    Queue,
    Reschedule,
    RetryRule,
    events,
)
from rota.audit.invariants import Invariants
from rota.projections import Claim, Slot, Tracker, Trigger
from rota.projections.events import Origin, Verdict
from rota.projections.model.allocations import NO_ATTEMPTS, FinishedRun
from rota.projections.model.job_state import Dependency, GivenUp
from rota.projections.model.policies import MatchedRule, RuleSource
from rota.projections.model.reasons import Reason
from tests.audit.audited import Audited
from tests.handmade import at, regrouped
from tests.support import batch, seconds

SUCCEEDED, FAILED, STOPPED = OutcomeStatus
GROW = RetryRule("retry", reasons=["out_of_memory"], memory_factor=2)
TWICE = RetryRule("retry", exit_codes=[1], limit=2)


@pytest.fixture
def log():
    log = Audited("n1")
    log.add(events.LeaderElected(epoch=1, rules=2))
    return log


def unless(sound, code):
    return [] if sound else [code]


def finish(log, job, outcome):
    return log.add(events.JobFinished(job, outcome=outcome, reason="completed"))


def evaluation(job):
    return events.EvaluationCreated(job, "e0", trigger=Trigger.REQUESTED)


def waiting(log, when="succeeded"):
    life = log.submit(batch("first"))
    log.submit(
        batch("next", after=[After("first", when)]), dependencies=(Dependency("first", life, when),)
    )


# Arrays


@pytest.mark.parametrize("exited", [True, False])
def test_a_run_counts_against_max_running_until_it_exits(log, exited):
    log.stop(first := log.run(batch("job", count=3, max_running=1)))
    if exited:
        log.complete(first)
    assert log.planned("job", index=1) == unless(exited, "max_running")


@pytest.mark.parametrize(("most", "gives_up"), [(1, True), (1, False), (2, True), (2, False)])
def test_a_job_is_given_up_exactly_past_max_failures(log, most, gives_up):
    log.fail(log.run(batch("job", count=3, max_failures=most)), Verdict.EXHAUSTED)
    log.fail(last := log.place("job", index=1))
    denial = log.about(last, events.RescheduleDecided, verdict=Verdict.EXHAUSTED, used=1, limit=1)
    end = [events.JobGivenUp("job", why=GivenUp(Reason.MAX_FAILURES))] * gives_up
    assert log.commit(denial, *end) == unless(gives_up == (most == 1), "max_failures")


def test_nothing_runs_of_a_job_that_was_given_up(log):
    log.run(batch("job", count=2, expires_at=at(0)))
    log.add(events.JobGivenUp("job", why=GivenUp(Reason.EXPIRED)))
    assert log.planned("job", index=1) == ["stopped_job"]
    assert log.commit(events.JobRedacted("job")) == ["stopped_job"]


@pytest.mark.parametrize("kept", [True, False])
def test_finished_work_runs_again_only_under_a_version_that_asks_for_it(log, kept):
    log.complete(done := log.run(job := batch("job", count=2)))
    log.submit(regrouped(job, max_running=5), keeps_finished=kept)
    assert log.planned("job") == unless(not kept, "finished_work")
    released = log.about(done, events.AllocationReleased, reason=Reason.UPDATED)
    assert log.commit(released) == unless(not kept, "finished_work")


@pytest.mark.parametrize("cpu", [100, 200])
def test_results_are_kept_only_for_the_same_work(log, cpu):
    log.submit(batch("job"))
    submitted = log.submission(batch("job", cpu=cpu, max_running=1), keeps_finished=True)
    assert log.commit(submitted) == unless(cpu == 100, "finished_work")


# Gates


@pytest.mark.parametrize("limit", [1, 2])
def test_a_key_is_held_until_the_last_exit(log, limit):
    holder = log.run(batch("one", count=2, concurrency=Concurrency("k")))
    assert log.planned("one", index=1) == []
    log.stop(holder)
    log.submit(batch("two", concurrency=Concurrency("k", limit)))
    assert log.planned("two") == unless(limit == 2, "concurrency")


def test_a_key_is_followed_through_versions_and_exits(log):
    audit, keyed = Invariants(log.state), batch("one", concurrency=Concurrency("k"))
    for id in ("one", "two"):
        assert log.commit(log.submission(batch(id)), audit=audit) == []
        assert log.planned(id, audit=audit) == []
    assert log.commit(log.submission(keyed), audit=audit) == []
    assert log.commit(log.submission(replace(keyed, id="two")), audit=audit) == ["concurrency"]
    for each in log.state.allocations():
        log.commit(log.about(each.id, events.AllocationCompleted, reason="completed"), audit=audit)
    assert log.commit(log.submission(replace(keyed, id="three")), audit=audit) == []
    assert log.planned("three", audit=audit) == []


@pytest.mark.parametrize("outcome", [None, *OutcomeStatus])
@pytest.mark.parametrize("when", ["succeeded", "failed", "ended"])
@pytest.mark.parametrize("is_met", [True, False])
def test_an_ending_either_meets_a_dependency_or_lets_it_down(log, outcome, when, is_met):
    waiting(log, when)
    assert log.state.job("next").unmet
    ended = finish(log, "first", outcome) if outcome else 0
    why = GivenUp(
        Reason.DEPENDENCY_FAILED, FAILED if when == "succeeded" else STOPPED, dependency="first"
    )
    met = [events.DependencyMet("next", dependency="first", met_at=ended), evaluation("next")]
    found = log.commit(*met) if is_met else log.commit(events.JobGivenUp("next", why=why))
    assert found == unless(outcome and is_met == (when in ("ended", outcome)), "dependency")


def test_a_dependent_is_not_placed_early_nor_left_waiting(log):
    waiting(log)
    before = log.state
    assert log.planned("next") == ["dependency"]
    log.state = before
    met = events.DependencyMet("next", dependency="first", met_at=finish(log, "first", SUCCEEDED))
    before = log.state
    assert log.commit(met) == ["forgotten"]
    log.state = before
    assert log.commit(events.JobRetired("first")) == ["dependency"]


@pytest.mark.parametrize(
    ("bound", "sound"),
    [
        (lambda life: [Dependency("first", life)], True),
        (lambda life: [], False),
        (lambda life: [Dependency("first", life + 1)], False),
        (lambda life: [Dependency("first", life, met_at=life)], False),
    ],
)
def test_a_job_waits_for_what_its_spec_names(log, bound, sound):
    dependencies = tuple(bound(log.submit(batch("first"))))
    submitted = log.submission(batch("next", after=["first"]), dependencies=dependencies)
    assert log.commit(submitted) == unless(sound, "dependency")


@pytest.mark.parametrize("now", [9, 10])
def test_nothing_starts_before_its_time(log, now):
    log.submit(batch("job", start_at=at(10)), starts_at=at(10))
    log.now = at(now)
    reached = events.StartTimeReached("job")
    assert log.commit(reached, evaluation("job")) == unless(now == 10, "start_time")
    assert log.planned("job") == unless(now == 10, "start_time")


@pytest.mark.parametrize(("field", "code"), [("start_at", "start_time"), ("expires_at", "expiry")])
def test_the_times_of_a_spec_are_kept(log, field, code):
    assert log.commit(log.submission(batch("job", **{field: at(10)}))) == [code]


@pytest.mark.parametrize(("now", "started"), [(9, False), (10, False), (10, True)])
def test_a_job_expires_at_its_time_unless_it_has_started(log, now, started):
    log.submit(batch("job", count=2, expires_at=at(10)), expires_at=at(10))
    if started:
        log.complete(log.place("job", index=1))
    log.now, before, expired = at(now), log.state, now == 10 and not started
    assert log.planned("job") == unless(not expired, "expiry")
    log.state = before
    assert log.commit(events.JobGivenUp("job", why=GivenUp(Reason.EXPIRED))) == unless(
        expired, "expiry"
    )


@pytest.mark.parametrize("now", [29, 30])
def test_the_time_limit_is_not_early_and_is_a_failure(log, now):
    log.tell(run := log.run(batch("job", time_limit=30)), events.AllocationStarted)
    log.now = at(now)
    stop = log.about(run, events.AllocationStopped, reason=Reason.TIME_LIMIT, slot=Slot.HELD)
    assert log.commit(stop) == unless(now == 30, "time_limit")
    assert log.commit(log.about(run, events.AllocationCompleted, reason="completed")) == [
        "time_limit"
    ]


@pytest.mark.parametrize(
    ("options", "sound"),
    [
        ({"max_running": 1, "retry_rules": [TWICE]}, True),
        ({"time_limit": 5}, False),
        ({"retry_rules": [GROW]}, False),
        ({"retry_rules": [RetryRule("fail", errors=["E"])]}, False),
    ],
)
def test_an_old_agent_gets_no_setting_that_it_would_ignore(log, options, sound):
    log.register(Node("n1", agent_release=1))
    log.submit(batch("job", **options))
    assert log.planned("job") == unless(sound, "old_agent")


# Verdicts


def judged(log, job, matched=None, *, tracker=NO_ATTEMPTS, then=(), failure=None, **verdict):
    """Audit the verdict on a failure of the job. `matched` is an index into its group's rules."""
    run = log.run(job, tracker=tracker)
    log.evaluate(job.id)
    log.tell(
        run, events.AllocationFailed, **{"reason": "task_failed", "exit_code": 1, **(failure or {})}
    )
    if isinstance(matched, int):
        matched = MatchedRule(job.groups[0].retry_rules[matched], RuleSource.GROUP, matched)
    verdict = {"verdict": Verdict.RETRY, "used": 0, "limit": 1, "delay": seconds(1), **verdict}
    decided = log.about(run, events.RescheduleDecided, matched=matched, **verdict)
    return log.commit(decided, *(make(run) for make in then))


@pytest.mark.parametrize("matched", [None, 0, 1, 2, 3])
def test_the_first_rule_that_matches_in_full_decides(log, matched):
    rules = [
        RetryRule("retry", exit_codes=[1], message="other"),
        RetryRule("retry", errors=["KeyError"]),
        RetryRule("retry", errors=["OSError"], reasons=["task_failed"], message="reset"),
        RetryRule("retry", exit_codes=[1]),
    ]
    failure = {"errors": ("BrokenPipeError", "OSError"), "message": "it was reset"}
    found = judged(log, batch("job", retry_rules=rules), matched, failure=failure)
    assert found == unless(matched == 2, "retry_rule")


@pytest.mark.parametrize("source", [RuleSource.QUEUE, RuleSource.PLATFORM])
def test_a_queues_rule_goes_before_the_platforms(log, source):
    rules = [RetryRule("retry", exit_codes=[1])]
    log.add(
        events.ConfigChanged(
            config=Config(queues={"default": Queue(retry_rules=rules)}, retry_rules=rules)
        )
    )
    found = judged(log, batch("job"), MatchedRule(rules[0], source, 0))
    assert found == unless(source is RuleSource.QUEUE, "retry_rule")


@pytest.mark.parametrize(
    ("uses", "verdict", "sound"),
    [(1, {}, True), (2, {}, False), (2, {"used": 1}, False), (1, {"is_free": False}, False)],
)
def test_a_rule_keeps_to_its_own_limit(log, uses, verdict, sound):
    job, verdict = batch("job", retry_rules=[TWICE]), {"used": uses, "is_free": True, **verdict}
    found = judged(log, job, 0, tracker=Tracker().using(TWICE, uses), **verdict)
    assert found == unless(sound, "budget")


def test_only_a_rule_with_a_limit_or_one_that_ignores_spares_the_policy(log):
    job = batch("job", retry_rules=[RetryRule("retry", exit_codes=[1])])
    assert judged(log, job, 0, is_free=True) == ["budget"]
    ignoring = batch("other", retry_rules=[RetryRule("ignore", exit_codes=[1])])
    assert judged(log, ignoring, 0, is_free=True, used=9) == []
    assert judged(log, ignoring, 0, is_free=True, delay=seconds(0)) == ["budget"]


@pytest.mark.parametrize("total", [2, 3])
def test_max_total_bounds_a_line(log, total):
    job = batch("job", reschedule=Reschedule(max_total=3))
    assert judged(log, job, tracker=Tracker(total=total)) == unless(total == 2, "budget")


@pytest.mark.parametrize("action", ["fail", "fail_job"])
@pytest.mark.parametrize("gives_up", [True, False])
def test_a_failing_rule_fails_what_it_says(log, action, gives_up):
    job = batch("job", retry_rules=[RetryRule(action, exit_codes=[1])])
    then = [lambda run: events.JobGivenUp("job", why=GivenUp("task_failed", allocation=run))]
    found = judged(log, job, 0, verdict=Verdict.FAIL, then=then * gives_up)
    assert found == unless(gives_up == (action == "fail_job"), "retry_rule")
    assert judged(log, replace(job, id="other"), 0) == ["retry_rule"]


@pytest.mark.parametrize("factor", [None, 4.0, 8.0])
def test_memory_grows_by_the_rules_factor(log, factor):
    job, failure = batch("job", retry_rules=[GROW]), {"reason": "out_of_memory"}
    found = judged(
        log, job, 0, tracker=Tracker(memory_factor=2.0), failure=failure, memory_factor=factor
    )
    assert found == unless(factor == 4, "memory")


@pytest.mark.parametrize(
    ("changes", "memory_mb", "codes"),
    [
        ({}, 600, []),
        ({}, 599, ["claim"]),
        ({"memory_factor": 1.0}, 300, ["memory"]),
        ({"rule_uses": ()}, 600, ["tracker"]),
    ],
)
def test_a_line_hands_on_what_it_has_through_a_change_of_limits(log, changes, memory_mb, codes):
    tracker = Tracker(memory_factor=2.0).using(TWICE, 1)
    log.stop(old := log.run(job := batch("job"), tracker=tracker), Slot.OWED)
    log.submit(regrouped(job, max_running=2), keeps_finished=True)
    fields = {"tracker": replace(tracker, **changes), "claim": Claim(100, memory_mb, 300)}
    assert log.planned("job", replaces=old, **fields) == codes


# Retry


@pytest.mark.parametrize("asked", ["job", "other", None])
@pytest.mark.parametrize("kind", ["batch", "service"])
def test_only_a_retry_renews_budgets(log, asked, kind):
    log.submit(batch("other"))
    log.fail(run := log.run(Job.single("job", type=kind)), Verdict.EXHAUSTED)
    released = log.about(run, events.AllocationReleased, reason=Reason.RETRIED)
    renewal = released if kind == "batch" else log.about(run, events.AllocationRetried)
    found = log.commit(*[events.JobRetried(asked)] * bool(asked), renewal)
    assert found == unless(asked == "job", "retry")


def test_what_failed_for_good_keeps_its_place(log):
    log.fail(run := log.run(batch("job")), Verdict.EXHAUSTED)
    assert log.commit(log.about(run, events.AllocationReleased, reason=Reason.SURPLUS)) == [
        "budget"
    ]


@pytest.mark.parametrize(
    ("changes", "position", "codes"),
    [
        ({}, 4, []),
        ({"version": 0}, 4, ["version"]),
        ({"keeps_finished": False}, 4, ["finished_work"]),
        ({"origin": Origin.REVIVAL}, 4, ["retry"]),
        ({"origin": Origin.SUBMIT, "keeps_finished": False}, 4, ["version"]),
        ({}, 2, ["identity"]),
    ],
)
def test_a_retired_job_comes_back_as_it_was(log, changes, position, codes):
    log.complete(log.run(job := batch("job", count=2)))
    finish(log, "job", FAILED)
    log.add(events.JobRetired("job"))
    fields = {"version": 1, "life": 3, "origin": Origin.RETRY, "keeps_finished": True, **changes}
    run = FinishedRun(f"a{position}", "main", 0, "n1", position, at(0), at(0))
    back = [log.submission(job, **fields), events.ResultsRestored("job", runs=(run,))]
    audit = Invariants(log.state)
    assert log.commit(events.JobRetried("job"), *back, audit=audit)[:1] == codes
    assert codes or log.planned("job", audit=audit) == ["finished_work"]


@pytest.mark.parametrize("let_down", [True, False])
def test_only_what_a_dependency_ended_is_revived(log, let_down):
    waiting(log)
    job = log.state.job("next")
    why = GivenUp(Reason.DEPENDENCY_FAILED, dependency="first") if let_down else GivenUp("expired")
    log.add(events.JobGivenUp("next", why=why))
    fields = {"origin": Origin.REVIVAL, "keeps_finished": True, "dependencies": job.dependencies}
    found = log.commit(events.JobRetried("first"), log.submission(job.spec, **fields))
    assert found == unless(let_down, "retry")
