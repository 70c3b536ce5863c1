"""Rules for a placement, at the moment that it is made.

A node can be overfull or have a port taken twice after it registers again with less. So these
rules do not ask that of every state: they ask that no placement brings it about.
"""

from collections.abc import Hashable

from rota.audit.invariants.ledger import Ledger, holdings
from rota.audit.invariants.transition import Breaches
from rota.projections.events import AllocationPlaced
from rota.projections.model.jobs import WHOLE_DEVICE, Group, Job, Lifecycle
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import DIMENSIONS, MEMORY, POOLED, Claim
from rota.projections.model.state import State


def check(before: State, placed: AllocationPlaced, after: State, ledger: Ledger) -> Breaches:
    node, job = before.nodes[placed.node], before.jobs[placed.job]
    if placed.allocation != f"a{after.position}":
        yield "identity", f"the id {placed.allocation} does not come from its position"
    if node.status is not NodeStatus.READY or not node.eligible or node.colliding_ports:
        yield "closed_node", f"{placed.allocation} is placed on {node.name!r}, which takes no work"
    if job.stopped:
        yield "stopped_job", f"{placed.allocation} is placed for the stopped job {job.id!r}"
    if (group := job.spec_of(placed.version).group(placed.group)) is None:
        yield "sequence", f"job {job.id!r} has no group {placed.group!r}"
    elif short := _short_of(group, placed.claim, placed.tracker.memory_factor):
        yield "claim", f"{placed.allocation} is not given the {short} that its group asks for"
    elif node.spec.agent_release == 1 and _needs_newer_agent(job.spec_of(placed.version), group):
        yield "old_agent", f"{placed.allocation} has settings that {node.name!r} would ignore"
    yield from _check_room(before, placed, node.spec, ledger)
    yield from _check_queue(after, job.spec.queue)


def reserved_ports(node: Node, address: str) -> set[int]:
    networks = (n for n in node.host_networks if address in (n.addresses or [n.name]))
    return set(node.reserved_ports).union(*(network.reserved_ports for network in networks))


def _needs_newer_agent(job: Job, group: Group) -> bool:
    """One of the first release knows no inputs or limits, and reports no class of an error."""
    return bool(job.after or group.time_limit is not None or "items" in group.sealed) or any(
        rule.errors or rule.memory_factor > 1 or Reason.OUT_OF_MEMORY in rule.reasons
        for rule in group.retry_rules
    )


def _short_of(group: Group, claim: Claim, memory_factor: float) -> str | None:
    """Sidecars and poststart tasks run beside the main ones, and each other task runs sometime."""
    beside = (Lifecycle.MAIN, Lifecycle.SIDECAR, Lifecycle.POSTSTART)
    together = [task for task in group.tasks if task.lifecycle in beside]
    phases = (together, *([task] for task in group.tasks if task.lifecycle not in beside))
    for each in POOLED:  # a resource is asked for by tasks, or by their group
        of_tasks = max(sum(getattr(task, each.field, 0) for task in tasks) for tasks in phases)
        grown = round(of_tasks * memory_factor, 3) if each is MEMORY else of_tasks
        if getattr(claim, each.field) < grown + getattr(group, each.field, 0):
            return each.word
    given = {binding.label: binding for binding in claim.ports}
    for port in group.ports:
        binding = given.get(port.label)
        if binding is None or port.static not in (None, binding.port):
            return f"port {port.label!r}"
        if binding.shared and not port.ignore_collision:
            return f"sole use of port {port.label!r}"
    asked = sum(each.count * each.share for task in group.tasks for each in task.devices)
    return "devices" if sum(grant.share for grant in claim.devices) < asked else None


def _check_room(before: State, placed: AllocationPlaced, node: Node, ledger: Ledger) -> Breaches:
    """It must fit beside all that it does not wait for, since only those can run with it."""
    growth: dict[Hashable, int] = {}
    _add(growth, placed.claim, 1)
    for id in dict.fromkeys(placed.waits_for):
        awaited = before.allocations_by_id[id]
        if awaited.node != node.name or not awaited.is_live:
            yield "waits_for", f"{placed.allocation} waits for {id}, which is not live on its node"
        _add(growth, awaited.claim, -1)

    def total(resource: Hashable) -> int:
        return ledger.held(node.name, resource) + growth[resource]

    for resource, limit in ((each.word, getattr(node, each.field)) for each in POOLED):
        if limit is not None and total(resource) > limit:
            yield "overfull", f"{node.name!r} would hold {total(resource)} of {limit} {resource}"
    for binding in placed.claim.ports:
        sharers = sum(
            each.shared and (each.port, each.address) == (binding.port, binding.address)
            for each in placed.claim.ports
        )
        if binding.port in reserved_ports(node, binding.address):
            yield "port", f"port {binding.port} is given out, but {node.name!r} reserves it"
        elif not binding.shared and total(("port", binding.port, binding.address)) > 1 + sharers:
            yield "port", f"port {binding.port} of {node.name!r} is given out twice"
    for grant in placed.claim.devices:
        instance = f"device {grant.index} of {grant.name!r} on {node.name!r}"
        if not any(d.name == grant.name and 0 <= grant.index < d.count for d in node.devices):
            yield "device", f"there is no {instance}"
        elif total(("device", grant.name, grant.index)) > WHOLE_DEVICE:
            yield "device", f"more than all of {instance} is given out"


def _add(totals: dict[Hashable, int], claim: Claim, times: int) -> None:
    for resource, amount in holdings(claim):
        totals[resource] = totals.get(resource, 0) + times * amount


def _check_queue(after: State, queue: str) -> Breaches:
    limits, use = after.config.queues.get(queue), after.queue_use.get(queue)
    if limits is None or use is None:
        return
    for each in DIMENSIONS:
        used, limit = getattr(use, each.field), getattr(limits, f"max_{each.field}", None)
        if limit is not None and used > limit * each.scale:
            held = f"{used / each.scale:.15g} of {limit} {each.word}"
            yield "queue_limit", f"queue {queue!r} would hold {held}"
