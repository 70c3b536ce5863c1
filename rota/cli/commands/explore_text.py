"""How states, records and answers look on a terminal."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from rota.cli.output import print_table, say
from rota.explain.indexes import tally
from rota.explain.results import Diff, Explanation, Run, Span
from rota.explain.views import select
from rota.explain.wording.changes import field_clauses
from rota.explain.wording.words import MAIN_RESOURCES, counted, listed, moment, printable, tallied
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeState
from rota.projections.model.resources import offered
from rota.projections.model.state import State
from rota.projections.reading.records import Record
from rota.scheduler.rules.queues import lacks_key

_MOST_INDEXES_LISTED = 20
_MARKS = {"added": "+", "removed": "-", "changed": "~"}


def log_line(record: Record, sentence: str) -> str:
    head = f"{record.position:>6}  {moment(record.time)}  {record.type:<24}  {record.actor:<9}"
    return f"{head}  {sentence}"


def print_state(state: State, job: str | None, node: str | None) -> None:
    part = select(state, job, node)
    when = moment(state.time) if state.position else "before the first event"
    paused = " Scheduling is paused." if state.config.paused else ""
    say(f"The state at position {state.position}, {when}.{paused}")
    sizes = [f"{each.word} {each.unit}".rstrip() for each in MAIN_RESOURCES]
    _section(
        ("node", "status", "takes work", *sizes, "allocations"),
        [_node_row(state, each) for each in part.nodes],
    )
    _section(
        ("job", "type", "status", "version", "active", "unplaced", "deployment", "outcome"),
        [_job_row(each) for each in part.jobs],
    )
    large = {each.id: each for each in part.jobs if _is_large_array(state, each)}
    _section(
        ("array", "indexes"), [(id, tallied(tally(state, each))) for id, each in large.items()]
    )
    _section(("job", "waits for"), [(e.id, why) for e in part.jobs if (why := _gate(state, e))])
    listed_runs = [e for e in part.allocations if e.job not in large or (node and e.is_live)]
    _section(
        ("allocation", "name", "node", "desired", "status", "replaces", "reschedules", "ports"),
        [_allocation_row(each) for each in listed_runs],
    )
    _section(
        ("evaluation", "job", "status", "trigger", "waits until"),
        [
            (e.id, e.job, e.status, e.trigger, e.wait_until and moment(e.wait_until))
            for e in part.evaluations
            if e.ended_at is None
        ],
    )


def print_diff(diff: Diff) -> None:
    say(f"From position {diff.before} to {diff.after}: {counted(len(diff.changes), 'change')}.")
    for change in diff.changes:
        say(f"{_MARKS[change.change]} {change.sentence}")
        for field in change.fields:
            for clause in field_clauses(field):
                say(f"    {clause}")


def print_explanation(answer: Explanation) -> None:
    _wrapped("", answer.summary)
    for finding in answer.findings:
        if finding.sentence != answer.summary:
            where = f" [{finding.position}]" if finding.position else ""
            _wrapped("- ", finding.sentence + where)
    width, day = len(str(answer.position)), None
    for step in answer.steps:
        if step.time.date() != day:
            opening = "On" if day else f"Up to position {answer.position}, on"
            say(f"{opening} {(day := step.time.date())} (UTC):")
        _wrapped(f"  {step.position:>{width}}  {step.time:%H:%M:%S}  ", step.sentence)
    if answer.earlier:
        say("Some events are left out; see --steps, `rota runs` and `rota log`.")


def print_runs(runs: Sequence[Run]) -> None:
    if not runs:
        say("The job has had no runs.")
        return
    headings = ("run", "name", "node", "placed", "cause", "status", "reason")
    print_table(
        (*headings, "reschedules", "preemptions", "verdict"), [_run_row(run) for run in runs]
    )


def print_spans(spans: Sequence[Span]) -> None:
    if not spans:
        say("The condition never held.")
        return
    rows = [
        (s.start, moment(s.start_time), s.end, s.end_time and moment(s.end_time)) for s in spans
    ]
    print_table(("from", "time", "until", "time"), rows)


def _wrapped(lead: str, text: str) -> None:
    """A terminal gets a hanging indent, and a pipe whole lines."""
    room = shutil.get_terminal_size().columns - len(lead) if sys.stdout.isatty() else 0
    lines = (
        textwrap.wrap(printable(text), room, break_on_hyphens=False)
        if room > 20
        else [printable(text)]
    )
    print(lead + f"\n{' ' * len(lead)}".join(lines))


def _node_row(state: State, node: NodeState) -> Sequence[object]:
    use, has = state.use(node.name), offered(node.spec)
    status = f"{node.status}, draining" if node.drain else node.status
    takes_work = "yes" if node.takes_work and not node.colliding_ports else "no"
    sizes = [f"{use.held.of(each)}/{has.of(each)}" for each in MAIN_RESOURCES]
    return (node.name, status, takes_work, *sizes, len(use.holders))


def _job_row(job: JobState) -> Sequence[object]:
    counts = (job.version, job.active, sum(job.unplaced.values()))
    deployment = job.deployment and job.deployment.status
    return (job.id, job.spec.type, job.status, *counts, deployment, job.outcome)


def _is_large_array(state: State, job: JobState) -> bool:
    return job.id in state.arrays and sum(e.count for e in job.spec.groups) > _MOST_INDEXES_LISTED


def _gate(state: State, job: JobState) -> str:
    unmet = (each.job for each in job.dependencies if each.met_at is None)
    if job.is_gated:
        return listed([*unmet, *([moment(job.starts_at)] if job.starts_at else [])])
    wanted = job.spec.concurrency
    return f"the key {wanted.key}" if wanted and job.evaluation and lacks_key(state, job) else ""


def _allocation_row(each: Allocation) -> Sequence[object]:
    ports = " ".join(f"{label}={port}" for label, port in each.ports.items()) or None
    standing = (each.desired, each.status, each.replaces, each.tracker.total)
    return (each.id, each.name, each.node, *standing, ports)


def _run_row(run: Run) -> Sequence[object]:
    reason = f"{run.reason} (by {run.preempted_by})" if run.preempted_by else run.reason
    if run.exit_code:
        reason = f"{reason}, exit {run.exit_code}"
    elif run.errors:
        reason = f"{reason}, {run.errors[0]}"
    judge = f"{run.rule.source} rule {run.rule.index}" if run.rule else run.charged
    verdict = judge and f"{judge}: {run.verdict}"
    start = (run.allocation, run.name, run.node, moment(run.placed_at), run.cause)
    return (*start, run.status, reason, run.reschedules, run.preemptions, verdict)


def _section(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        print_table(headings, rows)
