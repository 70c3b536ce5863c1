"""Whether a node is the right kind for a group, however full it is."""

from fnmatch import fnmatchcase

from rota.projections.model.frozen import Value
from rota.projections.model.jobs import DeviceRequest, Group, Job, has_items
from rota.projections.model.node_state import NodeState, NodeStatus
from rota.projections.model.nodes import Node
from rota.projections.model.preferences import Constraint, Operator, TaintEffect, Toleration
from rota.projections.model.reasons import Check, Misfit, Reason
from rota.scheduler.rules.devices import suitable_devices
from rota.scheduler.rules.operators import node_passes, tolerates
from rota.scheduler.rules.ports import addresses_of

ALL_POOLS = "all"
_ABOUT_NEIGHBOURS = (Operator.DISTINCT_HOSTS, Operator.DISTINCT_PROPERTY)


class Requirements(Value, frozen=True):
    """All that decides which nodes suit a group. Equal requirements share their answers."""

    pool: str
    datacenters: tuple[str, ...]
    constraints: tuple[Constraint, ...]
    any_of: tuple[tuple[Constraint, ...], ...]
    drivers: tuple[str, ...]
    tolerations: tuple[Toleration, ...]
    devices: tuple[DeviceRequest, ...]
    host_networks: tuple[str, ...]
    newer_setting: str = ""  # one that an agent of the first release would ignore


def requirements_of(job: Job, group: Group) -> Requirements:
    return Requirements(
        job.pool,
        tuple(job.datacenters),
        tuple(
            rule
            for rule in (*job.constraints, *group_constraints(group))
            if rule.operator not in _ABOUT_NEIGHBOURS
        ),
        tuple(map(tuple, group.any_of)),
        tuple([task.driver for task in group.tasks if task.driver]),
        tuple(group.tolerations),
        tuple([request for task in group.tasks for request in task.devices]),
        tuple([port.host_network for port in group.ports if port.host_network != "default"]),
        _newer_setting(job, group),
    )


def _newer_setting(job: Job, group: Group) -> str:
    if has_items(group):
        return "items"
    if group.time_limit is not None:
        return "time_limit"
    for rule in group.retry_rules:
        if rule.errors or rule.memory_factor != 1 or Reason.OUT_OF_MEMORY in rule.reasons:
            return "retry_rules"
    return "after" if job.after else ""


def label_target(label: str) -> str:
    """A gang's label may be a bare name or any target."""
    return label if label.startswith("${") else f"${{label.{label}}}"


def unavailable(node: NodeState) -> Misfit | None:
    if node.status is not NodeStatus.READY:
        return Misfit(Check.NOT_READY)
    return None if node.eligible else Misfit(Check.INELIGIBLE)


def unsuitable(needs: Requirements, node: Node) -> Misfit | None:
    """The first requirement that the node does not meet."""
    if needs.pool not in (node.pool, ALL_POOLS):
        return Misfit(Check.POOL, needs.pool)
    if not any(_in_datacenter(node, pattern) for pattern in needs.datacenters):
        return Misfit(Check.DATACENTER, ", ".join(needs.datacenters))
    for rule in needs.constraints:
        if not node_passes(rule, node):
            return Misfit(Check.CONSTRAINT, _spell(rule))
    if needs.any_of and not any(all(node_passes(r, node) for r in term) for term in needs.any_of):
        terms = (" and ".join(map(_spell, term)) for term in needs.any_of)
        return Misfit(Check.CONSTRAINT, " or ".join(terms))
    for driver in needs.drivers:
        if node.drivers and driver not in node.drivers:
            return Misfit(Check.DRIVER, driver)
    for request in needs.devices:
        if not suitable_devices(node, request):
            return Misfit(Check.MISSING_DEVICE, request.name)
    for network in needs.host_networks:
        if not addresses_of(node, network):
            return Misfit(Check.HOST_NETWORK, network)
    if needs.newer_setting and node.agent_release == 1:
        return Misfit(Check.OLD_AGENT, needs.newer_setting)
    for taint in node.taints:
        binding = taint.effect is not TaintEffect.PREFER_NO_SCHEDULE
        if binding and not tolerates(needs.tolerations, taint):
            return Misfit(Check.TAINT, taint.key)
    return None


def may_stay(needs: Requirements, node: Node) -> bool:
    """Whether work that is on the node already can remain there. Taints only bar new work."""
    misfit = unsuitable(needs, node)
    return misfit is None or misfit.check is Check.TAINT


def _in_datacenter(node: Node, pattern: str) -> bool:
    if pattern in ("*", node.datacenter):
        return True
    # Only `*` is special.
    return fnmatchcase(node.datacenter, pattern.replace("[", "[[]").replace("?", "[?]"))


def group_constraints(group: Group) -> list[Constraint]:
    return [*group.constraints, *(rule for task in group.tasks for rule in task.constraints)]


def _spell(rule: Constraint) -> str:
    return f"{rule.attribute} {rule.operator} {rule.value}".strip()
