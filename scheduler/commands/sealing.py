"""Moving what Rota only carries out of a job and into attachments."""

from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota.projections.errors import ConflictError, InvalidInputError
from rota.projections.model.frozen import EMPTY, FrozenDict
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Group, Job, Task, carriers, digests_of, map_carriers
from rota.projections.reading.items import attach_items
from rota.scheduler.transaction import Transaction

Carrier = TypeVar("Carrier", Job, Group, Task)

_CARRIED: dict[type, dict[str, object]] = {
    Job: {"payload": None, "extras": EMPTY},
    Group: {"setup": EMPTY, "extras": EMPTY, "items": None},
    Task: {"config": EMPTY, "env": EMPTY, "setup": EMPTY, "extras": EMPTY},
}
_encode = msgspec.json.Encoder(order="sorted").encode


def seal_job(tx: Transaction, job: Job) -> Job:
    """A field that is left empty keeps its digest, so a job from the state can be sent again."""
    return map_carriers(job, partial(_seal, tx, job.id))


def check_digests(job: Job, old: JobState | None) -> None:
    """A submitted digest must stand for content that this very job still has, and for no other."""
    known: set[str] = set()
    if old is not None:
        known = {d for each in old.versions for d in digests_of(each.spec)} - set(old.erased)
    for carrier in carriers(job):
        blanks = _CARRIED[type(carrier)]
        for field, digest in carrier.sealed.items():
            if field in blanks and getattr(carrier, field) != blanks[field]:
                cause = "has both new content and the digest of its old content"
            elif digest not in known:
                cause = "is only a digest, of content that this job does not have in this store"
            elif field == "items" and (digest, getattr(carrier, "count", 0)) not in _counts(old):
                cause = "sets the count, so that cannot change alone"
            else:
                continue
            raise InvalidInputError(
                f"job {job.id!r}: {field} {cause}; start from `await history.unseal(job)`, or "
                "from the job as it was written"
            )


def _counts(job: JobState | None) -> set[tuple[str | None, int]]:
    groups = (group for each in (job.versions if job else ()) for group in each.spec.groups)
    return {(group.sealed.get("items"), group.count) for group in groups}


def check_not_erased(job: JobState, version: int | None = None) -> None:
    """One of the job's versions, by default the current one, is about to be used again."""
    if is_erased(job, version):
        what = f"job {job.id!r}" if version is None else f"version {version} of job {job.id!r}"
        raise ConflictError(f"{what} was redacted, so its content is gone; submit it again")


def _seal(tx: Transaction, owner: str, carrier: Carrier) -> Carrier:
    blanks, attach = _CARRIED[type(carrier)], partial(tx.attach, owner)
    digests = {
        field: attach_items(content, attach) if field == "items" else attach(_encode(content))
        for field, blank in blanks.items()
        if (content := getattr(carrier, field)) != blank
    }
    if not digests:
        return carrier
    return replace(carrier, **blanks, sealed=FrozenDict({**carrier.sealed, **digests}))
