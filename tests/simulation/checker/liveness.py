"""Once the log is quiet, all that fits and has budget must be running.

Each excuse in this file is a rule that docs/reference/guarantees.md lists.
"""

from types import SimpleNamespace

from tests.simulation.checker import batch_work, gates, room, sharing
from tests.simulation.checker.ledger import needs_restart, require


def check_rest(ledger, is_silent, now):
    ledger.now = now
    for id, (job, blocked) in ledger.evaluations.items():
        waits = blocked or gates.lacks_key(ledger, ledger.jobs[job])
        require(waits, "left pending", f"evaluation {id} of {job} never runs")
    for run in ledger.live.values():
        require(run.wanted and run.status == "running", "left pending", f"{run} is {run.status}")
        require(not batch_work.is_overdue(run, now), "time limit", f"{run} runs on")
    for name, node in ledger.nodes.items():
        require(node.ready != is_silent(name), "heartbeats", f"{name} has ready={node.ready}")
        _check_drain(ledger, name, node)
    waiting = {job for job, _ in ledger.evaluations.values()}
    require(ledger.holds.keys() <= waiting, "hold", f"{ledger.holds.keys() - waiting} wait in vain")
    for job in ledger.jobs.values():
        if job.stopped or job.given_up:
            require(job.finished, "outcome", f"{job.id} has none")
        elif gates.check_waiting(ledger, job, now):
            require(not job.finished, "outcome", f"{job.id} has one while it waits")
        elif not (job.spec.periodic or job.spec.parameterized):
            _check_job(ledger, job, job.id in waiting)


def is_excused(job):
    """Whether the job may have work left that only its next evaluation would find."""
    lagging = any(_awaits_evaluation(job, run) for run in job.runs)
    return lagging or job.spec.type == "sysbatch" or job.is_erased(job.spec)


def _check_drain(ledger, name, node):
    """With no deadline a drain waits for batch work, and for a service that is short already."""
    if node.drain is None:
        return
    left = [run for run in ledger.holders(name) if run.spec.type != "system"]
    require(left and node.drain.deadline is None, "drain", f"that of {name} does not end")
    for run in left:
        group = run.book.spec.group(run.group)
        up = sum(each.group == run.group for each in run.book.wanted)
        require(run.is_finite or up < group.count, "drain", f"{run} is never moved")


def _check_job(ledger, job, waiting):
    idle = not (job.wanted or waiting or job.spec.type == "system")
    over = job.finished or job.deployment_status == "running"
    require(over or not idle, "outcome", f"{job.id} has none")
    if job.is_erased(job.spec):
        return
    for run in job.wanted:
        require(job.spec.group(run.group), "surplus", f"{run} is of no group")
    wants = []
    for group in job.spec.groups:
        find = _wanted_on_nodes if job.per_node else _wanted_of_count
        found = [want for want in find(ledger, job, group) if not job.is_erased(want.spec)]
        wants += found[: batch_work.may_still_start(job, group)]
    if gates.lacks_key(ledger, job):
        is_broken = job.spec.gang and any(r.denied and _counts(job, r) for r in job.seats.values())
        has_gap = any(_awaits_evaluation(job, run) for run in job.seats.values())
        needs_key = job.per_node or ((wants or has_gap) and not is_broken)
        require(needs_key or not waiting, "outcome", f"{job.id} waits for a key that it needs not")
    elif job.spec.gang:
        _check_gang(ledger, job, wants)
    else:
        for want in wants:
            nodes = _nodes_for(ledger, job, want)
            require(not nodes, "not running", f"{job.id}.{want.group.name} fits on {nodes}")
            _check_share(ledger, job, want)
        _check_hold(ledger, job, wants)
    _check_deployment(job, wants)


def delayed_by_backfill(ledger):
    """The held jobs that could start, but for backfill. It may be asked at any time."""
    for job in map(ledger.jobs.get, () if ledger.config.paused else ledger.holds):
        is_plain = not (job.runs or job.spec.gang or job.spec.groups[0].update)
        nodes = _nodes_for(ledger, job, _want(job, job.spec.groups[0])) if is_plain else []
        backfill = [r for r in ledger.live.values() if sharing.is_backfill(ledger, job, r)]
        if job.spec.groups[0].count and any(run.wanted and run.node in nodes for run in backfill):
            yield job.id


