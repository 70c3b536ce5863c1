"""What may never happen to nodes, slots and gangs. Each check sees the ledger before its event."""

from collections import Counter

from tests.simulation.checker import room
from tests.simulation.checker.ledger import needs_restart, require


def check_placement(ledger, run):
    node, job = ledger.nodes[run.node], run.book
    group = room.grown(run.group_spec, run.memory_factor)
    awaited = [each for each in ledger.holders(run.node) if each.id in run.waits_for]
    beside = [each.claim for each in ledger.holders(run.node) if each not in awaited]
    require(not job.stopped, "stopped job", f"{run} is placed")
    require(node.ready and node.eligible, "feasibility", f"{run}: the node takes no work")
    require(room.suits(run.spec, group, node.spec), "feasibility", f"{run}: the node is unsuitable")
    require(not any(each.wanted for each in awaited), "waiting", f"{run} waits for one that stays")
    crowded = room.is_crowded(ledger, job, run.spec, group, node.spec, leaving=awaited)
    require(not crowded, "distinct", f"{run} has a neighbour that it may not have")
    size = room.size_of(run.claim)
    require(size == room.size_on(group, node.spec), "claim", f"{run} claims {size}")
    fits = room.within([size, *map(room.size_of, beside)], room.capacity(node.spec))
    require(fits, "overfilled node", f"{run} does not fit")
    require(room.queue_allows(ledger, run.queue, [size]), "queue limit", f"{run} passes it")
    collides = room.collides(node.spec, [run, *ledger.holders(run.node)])
    require(not collides, "port collision", f"{run}: a port that the node reserves is held")
    for victim in (each for each in awaited if each.book is not job):
        needed = not room.has_room(group, node.spec, [*beside, victim.claim])
        require(needed, "preemption", f"{run} would fit beside {victim}")
    _check_ports(run, node.spec)
    _check_exclusive(run, beside)
    gpus = sum(device.count for device in node.spec.devices)
    require(all(each.index < gpus for each in run.claim.devices), "device", f"{run}: no such one")


def check_start(ledger, run):
    """Whatever was planned, what is really running together must not clash."""
    started = [each for each in ledger.holders(run.node) if each.status != "pending"]
    early = [each for each in started if each.id in run.waits_for]
    require(not early, "waiting", f"{run} starts before {early} ended")
    order = list(ledger.live)
    for other in started:
        older, newer = sorted((run, other), key=lambda each: order.index(each.id))
        _check_exclusive(newer, [older.claim])
    _check_devices(run, [each.claim for each in started])


def check_update(ledger, run, version):
    spec = run.book.specs[version]
    require(version == run.book.version and run.is_active, "in place", f"{run} to {version}")
    require(not needs_restart(run, spec), "in place", f"{run} needs a restart")
    size = room.size_of(run.claim)
    admitted = run.queue == spec.queue or room.queue_allows(ledger, spec.queue, [size])
    require(admitted, "queue limit", f"{run} moves past that of {spec.queue}")


def check_outcome(job, outcome):
    """A batch job has succeeded exactly if each of its slots has had its work done."""
    if job.given_up and not job.stopped:
        require(outcome == job.given_up.outcome, "outcome", f"{job.id} ends as {outcome}")
    elif job.spec.type == "batch" and not job.stopped:
        done = Counter(run.group for run in job.seats.values() if run.fate == "finished")
        counts = {group.name: group.count for group in job.spec.groups if group.count}
        succeeded = bool(counts) and all(done[name] >= count for name, count in counts.items())
        require(succeeded == (outcome == "succeeded"), "outcome", f"{job.id} ends as {outcome}")


def check_rollout(run):
    """It is stopped for a newer version, which a failed or unpromoted deployment must not do."""
    job = run.book
    on_trial = run.group in job.unpromoted and not job.per_node
    halted = on_trial or job.deployment_status == "failed"
    require(not (halted and run.is_active and run.is_seated), "deployment", f"{run} is updated")


