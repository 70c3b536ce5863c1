"""Blocked jobs of different sizes share a line, and are woken as if each had its own."""

from rota import Config, Device, DeviceRequest, Engine, Job, ManualClock, Node, Queue
from rota.scheduler.runtime.queueing import needs


async def block(engine, sizes, **options):
    for name, memory_mb in sizes.items():
        await engine.submit(Job.single(name, memory_mb=memory_mb, type="batch", **options))
    await engine.settle()
    return engine.state.position


async def woken_after(engine, position):
    await engine.settle()
    records = engine.history.records(after=position, types=["EvaluationWoken"])
    return [record.event.job async for record in records]


async def test_new_room_wakes_only_the_oldest_jobs_that_fit_in_it():
    async with Engine(":memory:", clock=ManualClock()) as engine:
        start = await block(engine, {"huge": 900, "large": 600, "medium": 500, "a": 300, "b": 200})
        await engine.register_node(Node("n1", memory_mb=850))
        assert await woken_after(engine, start) == ["large", "b"]


async def test_an_older_job_goes_first_even_if_only_a_later_opening_suits_it():
    async with Engine(":memory:", clock=ManualClock()) as engine:
        start = await block(engine, {"old": 900, "young": 400})
        await engine.configure(Config(paused=True))
        await engine.register_node(Node("n1", memory_mb=500))
        await engine.register_node(Node("n2", memory_mb=950))
        await engine.configure(Config())
        assert await woken_after(engine, start) == ["old", "young"]


async def test_a_job_that_its_queue_held_back_has_not_missed_the_opening():
    config = Config(queues={"team": Queue(max_memory_mb=1000)})
    async with Engine(":memory:", config=config, clock=ManualClock()) as engine:
        start = await block(engine, {"first": 700, "second": 600, "third": 300}, queue="team")
        await engine.register_node(Node("n1", memory_mb=700))
        await engine.register_node(Node("n2", memory_mb=5000))
        assert await woken_after(engine, start) == ["first", "third"]
        start = engine.state.position
        await engine.report(engine.state.allocations("first")[0].id, "complete")
        assert await woken_after(engine, start) == ["second"]


async def test_an_opening_is_looked_at_once_however_many_sizes_wait(monkeypatch):
    async with Engine(":memory:", clock=ManualClock()) as engine:
        start = await block(engine, {f"job{n}": 1000 + n for n in range(100)})
        looks, real = [], needs.has_room
        monkeypatch.setattr(needs, "has_room", lambda *a: looks.append(a[3]) or real(*a))
        await engine.register_node(Node("n1", memory_mb=999))
        assert await woken_after(engine, start) == []
        assert looks == ["n1"]


async def test_a_node_that_has_lost_devices_in_use_still_wakes_jobs_that_need_none():
    async with Engine(":memory:", clock=ManualClock()) as engine:
        await engine.register_node(Node("n1", memory_mb=100, devices=[Device("nvidia/gpu/t4")]))
        await engine.submit(Job.single("gpu", memory_mb=100, devices=[DeviceRequest("gpu")]))
        start = await block(engine, {"small": 200, **{f"job{n}": 1000 + n for n in range(9)}})
        await engine.register_node(Node("n1", memory_mb=300))
        assert await woken_after(engine, start) == ["small"]
