"""A projection of your own: failures per node, caught up from the log and then kept live."""

import asyncio
from collections import Counter

from rota import Engine, Job, Node, Record, events


def count_failures(failures: Counter[str], record: Record) -> Counter[str]:
    if isinstance(record.event, events.AllocationFailed):
        return failures + Counter([record.event.node])
    return failures


async def crash(engine: Engine, job: str) -> int:
    """Run a job, fail it, and return the position of that failure's commit."""
    await engine.submit(Job.single(job))
    await engine.settle()
    (allocation,) = engine.state.allocations(job)
    return (await engine.report(allocation.id, "failed", exit_code=1)).position


async def main() -> None:
    async with Engine(":memory:") as engine:
        await engine.register_node(Node("n1"))
        await crash(engine, "before")

        async with engine.history.project(count_failures, Counter[str]()) as failures:
            print("caught up:", dict(failures.value))
            position = await crash(engine, "during")
            print("live:", dict(await failures.reach(position)))

        # A value and its position can be saved anywhere, and resumed without reading again.
        await crash(engine, "after")
        resumed = engine.history.project(count_failures, failures.value, after=failures.position)
        async with resumed:
            print("resumed:", dict(resumed.value))


if __name__ == "__main__":
    asyncio.run(main())