def _check_share(ledger, job, want):
    """No queue stays below its share while victims exist that would help."""
    shares = sharing.Shares(ledger, job.spec.queue)
    for name, node in ledger.nodes.items():
        for victims in sharing.ways_to_reclaim(ledger, shares, job, ledger.holders(name)):
            helps = _takes(ledger, job, want, node, shares, gone=victims)
            require(not helps, "fair share", f"{job.id} does not take the room of {victims}")


def _check_hold(ledger, job, wants):
    """A job that has waited long enough has a hold, if a node could take whatever it wants."""
    has_daemons = any(each.spec.type == "system" for each in ledger.lives.values())
    if wants and not has_daemons and sharing.deserves_hold(ledger, job, ledger.now):
        others = [run for run in ledger.live.values() if run.book is not job]
        nodes = ledger.nodes.values()
        could = all(
            any(_takes(ledger, job, w, node, None, others) for node in nodes) for w in wants
        )
        require(job.id in ledger.holds or not could, "patience", f"{job.id} has no hold")


def _want(job, group, *, spec=None, node=None, leaving=None, memory_factor=1):
    spec = spec or job.spec
    group = room.grown(spec.group(group.name), memory_factor)
    return SimpleNamespace(spec=spec, group=group, node=node, leaving=leaving)


def _wanted_of_count(ledger, job, group):
    seated = [run for run in job.seats.values() if run.group == group.name]
    members = [run for run in seated if not run.canary]
    running = sum(run.is_active for run in members)
    require(running <= group.count, "surplus", f"{job.id}.{group.name} runs {running}")
    canaries = job.unpromoted.get(group.name, 0)
    halted = canaries or job.deployment_status == "failed"
    counted = [run for run in members if _counts(job, run)]
    vacant = [run for run in counted if _is_owed(job, run)]
    for run in sorted(vacant, key=lambda run: run.index):
        yield _want(
            job, group, spec=run.spec if canaries else None, memory_factor=run.memory_factor
        )
    missing = len(counted) < group.count
    if missing and not halted:
        yield _want(job, group)
    trials = [run for run in seated if run.canary]
    short = len(trials) < canaries or any(_is_owed(job, run) for run in trials)
    if short and job.deployment_status == "running":
        yield _want(job, group, memory_factor=max((r.memory_factor for r in trials), default=1))
    if not halted and not _is_paced(job, counted, vacant or missing):
        updates = list(_updates(job, group, sorted(counted, key=lambda run: run.index)))
        rolls = group.update and job.deployment_status == "running"
        yield from updates[: group.update.max_parallel] if rolls else updates


def _wanted_on_nodes(ledger, job, group):
    seated = [run for run in job.seats.values() if run.group == group.name]
    for run in seated:
        node = ledger.nodes.get(run.node)
        if run.is_active and _was_seen(job, node):
            suits = group.count and room.suits(job.spec, group, node.spec, staying=True)
            require(suits, "surplus", f"{run} is on a node that does not suit it")
    if not group.count or job.deployment_status == "failed":
        return
    for name, node in ledger.nodes.items():
        run = job.seats.get((group.name, name, False))
        if (run is None or _is_owed(job, run)) and _was_seen(job, node):
            yield _want(job, group, node=name)
    if not job.unpromoted.get(group.name) and not _is_paced(job, seated, False):
        nodes = ledger.nodes
        seen = [run for run in seated if run.node in nodes and _was_seen(job, nodes[run.node])]
        yield from _updates(job, group, seen)


def _was_seen(job, node):
    """A sysbatch job does not follow the nodes."""
    return job.spec.type == "system" or node.opened_at <= job.planned_at


def _updates(job, group, members):
    for run in members:
        outdated = run.version != job.version
        stands = run.is_kept and (run.fate == "finished" or run.denied or not _is_owed(job, run))
        if outdated and (run.is_active or (needs_restart(run, job.spec) and not stands)):
            yield _want(job, group, node=run.node if job.per_node else None, leaving=run)


def _is_paced(job, members, short):
    """A running deployment updates no more while one is unhealthy, or others are still to start."""
    unproven = any(run.deployment == job.deployment and not run.healthy for run in members)
    return job.deployment_status == "running" and (unproven or short)


def _counts(job, run):
    """Whether it takes one of the group's places, if only until its replacement does."""
    if run.is_active:
        return True
    if run.fate == "finished" and not run.is_finite:
        return _awaits_evaluation(job, run)
    return not (run.is_finite and not run.is_kept and (run.denied or _ran_out(run)))


def _ran_out(run):
    return run.fate in ("finished", "failed") or run.charge is not None


