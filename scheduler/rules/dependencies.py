"""Tying a job to the jobs that it waits for, and what their endings mean for it."""

import heapq
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from typing import NoReturn

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import Dependency, GivenUp, JobState, OutcomeStatus
from rota.projections.model.jobs import Job, awaited, is_template, traits
from rota.projections.model.policies import After, Ending
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State

_LINKS_SHOWN = 8


class Standing(Value, frozen=True):
    """Where one life of a job stands. With an `outcome`, it ended at `position`."""

    spec: Job
    life: int
    outcome: OutcomeStatus | None = None
    position: int = 0

    @classmethod
    def of(cls, job: JobState) -> "Standing":
        return cls(job.spec, job.life, job.outcome, job.finished_position)


# What the log says of jobs that may have left the state, by id and life. None is the last life.
Recalled = Mapping[tuple[str, int | None], Standing | None]


class StaleFactsError(Exception):
    """What was read for a command no longer holds, so the engine reads it again."""


def is_met(when: Ending, outcome: OutcomeStatus) -> bool:
    return when is Ending.ENDED or when.value == outcome.value


def let_down(dependency: Dependency) -> GivenUp:
    """What becomes of a job whose dependency can no longer be met."""
    wanted_success = dependency.when is Ending.SUCCEEDED
    outcome = OutcomeStatus.FAILED if wanted_success else OutcomeStatus.STOPPED
    return GivenUp(Reason.DEPENDENCY_FAILED, outcome, dependency=dependency.job)


def has_another_chance(state: State, job: JobState) -> bool:
    """Whether a dependency ended it, and has since been started anew or ended as it wanted."""
    blamed = job.given_up.dependency if job.given_up else None
    if blamed is None or (other := state.jobs.get(blamed)) is None:
        return False
    return other.outcome is None or is_met(job.dependency_on(blamed)[1].when, other.outcome)


def bind(
    state: State, job: Job, earlier: Sequence[Dependency], recalled: Recalled
) -> tuple[tuple[Dependency, ...], Dependency | None]:
    """The job's dependencies, and one that cannot be met, if there is one.

    Each of the `earlier` ones that the job still has keeps its life, and stays met if it was.
    """
    known = {(each.job, each.when): each for each in earlier}
    bound, hopeless = [], None
    for index, wanted in enumerate(awaited(job)):
        old = known.get((wanted.job, wanted.when))
        if old is not None and old.met_at is not None:
            bound.append(old)
            continue
        other = _standing(state, recalled, wanted.job, old.life if old else None)
        other = _checked(job, index, wanted, other)
        met = other.outcome is not None and is_met(wanted.when, other.outcome)
        bound.append(
            Dependency(wanted.job, other.life, wanted.when, other.position if met else None)
        )
        if other.outcome is not None and not met:
            hopeless = hopeless or bound[-1]
    if hopeless is None:
        _check_no_cycle(state, job.id, {each.job for each in bound if each.met_at is None})
    return tuple(sorted(bound, key=attrgetter("job"))), hopeless


def _standing(state: State, recalled: Recalled, id: str, life: int | None) -> Standing | None:
    if (job := state.jobs.get(id)) is not None and life in (None, job.life):
        return Standing.of(job)
    if (id, life) not in recalled:
        raise StaleFactsError
    return recalled[id, life]


def _checked(job: Job, index: int, wanted: After, other: Standing | None) -> Standing:
    name = shown(wanted.job)
    if other is None:
        cause = f"there is no job {name}; submit it first, or both together with submit_all"
    elif wanted.when is not Ending.ENDED and is_template(other.spec):
        cause = f"{name} only launches children, so it can never have {wanted.when}"
    elif wanted.when is Ending.SUCCEEDED and not traits(other.spec).finishes:
        cause = f"{name} is a {other.spec.type} job, which never succeeds; ask for when='ended'"
    elif wanted.when is Ending.FAILED and traits(other.spec).is_daemon:
        cause = f"{name} is a {other.spec.type} job, which never fails; ask for when='ended'"
    else:
        return other
    raise InvalidInputError(f"job {shown(job.id)}: after[{index}]: {cause}", path=("after", index))


def _check_no_cycle(state: State, id: str, unmet: set[str]) -> None:
    """Walk through those that wait for the job. A new job has none, so a chain costs nothing."""
    waits_for, frontier = {id: id}, [id] if unmet else []
    for each in frontier:  # it grows as it is walked
        if each in unmet:
            cycle = [id, each]
            while cycle[-1] != id:
                cycle.append(waits_for[cycle[-1]])
            _refuse_cycle(cycle)
        for _, dependent in state.dependents.get(each, ()):
            if dependent not in waits_for:
                waits_for[dependent] = each
                frontier.append(dependent)


def in_order(jobs: Sequence[Job]) -> list[Job]:
    """Each after those of them that it waits for, and otherwise as they are given."""
    numbers = {job.id: number for number, job in enumerate(jobs)}
    sorter = TopologicalSorter(
        {
            numbers[job.id]: [numbers[e.job] for e in awaited(job) if e.job in numbers]
            for job in jobs
        }
    )
    try:
        sorter.prepare()
    except CycleError as error:
        _refuse_cycle([jobs[number].id for number in reversed(error.args[1])])
    ready, ordered = list[int](), []
    while sorter.is_active():
        for number in sorter.get_ready():
            heapq.heappush(ready, number)
        sorter.done(number := heapq.heappop(ready))
        ordered.append(jobs[number])
    return ordered


def _refuse_cycle(ids: Sequence[str]) -> NoReturn:
    names = [shown(id) for id in ids]
    if len(names) > _LINKS_SHOWN:
        names[_LINKS_SHOWN - 1 : -1] = [f"{len(names) - _LINKS_SHOWN:,} more"]
    path = f"{names[0]} waits for " + ", which waits for ".join(names[1:])
    raise InvalidInputError(f"the dependencies form a cycle: {path}", path=("after",)) from None
