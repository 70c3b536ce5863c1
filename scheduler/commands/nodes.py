"""Commands on nodes."""

from datetime import timedelta

from rota.projections import events
from rota.projections.errors import ConflictError
from rota.projections.events import NodeCause
from rota.projections.model.node_state import Drain, NodeStatus
from rota.projections.model.nodes import Node
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.drains import finish_drain
from rota.scheduler.reactions.silence import bring_node_up, lose, take_node_down
from rota.scheduler.reactions.triggers import evaluate_for_node, review_neighbours
from rota.scheduler.transaction import Transaction


def register_node(tx: Transaction, node: Node) -> None:
    """`node` has been validated."""
    old = tx.state.nodes.get(node.name)
    if old is None or old.spec != node or old.status is not NodeStatus.READY:
        tx.emit(events.NodeRegistered(node.name, spec=node))
        review_ports(tx, node.name)
        evaluate_for_node(tx, gained=old is None)
        for job_id in dict.fromkeys(each.job for each in tx.state.holders(node.name)):
            review_neighbours(tx, job_id)


def hear_from(tx: Transaction, name: str) -> None:
    bring_node_up(tx, tx.state.node(name).name)


def mark_down(tx: Transaction, name: str, cause: NodeCause = NodeCause.REQUESTED) -> None:
    if tx.state.node(name).status is NodeStatus.READY:
        take_node_down(tx, name, cause)
        review_ports(tx, name)


def set_eligible(tx: Transaction, name: str, eligible: bool) -> None:
    node = tx.state.node(name)
    if eligible and node.drain is not None:
        raise ConflictError(f"node {name!r} is draining; cancel the drain first")
    if node.eligible != eligible:
        tx.emit(events.NodeEligibilityChanged(name, eligible=eligible))
        evaluate_for_node(tx, gained=eligible)


def drain(tx: Transaction, name: str, deadline: timedelta | None, ignore_system_jobs: bool) -> None:
    until = None if deadline is None else tx.now + deadline
    if tx.state.node(name).drain == (wanted := Drain(until, ignore_system_jobs)):
        return
    tx.emit(events.NodeDrainStarted(name, drain=wanted))
    if until == tx.now:
        finish_drain(tx, name)
    evaluate_for_node(tx, gained=False)


def cancel_drain(tx: Transaction, name: str) -> None:
    if tx.state.node(name).drain is not None:
        tx.emit(events.NodeDrainEnded(name, cancelled=True))
        set_eligible(tx, name, True)


def remove_node(tx: Transaction, name: str) -> None:
    node = tx.state.node(name)
    if node.status is not NodeStatus.DOWN:
        tx.emit(events.NodeStatusChanged(name, status=NodeStatus.DOWN, cause=NodeCause.REQUESTED))
    for id in tx.state.use(name).holders:
        lose(tx, id)
    if node.drain is not None:
        tx.emit(events.NodeDrainEnded(name))
    tx.emit(events.NodeRemoved(name))
    evaluate_for_node(tx, gained=False)
