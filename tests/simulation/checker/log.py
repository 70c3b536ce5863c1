"""Reads each record as it is stored, and holds it to the rules before it enters the ledger."""

from collections import defaultdict
from datetime import timedelta

from tests.simulation.checker import batch_work, budgets, gates, liveness, safety, sharing
from tests.simulation.checker.ledger import require
from tests.simulation.schedulers import ON_PURPOSE, RECKLESS
from tests.simulation.specs import SECRET

_NOT_INTERRUPTED = ("finished", "surplus", "group_removed", "updated")
_PROMPTLY = timedelta(seconds=0.1)
_VERDICT = ("job", "verdict", "used", "delay", "matched", "is_free")


class LogChecker:
    def __init__(self, ledger, *, is_prompt):
        self._ledger = ledger
        self._commits = defaultdict(list)  # where each actor's commits end
        self._epoch, self._leader = 0, None
        self._commit = []
        self._shares, self._reclaimed = None, []  # before the plan, and for its next placement
        self._is_prompt, self._delayed = is_prompt, []

    def read(self, entry, record, writer):
        ledger, at = self._ledger, f"at {record.position}"
        require(record.time >= ledger.now, "time", f"it runs backwards {at}")
        require(all(0 < each < record.position for each in record.causes), "causes", at)
        require(SECRET.encode() not in entry.payload, "secret", f"it is in the log {at}")
        if record.type == "LeaderElected":
            require(record.event.epoch == self._epoch + 1, "fencing", f"an epoch repeats {at}")
            self._epoch, self._leader = record.event.epoch, writer
        if record.actor in ("scheduler", "timer"):
            require(writer == self._leader, "fencing", f"a deposed leader writes {at}")
        late = self._delayed and record.time - ledger.now > _PROMPTLY
        require(not late, "backfill", f"it keeps {self._delayed} waiting {at}")
        ledger.now = record.time
        self._check_event(record)
        ledger.enter(record)
        self._commit.append(record)
        if record.ends_commit:
            self._check_commit()
            self._commits[record.actor].append(record.position)
            self._commit = []

    def acknowledged(self, actor, receipt, shown_position):
        commits = self._commits[actor]
        durable = receipt.position <= shown_position <= self._ledger.position
        require(durable, "acknowledgement", f"{receipt} is ahead of the store or the state")
        there = commits == [receipt.position] or not (commits or receipt.changed)
        require(there, "acknowledgement", f"{actor} got {receipt}, and committed at {commits}")

    def refused(self, actor):
        require(not self._commits[actor], "acknowledgement", f"{actor} was refused, yet committed")

    def _check_event(self, record):
        ledger, event = self._ledger, record.event
        run = ledger.runs.get(getattr(event, "allocation", None))
        match record.type:
            case "AllocationPlaced":
                self._check_placed(ledger.run_of(event), event)
            case "JobSubmitted":
                gates.check_submitted(ledger, event)
            case "DependencyMet":
                awaited = ledger.jobs[event.job].awaited[event.dependency]
                gates.check_met(ledger, awaited, event.met_at)
            case "JobGivenUp":
                gates.check_given_up(ledger, ledger.jobs[event.job], event.why)
                batch_work.check_given_up(ledger, ledger.jobs[event.job], event.why)
            case "AllocationStarted":
                require(run.status == "pending", "status", f"{run} starts when {run.status}")
                safety.check_start(ledger, run)
            case "AllocationCompleted" | "AllocationFailed" | "AllocationLost":
                require(run.is_live, "status", f"{run} ends twice")
                polite = run.fate == "time_limit" and record.type == "AllocationCompleted"
                require(not polite, "time limit", f"{run} passed it, and does not fail")
            case "AllocationUpdated":
                safety.check_update(ledger, run, event.version)
            case "AllocationPreempted":
                sharing.check_eviction(ledger, self._shares, run, event)
                if event.shares:
                    floors = self._shares.floors(ledger.jobs[event.by_job])
                    self._reclaimed.append((run, floors[run.queue]))
            case "PlanProposed":
                self._shares = sharing.Shares(ledger, ledger.jobs[event.job].spec.queue)
            case "AllocationStopped" | "AllocationReleased":
                if getattr(event, "slot", "released") == "released":
                    budgets.check_release(ledger, run, retried=run.job == self._retried())
                if event.reason == "time_limit":
                    require(
                        batch_work.is_overdue(run, record.time), "time limit", f"{run} has time"
                    )
                if event.reason == "updated" and self._commit[0].event.scheduler != RECKLESS:
                    safety.check_rollout(run)
                if event.reason == "drained" and run.spec.type == "system":
                    safety.check_drained(ledger, run.node, record.time, ends=False)
            case "NodeDrainEnded" if not event.cancelled:
                safety.check_drained(ledger, event.node, record.time, ends=True)
            case "RescheduleDecided":
                self._check_verdict(run, event)
            case "PreemptionRetryDecided":
                budgets.check_preemption_retry(ledger, run, event, self._sharing_the_fate_of(run))
            case "Retired":
                for id in event.allocations:
                    safety.check_retirement(ledger.runs[id])
            case "JobFinished":
                safety.check_outcome(ledger.jobs[event.job], event.outcome)
            case "JobRetired":
                job = ledger.jobs[event.job]
                over = job.finished and not any(each.is_live for each in job.runs)
                require(over, "retirement", f"{job.id} is not over")
            case "SchedulerFailed":
                planted = ON_PURPOSE in event.error or "no plan within" in event.error
                require(planted, "scheduler", event.error)
            case "PlanRejected":
                self._check_rejection(event)

    def _check_placed(self, run, event):
        safety.check_placement(self._ledger, run)
        sharing.check_placement(self._ledger, self._shares, run, self._reclaimed)
        self._reclaimed = []
        budgets.check_succession(self._ledger, run, event)
        require(
            gates.may_start(self._ledger, run.book, self._ledger.now), "gate", f"{run} is early"
        )
        batch_work.check_placed(run, in_order=self._is_fresh_and_honest())
        if run.slot not in run.book.seats:
            safety.check_count(run)

    def _check_verdict(self, run, event):
        together = self._sharing_the_fate_of(run)
        if run is together[0]:
            budgets.check_reschedule(self._ledger, run, event, together)
        else:
            first = next(e.event for e in self._commit[::-1] if e.type == "RescheduleDecided")
            same = all(getattr(event, name) == getattr(first, name) for name in _VERDICT)
            require(same, "partial gang", f"{run} gets a verdict of its own")

    def _check_rejection(self, event):
        """On the very state that it saw, the built-in scheduler must agree with the applier."""
        require(not self._is_fresh_and_honest(), "disagreement", f"{event.refusals}")

    def _is_fresh_and_honest(self):
        first = self._commit[0]
        proposed = first.event
        saw_all = proposed.plan.position == first.position - 1 and proposed.decided_at == first.time
        return saw_all and proposed.scheduler != RECKLESS

    def _retried(self):
        """The job that this commit retries."""
        return next(
            (each.event.job for each in self._commit[:1] if each.type == "JobRetried"), None
        )

    def _sharing_the_fate_of(self, run):
        if run.book.spec.gang is None:
            return [run]
        return [each for each in self._interrupted() if each.book is run.book] or [run]

    def _interrupted(self):
        """Those that this commit has ended or stopped so far, in that order."""
        if not self._commit:
            return []
        start = self._commit[0].position
        ids = {getattr(record.event, "allocation", None) for record in self._commit}
        runs = [run for run in map(self._ledger.runs.get, ids) if run and run.fate_at >= start]
        return sorted(runs, key=lambda run: run.fate_at)

    def _check_commit(self):
        ledger, interrupted = self._ledger, self._interrupted()
        events = [record.event for record in self._commit]
        grown = {each.event.job for each in self._commit if each.type == "AllocationPlaced"}
        for id in dict.fromkeys(getattr(event, "job", None) for event in events):
            if (job := ledger.jobs.get(id)) is not None:
                safety.check_slots(job)
                batch_work.check_job(job)
                broke = [r for r in interrupted if r.book is job and r.fate not in _NOT_INTERRUPTED]
                seated = [run for run in broke if run.is_seated]
                safety.check_gang(ledger, job, grew=id in grown, broke=seated)
        for run in interrupted:
            budgets.check_charged(ledger, run)
        if retried := self._retried():
            revived = {each.event.job for each in self._commit if each.type == "JobSubmitted"}
            batch_work.check_retried(ledger, ledger.jobs[retried], revived)
        gates.check_holds(ledger)
        if self._is_prompt:
            self._delayed = list(liveness.delayed_by_backfill(ledger))
        for name in dict.fromkeys(getattr(event, "node", None) for event in events):
            safety.check_collisions(ledger, name)
