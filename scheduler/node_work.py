"""What a node's agent is told: its allocations, and the jobs that they run."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota.eventstore import EventStore
from rota.projections.allocations import Allocation
from rota.projections.errors import ConflictError
from rota.projections.frozen import EMPTY, Value
from rota.projections.jobs import Group, Job, Task
from rota.projections.node_state import NodeState
from rota.projections.state import State

Carrier = TypeVar("Carrier", Job, Group, Task)


class NodeWork(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A node's live allocations at `position`, oldest first.

    `startable` has the ids of those that are meant to run and wait for no other to end.
    """

    position: int
    node: NodeState
    allocations: tuple[Allocation, ...]
    startable: tuple[str, ...]


def work_of(state: State, node: str) -> NodeWork:
    live = tuple(state.holders(node))
    return NodeWork(
        position=state.position,
        node=state.node(node),
        allocations=live,
        startable=tuple(each.id for each in live if each.is_active and state.may_start(each)),
    )


async def unseal_job(store: EventStore, job: Job) -> Job:
    """The job as it was submitted, with the content of its attachments back in place."""

    async def unseal(carrier: Carrier) -> Carrier:
        fields = {}
        for field, digest in carrier.sealed.items():
            if (content := await store.attachment(digest)) is None:
                raise ConflictError(f"job {job.id!r} was redacted, so its {field} is gone")
            fields[field] = msgspec.json.decode(content)
        return replace(carrier, **fields, sealed=EMPTY)

    groups = [
        await unseal(replace(group, tasks=[await unseal(task) for task in group.tasks]))
        for group in job.groups
    ]
    return await unseal(replace(job, groups=groups))
