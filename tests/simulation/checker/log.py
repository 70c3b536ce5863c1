"""Reads each record as it is stored, and holds it to the rules before it enters the ledger."""

from collections import defaultdict

from tests.simulation.checker import budgets, safety
from tests.simulation.checker.ledger import require
from tests.simulation.schedulers import ON_PURPOSE, RECKLESS
from tests.simulation.specs import SECRET

_NOT_INTERRUPTED = ("finished", "surplus", "group_removed", "updated")


class LogChecker:
    def __init__(self, ledger):
        self._ledger = ledger
        self._commits = defaultdict(list)  # where each actor's commits end
        self._epoch, self._leader = 0, None
        self._commit = []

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
            case "AllocationStarted":
                require(run.status == "pending", "status", f"{run} starts when {run.status}")
                safety.check_start(ledger, run)
            case "AllocationCompleted" | "AllocationFailed" | "AllocationLost":
                require(run.is_live, "status", f"{run} ends twice")
            case "AllocationUpdated":
                safety.check_update(ledger, run, event.version)
            case "AllocationPreempted":
                safety.check_eviction(ledger, run, event.by_job)
            case "AllocationStopped" | "AllocationReleased":
                if getattr(event, "slot", "released") == "released":
                    budgets.check_release(ledger, run)
                if event.reason == "updated" and self._commit[0].event.scheduler != RECKLESS:
                    safety.check_rollout(run)
                if event.reason == "drained" and run.spec.type == "system":
                    safety.check_drained(ledger, run.node, record.time, ends=False)
            case "NodeDrainEnded" if not event.cancelled:
                safety.check_drained(ledger, event.node, record.time, ends=True)
            case "RescheduleDecided":
                budgets.check_reschedule(ledger, run, event, self._sharing_the_fate_of(run))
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
        budgets.check_succession(self._ledger, run, event)
        if run.slot not in run.book.seats:
            safety.check_count(run)

    def _check_rejection(self, event):
        """On the very state that it saw, the built-in scheduler must agree with the applier."""
        first = self._commit[0]
        proposed = first.event
        if proposed.scheduler != RECKLESS and proposed.plan.position == first.position - 1:
            require(proposed.decided_at != first.time, "disagreement", f"{event.refusals}")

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
                broke = [r for r in interrupted if r.book is job and r.fate not in _NOT_INTERRUPTED]
                seated = [run for run in broke if run.is_seated]
                safety.check_gang(ledger, job, grew=id in grown, broke=seated)
        for run in interrupted:
            budgets.check_charged(run)
        for name in dict.fromkeys(getattr(event, "node", None) for event in events):
            safety.check_collisions(ledger, name)
