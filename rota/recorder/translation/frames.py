"""From a frame of the stream, or from what has left Nomad's lists, to one commit."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from rota.projections import events as ev
from rota.projections.errors import ConflictError
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.state import State
from rota.projections.observations import EvaluationConcluded
from rota.recorder import nomad
from rota.recorder.nomad import Topic
from rota.recorder.translation import allocations, evaluations, jobs, nodes
from rota.recorder.translation.commit import Commit

_LAST_TIME = 2**63 - 1  # in nanoseconds, as Go has it
_CLOCKS_DIFFER = timedelta(seconds=2)
_decode_event = msgspec.json.Decoder(nomad.StreamEvent).decode
_decode_payload = msgspec.json.Decoder(dict[str, Raw]).decode


class Report(NamedTuple):
    """A frame, read: the last form of each object, and the keys of those that were deleted."""

    raft_index: int
    digest: str
    objects: dict[str, nomad.Object]
    deleted: set[str]
    problems: dict[str, str]
    by_plan: bool

    @property
    def time(self) -> datetime:
        return latest_time(self.objects.values())


def latest_time(objects: Iterable[nomad.Object]) -> datetime:
    return nomad.time_of(max((t for o in objects if 0 < (t := o.time) <= _LAST_TIME), default=0))


def read(frame: nomad.Frame) -> Report:
    """Other topics are left unread. Some hold secrets, and none changes the state."""
    objects, deleted, problems, events = {}, set(), {}, []
    for data in frame.events or ():
        key = "an event"
        try:
            if (event := _decode_event(data)).topic not in nomad.KINDS:
                continue
            topic = Topic(event.topic)
            id = nomad.qualified(event.namespace, event.key) if topic is Topic.JOB else event.key
            key, payload = topic.key(id), _decode_payload(event.payload)
            events.append(event)
            if payload.get("Deleted") == Raw(b"true") or event.type == "NodeDeregistration":
                deleted.add(key)
            else:
                found = nomad.decode(topic, payload.get(topic, nomad.NULL))
                objects[found.key] = found
        except msgspec.DecodeError as error:
            problems[key] = str(error)
    by_plan = any(each.type == "PlanResult" for each in events)
    return Report(frame.index, nomad.digest_of(events), objects, deleted, problems, by_plan)


def is_recorded(state: State, report: Report) -> bool:
    """Whether the log has gone past this frame. One that is later yet earlier is refused."""
    recording, index = state.recording, report.raft_index
    if recording is None or index > recording.cursor:
        return False
    if index == recording.cursor and report.digest not in recording.frames:
        return False
    if report.time > state.time + _CLOCKS_DIFFER:
        raise other_cluster(index)
    return True


def other_cluster(index: int) -> ConflictError:
    return ConflictError(
        f"the frame at index {index} is not one of those that this store has recorded, so it is "
        "from another cluster, or from one that was wiped; record it into a new store"
    )


def translate(state: State, report: Report, salt: bytes, heard: datetime | None = None) -> Commit:
    """A deletion bears no time. It gets the time when it was `heard`, if that is known."""

    def is_news(key: str) -> bool:  # a list may have shown a later form already
        return (known := state.sightings.get(key)) is None or known.index <= report.raft_index

    deleted = sorted(filter(is_news, report.deleted))
    now = _time_of_deletion(state, heard) if deleted and not report.objects else report.time
    commit = Commit(state, now, salt)
    for key, problem in report.problems.items():
        commit.pass_over(key, problem)
    news = [each for key, each in report.objects.items() if is_news(key)]
    observe(commit, news, by_plan=report.by_plan)
    delete(commit, deleted)
    commit.reach(report.raft_index, report.raft_index, report.digest)
    return commit


def collect(
    state: State, keys: Collection[str], index: int, salt: bytes, heard: datetime | None
) -> Commit:
    """For objects that had left Nomad's lists by `index`, with no word in the stream."""
    commit = Commit(state, _time_of_deletion(state, heard), salt)
    delete(commit, sorted(keys))
    commit.reach(index)
    return commit


def observe(commit: Commit, objects: Iterable[nomad.Object], *, by_plan: bool = False) -> None:
    of: defaultdict[Topic, list[Any]] = defaultdict(list)
    for each in sorted(objects, key=lambda each: each.create_index):
        known = commit.sighting(each.key)
        if each.topic is Topic.JOB and known and 0 < known.created != each.create_index:
            delete(commit, [each.key])  # it was purged, and its id used again
        # A node comes along with every report of its allocations.
        if not (each.topic is Topic.NODE and known and 0 < known.index == each.modify_index):
            of[each.topic].append(each)
    steps: list[tuple[Topic, Any]] = [
        (Topic.NODE, nodes.observe),
        (Topic.JOB, jobs.observe),
        (Topic.DEPLOYMENT, jobs.observe_deployment),
        (Topic.EVALUATION, evaluations.observe),
    ]
    for topic, step in steps:
        for each in of[topic]:
            with commit.about(each.key):
                step(commit, each)
            commit.see(each)
    allocations.observe(commit, of[Topic.ALLOCATION], by_plan=by_plan)
    for job in of[Topic.JOB]:
        with commit.about(job.key):
            jobs.observe_status(commit, job)
    concerned = (*of[Topic.JOB], *of[Topic.EVALUATION], *of[Topic.ALLOCATION])
    for id in dict.fromkeys(each.job for each in concerned):
        jobs.finish_if_over(commit, id)


def news_among(state: State, objects: Iterable[nomad.Object]) -> list[nomad.Object]:
    """Those that differ from the state in more than an index, or a version that was inferred."""
    found = []
    for each in objects:
        if (known := state.sightings.get(each.key)) and known.index == each.modify_index:
            continue
        observe(trial := Commit(state, state.time, b""), [each])
        found += [each] if trial.events else []
    return found


def _time_of_deletion(state: State, heard: datetime | None) -> datetime:
    """It is later than what went before, so that the state at that time still has the object."""
    return max(heard or state.time, state.time + timedelta.resolution)


def delete(commit: Commit, keys: Iterable[str]) -> None:
    ids: defaultdict[Topic, list[str]] = defaultdict(list)
    for key in keys:
        ids[Topic.of(key)].append(key.partition(":")[2])
        if Topic.of(key) is not Topic.NODE:
            commit.forget(key)
    known = [each for id in ids[Topic.EVALUATION] if (each := commit.state.evaluations.get(id))]
    for each in known:
        if each.ended_at is None:
            status, message = EvaluationStatus.CANCELED, "Nomad no longer lists it"
            commit.emit(EvaluationConcluded(each.job, each.id, status=status, message=message))
    for id in ids[Topic.JOB]:
        if id in commit.state.jobs:
            own = commit.state.allocations(id)
            allocations.end_unseen(commit, own)
            jobs.retire(commit, id)
            for allocation in own:
                commit.forget(Topic.ALLOCATION.key(allocation.id))
    allocations.remove(commit, ids[Topic.ALLOCATION])
    if known:
        commit.emit(ev.Retired(evaluations=tuple(each.id for each in known)))
    for id in ids[Topic.NODE]:
        nodes.remove(commit, id)
