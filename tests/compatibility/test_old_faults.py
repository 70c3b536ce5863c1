"""What the first release left in a store by mistake is audited as it was, and goes no further."""

from datetime import timedelta

from rota import Engine, ManualClock, Node

WRITER = """
import asyncio, sys
from rota import *

async def main():
    async with Engine(sys.argv[1], clock=ManualClock()) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("web", env={"A": "old"}, update=Update(canary=1)))
        await engine.settle()
        (first,) = engine.state.allocations()
        await engine.report(first.id, "running", healthy=True)
        await engine.redact("web")
        await engine.submit(Job.single("web", env={"A": "new"}, update=Update(canary=1)))
        await engine.settle()
        await engine.stop_allocation(first.id)
        await engine.submit(Job.single("waits", env={"A": "old"}, cpu=9000))
        await engine.settle()
        await engine.redact("waits")
        both = {"periodic": Periodic(crons=["@hourly"]), "parameterized": Parameterized()}
        await engine.submit(Job.single("both", type="batch", **both))

asyncio.run(main())
"""


async def test_erased_versions_and_unasked_launches(old_release, tmp_path):
    await old_release.run("-c", WRITER, tmp_path / "old.db")
    async with Engine(tmp_path / "old.db", clock=ManualClock()) as engine:
        assert [each.version for each in engine.state.allocations("web")] == [0, 1, 0]
        await engine.register_node(Node("large", cpu=9000))
        await engine.clock.advance(timedelta(hours=2))
        assert (await engine.wait("waits")).reason == "not_placed"
        assert sorted(engine.state.jobs) == ["both", "waits", "web"]
        assert engine.state.job("both").next_launch is None
        verification = await engine.history.verify(strict=True)
        assert verification.ok, verification.fault
