"""A pod as a group: one task for each container that runs for the pod's whole life."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from rota.jobfiles.armada import resources, selectors
from rota.jobfiles.armada.resources import CPU, DISK, MEMORY, Amounts
from rota.jobfiles.armada.schema import Container, ContainerPort, Entry, Pod, Warn, carry, read
from rota.jobfiles.tree import Tree
from rota.jobfiles.units import mebibytes
from rota.projections.errors import shown
from rota.projections.model.jobs import Group, Lifecycle, Port, Task
from rota.projections.model.policies import Reschedule
from rota.projections.model.preferences import Constraint
from rota.scheduler.rules.limits import MAX_PORT

_MAX_GRACE_SECONDS = 300
_MAX_DEADLINE_SECONDS = 2**31 - 1
_NEVER = Reschedule(attempts=0)


class _Part(NamedTuple):
    tree: Tree
    container: Container
    carried: dict[str, Any]
    needs: resources.Needs
    lifecycle: Lifecycle


def read_pod(tree: Tree, entry: Entry, extras: Mapping[str, Any], warn: Warn) -> tuple[Group, str]:
    """The pod's group, and the name of its priority class if it has one."""
    pod, setup = read(tree, Pod, warn)
    parts = _parts(tree, pod, warn)
    running = [part for part in parts if part.lifecycle != Lifecycle.PRESTART]
    # Init containers run one at a time, and prestart tasks all at once, so these are no tasks.
    init = [part for part in parts if part.lifecycle == Lifecycle.PRESTART]
    if init:
        setup["initContainers"] = [carry(part.tree) for part in init]
    requests = [part.needs.requests for part in running]
    total = resources.pod_request(requests, [part.needs.requests for part in init])
    shares, grace = resources.shares(requests, total), _grace(tree, pod)
    constraints = selectors.selector_constraints(entry.required_node_labels | pod.node_selector)
    if pod.node_name:
        constraints.append(Constraint(selectors.NODE_NAME, value=pod.node_name))
    terms = selectors.required_terms(pod.affinity, warn)
    if len(terms) == 1:
        constraints += terms.pop()
    group = Group(
        "main",
        tasks=[_task(part, share, grace) for part, share in zip(running, shares, strict=True)],
        ports=_host_ports(parts, warn),
        disk_mb=mebibytes(total[DISK]),
        constraints=constraints,
        any_of=terms,
        tolerations=[selectors.toleration(item, warn) for item in pod.tolerations],
        reschedule=_NEVER,
        time_limit=_deadline(tree, pod),
        meta=entry.labels,
        setup=setup,
        extras=extras,
    )
    return group, pod.priority_class_name


def _parts(tree: Tree, pod: Pod, warn: Warn) -> list[_Part]:
    if not pod.containers:
        raise tree.at("containers").error("a pod needs at least one container")
    parts: dict[str, _Part] = {}
    for index, item in enumerate([*pod.containers, *pod.init_containers]):
        container, carried = read(item, Container, warn)
        if container.name in parts:
            raise item.at("name").error(f"a second container is named {shown(container.name)}")
        as_init = Lifecycle.SIDECAR if container.restart_policy == "Always" else Lifecycle.PRESTART
        lifecycle = Lifecycle.MAIN if index < len(pod.containers) else as_init
        needs = resources.container_needs(container.resources, warn)
        parts[container.name] = _Part(item, container, carried, needs, lifecycle)
    return list(parts.values())


def _grace(tree: Tree, pod: Pod) -> timedelta:
    seconds = pod.termination_grace_period_seconds or 1
    if not 1 <= seconds <= _MAX_GRACE_SECONDS:
        raise tree.at("terminationGracePeriodSeconds").mismatch(f"from 0 to {_MAX_GRACE_SECONDS}")
    return timedelta(seconds=seconds)


def _deadline(tree: Tree, pod: Pod) -> timedelta | None:
    if (seconds := pod.active_deadline_seconds) is None:
        return None
    if not 1 <= seconds <= _MAX_DEADLINE_SECONDS:
        raise tree.at("activeDeadlineSeconds").mismatch(f"from 1 to {_MAX_DEADLINE_SECONDS}")
    return timedelta(seconds=seconds)


def _task(part: _Part, share: Amounts, grace: timedelta) -> Task:
    container = part.container
    config = {
        "image": container.image,
        "command": container.command,
        "args": container.args,
        "env": [
            {"name": v.name, "valueFrom": carry(v.value_from)}
            for v in container.env
            if v.value_from
        ],
        "ports": [carry(port) for port in container.ports],
    }
    memory_limit = part.needs.limits.get(MEMORY, 0)
    may_burst = memory_limit > max(share[MEMORY], part.needs.requests[MEMORY])
    return Task(
        container.name,
        config={key: value for key, value in config.items() if value} | part.carried,
        env={v.name: v.value or "" for v in container.env if v.value_from is None},
        cpu=max(share[CPU], 1),
        memory_mb=mebibytes(share[MEMORY]),
        memory_max_mb=mebibytes(memory_limit) if may_burst else None,
        devices=resources.device_requests(share),
        lifecycle=part.lifecycle,
        kill_timeout=grace,
    )


def _host_ports(parts: Sequence[_Part], warn: Warn) -> list[Port]:
    """A container's port is its pod's own affair, unless it is bound to one of the host's."""
    seen: dict[int, int] = {}
    for tree in (tree for part in parts for tree in part.container.ports):
        port, _ = read(tree, ContainerPort, warn)
        if not 1 <= port.container_port <= MAX_PORT:
            raise tree.at("containerPort").mismatch(f"from 1 to {MAX_PORT}")
        if not 0 <= port.host_port <= MAX_PORT:
            raise tree.at("hostPort").mismatch(f"from 1 to {MAX_PORT}")
        if port.container_port in seen:
            raise tree.error(f"the container port {port.container_port} appears twice in this pod")
        seen[port.container_port] = port.host_port
    return [Port(f"port-{inner}", static=host, to=inner) for inner, host in seen.items() if host]
