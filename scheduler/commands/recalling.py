"""Reading from the log how the jobs ended that others wait for, if they have been retired."""

from collections.abc import Iterable, Sequence

from rota.eventstore import EventStore
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job, awaited
from rota.projections.model.state import State
from rota.projections.reading.past_jobs import last_word
from rota.scheduler.rules.dependencies import Recalled, Standing


async def recall(
    store: EventStore, state: State, specs: Sequence[Job], earlier: Iterable[JobState] = ()
) -> Recalled:
    """For the dependencies of `specs`, and the lives that `earlier` versions were bound to."""
    own = {spec.id for spec in specs}
    wanted: dict[tuple[str, int | None], None] = {
        (each.job, None): None for spec in specs for each in awaited(spec) if each.job not in own
    }
    for job in earlier:
        wanted.update(((e.job, e.life), None) for e in job.dependencies if e.met_at is None)
    return {
        (id, life): await standing(store, state, id, life)
        for id, life in wanted
        if not _is_under_way(state, id, life)
    }


def _is_under_way(state: State, id: str, life: int | None) -> bool:
    job = state.jobs.get(id)
    return job is not None and job.outcome is None and life in (None, job.life)


async def standing(store: EventStore, state: State, id: str, life: int | None) -> Standing | None:
    if (job := state.jobs.get(id)) is not None and life in (None, job.life):
        return Standing.of(job)  # it may be retired before the command is decided
    word = await last_word(store, id, life, state.position)
    if word is None or word.finished is None:
        return None
    return Standing(word.submitted.spec, word.submitted.life, word.finished.outcome, word.position)
