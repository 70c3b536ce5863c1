"""The invariants on shares and holds: what each allows, and the nearest that it does not."""

import pytest

from rota import Config, Node, Preemption, events
from rota.audit.invariants import sharing
from rota.audit.invariants.transition import Transition
from rota.projections.events import ShareTaken
from rota.projections.model.plans import Hold
from tests.handmade import Log, at
from tests.support import batch

FAIR = Config(preemption=Preemption(fair_share=True))


def breaches(log, *happened):
    """An event is a function, to be made when its turn comes."""
    transitions = []
    for make in happened:
        before, event = log.state, make()
        log.add(event)
        transitions.append(Transition(before, event, log.state))
    return [message for _, message in sharing.check_commit(transitions)]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        ({"config": Config()}, "which it may not"),
        ({"victim": {"preemptible": False}}, "does not yield"),
        ({"victim": {"priority": 51}}, "does not yield"),
        ({"cpus": (1000, 1000, 0)}, "is not above its share"),
        ({"cpus": (1500, 1000, 2000)}, "has its share"),
        ({"cpus": (1500, 2500, 0)}, "below its share"),
        ({"recorded": 0.9}, "records other shares"),
    ],
)
def test_an_eviction_for_a_share(change, said):
    kept, taken, own = change.get("cpus", (2000, 2000, 0))
    log = Log(Node("n1", cpu=4000), config=change.get("config", FAIR))
    log.run(batch("kept", queue="a", cpu=kept))
    victim = log.run(batch("victim", queue="a", cpu=taken, **change.get("victim", {})))
    if own:
        log.run(batch("own", queue="b", cpu=own))
    log.submit(batch("claimant", queue="b", cpu=2000))
    log.evaluate("claimant")
    share = change.get("recorded", (kept + taken) / 4000)
    shares = ShareTaken("a", share, 0.5, "b", own / 4000, 0.5)
    found = breaches(
        log,
        lambda: log.about(victim, events.AllocationPreempted, by_job="claimant", shares=shares),
        lambda: log.placement("claimant"),
    )
    assert said in found[0] if said else found == []


@pytest.fixture
def log():
    log = Log("n1", "n2")
    log.submit(batch("large"))
    log.add(events.RoomHeld("large", Hold(("n1",), at(100))))
    return log


@pytest.mark.parametrize(
    ("node", "limit", "backfills", "said"),
    [
        ("n2", None, (), None),
        ("n1", 95, ("large",), None),
        ("n1", 96, ("large",), "may not have ended"),
        ("n1", None, ("large",), "takes a node that is held"),
        ("n1", 95, (), "does not yield"),
    ],
)
def test_a_placement_beside_a_hold(log, node, limit, backfills, said):
    log.submit(batch("small", time_limit=limit))
    found = breaches(log, lambda: log.placement("small", node, backfills=backfills))
    assert said in found[0] if said else found == []


@pytest.mark.parametrize("backfills", [("large",), ()])
def test_only_backfill_is_preempted_as_such(log, backfills):
    id = log.run(batch("small"), backfills=backfills)
    event = log.about(id, events.AllocationPreempted, by_job="large", was_backfill=True)
    assert len(breaches(log, lambda: event)) == (not backfills)


@pytest.mark.parametrize("patience", [0, 1, None])
def test_a_hold_comes_no_sooner_than_patience(patience):
    log = Log("n1", config=Config(patience=patience))
    log.submit(batch("large"))
    log.evaluate("large")
    assert len(breaches(log, lambda: events.RoomHeld("large", Hold(("n1",))))) == (patience != 0)
