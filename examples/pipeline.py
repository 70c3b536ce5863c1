"""A fan-out and a fan-in. One shard is poisoned, and is mended and retried.

python examples/pipeline.py
"""

import asyncio
from collections import Counter

from rota import Agent, Engine, Job, Node, RetryRule, TaskContext

SHARDS = ["1 2 3", "4 5", "6 seven 8", "9 10"]
runs = Counter[int]()


async def add_shard(task: TaskContext) -> int:
    runs[task.allocation.index] += 1
    return sum(map(int, task.item.split()))


async def add_totals(task: TaskContext) -> int:
    totals = await task.inputs["shards"].results()
    return sum(totals.values())


def shards(items: list[str]) -> Job:
    return Job.single(
        "shards",
        type="batch",
        driver="add_shard",
        items=items,
        max_running=2,
        time_limit="1m",
        retry_rules=[RetryRule("fail", errors=["ValueError"])],  # another run would not help
    )


async def main() -> None:
    drivers = {"add_shard": add_shard, "add_totals": add_totals}
    async with Engine(":memory:") as engine, Agent(engine, Node("n1"), drivers=drivers):
        total = Job.single("total", type="batch", driver="add_totals", after=["shards"])
        await engine.submit_all([shards(SHARDS), total])
        print("total:", (await engine.wait("total")).reason)
        for name, failure in (await engine.wait("shards")).failures.items():
            print(f"{name}: {failure.message}")

        mended = [each.replace("seven", "7") for each in SHARDS]
        await engine.retry("shards", spec=shards(mended))
        print("total:", (await engine.wait("total")).result)
        print("runs of each shard:", [runs[index] for index in range(len(SHARDS))])


if __name__ == "__main__":
    asyncio.run(main())
