"""How a call of a Python function shows in the model: as a job with a driver of its own."""

from rota.projections.model.jobs import Job
from rota.projections.model.preferences import Constraint, Operator

_PREFIX = "function:"

WORKER = "rota.worker"  # a worker's attribute, which stands for the version of its code
# A node that lists no drivers accepts any, though it has no functions.
ON_A_WORKER = Constraint(f"${{attr.{WORKER}}}", operator=Operator.IS_SET)


def driver_of(function: str) -> str:
    return _PREFIX + function


def schedule_of(function: str) -> str:
    """The id of its periodic job."""
    return f"cron-{function}"


def function_of(job: Job) -> str | None:
    """The function that the job is a call of, if it is one."""
    if ON_A_WORKER not in job.constraints:
        return None
    return job.groups[0].tasks[0].driver.removeprefix(_PREFIX)
