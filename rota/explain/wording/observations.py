"""The sentences for the events of a recorded Nomad, less their full stops."""

from collections.abc import Callable, Mapping
from typing import Any

from rota.explain.wording import codes
from rota.explain.wording.words import Names, called, counted, listed, moment, quoted, saying
from rota.projections import observations as seen
from rota.projections.events import Event
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.recording import GapCause, Search, TaskEvent

_GAP_CAUSES: Mapping[GapCause, str] = {
    GapCause.BUFFER: "Nomad no longer had the frames when the recorder came back",
    GapCause.NOT_STREAMED: "the stream left some changes out, as it does for a new namespace",
    GapCause.UNREADABLE: "a line of the stream could not be read",
    GapCause.NOT_SAVED: "the saved stream begins after the store's last frame",
}


def search_clause(search: Search) -> str:
    """`evaluated 3 of the pool's 20 nodes: 1 was filtered out and 2 were exhausted`."""
    of = f"{search.evaluated:,} of the pool's {counted(search.in_pool, 'node')}"
    evaluated = of if search.in_pool else counted(search.evaluated, "node")
    counts = f"{search.filtered:,} filtered and {search.exhausted:,} exhausted"
    return f"evaluated {evaluated}, with {counts}"


def task_clause(event: TaskEvent) -> str:
    code = f" with exit code {event.exit_code}" if event.exit_code else ""
    return f"{event.task} {quoted(event.kind)}{code}{saying(event.message)}"


def _started(e: seen.RecordingStarted, _: Names) -> str:
    text = f"The recording of Nomad began, from {e.source}"
    if e.listed_until is None:
        return text
    return f"{text}; up to index {e.listed_until} it is pieced together from Nomad's lists"


def _gap(e: seen.GapFound, _: Names) -> str:
    ends = (("from", e.since), ("to", e.until))
    times = " ".join(f"{word} {moment(time)}" for word, time in ends if time)
    span = f"after index {e.after_index}"
    span += f" and up to {e.until_index}" * (e.until_index > e.after_index)
    mended = "; what changed is pieced together from Nomad's lists" * e.mended
    when = f" ({times})" if times else ""
    return f"There is a gap in the recording {span}{when}: {_GAP_CAUSES[e.cause]}{mended}"


def _reached(e: seen.IndexReached, _: Names) -> str:
    source = "lists were" if e.cursor is None else "frame was"
    return f"Nomad's {source} recorded, up to index {e.index}"


def _searched(e: seen.NodesSearched, _: Names) -> str:
    opening = f"In evaluation {e.evaluation} of {e.job}, Nomad"
    if placed := sum(each.allocation is not None for each in e.searches):
        return f"{opening} found a node for {counted(placed, 'allocation')}"
    failed = (f"for group {each.group} it {search_clause(each)}" for each in e.searches)
    return f"{opening} found no node: {listed(failed, most=3)}"


def _concluded(e: seen.EvaluationConcluded, _: Names) -> str:
    verbs = {EvaluationStatus.CANCELED: "was cancelled", EvaluationStatus.FAILED: "failed"}
    left = listed(map(codes.shortfall_clause, e.unplaced), most=3)
    text = f"Evaluation {e.evaluation} of {e.job} {verbs.get(e.status, 'is complete')}"
    return text + (f", with {left}" if left else "") + saying(e.message)


def _task_events(e: seen.TaskEventsReported, names: Names) -> str:
    told = listed(map(task_clause, e.events), most=6)
    return f"{called(e.allocation, names)} had the task events: {told}"


def _revised(e: seen.AllocationRevised, names: Names) -> str:
    values = {name: getattr(e, name) for name in e.changed}
    if "tracker" in values:
        values["tracker"] = counted(e.tracker.total, "reschedule")
    changes = listed((f"{name} {value}" for name, value in values.items()), most=9)
    return f"Nomad now gives {called(e.allocation, names)} as: {changes}"


WORDINGS: Mapping[type[Event], Callable[[Any, Names], str]] = {
    seen.RecordingStarted: _started,
    seen.IndexReached: _reached,
    seen.GapFound: _gap,
    seen.NotUnderstood: lambda e, _: f"Not all was understood about {e.key}{saying(e.problem)}",
    seen.JobStatusReported: lambda e, _: f"Nomad gives the job {e.job} as {e.status}",
    seen.NodesSearched: _searched,
    seen.EvaluationConcluded: _concluded,
    seen.TaskEventsReported: _task_events,
    seen.AllocationVanished: lambda e, names: (
        f"{called(e.allocation, names)} was last seen live on {e.node}, and Nomad deleted it"
    ),
    seen.AllocationRevised: _revised,
}
