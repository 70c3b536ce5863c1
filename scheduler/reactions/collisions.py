"""Noticing that a node's ports collide, once, and that they no longer do."""

from rota.projections import events
from rota.scheduler.reactions.triggers import evaluate_for_node
from rota.scheduler.rules.ports import collisions, port_index
from rota.scheduler.transaction import Transaction


def review_ports(tx: Transaction, name: str) -> None:
    node, use = tx.state.nodes[name], tx.state.use(name)
    colliding = collisions(node.spec, use)
    if colliding and not node.colliding_ports:
        tx.emit(
            events.PortCollisionDetected(
                name,
                spec=node.spec,
                allocations=use.holders,
                port_index=port_index(node.spec, use),
                colliding=colliding,
            )
        )
    elif node.colliding_ports and not colliding:
        tx.emit(events.PortCollisionCleared(name))
        evaluate_for_node(tx, gained=True)
