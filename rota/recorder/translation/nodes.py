"""What became of a node."""

from collections import defaultdict

from rota.explain.wording.words import printable
from rota.projections import events as ev
from rota.projections.model.node_state import Drain, NodeStatus
from rota.projections.model.nodes import Device, HostNetwork, Node
from rota.projections.model.recording import NODE_ID, SHORT_ID
from rota.recorder import nomad
from rota.recorder.translation.commit import Commit

DEVICE_IDS = "nomad.ids"  # the attribute that lists a device's instances, in order
_INITIALIZING = "initializing"
_CAUSES = {
    "Node heartbeat missed": ev.NodeCause.HEARTBEAT_MISSED,
    "Node reregistered by heartbeat": ev.NodeCause.HEARTBEAT,
}


def observe(commit: Commit, node: nomad.Node) -> None:
    name, spec = _name(commit, node), None
    known = commit.state.nodes.get(name)
    if known is None or known.spec != (spec := _spec(node, name)):
        commit.emit(ev.NodeRegistered(name, spec=spec or _spec(node, name)))
    commit.see(node, name=name)
    with commit.about(node.key):
        status = NodeStatus.DOWN if node.status == _INITIALIZING else NodeStatus(node.status)
        if status is not commit.state.nodes[name].status:
            commit.emit(ev.NodeStatusChanged(name, status=status, cause=_cause(node)))
    _drain(commit, node, name)
    eligible = node.scheduling_eligibility == "eligible"
    if eligible != commit.state.nodes[name].eligible:
        commit.emit(ev.NodeEligibilityChanged(name, eligible=eligible))


def host_of(commit: Commit, allocation: nomad.Allocation) -> str:
    """A node that was never seen gets a stand-in of no size, until it is."""
    node = nomad.Node(allocation.node_id, name=allocation.node_name)
    if (name := _name(commit, node)) not in commit.state.nodes:
        observe(commit, node)
    return name


def remove(commit: Commit, id: str) -> None:
    """One that still holds allocations stays, as down, until Nomad has ended those."""
    name = commit.node_name(id)
    if (node := commit.state.nodes.get(name)) is not None:
        if node.drain is not None:
            commit.emit(ev.NodeDrainEnded(name, cancelled=True))
        if commit.state.use(name).holders:
            if node.status is not NodeStatus.DOWN:
                down, cause = NodeStatus.DOWN, ev.NodeCause.UNSTATED
                commit.emit(ev.NodeStatusChanged(name, status=down, cause=cause))
            return
        commit.emit(ev.NodeRemoved(name))
    commit.forget(nomad.Topic.NODE.key(id))


def _name(commit: Commit, node: nomad.Node) -> str:
    if (sighting := commit.sighting(node.key)) and sighting.name:
        return sighting.name
    if (name := printable(node.name)) and name not in commit.state.nodes:
        return name
    return f"{name}-{node.id[:SHORT_ID]}".removeprefix("-")


def _cause(node: nomad.Node) -> ev.NodeCause:
    if node.status == _INITIALIZING:
        return ev.NodeCause.INITIALIZING
    news = (each.message for each in node.events or () if each.create_index == node.modify_index)
    return _CAUSES.get(next(news, ""), ev.NodeCause.UNSTATED)


def _drain(commit: Commit, node: nomad.Node, name: str) -> None:
    known = commit.state.nodes[name].drain
    if (strategy := node.drain_strategy) is not None:
        drain = Drain(nomad.if_set(strategy.force_deadline), strategy.ignore_system_jobs)
        if drain != known:
            commit.emit(ev.NodeDrainStarted(name, drain=drain))
    elif known is not None:
        cancelled = node.last_drain is not None and node.last_drain.status == "canceled"
        commit.emit(ev.NodeDrainEnded(name, cancelled=cancelled))


def _spec(node: nomad.Node, name: str) -> Node:
    """Its size is what allocations may use, without what is reserved."""
    has = node.node_resources or nomad.NodeResources()
    reserved = node.reserved_resources or nomad.Reserved()
    addresses = defaultdict(list)
    for each in (each for network in has.node_networks or () for each in network.addresses or ()):
        addresses[each.alias].append(each.address)
    drivers = (node.drivers or {}).items()
    return Node(
        name,
        cpu=has.cpu.cpu_shares - reserved.cpu.cpu_shares,
        memory_mb=has.memory.memory_mb - reserved.memory.memory_mb,
        disk_mb=has.disk.disk_mb - reserved.disk.disk_mb,
        cores=has.cpu.total_cpu_cores or None,
        datacenter=node.datacenter,
        pool=node.node_pool or "default",
        node_class=node.node_class,
        attributes={**(node.attributes or {}), NODE_ID: node.id},
        meta=node.meta or {},
        drivers=sorted(driver for driver, found in drivers if found.detected and found.healthy),
        devices=[_device(each) for each in has.devices or ()],
        reserved_ports=_ports(reserved.networks.reserved_host_ports),
        dynamic_ports=(has.min_dynamic_port or 20000, has.max_dynamic_port or 32000),
        host_networks=[HostNetwork(alias, addresses=own) for alias, own in addresses.items()],
    )


def _device(device: nomad.Device) -> Device:
    ids = sorted(each.id for each in device.instances or ())
    return Device(device.model, count=len(ids), attributes={DEVICE_IDS: ",".join(ids)})


def _ports(ranges: str) -> list[int]:
    """From `22,8000-8010`."""
    parts = ([end.strip() for end in part.split("-")] for part in ranges.split(","))
    bounds = [(int(ends[0]), int(ends[-1])) for ends in parts if all(map(str.isdecimal, ends))]
    return [port for low, high in bounds for port in range(low, min(high, 65535) + 1)]
