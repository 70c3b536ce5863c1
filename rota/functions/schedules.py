"""Keeping a store's periodic jobs in step with the `cron=` in the code.

Code has no age of its own, so its versions are ranked in the order in which they first ran. Each
worker notes the ranks on its node, and takes over those of its kin: the workers whose app is in
the same module, or has a function in common. A worker sets the schedules once, and not while a
newer version is at work. So an old worker undoes nothing, but a rollback takes effect.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec

from rota.explain.views import node_json
from rota.functions.cluster import Cluster
from rota.functions.running import Definition
from rota.projections.errors import NotFoundError
from rota.projections.model.functions import WORKER, driver_of, schedule_of
from rota.projections.model.node_state import NodeStatus

if TYPE_CHECKING:
    from rota.client import Client

_NOTE = "rota/agent-schedules/"  # and the module
_VERSIONS_KEPT = 50


class _Note(msgspec.Struct):
    """`schedules` names every function that has had one."""

    functions: list[str]
    schedules: list[str]
    ranks: dict[str, int]


class _Worker(NamedTuple):
    name: str
    is_ready: bool
    version: str
    drivers: frozenset[str]
    annotations: Mapping[str, str]


def version_of(functions: Mapping[str, Definition]) -> str:
    described = [(name, functions[name].schedule) for name in sorted(functions)]
    return sha256(msgspec.json.encode(described, order="deterministic")).hexdigest()[:12]


async def set_schedules(
    cluster: Cluster, node: str, module: str, functions: Mapping[str, Definition]
) -> bool:
    """False if other workers are in the way, so that it is to be tried again."""
    workers, version = await _workers(cluster), version_of(functions)
    own = {name: each.schedule for name, each in functions.items() if each.schedule}
    notes = [note for each in workers for note in _notes_of_kin(each, module, functions)]
    ranks = {version: rank for note in notes for version, rank in note.ranks.items()}
    ranks.setdefault(version, max(ranks.values(), default=0) + 1)
    ever = {*own, *(name for note in notes for name in note.schedules)}
    newest = sorted(ranks.items(), key=lambda each: each[::-1])[-_VERSIONS_KEPT:]
    note = msgspec.json.encode(_Note(sorted(functions), sorted(ever), dict(newest))).decode()
    await cluster.link.annotate(_NOTE + module, note, node=node, actor=node)

    drivers = set(map(driver_of, functions))
    at_work = [each for each in workers if each.is_ready and each.name != node]
    if any(e.drivers & drivers and ranks.get(e.version, 0) > ranks[version] for e in at_work):
        return False
    for job in own.values():
        await cluster.link.submit(job, actor=node)
    # A worker with no function in common may well be another service's, so its schedules stay.
    of_others = {driver for e in at_work if not e.drivers & drivers for driver in e.drivers}
    gone = [name for name in sorted(ever) if name not in own]
    for name in gone:
        if driver_of(name) not in of_others:
            with suppress(NotFoundError):
                await cluster.link.stop_job(schedule_of(name), actor=node)
    return of_others.isdisjoint(map(driver_of, gone))


def _notes_of_kin(worker: _Worker, module: str, functions: Mapping[str, object]) -> list[_Note]:
    found = []
    for name, text in worker.annotations.items():
        with suppress(msgspec.DecodeError):
            if name.startswith(_NOTE):
                note = msgspec.json.decode(text, type=_Note)
                if name == _NOTE + module or not functions.keys().isdisjoint(note.functions):
                    found.append(note)
    return found


async def _workers(cluster: Cluster) -> list[_Worker]:
    if cluster.engine is None:
        rows = await cast("Client", cluster.link).nodes()
    else:
        state = await cluster.engine.refresh()
        rows = [node_json(state.nodes[name], state) for name in sorted(state.nodes)]
    return [
        _Worker(
            row["name"],
            row["status"] == NodeStatus.READY,
            row["spec"]["attributes"].get(WORKER, ""),
            frozenset(row["spec"]["drivers"]),
            row["annotations"],
        )
        for row in rows
    ]
