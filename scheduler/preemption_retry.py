"""The preemption retry policy: which one applies to a job, and its verdict.

Each value is resolved on its own: the job's field, its annotation, the platform's default, and
then enabled without limit. The limit counts retries, so N allows N + 1 runs.
"""

from datetime import timedelta
from typing import Any

from rota.projections.config import Config
from rota.projections.events import PolicySource, Verdict
from rota.projections.frozen import Value
from rota.projections.jobs import Job
from rota.projections.policies import Limit, PreemptionRetry
from rota.scheduler.retry_annotations import annotated_retry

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
