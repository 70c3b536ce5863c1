"""From the name that a user typed to the job, allocation or node that it means."""

import re
from difflib import get_close_matches
from typing import NamedTuple, get_args

from rota.eventstore import ArchivedError
from rota.explain.lookup.recording import allocation_by_prefix, node_by_prefix
from rota.explain.lookup.records import backwards, latest, name_of, placement_of
from rota.explain.results import SubjectKind
from rota.explain.wording.words import listed
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.events import AllocationPlaced
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

_KINDS: tuple[SubjectKind, ...] = get_args(SubjectKind)
_ALLOCATION_NAME = re.compile(r"(.+)(\[[0-9]+\])(?:@(.+))?")
_LONGEST_NAME = 2_000
_MOST_TO_SUGGEST_FROM = 2_000


class Subject(NamedTuple):
    kind: SubjectKind
    id: str


async def resolve(log: LogReader, name: str, state: State) -> Subject:
    """`job:`, `node:` or `allocation:` in front settles a name that could be either."""
    if not isinstance(name, str) or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise InvalidInputError(f"{str(name)[:100]!r} is no name of a job, allocation or node")
    found = await _matches(log, name, state.position)
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"{each.kind}:{name}" for each in found)
        raise InvalidInputError(f"{name!r} names more than one thing; say {choices}")
    if await _matches(log, name, await log.position_at()):
        raise NotFoundError(f"{name!r} appears in the log only after position {state.position}")
    raise NotFoundError(f"there is no job, allocation or node {name!r}{_hint(name, state)}")


async def find_allocation(log: LogReader, name: str, until: int) -> AllocationPlaced | None:
    """The placement of the newest that goes by an id, by `web.app[0]`, or by `web.app[0]@node`."""
    if (match := _ALLOCATION_NAME.fullmatch(name)) is None:
        return await placement_of(log, name, until) or await allocation_by_prefix(log, name, until)
    stem, index, node = match.groups()
    # Both a job's id and a group's name may hold dots.
    for job in (stem[: dot.start()] for dot in re.finditer(r"\.", stem)):
        async for _, event in backwards(log, until, AllocationPlaced, job=job, node=node):
            if name_of(event) == stem + index:
                return event
    return None


def job_with_index(name: str, state: State) -> str | None:
    """The job in the state that has a place such as `web.app[0]`, filled or not."""
    if (match := _ALLOCATION_NAME.fullmatch(name)) is None or match[3]:
        return None
    stem, index = match[1], int(match[2][1:-1])
    for dot in re.finditer(r"\.", stem):
        job = state.jobs.get(stem[: dot.start()])
        if job and (group := job.spec.group(stem[dot.end() :])) and index < group.count:
            return job.id
    return None


async def _matches(log: LogReader, name: str, until: int) -> list[Subject]:
    prefix, _, rest = name.partition(":")
    for kind in _KINDS:
        if kind == prefix and (found := await _match(log, kind, rest, until)):
            return [found]
    matches, unknown = [], None
    for kind in _KINDS:
        try:
            matches.append(await _match(log, kind, name, until))
        except ArchivedError as error:  # a namesake in the archive is no reason to refuse
            unknown = error
    if unknown is not None and not any(matches):
        raise unknown
    return [each for each in matches if each]


async def _match(log: LogReader, kind: SubjectKind, name: str, until: int) -> Subject | None:
    if kind == "allocation":
        placed = await find_allocation(log, name, until)
        return Subject(kind, placed.allocation) if placed else None
    job, node = (name, None) if kind == "job" else (None, name)
    if await latest(log, until, job=job, node=node):
        return Subject(kind, name)
    named = node and await node_by_prefix(log, node, until)
    return Subject(kind, named) if named else None


def _hint(name: str, state: State) -> str:
    if len(state.jobs) + len(state.nodes) > _MOST_TO_SUGGEST_FROM:
        return ""
    near = get_close_matches(name, [*state.jobs.keys(), *state.nodes.keys()])
    return f"; similar names are {listed(near)}" if near else ""
