"""Whether a queue takes a job. What it has taken stays, whatever its settings become."""

from rota.projections.errors import ConflictError, InvalidInputError, shown
from rota.projections.model.jobs import Job, is_template
from rota.projections.model.state import State

_QUEUES_SHOWN = 10


def refusing_setting(state: State, spec: Job) -> str | None:
    """The name of the setting by which the job's queue turns this version of it away."""
    if (queue := state.config.queues.get(spec.queue)) is None:
        return "strict_queues" if state.config.strict_queues else None
    if queue.max_priority is not None and spec.priority > queue.max_priority:
        return "max_priority"
    is_full = (
        queue.max_waiting is not None and state.waiting.get(spec.queue, 0) >= queue.max_waiting
    )
    return "max_waiting" if is_full and _begins_to_wait(state, spec) else None


def check_admitted(state: State, spec: Job) -> None:
    if (setting := refusing_setting(state, spec)) is None:
        return
    job, name, queues = f"job {shown(spec.id)}", shown(spec.queue), state.config.queues
    if setting == "strict_queues":
        known = ", ".join(map(shown, sorted(queues)[:_QUEUES_SHOWN])) or "none"
        more = ", and more" * (len(queues) > _QUEUES_SHOWN)
        cause = f"there is no queue {name}, and strict_queues is set; the queues are {known}{more}"
        raise InvalidInputError(f"{job}: {cause}", path=("queue",))
    most = getattr(queues[spec.queue], setting)
    if setting == "max_priority":
        cause = f"priority {spec.priority} is above the max_priority of the queue {name}, {most}"
        raise InvalidInputError(f"{job}: {cause}", path=("priority",))
    raise ConflictError(
        f"{job}: the queue {name} is at its max_waiting of {most:,} jobs; try again once some run"
    )


def _begins_to_wait(state: State, spec: Job) -> bool:
    old = state.jobs.get(spec.id)
    goes_on = old is not None and (old.live or (not old.outcome and old.spec.queue == spec.queue))
    return not (goes_on or is_template(spec))
