"""Records and states as plain JSON data, for `--json` and HTTP alike.

The log leaves out fields that are at their default. A view spells them out and adds what is
computed. Its keys are kept for good, so they are listed here, and a new field of the state stays
out until it is added. Durations are ISO 8601, as in the log.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, NamedTuple

import msgspec

from rota.explain.indexes import tally
from rota.projections.model.allocations import Allocation
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeState
from rota.projections.model.state import State
from rota.projections.reading.records import Record

Json = dict[str, Any]

_ALLOCATION = """
    id name job group index node version queue claim position placed_at score desired status slot
    replaces replaced_by waits_for tracker preemptions deployment canary healthy started_at ended_at
    lost_at reason exit_code message preempted_by due_at ports annotations errors
"""
_JOB = """
    status spec version life stopped redacted parent deployment evaluation shortfalls next_launch
    last_child outcome finished_at unplaced annotations dependencies starts_at expires_at given_up
    results_since
"""
_NODE = "name spec status eligible drain colliding_ports annotations"
_EVALUATION = "id job trigger created_at status wait_until attempts unplaced blocked_since ended_at"


def spelt_out(value: Any, durations: Callable[[timedelta], str] = msgspec.to_builtins) -> Any:
    """Like `msgspec.to_builtins`, but with the fields that are at their default too."""
    if isinstance(value, msgspec.Struct):
        return {key: spelt_out(getattr(value, key), durations) for key in value.__struct_fields__}
    if isinstance(value, list | tuple):
        return [spelt_out(each, durations) for each in value]
    if isinstance(value, Mapping):
        return {key: spelt_out(each, durations) for key, each in value.items()}
    if isinstance(value, timedelta):
        return durations(value)
    return msgspec.to_builtins(value) if isinstance(value, Enum | datetime) else value


def record_json(record: Record, sentence: str) -> Json:
    event = record.event
    return {
        "position": record.position,
        "time": spelt_out(record.time),
        "type": record.type,
        "actor": record.actor,
        "subjects": list(event.subjects()),
        "causes": list(record.causes),
        "ends_commit": record.ends_commit,
        "hash": record.hash,
        "sentence": sentence,
        "event": {"type": record.type, **spelt_out(event)},
    }


def allocation_json(allocation: Allocation) -> Json:
    return _fields(allocation, _ALLOCATION)


def job_json(job: JobState, state: State) -> Json:
    return {
        "id": job.id,
        "type": job.spec.type.value,
        **_fields(job, _JOB),
        "indexes": tally(state, job) if job.id in state.arrays else None,
        "versions": [{"version": each.version, "stable": each.stable} for each in job.versions],
    }


def node_json(node: NodeState, state: State) -> Json:
    """`used` is what its live `allocations` hold. Devices are in thousandths."""
    use = state.use(node.name)
    return {
        **_fields(node, _NODE),
        "used": {**spelt_out(use.held), "ports": sorted(use.ports.keys())},
        "allocations": list(use.holders),
    }


def evaluation_json(evaluation: Evaluation) -> Json:
    return _fields(evaluation, _EVALUATION)


def state_json(state: State, *, job: str | None = None, node: str | None = None) -> Json:
    part = select(state, job, node)
    return {
        "position": state.position,
        "time": spelt_out(state.time),
        "epoch": state.epoch,
        "config": spelt_out(state.config),
        "nodes": [node_json(each, state) for each in part.nodes],
        "jobs": [job_json(each, state) for each in part.jobs],
        "allocations": [allocation_json(each) for each in part.allocations],
        "evaluations": [evaluation_json(each) for each in part.evaluations],
        **recording_json(state),
    }


def recording_json(state: State) -> Json:
    """Only a recording of Nomad has it. Unless it `is_whole`, the state is from within a gap."""
    if (recording := state.recording) is None:
        return {}
    return {"recording": {"index": recording.index, "is_whole": recording.unsure_until is None}}


class Selection(NamedTuple):
    """Nodes and jobs are in order of name, and allocations and evaluations oldest first."""

    nodes: list[NodeState]
    jobs: list[JobState]
    allocations: list[Allocation]
    evaluations: list[Evaluation]


def select(state: State, job: str | None, node: str | None) -> Selection:
    """All of the state, or a job with the nodes that it uses, or a node with its jobs."""
    allocations = state.allocations(job, node=node)
    nodes, jobs = set(state.nodes.keys()), set(state.jobs.keys())
    if job is not None or node is not None:
        nodes &= {state.node(node).name} if node is not None else {e.node for e in allocations}
        jobs &= {state.job(job).id} if job is not None else {e.job for e in allocations}
    evaluations = (each for each in state.evaluations.values() if each.job in jobs)
    return Selection(
        [state.nodes[name] for name in sorted(nodes)],
        [state.jobs[id] for id in sorted(jobs)],
        allocations,
        sorted(evaluations, key=lambda each: by_age(each.id)),
    )


def by_age(id: str) -> tuple[int, str]:
    """The key that sorts ids like a9 and a10 by the position in them."""
    return len(id), id


def _fields(row: object, names: str) -> Json:
    return {name: spelt_out(getattr(row, name)) for name in names.split()}
