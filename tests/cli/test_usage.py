import asyncio
import csv
import io
import json
from datetime import timedelta

import pytest

from rota import Engine, Job, ManualClock, Node

NAMES = ["=cmd()", "+1", "-1", "@sum", "0012", "2026-03-02", 'a,"b";=1', "ml"]


@pytest.fixture
def store(tmp_path):
    """Each queue has held one core since 1 January 2025."""

    async def fill():
        async with Engine(tmp_path / "rota.db", clock=ManualClock()) as engine:
            await engine.register_node(Node("n1", cpu=16_000))
            for number, name in enumerate(NAMES):
                await engine.submit(Job.single(f"j{number}", queue=name, cpu=1000))
            await engine.clock.advance(timedelta(days=30))

    asyncio.run(fill())
    return "rota.db", "--after", "2025-01-06", "--until", "2025-01-13"


def test_a_week_as_a_table_and_as_json(rota, store):
    status, out, _ = rota("usage", *store, "--by", "job", "--queue", "ml")
    period, headings, row, total = out.splitlines()
    assert (status, period) == (0, "From 2025-01-06 00:00:00 to 2025-01-13 00:00:00 UTC")
    assert headings.startswith("Job    Runs  Cpu h")
    assert (row.split()[:3], total.split()[:3]) == (["j7", "0", "168.00"], ["total", "0", "168.00"])
    usage = json.loads(rota("usage", *store, "--json")[1])
    assert {row["name"]: row["cpu_hours"] for row in usage["rows"]} == dict.fromkeys(NAMES, 168)


def test_a_name_stays_text_in_a_spreadsheet(rota, store):
    rows = csv.DictReader(io.StringIO(rota("usage", *store, "--csv")[1]))
    expected = [*(f"'{name}" for name in NAMES[:6]), *NAMES[6:]]
    assert {row["queue"]: row["cpu_hours"] for row in rows} == dict.fromkeys(expected, "168.0")


def test_one_format_at_a_time(rota, store):
    status, out, errors = rota("usage", *store, "--csv", "--json")
    assert (status != 0, out, "not both" in errors) == (True, "", True)
