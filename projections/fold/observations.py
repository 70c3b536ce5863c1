"""How the events of a recorded Nomad change the state."""

from msgspec.structs import replace

from rota.projections import observations as seen
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import change_allocation, change_job
from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobStatus
from rota.projections.model.recording import Recording
from rota.projections.model.resources import NOTHING
from rota.projections.model.state import State


@folds(seen.RecordingStarted)
def _started(state: State, event: seen.RecordingStarted) -> State:
    if state.position != 1:
        raise ValueError("a recording begins with its log")
    recording = Recording(namespace=event.namespace, unsure_until=event.listed_until)
    return replace(state, recording=recording)


@folds(seen.IndexReached)
def _index_reached(state: State, event: seen.IndexReached) -> State:
    recording, sightings = replace(_recording(state), index=event.index), state.sightings
    if event.cursor is not None:
        earlier = recording.frames if event.cursor == recording.cursor else ()
        recording = replace(recording, cursor=event.cursor, frames=(*earlier, event.frame))
    if recording.unsure_until is not None and event.index >= recording.unsure_until:
        recording = replace(recording, unsure_until=None)
    for key in event.gone:
        sightings = sightings.discard(key)
    for sighting in event.seen:
        sightings = sightings.insert(sighting.key, sighting)
    return replace(state, recording=recording, sightings=sightings)


@folds(seen.GapFound)
def _gap_found(state: State, event: seen.GapFound) -> State:
    recording = _recording(state)
    until = max(event.until_index, recording.unsure_until or 0)
    return replace(state, recording=replace(recording, unsure_until=until))


@folds(seen.NotUnderstood)
def _not_understood(state: State, event: seen.NotUnderstood) -> State:
    return state


@folds(seen.NodesSearched)
def _searched(state: State, event: seen.NodesSearched) -> State:
    return state


@folds(seen.TaskEventsReported)
def _task_events(state: State, event: seen.TaskEventsReported) -> State:
    return state


@folds(seen.JobStatusReported)
def _status_reported(state: State, event: seen.JobStatusReported) -> State:
    if event.status is not JobStatus.DEAD:
        state = change_job(state, event.job, outcome=None, finished_at=None)
    return change_job(state, event.job, reported_status=event.status)


@folds(seen.EvaluationConcluded)
def _concluded(state: State, event: seen.EvaluationConcluded) -> State:
    """A job can have several at once, and they can outlive it."""
    id = event.evaluation
    ended = replace(
        state.evaluations[id],
        status=event.status,
        changed_position=state.position,
        ended_at=state.time,
        wait_until=None,
        unplaced=(),
    )
    state = replace(state, evaluations=state.evaluations.insert(id, ended))
    if (job := state.jobs.get(event.job)) is None:
        return state
    return change_job(
        state,
        job.id,
        evaluation=None if job.evaluation == id else job.evaluation,
        wanted=NOTHING if job.evaluation == id else job.wanted,
        follow_ups=tuple(each for each in job.follow_ups if each != id),
        shortfalls=event.unplaced if event.status is EvaluationStatus.COMPLETE else job.shortfalls,
    )


@folds(seen.AllocationVanished)
def _vanished(state: State, event: seen.AllocationVanished) -> State:
    return change_allocation(
        state,
        event.allocation,
        status=AllocationStatus.LOST,
        slot=event.slot,
        ended_at=state.time,
        reason=state.allocations_by_id[event.allocation].reason or event.reason,
    )


@folds(seen.AllocationRevised)
def _revised(state: State, event: seen.AllocationRevised) -> State:
    changes = {name: getattr(event, name) for name in event.changed}
    return change_allocation(state, event.allocation, **changes)


def _recording(state: State) -> Recording:
    if state.recording is None:
        raise ValueError("no recording was started")
    return state.recording
