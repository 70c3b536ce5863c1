"""Shares and holds, worked out the slow and obvious way."""

from collections import defaultdict
from fractions import Fraction
from itertools import combinations

from tests.simulation.checker import room
from tests.simulation.checker.ledger import require

MOST_HOLDS = 8


class Shares:
    """What each queue has and is due, as the ledger stands when this is made."""

    def __init__(self, ledger, claimant):
        self._ledger = ledger
        nodes = [node.spec for node in ledger.nodes.values() if node.ready]
        self._whole = _sum(
            (n.cpu, n.memory_mb, n.disk_mb or 0, room.WHOLE * sum(d.count for d in n.devices))
            for n in nodes
        )
        sizes = defaultdict(list, {claimant: []})
        for run in ledger.live.values():
            if run.wanted:
                sizes[run.queue].append(room.size_of(run.claim))
        for job in ledger.jobs.values():
            if any(job.lacks):
                sizes[job.spec.queue].append(job.lacks)
        self.had = {queue: self.of(queue) for queue in sizes}
        self.due = self._divide({queue: self._demand(queue, e) for queue, e in sizes.items()})

    def of(self, queue, without=()):
        """As the ledger stands now."""
        runs = [run for run in self._ledger.live.values() if run.wanted and run.queue == queue]
        return self._cost(_sum(room.size_of(run.claim) for run in runs if run not in without))

    def floors(self, job):
        """What the other queues keep from the job, as the ledger stands now."""
        queue = job.spec.queue
        has = self.had[queue] if job.spec.gang else self.of(queue)
        return self.fair if has < self.fair[queue] else self.due

    def was_above(self, queue):
        return self.had.get(queue, 0) > self.due.get(queue, 0)

    def _demand(self, queue, sizes):
        limits = room.limits_of(self._ledger, queue) or [None] * 4
        pairs = zip(_sum(sizes), limits, strict=True)
        return self._cost([size if most is None else min(size, most) for size, most in pairs])

    def _cost(self, size):
        return max((Fraction(a, b) for a, b in zip(size, self._whole, strict=True) if b), default=0)

    def _divide(self, demands):
        listed = self._ledger.config.queues
        weights = {name: Fraction(listed[name].weight if name in listed else 1) for name in demands}
        given, left = dict.fromkeys(demands, 0), 1
        while left and (hungry := [name for name in demands if given[name] < demands[name]]):
            rate = left / sum(weights[name] for name in hungry)
            for name in hungry:
                given[name] = min(demands[name], given[name] + rate * weights[name])
            left = 1 - sum(given.values())
        self.fair = {name: weights[name] / sum(weights.values()) for name in demands}
        return {name: max(given[name], self.fair[name]) for name in demands}


def holds_on(ledger, shares, job, node):
    """The jobs for which the node is held against this one."""

    def order(each):
        return -each.spec.priority, shares.was_above(each.spec.queue), each.queued_at

    there = [ledger.jobs[id] for id, hold in ledger.holds.items() if node in hold.nodes]
    return [each for each in there if order(each) < order(job) and job.spec.type != "system"]


def is_held_back(ledger, shares, job, group, node, now):
    stay = group.time_limit and group.time_limit + max(task.kill_timeout for task in group.tasks)
    starts = [ledger.holds[each.id].start for each in holds_on(ledger, shares, job, node)]
    return not all(stay and job.spec.preemptible and e and now + stay <= e for e in starts)


def is_backfill(ledger, job, run):
    hold, theirs = ledger.holds.get(job.id), run.book.spec
    yields = theirs.preemptible and theirs.priority <= job.spec.priority and run.status != "unknown"
    return bool(hold) and run.node in hold.nodes and job.id in run.backfills and yields


def yields(ledger, job, run):
    return room.may_evict(ledger, job, run) or is_backfill(ledger, job, run)


def check_placement(ledger, shares, run, victims):
    """`victims` were evicted for its queue's share. Each comes with what its queue must keep."""
    job, ahead = run.book, holds_on(ledger, shares, run.book, run.node)
    held = is_held_back(ledger, shares, job, run.group_spec, run.node, ledger.now)
    require(not held, "hold", f"{run} goes before {[each.id for each in ahead]}")
    require({each.id for each in ahead} == set(run.backfills), "hold", f"{run} does not yield")
    ledger.counts["backfill"] += bool(ahead)
    for victim, floor in victims:
        keeps = shares.of(victim.queue) >= floor
        keeps = keeps or any(each.book.given_up for each, _ in victims)  # by its own `max_failures`
        require(keeps, "fair share", f"{victim} leaves {victim.queue} below its share")


def check_eviction(ledger, shares, victim, event):
    job = ledger.jobs[event.by_job]
    if event.shares is None:
        allowed = yields(ledger, job, victim)
        ledger.counts["backfill preempted"] += event.was_backfill
        require(victim.is_active and allowed, "preemption", f"{job.id} may not evict {victim}")
        return
    queue = job.spec.queue
    has = shares.had[queue] if job.spec.gang else shares.of(queue)
    allowed = victim.is_active and _may_reclaim(ledger, shares, job, victim)
    require(allowed and has < shares.due[queue], "fair share", f"{job.id} may not evict {victim}")
    ledger.counts["preempted for a share"] += 1


def ways_to_reclaim(ledger, shares, job, holders):
    """Each set of a node's holders that the job could evict for its queue's share."""
    if shares.had[job.spec.queue] >= shares.due[job.spec.queue]:
        return
    floors = shares.floors(job)
    candidates = [run for run in holders if _may_reclaim(ledger, shares, job, run)][-8:]
    for size in range(1, len(candidates) + 1):
        for victims in combinations(candidates, size):
            gone = [e for run in victims for e in (run.book.wanted if run.spec.gang else [run])]
            if all(shares.of(run.queue, gone) >= floors[run.queue] for run in victims):
                yield gone


def deserves_hold(ledger, job, now):
    patience, since = ledger.config.patience, job.blocked_since
    ahead = [id for id in ledger.holds if ledger.jobs[id].spec.queue == job.spec.queue]
    waited = patience is not None and since is not None and now - since >= patience
    return waited and not job.per_node and len(ahead) < MOST_HOLDS


def _may_reclaim(ledger, shares, job, run):
    theirs = run.book.spec
    return (
        ledger.config.preemption.fair_share
        and not (job.per_node or run.book.per_node or run.book is job)
        and theirs.preemptible
        and theirs.priority <= job.spec.priority
        and run.status != "unknown"
        and shares.was_above(run.queue)
    )


def _sum(sizes):
    return tuple(map(sum, zip((0, 0, 0, 0), *sizes, strict=True)))
