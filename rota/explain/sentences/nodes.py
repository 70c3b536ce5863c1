"""Sentences about nodes."""

from rota.explain import codes
from rota.explain.sentences.wording import word, word_with_names
from rota.explain.words import Names, called, listed, moment
from rota.projections import events as ev


def _drain_started(e: ev.NodeDrainStarted) -> str:
    deadline = f"until {moment(e.drain.deadline)}" if e.drain.deadline else "with no deadline"
    spared = ", sparing system jobs" if e.drain.ignore_system_jobs else ""
    return f"The node {e.node} began to drain, {deadline}{spared}"


def _collision(e: ev.PortCollisionDetected, names: Names) -> str:
    ports = listed(sorted({hold.port for hold in e.colliding}))
    holders = dict.fromkeys(
        "the node's own reservation" if hold.holder is None else called(hold.holder, names)
        for hold in e.colliding
    )
    return f"The node {e.node} takes no new work: {listed(holders)} collide on port {ports}"


WORDINGS = (
    word(
        ev.NodeRegistered,
        lambda e: f"The node {e.node} registered, with {e.spec.cpu} cpu and {e.spec.memory_mb} MB",
    ),
    word(
        ev.NodeStatusChanged,
        lambda e: f"The node {e.node} is {e.status}, as {codes.NODE_CAUSES[e.cause]}",
    ),
    word(
        ev.NodeEligibilityChanged,
        lambda e: f"The node {e.node} was made " + ("eligible" if e.eligible else "ineligible"),
    ),
    word(ev.NodeDrainStarted, _drain_started),
    word(
        ev.NodeDrainEnded,
        lambda e: f"The drain of {e.node} " + ("was cancelled" if e.cancelled else "is complete"),
    ),
    word(ev.NodeRemoved, lambda e: f"The node {e.node} was removed"),
    word_with_names(ev.PortCollisionDetected, _collision),
    word(ev.PortCollisionCleared, lambda e: f"The ports of {e.node} no longer collide"),
)
