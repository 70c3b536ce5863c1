"""Gather the members of each gang, which become one job."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rota.jobfiles.armada.members import GANG_CARDINALITY, GANG_ID, GANG_LABEL, Member
from rota.projections.errors import shown
from rota.projections.model.frozen import freeze
from rota.projections.model.jobs import Group
from rota.scheduler.rules.preemption_retry import RETRY_COUNT_MAX, RETRY_ENABLED


def gather(members: Iterable[Member]) -> list[list[Member]]:
    """The members of each job, in the file's order. Only a gang has more than one."""
    units: dict[object, list[Member]] = {}
    for index, member in enumerate(members):
        gang_id = member.entry.annotations.get(GANG_ID)
        unit = units.setdefault((member.submission.queue, gang_id) if gang_id else index, [])
        if unit:
            _check_agreement(unit[0], member)
        unit.append(member)
    jobs: list[list[Member]] = []
    for unit in units.values():
        if unit[0].cardinality == 1:
            jobs += ([member] for member in unit)
        else:
            _check_complete(unit)
            jobs.append(unit)
    return jobs


def _terms(member: Member) -> dict[str, object]:
    if member.cardinality == 1:
        return {GANG_CARDINALITY: 1}
    return {
        GANG_CARDINALITY: member.cardinality,
        GANG_LABEL: member.entry.annotations.get(GANG_LABEL, ""),
        "priorityClassName": member.priority_class,
        RETRY_ENABLED: bool(member.retry.enabled),
        RETRY_COUNT_MAX: member.retry.max_retries or 0,
    }


def _name(member: Member) -> str:
    return f"gang {shown(member.entry.annotations[GANG_ID])}"


def _check_agreement(first: Member, member: Member) -> None:
    theirs = _terms(first)
    for term, value in _terms(member).items():
        if value != theirs[term]:
            raise member.tree.error(
                f"the members of {_name(first)} disagree on {term}: {shown(str(value))} here, "
                f"and {shown(str(theirs[term]))} on line {first.tree.line}"
            )


def _check_complete(members: Sequence[Member]) -> None:
    first = members[0]
    if len(members) != first.cardinality:
        fault = "is incomplete" if len(members) < first.cardinality else "has too many members"
        raise first.tree.at("annotations", GANG_CARDINALITY).error(
            f"{_name(first)} {fault}: its cardinality is {first.cardinality}, "
            f"and the file has {len(members)}"
        )


def shared_annotations(members: Sequence[Member]) -> dict[str, str]:
    """Those that belong to the job: what all members say alike, and the retry policy."""
    everyone = [member.entry.annotations for member in members]
    shared = {k: v for k, v in everyone[0].items() if all(a.get(k) == v for a in everyone)}
    policy = {k: a[k] for a in everyone for k in (RETRY_ENABLED, RETRY_COUNT_MAX) if k in a}
    return shared | policy


def gang_groups(members: Sequence[Member], shared: dict[str, str]) -> list[Group]:
    """One group for each distinct pod, counting the members that are alike."""
    counts: Counter[Group] = Counter()
    for member in members:
        own: dict[str, object] = {}
        if annotations := {k: v for k, v in member.entry.annotations.items() if k not in shared}:
            own["annotations"] = annotations
        if member.entry.namespace != members[0].entry.namespace:
            own["namespace"] = member.entry.namespace
        counts[replace(member.group, extras=freeze({**member.group.extras, **own}))] += 1
    return [
        replace(group, name=f"member-{index}", count=count)
        for index, (group, count) in enumerate(counts.items())
    ]
