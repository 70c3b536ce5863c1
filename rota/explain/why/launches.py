"""What a periodic or parameterized job launched, and how its children fared."""

from collections import Counter
from collections.abc import Iterator

from rota.explain.lookup.children import FAILURES
from rota.explain.lookup.records import backwards, first, latest
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why.steps import StepCollector
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, listed, moment, tallied
from rota.projections import events as ev
from rota.projections.model.job_state import JobState, OutcomeStatus
from rota.projections.model.jobs import is_template
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

_MOST_CHILDREN = 100


async def findings(
    log: LogReader, state: State, job: JobState, steps: StepCollector
) -> list[Finding]:
    found = [*await _skipped_launch(log, state, job), *_launches(job)]
    return found + await _children(log, state, job, steps) if is_template(job.spec) else found


async def _children(
    log: LogReader, state: State, job: JobState, steps: StepCollector
) -> list[Finding]:
    """A count of how the latest stand, and the newest of them that failed or has had a failure."""
    counts, found, until = Counter[str](), list[Finding](), state.position
    submissions = log.records(
        job=job.id, after=job.life, until=until, types=["JobSubmitted"], newest_first=True
    )
    for record in await first(submissions, _MOST_CHILDREN):
        if not isinstance(child := record.event, ev.JobSubmitted) or child.parent != job.id:
            continue
        standing, end = await _standing(log, state, child)
        counts[standing] += 1
        if not found and (end is None or standing == OutcomeStatus.FAILED):
            failures = await latest(log, until, FAILURES, job=child.job, after=child.life)
            found += await _failure(log, child.job, end, failures, steps)
    if not counts:
        return []
    tally = tallied(dict(sorted(counts.items())))
    text = f"Of its last {counted(counts.total(), 'child', 'children')}: {tally}."
    return [Finding("children", text, facts=dict(counts)), *found]


async def _standing(log: LogReader, state: State, child: ev.JobSubmitted) -> tuple[str, int | None]:
    """Also the position of its outcome, if it has one."""
    if (job := state.jobs.get(child.job)) and job.life == child.life:
        if job.outcome is None:
            return "running" if job.active else "waiting", None
        return job.outcome.value, job.finished_position
    ends = backwards(log, state.position, ev.JobFinished, job=child.job, after=child.life)
    position, finished = await anext(ends)  # only a job that is over is retired
    return finished.outcome.value, position


async def _failure(
    log: LogReader, child: str, end: int | None, failures: list[Record], steps: StepCollector
) -> list[Finding]:
    await steps.add_positions(end, *(each.position for each in failures), pin=True)
    facts = {"child": child, "over": end is not None}
    if end is not None:
        return [Finding("child_failed", sentence((await log.record(end)).event), end, facts)]
    opening = f"Its child {child} is not over, but has had a failure"
    return [
        Finding("child_failed", f"{opening}: {sentence(each.event)}", each.position, facts)
        for each in failures
    ]


def _launches(job: JobState) -> Iterator[Finding]:
    if job.next_launch is not None:
        text = f"Its next launch is at {moment(job.next_launch)}."
        yield Finding("next_launch", text, facts={"at": spelt_out(job.next_launch)})
    elif job.spec.periodic is not None and not job.spec.periodic.enabled:
        yield Finding("launches_disabled", "Its schedule is not enabled.")
    if job.parent is not None:
        yield Finding("child", f"It is a child of {job.parent}.", job.life, {"parent": job.parent})


async def _skipped_launch(log: LogReader, state: State, job: JobState) -> list[Finding]:
    if job.spec.periodic is None:
        return []
    for record in await latest(log, state.position, [ev.LaunchDecided], job=job.id, after=job.life):
        if isinstance(event := record.event, ev.LaunchDecided) and event.child is None:
            past = await log.state_at(record.position)
            then, cause = past.job(job.id), "a job had its child's id already"
            children = (each for each in past.jobs.values() if each.parent == job.id)
            busy = sorted(each.id for each in children if each.outcome is None or each.live)
            if event.erased:
                cause = "the job was redacted"
            elif event.refused_by:
                cause = f"the setting {event.refused_by} kept it out of the queue {then.spec.queue}"
            elif then.spec.periodic and then.spec.periodic.prohibit_overlap and busy:
                cause = f"{listed(busy)} had not ended, and the job prohibits overlap"
            text = f"Its launch for {moment(event.scheduled_for)} was skipped, as {cause}."
            facts = {"at": spelt_out(event.scheduled_for), "last_child": then.last_child}
            return [Finding("launch_skipped", text, record.position, facts)]
    return []
