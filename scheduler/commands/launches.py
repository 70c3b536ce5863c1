"""Children of periodic and parameterized jobs."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError
from rota.projections.events import Origin
from rota.projections.model.frozen import EMPTY
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.policies import Parameterized, PayloadRule
from rota.scheduler.commands.command import Access, JobId, UserCommand
from rota.scheduler.commands.sealing import check_not_erased, seal_job
from rota.scheduler.reactions.versions import add_version
from rota.scheduler.rules.admission import refusing_setting
from rota.scheduler.rules.cron import last_launch, next_launch
from rota.scheduler.rules.limits import MAX_PAYLOAD_BYTES
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_job

# A child's annotation with the optional meta keys that it was not given, for its agent.
LEFT_OUT = "rota/meta-left-out"


def launch_periodic(tx: Transaction, job: JobState) -> None:
    """Of the launches that were missed while no engine ran, only the latest is made up."""
    if (periodic := job.spec.periodic) is None or job.next_launch is None:
        return
    scheduled_for = max(job.next_launch, last_launch(periodic, tx.now) or job.next_launch)
    child = f"{job.id}/periodic-{int(scheduled_for.timestamp())}"
    overlaps = periodic.prohibit_overlap and job.id in tx.state.children_under_way
    erased = is_erased(job)
    # The first release set a time for a parameterized job too, which is dropped here.
    dispatched = job.spec.parameterized is not None
    spec = replace(job.spec, id=child, periodic=None)
    refused_by = refusing_setting(tx.state, spec)
    skipped = child in tx.state.jobs or overlaps or erased or dispatched or refused_by
    tx.emit(
        events.LaunchDecided(
            job.id,
            scheduled_for=scheduled_for,
            child=None if skipped else child,
            next_launch=None if dispatched else next_launch(periodic, tx.now),
            erased=erased,
            refused_by=refused_by,
        )
    )
    if not skipped:
        add_version(tx, spec, Origin.PERIODIC, job.id)


class Launch(UserCommand, frozen=True, tag="launch"):
    job: JobId

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction, child: str | None = None) -> str:
        """A replay gives the `child` its recorded id."""
        id, job = self.job, tx.state.job(self.job)
        if job.spec.parameterized is not None:
            raise ConflictError(f"job {id!r} is parameterized; dispatch it instead")
        if (periodic := job.spec.periodic) is None:
            raise ConflictError(f"job {id!r} is not periodic, so it cannot be launched")
        if job.stopped:
            raise ConflictError(f"job {id!r} is stopped, so it cannot be launched")
        if periodic.prohibit_overlap and (running := tx.state.children_under_way.get(id)):
            raise ConflictError(f"job {id!r} prohibits overlap, and {min(running)!r} is under way")
        check_not_erased(job)
        child = child or _new_child(tx, id, "periodic")
        tx.emit(
            events.LaunchDecided(
                id, scheduled_for=tx.now, child=child, next_launch=job.next_launch, requested=True
            )
        )
        add_version(tx, replace(job.spec, id=child, periodic=None), Origin.PERIODIC, id)
        return child


def _new_child(tx: Transaction, parent: str, kind: str) -> str:
    child = f"{parent}/{kind}-{int(tx.now.timestamp())}-{tx.state.position + 1:08x}"
    if child in tx.state.jobs:
        raise ConflictError(f"there is a job {child!r} already")
    return child


class Dispatch(UserCommand, frozen=True, tag="dispatch"):
    job: JobId
    payload: Annotated[Any, check.data, "the payload", MAX_PAYLOAD_BYTES] = None
    meta: Annotated[Mapping[str, str], check.mapping, "meta", MAX_PAYLOAD_BYTES] = EMPTY

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction) -> str:
        id, job = self.job, tx.state.job(self.job)
        payload = None if self.payload is None else msgspec.json.decode(self.payload)
        if job.spec.parameterized is None:
            raise ConflictError(f"job {id!r} is not parameterized, so it cannot be dispatched")
        if job.stopped:
            raise ConflictError(f"job {id!r} is stopped, so it cannot be dispatched")
        check_not_erased(job)
        _check_arguments(id, job.spec.parameterized, payload, self.meta)
        merged = {**job.spec.meta, **self.meta}
        spec = validate_job(replace(job.spec, parameterized=None, payload=payload, meta=merged))
        if left_out := [key for key in job.spec.parameterized.meta_optional if key not in merged]:
            spec = replace(spec, annotations={**spec.annotations, LEFT_OUT: ",".join(left_out)})
        child = _new_child(tx, id, "dispatch")
        add_version(tx, seal_job(tx, replace(spec, id=child)), Origin.DISPATCH, id)
        return child


def _check_arguments(id: str, rules: Parameterized, payload: Any, meta: Mapping[str, str]) -> None:
    if rules.payload is PayloadRule.REQUIRED and payload is None:
        raise InvalidInputError(f"job {id!r} requires a payload")
    if rules.payload is PayloadRule.FORBIDDEN and payload is not None:
        raise InvalidInputError(f"job {id!r} takes no payload")
    if missing := [key for key in rules.meta_required if key not in meta]:
        raise InvalidInputError(f"job {id!r} requires the meta keys {missing}")
    if extra := [key for key in meta if key not in (*rules.meta_required, *rules.meta_optional)]:
        raise InvalidInputError(f"job {id!r} does not take the meta keys {extra}")
