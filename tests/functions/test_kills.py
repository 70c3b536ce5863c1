"""A program with a large map is killed again and again, and finishes all the same."""

import random
from collections import Counter

import pytest

from rota import App, Engine
from tests.cluster.processes import Cluster, eventually

pytestmark = pytest.mark.slow
ITEMS, KILLS = 2000, 4
PROGRAM = """
import asyncio, os, sys
from rota import App, Node

app = App(sys.argv[1], node=Node("n1", cpu=4000, memory_mb=4000))
runs = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)

@app.function
async def square(n: int) -> int:
    os.write(runs, b"%d\\n" % n)
    return n * n

@app.function
def total(squares: list[int]) -> int:
    return sum(squares)

async def main():
    async with app:
        many = await square.options(id="squares").map(range(int(sys.argv[3])))
        print(await (await total.options(id="total").submit(many.value)).result())

asyncio.run(main())
"""


async def finished_in(store):
    async with Engine(store, lead=False) as engine:
        found, after = set(), 0
        while (page := await engine.results("squares", after=after, timeout=0)).results:
            found |= {each.index for each in page.results}
            after = page.position
        return found


async def test_a_map_and_its_dependent_outlive_kills_at_random_points(tmp_path):
    store, finished = tmp_path / "work.db", set()
    points = sorted(random.Random(16).sample(range(1, ITEMS - 200), KILLS))
    async with Cluster(store, tmp_path) as cluster:
        for life, point in enumerate([*points, None]):
            (log := tmp_path / f"runs-{life}").touch()
            program = await cluster.python("-c", PROGRAM, store, log, ITEMS)
            if point is not None:
                due = max(point - len(finished), 1)
                await eventually(lambda: log.read_text().count("\n") >= due, 0.005)  # noqa: B023
                program.kill()
            printed, _ = await program.communicate()
            runs = Counter(map(int, log.read_text().split()))
            assert finished.isdisjoint(runs) and set(runs.values()) <= {1}
            finished = await finished_in(store)
            assert point is None or len(finished) < ITEMS
        assert len(finished) == ITEMS
        assert (int(printed), cluster.complaints()) == (sum(n * n for n in range(ITEMS)), "")
    async with App(store, worker=False) as app:
        assert await app.call("squares").results() == [n * n for n in range(ITEMS)]
        assert (await app.engine.history.verify(strict=True)).ok
