from rota import HostNetwork, Job, Node, Port, events
from tests.support import batch


def wants(id, number, **options):
    return Job.single(id, ports=[Port("http", static=number)], **options)


async def test_a_port_stays_taken_until_its_holder_has_exited(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(wants("old", 6900))
    await engine.stop_job("old")
    await cluster.submit(wants("new", 6900))
    assert not cluster.active("new")
    assert cluster.state.use("n1").held.cpu == 100
    await cluster.report("old", "complete")
    assert cluster.newest("new").ports == {"http": 6900}


async def test_an_update_that_reuses_a_port_waits_for_its_predecessor(cluster):
    await cluster.start("n1")
    await cluster.submit(wants("web", 80), wants("web", 80, env={"A": "1"}))
    old, new = cluster.state.allocations("web")
    assert new.waits_for == (old.id,)
    assert not cluster.state.may_start(new)
    await cluster.report("web", "complete")
    assert cluster.state.may_start(new)
    assert not await cluster.events(events.PortCollisionDetected)


async def test_a_colliding_node_is_reported_once_skipped_and_used_again(cluster, caplog):
    engine = await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(wants("holder", 80))
    holder = cluster.newest("holder").id
    await engine.register_node(Node("n2"))
    await engine.register_node(Node("n1", cpu=1000, reserved_ports=[22, 80]))
    await cluster.restart()
    await cluster.engine.register_node(Node("n1", cpu=999, reserved_ports=[22, 80]))
    await cluster.submit(batch("during"))

    (found,) = await cluster.events(events.PortCollisionDetected)
    assert (found.node, found.allocations) == ("n1", (holder,))
    assert [(each.port, each.holder) for each in found.colliding] == [(80, None), (80, holder)]
    assert [each.port for each in found.port_index] == [22, 80, 80]
    assert caplog.messages == ["node 'n1' gets no work while its ports [80] collide"]
    assert cluster.newest("during").node == "n2"

    await cluster.engine.register_node(Node("n1", cpu=1000))
    await cluster.submit(batch("after"))
    assert cluster.newest("after").node == "n1"
    await cluster.engine.register_node(Node("n1", reserved_ports=[80]))
    assert len(await cluster.events(events.PortCollisionDetected)) == 2


async def test_a_job_that_only_a_collision_blocks_wakes_when_the_holder_ends(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(wants("holder", 80, type="batch"))
    await engine.register_node(Node("n1", reserved_ports=[80]))
    await cluster.submit(batch("etl"))
    (rejection,) = cluster.state.job("etl").shortfalls[0].rejections
    assert (rejection.check, rejection.nodes) == ("port_collision", 1)
    await cluster.report("holder", "complete")
    assert len(cluster.active("etl")) == len(await cluster.events(events.PortCollisionCleared)) == 1


async def test_ports_are_taken_for_each_address(cluster):
    public = HostNetwork("public", addresses=["1.0.0.1", "1.0.0.2"], reserved_ports=[443])
    await cluster.start(Node("n1", host_networks=[public]), "plain")
    outside = Job.single("outside", count=3, ports=[Port("p", static=80, host_network="public")])
    reserved = Job.single("tls", ports=[Port("p", static=443, host_network="public")])
    await cluster.submit(outside, reserved, wants("inside", 443, count=2))
    assert [a.claim.ports[0].address for a in cluster.active("outside")] == ["1.0.0.1", "1.0.0.2"]
    assert (len(cluster.active("tls")), len(cluster.active("inside"))) == (0, 2)


async def test_dynamic_ports_avoid_reserved_static_and_each_other(cluster):
    await cluster.start(Node("n1", dynamic_ports=[100, 103], reserved_ports=[101]))
    await cluster.submit(Job.single("web", ports=[Port("a"), Port("b"), Port("c", static=102)]))
    ports = cluster.newest("web").ports
    assert ({ports["a"], ports["b"]}, ports["c"]) == ({100, 103}, 102)


async def test_ignore_collision_shares_a_static_port(cluster):
    await cluster.start("n1")
    await cluster.submit(
        Job.single("web", count=2, ports=[Port("p", static=80, ignore_collision=True)])
    )
    assert [each.ports["p"] for each in cluster.active("web")] == [80, 80]


async def test_each_change_to_what_collides_is_recorded_and_shown(cluster):
    engine = await cluster.start("n1")
    shared = [Port("http", static=80, ignore_collision=True)]
    await cluster.submit(*(Job.single(id, ports=shared) for id in "ab"), wants("db", 5432))
    names = {each.id: each.job for each in cluster.state.allocations()}

    async def colliding():
        last = (await cluster.events(events.PortCollisionDetected))[-1].colliding
        node = cluster.state.node("n1")
        assert (node.collisions, set(node.colliding_ports)) == (last, {e.port for e in last})
        return sorted(names[hold.holder] for hold in last if hold.holder)

    for reserved, holders in [([80], ["a", "b"]), ([5432], ["db"]), ([80, 5432], ["a", "b", "db"])]:
        await engine.register_node(Node("n1", reserved_ports=reserved))
        assert await colliding() == holders
    for job, holders in [("a", ["b", "db"]), ("b", ["db"])]:
        await engine.stop_job(job)
        await cluster.report(job, "complete")
        assert await colliding() == holders
    assert len(await cluster.events(events.PortCollisionDetected)) == 5
    await engine.mark_down("n1")
    assert cluster.state.node("n1").collisions == ()
