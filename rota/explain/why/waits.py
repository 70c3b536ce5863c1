"""The part of `why` that says what a job waits for, for lists of waiting jobs."""

from msgspec.structs import replace

from rota.eventstore import ArchivedError
from rota.explain.results import Finding
from rota.explain.why import allocations, gates, jobs, recorded, waiting
from rota.explain.wording.codes import shortfall_clause
from rota.explain.wording.words import printable
from rota.projections.model.allocations import Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

_ABOUT_A_WAIT = ("waits_for", "replacement_", "held_by_deployment", "gang_waiting")


async def reasons(log: LogReader, state: State, job: JobState) -> list[Finding]:
    """Each is among the findings of `why` on the job. One job's archived past spoils no list."""
    try:
        return await _reasons(log, state, job)
    except ArchivedError as error:
        told = [
            f"When it was last evaluated, there was {shortfall_clause(e)}." for e in job.shortfalls
        ]
        told.append(f"{'More is' if told else 'Its reasons are'} unknown: {error}.")
        return [Finding("archived", printable(each)) for each in told]


async def _reasons(log: LogReader, state: State, job: JobState) -> list[Finding]:
    is_recorded = state.recording is not None
    if is_recorded:
        found = await recorded.unplaced(log, state, job)
    else:
        found = list(gates.findings(state, job, await gates.gate_of(state, job)))
        found += await waiting.findings(log, state, job)
    for example in (recorded if is_recorded else jobs).examples(state, job):
        if is_recorded:
            told = recorded.succession(state, example)
        elif example.slot is Slot.OWED or not state.may_start(example):
            told = await allocations.findings(log, state, example, retired=False)
        else:
            continue
        found += [each for each in told if each.code.startswith(_ABOUT_A_WAIT)]
    wanted = (each for each in found if each.code != "holds_key")
    return [replace(each, sentence=printable(each.sentence)) for each in wanted]
