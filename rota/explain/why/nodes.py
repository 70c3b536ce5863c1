"""How a node stands: whether it takes work, and what keeps it from doing so."""

from collections.abc import Iterator

from rota.explain.lookup.records import last_position, latest
from rota.explain.narrator import signed
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import sharing
from rota.explain.why.allocations import drain_clause, title
from rota.explain.why.steps import StepCollector
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import MAIN_RESOURCES, amount, counted, listed, moment
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation
from rota.projections.model.node_state import Drain, NodeState, NodeStatus
from rota.projections.model.resources import POOLED, node_limit, offered
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

_COMINGS_AND_GOINGS = (
    ev.AllocationPlaced,
    ev.AllocationEnded,
    ev.AllocationLost,
    ev.AllocationStopped,
    ev.AllocationPreempted,
    ev.AllocationDisconnected,
    ev.PlanRejected,
)


def summary(state: State, name: str) -> str:
    if (node := state.nodes.get(name)) is None:
        return f"The node {name} was removed."
    takes = (
        "takes new work" if node.takes_work and not node.colliding_ports else "takes no new work"
    )
    if node.takes_work and _excess(state, node):
        takes = "holds more than its size"
    return f"The node {name} is {'draining' if node.drain else node.status}, and {takes}."


async def findings(log: LogReader, state: State, name: str, steps: StepCollector) -> list[Finding]:
    await steps.add_latest([ev.NodeEvent], node=name)
    await steps.add_latest(_COMINGS_AND_GOINGS, node=name)
    if (node := state.nodes.get(name)) is None:
        return []
    found = [*await _barriers(log, state, node), *sharing.of_node(state, node), use(state, node)]
    await steps.add_positions(*(each.position for each in found), pin=True)
    return found


async def _barriers(log: LogReader, state: State, node: NodeState) -> list[Finding]:
    found, name, until = [], node.name, state.position
    if node.status is not NodeStatus.READY:
        for record in await latest(log, until, [ev.NodeStatusChanged], node=name):
            text, facts = signed(sentence(record.event), record), spelt_out(record.event)
            found.append(Finding("not_ready", text, record.position, facts))
    if node.drain is not None:
        (started,) = await latest(log, until, [ev.NodeDrainStarted], node=name)
        found += _drain(state, name, node.drain, started)
    elif not node.eligible:
        kinds = (ev.NodeEligibilityChanged, ev.NodeDrainStarted)
        for record in await latest(log, until, kinds, node=name):
            drained = isinstance(record.event, ev.NodeDrainStarted)
            how = "A drain left it" if drained else f"The actor {record.actor} made it"
            text = f"{how} ineligible, until it is made eligible again."
            text = signed(text, record) if drained else text
            found.append(Finding("ineligible", text, record.position, {"by_drain": drained}))
    if excess := _excess(state, node):
        position = await last_position(log, until, [ev.NodeRegistered], node=name)
        text = (
            f"It registered again, too small in {listed(excess)} for what its allocations hold; "
            "they stay, and new work must wait for room."
        )
        found.append(Finding("overcommitted", text, position, {"resources": excess}))
    if node.colliding_ports:
        position = await last_position(log, until, [ev.PortCollisionDetected], node=name)
        ports = listed(node.colliding_ports, most=8)
        taken = f"Ports {ports} are" if len(node.colliding_ports) > 1 else f"Port {ports} is"
        holding = dict.fromkeys(each.holder for each in node.collisions)
        who = listed(_holder(state, id) for id in holding)
        text = f"{taken} taken twice, by {who}; it gets no work until that ends."
        found.append(
            Finding("port_collision", text, position, {"ports": list(node.colliding_ports)})
        )
    return found


def _holder(state: State, id: str | None) -> str:
    known = state.allocations_by_id.get(id or "")
    return title(known) if known else id or "its own reservation"


def _excess(state: State, node: NodeState) -> list[str]:
    """The resources of which more is held than the node has."""
    used, spec = state.use(node.name), node.spec
    counts = {device.name: device.count for device in spec.devices}
    over = [each.word for each in POOLED if used.held.of(each) > node_limit(spec).of(each)]
    return over + ["devices"] * any(index >= counts.get(name, 0) for name, index in used.devices)


def _drain(state: State, name: str, drain: Drain, started: Record) -> Iterator[Finding]:
    ends = (
        f"stops what is left at {moment(drain.deadline)}" if drain.deadline else "has no deadline"
    )
    yield Finding(
        "drain", signed(f"Its drain {ends}.", started), started.position, spelt_out(drain)
    )
    staying: dict[str, list[Allocation]] = {}
    for each in state.holders(name):
        if each.is_active:
            staying.setdefault(drain_clause(state, each), []).append(each)
    for clause, allocations in staying.items():
        text = f"Still there: {listed(map(title, allocations), most=3)}; {clause}."
        yield Finding("draining", text, facts={"allocations": [each.id for each in allocations]})


def use(state: State, node: NodeState) -> Finding:
    held, has, holders = state.use(node.name).held, offered(node.spec), state.holders(node.name)
    facts = {"allocations": len(holders), **{each.field: held.of(each) for each in MAIN_RESOURCES}}
    if not holders:
        return Finding("use", "Nothing runs on it.", facts=facts)
    jobs = listed(sorted({each.job for each in holders}))
    taken = listed(f"{held.of(e)} of {amount(has.of(e), e, named=True)}" for e in MAIN_RESOURCES)
    text = f"It has {counted(len(holders), 'allocation')} of {jobs}, using {taken}."
    return Finding("use", text, facts=facts)
