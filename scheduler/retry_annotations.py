"""Armada's two annotations for retries after preemption."""

import re

from rota.projections.errors import InvalidInputError
from rota.projections.jobs import Job
from rota.projections.policies import PreemptionRetry
from rota.scheduler.limits import MAX_INTEGER, shown

RETRY_ENABLED = "armadaproject.io/preemptionRetryEnabled"
RETRY_COUNT_MAX = "armadaproject.io/preemptionRetryCountMax"

# The spellings that Go accepts, and so Armada and Nomad.
BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True),
    **dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False),
}
_COUNT = re.compile(r"\+?[0-9]{1,19}")
_UNSET = PreemptionRetry()


def parse_count(text: str) -> int | None:
    """A whole number of at least 1, or None if the text is anything else."""
    return int(text) if _COUNT.fullmatch(text) and 1 <= int(text) <= MAX_INTEGER else None


def annotated_retry(job: Job) -> PreemptionRetry:
    """What the job's `annotations`, or else its `meta`, ask for. What is not there is None."""
    if not (job.annotations or job.meta):
        return _UNSET
    return PreemptionRetry(_enabled(job), _max_retries(job))


def _enabled(job: Job) -> bool | None:
    text = job.annotations.get(RETRY_ENABLED, job.meta.get(RETRY_ENABLED))
    if text is not None and text not in BOOLEANS:
        raise _refusal(job, RETRY_ENABLED, f"must be true or false, not {shown(text)}")
    return None if text is None else BOOLEANS[text]


def _max_retries(job: Job) -> int | None:
    text = job.annotations.get(RETRY_COUNT_MAX, job.meta.get(RETRY_COUNT_MAX))
    if text is None:
        return None
    count = parse_count(text)
    if count is None:
        cause = f"must be a whole number of at least 1, not {shown(text)}"
        raise _refusal(job, RETRY_COUNT_MAX, cause)
    return count


def _refusal(job: Job, key: str, cause: str) -> InvalidInputError:
    field = "annotations" if key in job.annotations else "meta"
    return InvalidInputError(f"{key} {cause}", path=(field, key))