def check_drained(ledger, name, now, *, ends):
    """Before its deadline, a drain stops system jobs last, and ends only once all has exited."""
    drain = ledger.nodes[name].drain
    counts_system = ends and not drain.ignore_system_jobs
    left = [run for run in ledger.holders(name) if counts_system or run.spec.type != "system"]
    overdue = drain.deadline is not None and drain.deadline <= now
    require(overdue or not left, "drain", f"that of {name} does not wait for {left}")


def check_retirement(run):
    require(not run.is_live and not run.is_seated, "retirement", f"{run} still counts")


def check_slots(job):
    """After a commit. One whose node is silent may stand beside its replacement."""
    present = [run for run in job.wanted if run.status != "unknown"]
    for slot, count in Counter(run.slot for run in present).items():
        require(count == 1, "two in a slot", f"{job.id} has {count} allocations for {slot}")
    require(not (job.stopped and job.wanted), "stopped job", f"{job.wanted} go on")
    require(not ((job.finished or job.given_up) and job.wanted), "outcome", f"{job.wanted} go on")
    if not job.per_node:
        allowed = job.unpromoted if job.deployment_status == "running" else {}
        for group, count in Counter(run.group for run in present if run.canary).items():
            require(count <= allowed.get(group, 0), "canaries", f"{job.id}.{group} has {count}")


def check_count(run):
    """A new name is only for a group that is short of its count."""
    job, group = run.book, run.book.spec.group(run.group)
    filled = [
        each
        for each in job.wanted
        if each.group == run.group and each.is_seated and not each.canary
    ]
    spare = job.per_node or run.canary or len(filled) < group.count
    require(group.count and spare, "count", f"{run} is one too many")


def check_gang(ledger, job, *, grew, broke):
    """After a commit in which it `grew`, or in which a member was interrupted."""
    members = job.wanted
    if job.spec.gang is None or not members:
        return
    if not grew:
        require(not broke, "partial gang", f"{members} run on without {broke}")
        return
    whole = Counter(
        run.group
        for run in job.seats.values()
        if run.is_active or (run.is_finite and run.fate == "finished")
    )
    short = [group.name for group in job.spec.groups if whole[group.name] < group.count]
    require(not short, "partial gang", f"{job.id} starts with too few of {short}")
    stale = [run for run in members if needs_restart(run, job.spec)]
    require(not stale, "partial gang", f"{stale} are of another version")
    if label := job.spec.gang.uniform_label:
        values = {ledger.nodes[run.node].spec.meta.get(label) for run in members}
        require(len(values) == 1 and None not in values, "gang label", f"{job.id} is on {values}")


def check_collisions(ledger, name):
    if (node := ledger.nodes.get(name)) is not None:
        collides = room.collides(node.spec, ledger.holders(name))
        require(collides == node.collision_noted, "port collision", f"{name}: the log is wrong")


def _check_ports(run, node):
    bound = {each.label: each for each in run.claim.ports}
    for port in run.group_spec.ports:
        held = bound.pop(port.label, None)
        low, high = (port.static, port.static) if port.static else node.dynamic_ports
        right = held and low <= held.port <= high and held.shared == port.ignore_collision
        require(right and held.address in room.addresses(node, port.host_network), "port", f"{run}")
    require(not bound, "port", f"{run} did not ask for {list(bound)}")


def _check_exclusive(run, claims):
    taken = {(held.port, held.address) for claim in claims for held in claim.ports}
    for held in run.claim.ports:
        free = held.shared or (held.port, held.address) not in taken
        require(free, "port held twice", f"{run} gets {held.port}")
    _check_devices(run, claims)


def _check_devices(run, claims):
    loads = room.device_loads([run.claim, *claims])
    for grant in run.claim.devices:
        require(loads[grant.index] <= room.WHOLE, "device held twice", f"{run} gets {grant}")
