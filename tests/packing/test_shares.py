"""Shares of a device: which one a request gets, and that none is given out twice."""

import pytest

from rota import Affinity, Config, DeviceRequest, Preemption
from rota.projections.events import PlanRejected
from rota.projections.model.node_state import UNUSED
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import Claim, DeviceGrant
from rota.scheduler import Placement
from rota.scheduler.rules.devices import assign_devices
from tests.packing.gpus import cards, job, node
from tests.support import Scripted


def assigned(*requests, taken=(), preferred=None):
    """On a node with two of model `a` and two of model `b`."""
    held = tuple(DeviceGrant("t", f"nvidia/gpu/{m}", index, share) for m, index, share in taken)
    use = UNUSED.plus("other", Claim(1, 1, 1, (), held))
    grants = assign_devices(node("n", a=2, b=2), use, [("t", r) for r in requests], preferred)
    return grants if isinstance(grants, Misfit) else [(g.name[-1], g.index) for g in grants]


@pytest.mark.parametrize(
    ("preferred", "expected"),
    [(None, ("a", 1)), (0, ("a", 0)), (3, ("b", 1)), (2, ("b", 1)), (4, ("a", 1)), (-1, ("a", 1))],
)
def test_a_share_goes_to_the_preferred_device_or_the_fullest_with_room(preferred, expected):
    taken = [("a", 1, 600), ("b", 0, 601)]
    assert assigned(DeviceRequest("gpu", share=400), taken=taken, preferred=preferred) == [expected]


def test_a_preference_does_not_overrule_an_affinity():
    request = DeviceRequest("gpu", share=400, affinities=[Affinity("${device.model}", "=", "b")])
    assert assigned(request, preferred=1) == [("b", 0)]


def test_a_preference_never_makes_requests_fail():
    requests = [DeviceRequest("nvidia/gpu/a", share=share) for share in (600, 500, 500)]
    found = assigned(*requests, taken=[("a", 1, 400)], preferred=0)
    assert found == [("a", 1), ("a", 0), ("a", 0)]


def test_the_request_with_less_choice_is_served_first():
    found = assigned(DeviceRequest("gpu", count=2), DeviceRequest("nvidia/gpu/a", count=2))
    assert found == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]


def test_whole_devices_are_untouched_ones_of_one_model():
    taken = [("a", 0, 1), ("b", 1, 1)]
    assert assigned(DeviceRequest("gpu", count=2), taken=taken) == Misfit(Check.DEVICES, "gpu")


async def test_two_half_free_devices_do_not_serve_a_larger_share(cluster):
    await cluster.start(node("n", a=2))
    await cluster.submit(job("x", 501), job("y", 501), job("late", 700))
    assert cards(cluster, "late") == []
    await cluster.report("y", "complete")
    assert cards(cluster, "late") == [("n", "a", 1)]


async def test_the_applier_holds_a_device_to_its_capacity(cluster):
    placements = tuple(Placement(group="main", index=i, node="n", device=0) for i in range(5))
    scheduler = Scripted(lambda request: {"placements": placements})
    await cluster.start(node("n", a=2), schedulers=scheduler)
    await cluster.submit(job("x", 500, count=5))
    assert [index for *_, index in cards(cluster, "x")] == [0, 0, 1, 1]
    [rejection] = await cluster.events(PlanRejected)
    assert [each.misfit.check for each in rejection.refusals] == [Check.DEVICES]


async def test_preemption_clears_just_enough_of_one_device(cluster):
    await cluster.start(node("n", a=2), config=Config(preemption=Preemption(batch=True)))
    await cluster.submit(job("kept", 600, priority=80), job("small", 400, priority=10))
    await cluster.submit(job("large", 700, priority=10), job("spared", 300, priority=10))
    await cluster.acknowledge()
    await cluster.submit(job("urgent", 700, priority=80))
    assert cards(cluster, "urgent") == [("n", "a", 1)]
    assert cluster.newest("urgent").waits_for == (cluster.state.allocations("large")[0].id,)
    assert cluster.active("small") and cluster.active("spared")
