"""Putting what a job carries back into it. Items are apart, since they are read in pieces."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Group, Job, Task, carriers, map_carriers

Carrier = TypeVar("Carrier", Job, Group, Task)


def carried_digests(job: Job) -> set[str]:
    return {d for each in carriers(job) for field, d in each.sealed.items() if field != "items"}


def unsealed(job: Job, contents: Mapping[str, bytes]) -> Job:
    """`contents` has each of `carried_digests`."""
    return map_carriers(job, lambda carrier: _unsealed(carrier, contents))


def _unsealed(carrier: Carrier, contents: Mapping[str, bytes]) -> Carrier:
    sealed = carrier.sealed
    fields = {f: msgspec.json.decode(contents[d]) for f, d in sealed.items() if f != "items"}
    left = {"items": sealed["items"]} if "items" in sealed else EMPTY
    return replace(carrier, **fields, sealed=left) if fields else carrier
