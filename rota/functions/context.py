"""Which call the running code belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rota.agent.drivers import TaskContext
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Allocation
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.resources import Claim
from rota.scheduler.clock import SystemClock

RUNNING: ContextVar[TaskContext | None] = ContextVar("rota_running", default=None)
_DIRECT: ContextVar[Job | None] = ContextVar("rota_direct", default=None)


def current() -> TaskContext:
    """The run of the function that is calling this.

    A function that was called directly gets a stand-in, which drops its output and progress.
    """
    if (task := RUNNING.get()) is not None:
        return task
    if (job := _DIRECT.get()) is None:
        raise NotFoundError("no function is running here, so there is no current call")
    clock, group = SystemClock(), job.groups[0]
    run = Allocation(
        id="",
        job=job.id,
        group=group.name,
        index=0,
        node="",
        version=0,
        queue=job.queue,
        claim=Claim(0, 0, 0),
        position=0,
        placed_at=clock.now(),
    )
    return TaskContext(
        job=job, group=group, task=group.tasks[0], allocation=run, node=Node(""), clock=clock
    )


@contextmanager
def called_directly(job: Job) -> Iterator[None]:
    token = _DIRECT.set(job)
    try:
        yield
    finally:
        _DIRECT.reset(token)
