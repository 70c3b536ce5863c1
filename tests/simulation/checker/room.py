"""Whether a group may go on a node, worked out the slow and obvious way.

It knows only the operators and fields that the workload uses.
"""

import re
from collections import Counter
from math import ceil

from msgspec.structs import replace

WHOLE = 1000
_PHASES = (("prestart", "sidecar"), ("sidecar", "main", "poststart"), ("poststop",))


def value_of(target, node):
    scope, _, key = target[2:-1].partition(".")
    return {"meta": node.meta, "attr": node.attributes, "node": {key: node.name}}[scope].get(key)


def _passes(rule, node):
    if rule.operator == "distinct_hosts":
        return True
    value = value_of(rule.attribute, node)
    if rule.operator == "!=":
        return value != rule.value
    tests = {
        "=": lambda: value == rule.value,
        ">": lambda: int(value) > int(rule.value),
        "regexp": lambda: re.search(rule.value, value),
        "distinct_property": lambda: True,
    }
    return value is not None and bool(tests[rule.operator]())


def addresses(node, network):
    named = [each.addresses for each in node.host_networks if each.name == network]
    return ["default"] if network == "default" else named[0] if named else []


def suits(job, group, node, *, staying=False):
    """Whether the node is of the right kind, however full."""
    tolerated = {each.key for each in group.tolerations}
    gpus = sum(device.count for device in node.devices)
    return (
        job.pool in ("all", node.pool)
        and ("*" in job.datacenters or node.datacenter in job.datacenters)
        and all(_passes(rule, node) for rule in (*job.constraints, *group.constraints))
        and any(all(_passes(rule, node) for rule in each) for each in group.any_of or [()])
        and all(not node.drivers or task.driver in ("", *node.drivers) for task in group.tasks)
        and all(request.count <= gpus for request in _device_requests(group))
        and all(addresses(node, port.host_network) for port in group.ports)
        and not (node.agent_release and _is_new_style(job, group))
        and (staying or all(taint.key in tolerated for taint in node.taints))
    )


def _is_new_style(job, group):
    reported = any(rule.errors or "out_of_memory" in rule.reasons for rule in group.retry_rules)
    return job.after or group.time_limit or "items" in group.sealed or reported


def grown(group, factor):
    tasks = [replace(task, memory_mb=ceil(task.memory_mb * factor)) for task in group.tasks]
    return replace(group, tasks=tasks)


def size_on(group, node):
    """The cpu, memory, disk and thousandths of devices that it takes. With no node, the least."""

    def peak(field):
        return max(
            sum(getattr(task, field) for task in group.tasks if task.lifecycle in phase)
            for phase in _PHASES
        )

    core = 0 if node is None else node.cpu // node.cores if node.cores else 1000
    devices = sum(request.count * request.share for request in _device_requests(group))
    return peak("cpu") + peak("cores") * core, peak("memory_mb"), group.disk_mb, devices


def total(counted):
    """The least that so many of each group take."""
    sizes = [[count * each for each in size_on(group, None)] for group, count in counted]
    return tuple(map(sum, zip(*sizes, strict=True)))


def size_of(claim):
    return claim.cpu, claim.memory_mb, claim.disk_mb, sum(grant.share for grant in claim.devices)


def within(sizes, limits):
    totals = map(sum, zip(*sizes, strict=True))
    return all(limit is None or used <= limit for used, limit in zip(totals, limits, strict=False))


def capacity(node):
    return node.cpu, node.memory_mb, node.disk_mb


def device_loads(claims):
    loads = Counter()
    for claim in claims:
        for grant in claim.devices:
            loads[grant.index] += grant.share
    return loads


def has_dynamic_ports(group, node, claims):
    taken = {held.port for claim in claims for held in claim.ports if held.address == "default"}
    free = set(range(node.dynamic_ports[0], node.dynamic_ports[1] + 1))
    wanted = sum(port.static is None for port in group.ports)
    return wanted <= len(free - taken - set(node.reserved_ports))


def has_room(group, node, claims):
    """Whether one more allocation fits beside `claims`."""
    taken = {(held.port, held.address) for claim in claims for held in claim.ports}
    loads, gpus = device_loads(claims), range(sum(device.count for device in node.devices))

    def is_free(port):
        at = addresses(node, port.host_network)
        unheld = port.ignore_collision or any((port.static, each) not in taken for each in at)
        return unheld and port.static not in node.reserved_ports

    return (
        within([size_on(group, node), *map(size_of, claims)], capacity(node))
        and all(is_free(port) for port in group.ports if port.static)
        and has_dynamic_ports(group, node, claims)
        and all(
            sum(loads[index] + request.share <= WHOLE for index in gpus) >= request.count
            for request in _device_requests(group)
        )
    )


def collides(node, holders):
    return any(held.port in node.reserved_ports for run in holders for held in run.claim.ports)


def is_crowded(ledger, job, spec, group, node, *, leaving=()):
    """Whether a distinct rule, or a system job's one to a node, bars another allocation there."""
    own = [run for run in job.runs if run.is_live and run not in leaving]
    members = [run for run in own if run.group == group.name]
    if job.per_node and any(run.node == node.name for run in members):
        return True
    for rules, others in ((spec.constraints, own), (group.constraints, members)):
        for rule in rules:
            if rule.operator == "distinct_hosts" and any(r.node == node.name for r in others):
                return True
            if rule.operator == "distinct_property":
                value = value_of(rule.attribute, node)
                nodes = [ledger.nodes[run.node].spec for run in others if run.wanted]
                if sum(value_of(rule.attribute, n) == value for n in nodes) >= int(rule.value):
                    return True
    return False


def limits_of(ledger, queue):
    if (limits := ledger.config.queues.get(queue)) is None:
        return ()
    devices = limits.max_devices and limits.max_devices * WHOLE
    return limits.max_cpu, limits.max_memory_mb, limits.max_disk_mb, devices


def queue_allows(ledger, queue, sizes, *, leaving=()):
    runs = [r for r in ledger.live.values() if r.wanted and r.queue == queue and r not in leaving]
    return within([*sizes, *(size_of(run.claim) for run in runs)], limits_of(ledger, queue))


def may_evict(ledger, job, victim):
    theirs = victim.book.spec
    return (
        getattr(ledger.config.preemption, job.spec.type)
        and theirs.preemptible
        and theirs.priority + 10 <= job.spec.priority
        and victim.status != "unknown"
    )


def _device_requests(group):
    return [request for task in group.tasks for request in task.devices]
