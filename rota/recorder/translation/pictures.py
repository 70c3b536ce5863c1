"""From objects that were fetched, in place of frames that were never seen, to commits.

An object shows only its latest form, and a few times from its past. Each of those times gets a
commit, so that an allocation that was placed last week is not dated today.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from rota.projections.model.state import BEGINNING, State
from rota.recorder import nomad
from rota.recorder.nomad import Topic
from rota.recorder.translation.frames import latest_time
from rota.recorder.translation.tasks import decode_states

Step = tuple[datetime, list[nomad.Object]]


def steps_of(state: State, objects: Sequence[nomad.Object]) -> list[Step]:
    """The forms that the objects had, with their times, oldest first."""
    timed: list[tuple[datetime, nomad.Object]] = []
    versions: defaultdict[str, dict[int, nomad.Job]] = defaultdict(dict)
    for each in objects:
        if isinstance(each, nomad.Allocation):
            timed += _forms(state, each, versions)
        elif isinstance(each, nomad.Evaluation | nomad.Deployment):
            timed += _opening(state, each)
            timed.append((latest_time([each]), each))
    needed_at: dict[str, datetime] = {}
    for time, each in timed:
        if isinstance(each, nomad.OfJob):
            needed_at[each.job] = min(time, needed_at.get(each.job, time))
    for job in (each for each in objects if isinstance(each, nomad.Job)):
        timed += _versions(state, job, versions[job.job], needed_at.get(job.job))
    nodes = [each for each in objects if isinstance(each, nomad.Node)]
    times = (time for time in (*(t for t, _ in timed), latest_time(nodes)) if time > BEGINNING)
    start = min(times, default=BEGINNING)
    timed += [(latest_time([n]) if n.key in state.sightings else start, n) for n in nodes]
    steps: defaultdict[datetime, dict[str, nomad.Object]] = defaultdict(dict)
    for time, each in timed:
        steps[max(time, start)][each.key] = each
    return [(time, list(steps[time].values())) for time in sorted(steps)]


def _opening(
    state: State, seen: nomad.Evaluation | nomad.Deployment
) -> Iterator[tuple[datetime, nomad.Object]]:
    if seen.key not in state.sightings and 0 < seen.create_time < seen.modify_time:
        opened = replace(seen, status="pending", modify_time=seen.create_time)
        yield latest_time([opened]), opened


def _forms(
    state: State, seen: nomad.Allocation, versions: dict[str, dict[int, nomad.Job]]
) -> Iterator[tuple[datetime, nomad.Object]]:
    """It also notes the version of its job that it carries."""
    with suppress(msgspec.DecodeError):
        if isinstance(job := nomad.decode(Topic.JOB, seen.spec), nomad.Job):
            versions[seen.job].setdefault(job.version, job)
            seen = replace(seen, job_version=job.version)
    end = latest_time([seen])
    if seen.id not in state.allocations_by_id:
        placed = replace(
            seen,
            desired_status="run",
            client_status="pending",
            next_allocation="",
            deployment_status=seen.deployment_status
            and nomad.Health(canary=seen.deployment_status.canary),
            task_states=nomad.NULL,
            modify_time=seen.create_time or seen.modify_time,
        )
        start = min(latest_time([placed]), end)
        yield start, placed
        states = _task_states(seen)
        starts = [time for each in states if (time := nomad.if_set(each.started_at))]
        ends = [time for each in states if (time := nomad.if_set(each.finished_at))]
        if starts and start <= min(starts) <= end:
            yield (start := min(starts)), replace(placed, client_status="running")
        if ends and start <= max(ends) <= end and seen.client_status == "failed":
            yield max(ends), replace(placed, client_status="failed", task_states=seen.task_states)
    yield end, seen


def _task_states(seen: nomad.Allocation) -> list[nomad.TaskState]:
    try:
        return list((decode_states(seen.task_states) or {}).values())
    except msgspec.DecodeError:  # the translation notes that
        return []


def _versions(
    state: State, job: nomad.Job, carried: dict[int, nomad.Job], needed_at: datetime | None
) -> Iterator[tuple[datetime, nomad.Object]]:
    """Those that its allocations run come first, and the very first before all that needs it."""
    known = state.sightings.get(job.key)
    is_new = known is None or known.created != job.create_index or job.job not in state.jobs
    held = -1 if is_new else state.jobs[job.job].version
    earlier = [
        replace(each, status="pending")
        for version, each in sorted(carried.items())
        if held < version < job.version and each.create_index == job.create_index
    ]
    last = BEGINNING
    for number, each in enumerate((*earlier, job)):
        time = latest_time([each])
        last = min(time, needed_at or time) if is_new and number == 0 else max(time, last)
        yield last, each
