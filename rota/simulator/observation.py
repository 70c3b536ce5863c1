"""The state of all jobs, in the shape that recordings of Nomad have."""

from collections import Counter
from typing import Any, NamedTuple

from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.state import State

Json = dict[str, Any]


class Observation(NamedTuple):
    label: str
    position: int
    jobs: Json


def observe(label: str, state: State) -> Observation:
    jobs = {id: _job(state, state.jobs[id]) for id in sorted(state.jobs)}
    return Observation(label, state.position, jobs)


def _job(state: State, job: JobState) -> Json:
    per_node = runs_on_every_node(job.spec)
    allocations = sorted(state.allocations(job.id), key=lambda a: (a.name, a.node * per_node))
    places: dict[str | None, int] = {each.id: at for at, each in enumerate(allocations)}
    running = Counter(each.node for each in allocations if each.status is AllocationStatus.RUNNING)
    return {
        "status": job.status,
        "version": job.version,
        "deployment": job.deployment and job.deployment.status,
        "unplaced": dict(job.unplaced),
        "running": {name: running[name] for name in sorted(state.nodes)},
        "allocations": [
            {
                "name": each.name,
                "version": each.version,
                "node": each.node,
                "desired": each.desired,
                "status": each.status,
                "replaces": places.get(each.replaces),
                "reschedules": len(each.tracker.attempts),
                "preemptions": each.preemptions,
                "reason": each.reason,
                "canary": each.canary,
                "ports": dict(each.ports),
            }
            for each in allocations
        ],
    }
