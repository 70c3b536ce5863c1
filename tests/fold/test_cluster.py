"""What each event makes of nodes, settings, annotations and keys."""

import pytest

from rota import Config, Job, Node, NodeStatus, Receipt, events
from rota.projections import Drain
from rota.projections.events import NodeCause
from rota.projections.model.node_state import PortHold
from rota.projections.model.receipts import RememberedKey
from tests.handmade import Log, assert_has, at


def going(status, node="n1"):
    return events.NodeStatusChanged(node, status=NodeStatus(status), cause=NodeCause.REQUESTED)


def test_capacity_is_that_of_the_ready_nodes():
    log = Log(Node("n1", cpu=100), Node("n2", cpu=20))
    for event, cpu in [
        (going("down"), 20),
        (going("disconnected"), 20),
        (going("ready"), 120),
        (events.NodeRegistered("n1", spec=Node("n1", cpu=300)), 320),
        (events.NodeRemoved("n2"), 300),
    ]:
        log.add(event)
        assert log.state.capacity.cpu == cpu
    assert list(log.state.nodes) == ["n1"]


def test_a_node_that_registers_again_is_ready_and_keeps_its_drain():
    log, drain = Log("n1"), Drain(at(60))
    log.add(events.NodeDrainStarted("n1", drain=drain), going("down"))
    log.register(spec := Node("n1", cpu=7))
    assert_has(log.state.node("n1"), spec=spec, status="ready", eligible=False, drain=drain)


@pytest.mark.parametrize(
    "event",
    [
        events.NodeRegistered("n1", spec=Node("n1")),
        events.NodeRegistered("new", spec=Node("new")),
        going("ready"),
        events.NodeEligibilityChanged("n1", eligible=True),
        events.PortCollisionCleared("n1"),
    ],
)
def test_what_may_make_room_on_a_node_is_noted(event):
    log = Log("n1")
    assert log.add(event) == log.state.node(event.node).opened_position


def test_a_drained_node_stays_ineligible_until_it_is_told_otherwise():
    log = Log("n1", "n2")
    log.add(*(events.NodeDrainStarted(name, drain=Drain(None)) for name in ("n1", "n2", "n1")))
    assert log.state.draining == ("n1", "n2")
    log.add(events.NodeDrainEnded("n1"))
    assert log.state.draining == ("n2",)
    assert_has(log.state.node("n1"), drain=None, eligible=False)
    log.add(events.NodeEligibilityChanged("n1", eligible=True))
    assert log.state.node("n1").eligible


def test_colliding_ports_are_listed_in_order_until_they_clear():
    log, holds = Log("n1"), tuple(PortHold(port, "default", None) for port in (443, 80, 443))
    found = {"spec": Node("n1"), "allocations": (), "port_index": holds, "colliding": holds}
    log.add(events.PortCollisionDetected("n1", **found))
    assert log.state.node("n1").colliding_ports == (80, 443)
    log.add(events.PortCollisionCleared("n1"))
    assert log.state.node("n1").colliding_ports == ()


def test_new_settings_may_make_room_anywhere():
    log, config = Log("n1"), Config(paused=True)
    log.now = at(5)
    log.add(events.ConfigChanged(config=config), events.LeaderElected(epoch=4))
    assert_has(log.state, config=config, opened_position=2, epoch=4, position=3, time=at(5))


def test_an_election_may_make_room_only_if_it_brings_other_rules():
    log = Log()
    log.add(events.LeaderElected(epoch=1, rules=2), events.LeaderElected(epoch=2, rules=2))
    assert_has(log.state, rules=2, opened_position=1)


def test_an_annotation_goes_to_its_narrowest_subject_and_none_removes_it():
    log = Log("n1")
    id = log.run(Job.single("web"))
    subjects = {"node": "n1", "job": "web", "allocation": id}
    for count, name in enumerate(subjects, 1):
        named = dict(list(subjects.items())[:count])
        for key, value in (("gone", "soon"), ("on", name), ("gone", None)):
            log.add(events.Annotated(key=key, value=value, **named))
    for name, subject in subjects.items():
        assert getattr(log.state, name)(subject).annotations == {"on": name}
    with pytest.raises(ValueError, match=r"^an annotation needs a subject"):
        log.add(events.Annotated(key="k", value="v"))


def test_only_the_named_keys_and_evaluations_are_retired():
    log = Log()
    log.submit(Job.single("web"))
    old, new = log.evaluate("web"), log.evaluate("web")
    keys = {key: RememberedKey(key, "", Receipt(1, True), at(60)) for key in ("old", "new")}
    log.add(*(events.KeyRemembered(remembered=each) for each in keys.values()))
    log.add(events.Retired(evaluations=(old,), keys=("old",)))
    assert (list(log.state.evaluations), dict(log.state.keys)) == ([new], {"new": keys["new"]})
