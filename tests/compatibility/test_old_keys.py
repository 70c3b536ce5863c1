"""A key that a store of the first release remembers is still honoured."""

import json
from typing import Annotated

import msgspec
import pytest

from rota import Engine, ManualClock
from rota.scheduler.commands.calls import COMMANDS
from rota.scheduler.commands.keys import canonical
from rota.server import create_app
from tests.compatibility import keyed_calls, wire_types
from tests.server.harness import TOKENS, client_for


async def test_each_call_of_the_real_old_release_gets_its_first_receipt(old_release, tmp_path):
    first = json.loads(await old_release.run(keyed_calls.__file__, tmp_path / "old.db"))
    assert {method for method, _ in first} == set(wire_types.COMMANDS.split())
    clock = ManualClock(keyed_calls.START)
    async with Engine(tmp_path / "old.db", clock=clock, lead=False) as engine:
        engine.settle = engine.refresh  # nothing is scheduled, so the log must stand still
        end = engine.state.position
        assert await keyed_calls.make_calls(engine, engine) == first
        async with client_for(create_app(engine, tokens=TOKENS), "ops") as client:
            assert await keyed_calls.make_calls(client, engine) == first
        assert engine.state.position == end


@pytest.mark.parametrize("kind", COMMANDS, ids=lambda kind: kind.method())
def test_a_later_optional_field_counts_only_when_it_is_set(kind):
    field = ("later", Annotated[int, int], 0)
    grown = msgspec.defstruct("Grown", [field], bases=(kind,), tag=kind.method())
    required = ["x" for each in msgspec.structs.fields(kind) if each.required]
    assert canonical(grown(*required)) == canonical(kind(*required))
    assert canonical(grown(*required, later=1)) != canonical(kind(*required))
