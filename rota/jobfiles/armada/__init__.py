"""Armada's job YAML: a queue, a job set, and a list of pods."""

import hashlib
import json
import unicodedata
from collections.abc import Iterator, Sequence

from rota.jobfiles.armada.gangs import gang_groups, gather, shared_annotations
from rota.jobfiles.armada.members import GANG_LABEL, Member, read_member
from rota.jobfiles.armada.schema import Submission, Warn, read
from rota.jobfiles.tree import Tree
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.config import ARMADA_CLASSES, PriorityClass
from rota.projections.model.jobs import Job, JobType
from rota.projections.model.policies import Gang
from rota.scheduler.validation.specs import validate_job

_MAX_JOB_SET_LENGTH = 1023
_JOB_SET_LENGTH_IN_ID = 200
_DIGEST_LENGTH = 12


def is_armada(document: Tree) -> bool:
    return document.has("jobSetId") or (document.has("jobs") and document.has("queue"))


def read_armada(documents: Sequence[Tree], *, warn: Warn) -> list[Job]:
    """The jobs of all of a file's documents. A gang may span them."""
    units = gather(_without_repeats(_members(documents, warn), warn))
    digest = _digest(documents)
    return [_job(unit, f"{digest}-{index}") for index, unit in enumerate(units)]


def _members(documents: Sequence[Tree], warn: Warn) -> Iterator[Member]:
    for document in documents:
        if document.has("expectedEvents") and not document.has("jobs"):
            warn(document.warning("this document is for Armada's test runner, and is ignored"))
            continue
        submission = _submission(document, warn)
        for tree in submission.jobs:
            yield read_member(tree, submission, warn)


def _submission(document: Tree, warn: Warn) -> Submission:
    submission, rest = read(document, Submission, warn)
    if not submission.queue:
        raise document.at("queue").fault("must not be empty")
    # Armada's test runner makes up a job set of its own.
    if not (submission.job_set_id or "numBatches" in rest):
        raise document.at("jobSetId").error("a submission needs a jobSetId")
    if len(submission.job_set_id) > _MAX_JOB_SET_LENGTH:
        raise document.at("jobSetId").mismatch(f"at most {_MAX_JOB_SET_LENGTH} characters")
    return submission


def _without_repeats(members: Iterator[Member], warn: Warn) -> Iterator[Member]:
    seen = set()
    for member in members:
        client_id = member.entry.client_id
        if client_id and (member.submission.queue, client_id) in seen:
            warn(
                member.tree.warning(f"the clientId {shown(client_id)} repeats; the job is dropped")
            )
            continue
        seen.add((member.submission.queue, client_id))
        yield member


def _digest(documents: Sequence[Tree]) -> str:
    """Tells files apart by what they say, whatever their layout, comments and quotes."""
    content = json.dumps(
        documents, default=lambda tree: tree.value, sort_keys=True, ensure_ascii=False
    )
    composed = unicodedata.normalize("NFC", content).encode(errors="backslashreplace")
    return hashlib.sha256(composed).hexdigest()[:_DIGEST_LENGTH]


def _job_id(first: Member, suffix: str) -> str:
    submission = first.submission
    if first.entry.client_id:
        return f"{submission.queue}/{first.entry.client_id}"
    return f"{(submission.job_set_id or submission.queue)[:_JOB_SET_LENGTH_IN_ID]}-{suffix}"


def _job(members: Sequence[Member], suffix: str) -> Job:
    first, is_gang = members[0], len(members) > 1
    annotations = shared_annotations(members)
    priority_class = ARMADA_CLASSES.get(first.priority_class, PriorityClass())
    meta = {"jobSetId": first.submission.job_set_id, "namespace": first.entry.namespace}
    job = Job(
        _job_id(first, suffix),
        type=JobType.BATCH,
        groups=gang_groups(members, annotations) if is_gang else [first.group],
        gang=Gang(uniform_label=annotations.get(GANG_LABEL) or None) if is_gang else None,
        queue=first.submission.queue,
        # A gang's turn comes when that of its last member does.
        queue_priority=max(member.priority for member in members),
        priority_class=first.priority_class,
        priority=priority_class.priority,
        preemptible=priority_class.preemptible,
        annotations=annotations,
        meta={key: value for key, value in meta.items() if value},
    )
    try:
        return validate_job(job)
    except InvalidInputError as error:
        raise first.tree.error(str(error)) from None
