"""What a node reported about an allocation's tasks."""

import re
from typing import NamedTuple

import msgspec

from rota.projections.model.recording import TaskEvent
from rota.projections.observations import TaskEventsReported
from rota.recorder import nomad
from rota.recorder.translation.commit import Commit

_LONGEST_MESSAGE = 500
# A message may quote an artifact's source or a driver's URL, with the credentials in it.
_URL = re.compile(r"[^\s\"':]*(?:://|::)[^\s\"']+")
_QUOTES_ITS_SOURCE = "Failed Artifact Download"
decode_states = msgspec.json.Decoder(dict[str, nomad.TaskState] | None).decode


class Ending(NamedTuple):
    """How the tasks went, for an allocation that has ended."""

    has_started: bool = False
    exit_code: int | None = None
    message: str = ""


def observe(commit: Commit, allocation: nomad.Allocation) -> Ending:
    """Record the task events that are new."""
    states: dict[str, nomad.TaskState] = {}
    with commit.about(allocation.key):
        states = decode_states(allocation.task_states) or {}
        _record(commit, allocation, states)
    return _ending(states) if states else Ending()


def _record(commit: Commit, seen: nomad.Allocation, states: dict[str, nomad.TaskState]) -> None:
    told = sighting.task_time if (sighting := commit.sighting(seen.key)) else 0
    new = [(task, e) for task, state in states.items() for e in state.events or () if e.time > told]
    if not new:
        return
    new.sort(key=lambda pair: pair[1].time)
    events = tuple(
        TaskEvent(
            task=task,
            kind=each.type,
            time=nomad.time_of(each.time),
            message=_message(each),
            exit_code=each.exit_code,
        )
        for task, each in new
    )
    known = commit.state.allocations_by_id[seen.id]
    commit.emit(TaskEventsReported(known.job, known.node, known.id, events=events))
    commit.see(seen, task_time=new[-1][1].time)


def _ending(states: dict[str, nomad.TaskState]) -> Ending:
    """Of a failed task, the last exit says more than the refusal to restart that follows it."""
    failed = [state for state in states.values() if state.failed]
    events = [each for state in failed or states.values() for each in state.events or ()]
    exits = [each for each in events if each.type == "Terminated"]
    faults = [each for each in events if "Fail" in each.type or each.exit_code]
    faults = faults or [each for each in events if each.fails_task]
    return Ending(
        any(nomad.if_set(state.started_at) for state in states.values()),
        exits[-1].exit_code if exits else None,
        _message(faults[-1]) if failed and faults else "",
    )


def _message(event: nomad.TaskEvent) -> str:
    if event.type == _QUOTES_ITS_SOURCE:
        return "an artifact could not be downloaded"
    return _URL.sub("<url>", (event.display_message or event.message)[:_LONGEST_MESSAGE])
