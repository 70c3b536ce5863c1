"""What each job waits for, and whether it is stuck. A step judges only what may have changed."""

from typing import NamedTuple

import anyio
from anyio.lowlevel import checkpoint

from rota.explain.why.waiting import Wait, wait_of
from rota.projections.model.allocations import Slot
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.reasons import Check
from rota.projections.model.state import State
from rota.ui.paging import natural

TROUBLES = ("halted", "failing", "blocked", "backoff")

_SLICE = 1000
_ORDER = {wait: rank for rank, wait in enumerate(Wait)}
_HOLDS = (Check.HELD_FOR_JOB, Check.HELD_FOR_GANG)  # they differ all along one backlog


class Standing(NamedTuple):
    """`trouble` is one of `TROUBLES`, with a key that the jobs in a like plight share.

    It `lasts` if nothing but the job and its evaluation bears on it.
    """

    job: JobState
    evaluation: Evaluation | None
    wait: Wait | None
    trouble: tuple[str, object] | None
    order: str
    lasts: bool


class Standings:
    def __init__(self) -> None:
        self._reading, self._position = anyio.Lock(), 0
        self._known: dict[str, Standing] = {}

    async def at(self, state: State) -> dict[str, Standing]:
        async with self._reading:
            if state.position != self._position:
                found: dict[str, Standing] = {}
                for number, job in enumerate(state.jobs.values(), 1):
                    old = self._known.get(id := job.spec.id)
                    evaluation = state.evaluations.get(job.evaluation) if job.evaluation else None
                    if old and old.lasts and old.job is job and old.evaluation is evaluation:
                        found[id] = old
                    else:
                        found[id] = _judged(state, job, evaluation)
                    if number % _SLICE == 0:
                        await checkpoint()
                self._known, self._position = found, state.position
            return self._known


def _judged(state: State, job: JobState, evaluation: Evaluation | None) -> Standing:
    wait, spec = wait_of(state, job), job.spec
    is_tied = job.live or spec.concurrency or runs_on_every_node(spec) or job.id in state.arrays
    order = f"{_ORDER[wait]:02}{natural(job.id)}" if wait else ""
    return Standing(job, evaluation, wait, _trouble(state, job, wait), order, not is_tied)


def _trouble(state: State, job: JobState, wait: Wait | None) -> tuple[str, object] | None:
    if job.outcome is not None or job.is_gated:
        return None
    if (deployment := job.current_deployment) and deployment.status is DeploymentStatus.FAILED:
        return "halted", job.id
    if _has_lost_places(state, job):
        return "failing", job.id
    if wait in (Wait.BLOCKED, Wait.NOWHERE):
        rejections = (each for short in job.shortfalls for each in short.rejections)
        checks = frozenset((e.check, e.detail) for e in rejections if e.check not in _HOLDS)
        return "blocked", checks or job.spec.type
    return ("backoff", job.spec.type) if wait is Wait.BACKOFF else None


def _has_lost_places(state: State, job: JobState) -> bool:
    """Whether it goes on, though some of its allocations have failed for good."""
    if (array := state.arrays.get(job.id)) is not None:
        return bool(array.failed)
    others = state.irregular_allocations(job.id) if job.active else ()
    return any(each.slot is Slot.DENIED for each in others)
