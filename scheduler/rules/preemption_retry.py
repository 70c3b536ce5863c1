"""The preemption retry policy: which one applies to a job, and its verdict.

Each value is resolved on its own: the job's field, Armada's annotation, the platform's default,
and then enabled without limit. The limit counts retries, so N allows N + 1 runs.
"""

import re
from datetime import timedelta
from typing import Any

from rota.projections.errors import InvalidInputError, shown
from rota.projections.events import PolicySource, Verdict
from rota.projections.model.config import Config
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import Job
from rota.projections.model.policies import Limit, PreemptionRetry
from rota.scheduler.rules.limits import MAX_INTEGER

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


_FALLBACK = PreemptionRetry(enabled=True, max_retries="unlimited", delay=timedelta(0))


class RetryPolicy(Value, frozen=True):
    enabled: bool
    enabled_source: PolicySource
    limit: Limit
    limit_source: PolicySource
    delay: timedelta

    def verdict(self, count: int) -> Verdict:
        """`count` includes the preemption that is being decided."""
        if not self.enabled:
            return Verdict.DISABLED
        within = self.limit == "unlimited" or count <= self.limit
        return Verdict.RETRY if within else Verdict.EXHAUSTED


def retry_policy(job: Job, config: Config) -> RetryPolicy:
    layers = (
        (job.preemption_retry or PreemptionRetry(), PolicySource.FIELD),
        (annotated_retry(job), PolicySource.ANNOTATION),
        (config.preemption_retry, PolicySource.PLATFORM),
        (_FALLBACK, PolicySource.DEFAULT),
    )

    def first(field: str) -> tuple[Any, PolicySource]:
        values = ((getattr(layer, field), source) for layer, source in layers)
        return next(each for each in values if each[0] is not None)

    return RetryPolicy(*first("enabled"), *first("max_retries"), first("delay")[0])