def _is_owed(job, run):
    if run.is_active or run.denied or _awaits_evaluation(job, run):
        return False
    if run.fate == "finished":
        return job.spec.type == "system"
    if job.spec.type == "sysbatch":
        return run.charged_preemptions is not None
    if run.charge is not None and run.deployment == job.deployment:
        held = job.deployment_status == "running" and run.healthy is not False
        return not (held or job.deployment_status == "failed")
    return True


def _awaits_evaluation(job, run):
    """These endings ask for no evaluation, so they are made good only by the job's next one."""
    lazy = {
        "service": ("finished",),
        "system": ("finished", "failed", "requested"),
        "batch": () if job.spec.gang else ("drained",),
        "sysbatch": (),
    }
    by_rule = run.fate == "drained" and run.charge is not None
    return run.fate in lazy[job.spec.type] and not by_rule and run.fate_at > job.planned_at


def _nodes_for(ledger, job, want):
    shares = sharing.Shares(ledger, job.spec.queue)
    return [
        name
        for name, node in ledger.nodes.items()
        if want.node in (None, name) and _takes(ledger, job, want, node, shares)
    ]


def _takes(ledger, job, want, node, shares, gone=()):
    """With no `shares`, holds do not count."""
    group, spec, leaving = want.group, node.spec, [want.leaving]
    holders = ledger.holders(spec.name)
    others = [run for run in holders if run is not want.leaving and run not in gone]
    stayers = [run.claim for run in others if gone or not sharing.yields(ledger, job, run)]
    return (
        node.ready
        and node.eligible
        and room.suits(want.spec, group, spec)
        and not room.collides(spec, holders)
        and not (shares and sharing.is_held_back(ledger, shares, job, group, spec.name, ledger.now))
        and not room.is_crowded(ledger, job, want.spec, group, spec, leaving=leaving)
        and _queue_allows(ledger, job, group, 1, leaving)
        and room.has_room(group, spec, stayers)
        and room.has_dynamic_ports(group, spec, [run.claim for run in others])
    )


def _queue_allows(ledger, job, group, count, leaving):
    """What a core costs depends on the node, so the dearest counts."""
    size = max(room.size_on(group, node.spec) for node in ledger.nodes.values())
    return room.queue_allows(ledger, job.spec.queue, [size] * count, leaving=leaving)


def _check_gang(ledger, job, wants):
    """Packing is not exact, so only a gang with a free node for each member has to be running."""
    seated = list(job.seats.values())
    if any(run.denied and _counts(job, run) for run in seated) or not wants:
        return
    kept = [run for run in seated if run.is_active or run.fate == "finished"]
    if any(want.leaving for want in wants) or any(_awaits_evaluation(job, run) for run in kept):
        return
    factor = max((run.memory_factor for run in seated), default=1)
    members = [
        room.grown(group, factor)
        for group in job.spec.groups
        for _ in range(group.count - sum(r.group == group.name and _counts(job, r) for r in kept))
    ]
    for names in _domains(ledger, job):
        whole = _gang_fits(ledger, job, members, names)
        require(not whole, "not running", f"the gang {job.id} fits on {names}")


def _member(job, group):
    return SimpleNamespace(spec=job.spec, group=group, node=None, leaving=None)


def _domains(ledger, job):
    if (label := job.spec.gang.uniform_label) is None:
        return [list(ledger.nodes)]
    values = {name: node.spec.meta.get(label) for name, node in ledger.nodes.items()}
    taken = {values[run.node] for run in job.wanted}
    return [
        [name for name in values if values[name] == value]
        for value in sorted(filter(None, set(values.values())))
        if taken <= {value}
    ]


def _gang_fits(ledger, job, members, names):
    rules = [*job.spec.constraints, *(rule for group in members for rule in group.constraints)]
    if len(members) > 1 and any(rule.operator == "distinct_property" for rule in rules):
        return False
    places = [set(_nodes_for(ledger, job, _member(job, group))) & set(names) for group in members]
    sizes = [max(room.size_on(g, n.spec) for n in ledger.nodes.values()) for g in members if names]
    enough = members and all(len(each) >= len(members) for each in places)
    return enough and room.queue_allows(ledger, job.spec.queue, sizes)


def _check_deployment(job, wants):
    if job.deployment_status != "running" or job.unpromoted or wants:
        return
    seated = job.seats.values()
    well = all(
        run.is_active and run.version == job.version and (run.healthy or not run.deployment)
        for run in seated
    )
    require(not well, "deployment", f"that of {job.id} has nothing to wait for, and does not end")
