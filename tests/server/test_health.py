"""`/health` is 200 only while this process can do its part."""

import asyncio
from datetime import timedelta

import pytest

from rota import Config, Engine, Job, StoreError
from rota.eventstore import MemoryStore
from rota.server import create_app
from tests.cluster.processes import eventually
from tests.server.harness import TOKENS, http_for


class Breakable(MemoryStore):
    """The method named by `broken` fails."""

    broken, probes = None, 0

    def __getattribute__(self, name):
        async def fail(*_, **__):
            raise StoreError("permission denied")

        is_broken = name == super().__getattribute__("broken")
        return fail if is_broken else super().__getattribute__(name)

    async def probe_write(self):
        self.probes += 1
        await super().probe_write()


@pytest.mark.parametrize(
    ("broken", "status", "logged"),
    [
        ("tip", "unavailable", ""),
        ("beat", "unavailable", ""),
        ("append", "unavailable", "the log cannot be written: permission denied"),
        ("hold_lease", "cannot_lead", "cannot take or renew the leader's lease: permission denied"),
    ],
)
async def test_a_fault_shows_until_it_is_gone(broken, status, logged, caplog):
    store = Breakable()
    async with Engine(
        store, config=Config(leader_lease=timedelta(seconds=0.2)), lead=False
    ) as user:
        await user.submit(Job.single("web"))
    engine = Engine(store)

    async def shows(wanted, code):
        answer = await http.get("/health")
        return (answer.json()["status"], answer.status_code) == (wanted, code)

    async def heads(code):
        return (await http.head("/health")).status_code == code

    async with http_for(create_app(engine, tokens=TOKENS)) as http:
        async with engine:
            store.broken = broken
            await eventually(lambda: shows(status, 503), every=0.01)
            await eventually(lambda: heads(503), every=0.01)
            store.broken = None
            await eventually(lambda: shows("ok", 200), every=0.01)
            assert await heads(200)
        assert await heads(503)
    assert [logged in each.message for each in caplog.records if each.name == "rota"] == [
        True
    ] * bool(logged)


async def test_checks_that_come_together_share_a_probe():
    async with Engine(store := Breakable()) as engine:
        await asyncio.gather(*(engine.check_health() for _ in range(50)))
    assert 1 <= store.probes <= 2
