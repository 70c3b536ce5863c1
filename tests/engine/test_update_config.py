"""Changing some settings and no others."""

import asyncio
from datetime import timedelta

import pytest
from msgspec.structs import replace

from rota import Config, Engine, InvalidInputError, Preemption, Queue

START = Config(queues={"ml": Queue(weight=2, max_cpu=5), "a.b": Queue()}, paused=True)


async def test_two_operators_do_not_undo_each_other(tmp_path):
    async with Engine(tmp_path / "c.db") as one, Engine(tmp_path / "c.db") as other:
        await asyncio.gather(
            one.update_config({"queues.ml.weight": 3}),
            other.update_config({"queues.ml.max_cpu": 9}),
        )
        assert (await one.refresh()).config == Config(queues={"ml": Queue(weight=3, max_cpu=9)})


@pytest.mark.parametrize(
    ("path", "value", "field", "expected"),
    [
        ("preemption.batch", True, "preemption", Preemption(batch=True)),
        ("retire_after", None, "retire_after", None),
        *(("retire_after", v, "retire_after", timedelta(seconds=90)) for v in (90, "1m30s")),
        ("gang_patience", timedelta(hours=2), "gang_patience", timedelta(hours=2)),
        ("queues.ml.max_cpu", None, "queues", {"ml": Queue(weight=2), "a.b": Queue()}),
        ("queues.ml", None, "queues", {"a.b": Queue()}),
        ("queues.a.b", None, "queues", {"ml": START.queues["ml"]}),
        ("queues.a.b.weight", 4, "queues", {**START.queues, "a.b": Queue(weight=4)}),
        ("queues.x.y", Queue(max_cpu=1), "queues", {**START.queues, "x.y": Queue(max_cpu=1)}),
    ],
)
async def test_a_path_changes_its_setting_alone(path, value, field, expected):
    async with Engine(":memory:", config=START) as engine:
        assert (await engine.update_config({path: value})).changed
        assert engine.state.config == replace(START, **{field: expected})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"queues.ml.wieght": 1}, "try weight"),
        ({"paused.now": True}, "past a value"),
        ({"queues.ml.weight": 0}, "weight"),
        ({"queues.ml.weight": float("nan")}, "nan|finite"),
        ({"retire_after": "soon"}, "retire_after"),
        ({"algorithm": object()}, "cannot be used"),
        ({1: 2}, "a path"),
    ],
)
async def test_one_bad_change_refuses_all(changes, cause):
    async with Engine(":memory:", config=START) as engine:
        with pytest.raises(InvalidInputError, match=cause):
            await engine.update_config({"paused": False, **changes})
        assert engine.state.config == START
