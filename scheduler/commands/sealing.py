"""Moving what Rota only carries out of a job and into attachments."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota.projections.frozen import EMPTY
from rota.projections.jobs import Group, Job, Task
from rota.scheduler.transaction import Transaction

Carrier = TypeVar("Carrier", Job, Group, Task)

_CARRIED: dict[type, dict[str, object]] = {
    Job: {"payload": None, "extras": EMPTY},
    Group: {"setup": EMPTY, "extras": EMPTY},
    Task: {"config": EMPTY, "env": EMPTY, "setup": EMPTY, "extras": EMPTY},
}
_encode = msgspec.json.Encoder(order="sorted").encode


def seal_job(tx: Transaction, job: Job) -> Job:
    """A field that is left empty keeps its digest, so a job from the state can be sent again."""
    groups = [
        _seal(tx, job.id, replace(group, tasks=[_seal(tx, job.id, task) for task in group.tasks]))
        for group in job.groups
    ]
    return _seal(tx, job.id, replace(job, groups=groups))


def _seal(tx: Transaction, owner: str, carrier: Carrier) -> Carrier:
    blanks = _CARRIED[type(carrier)]
    digests = {
        field: tx.attach(owner, _encode(content))
        for field, blank in blanks.items()
        if (content := getattr(carrier, field)) != blank
    }
    return replace(carrier, **blanks, sealed={**carrier.sealed, **digests}) if digests else carrier
