"""Jobs and nodes at a glance: a short row of JSON for each that passes some filters."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from fnmatch import translate
from heapq import nlargest
from operator import attrgetter

from rota.explain.indexes import tally
from rota.explain.views import Json, spelt_out
from rota.explain.wording.sentences import shortfall_sentence
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.job_state import JobState, JobStatus, OutcomeStatus
from rota.projections.model.jobs import JobType, is_template, runs_on_every_node
from rota.projections.model.node_state import NodeState, NodeStatus
from rota.projections.model.resources import offered
from rota.projections.model.state import State

_DRAINING, _CORDONED = "draining", "cordoned"


def job_summaries(
    state: State,
    *,
    id: str | None = None,
    name: str | None = None,
    status: str | None = None,
    type: str | None = None,
    queue: str | None = None,
    node: str | None = None,
    limit: int | None = None,
) -> Json:
    """The newest jobs first. `name` is a glob, and a `status` may be an outcome too."""
    _check_choice("status", status, [*JobStatus, *OutcomeStatus])
    _check_choice("type", type, JobType)
    jobs: Iterable[JobState] = state.jobs.values()
    if id is not None:
        jobs = [state.jobs[id]] if id in state.jobs else []
    elif node is not None:
        jobs = [state.jobs[job] for job in {e.job for e in state.holders(state.node(node).name)}]
    is_named = _matcher(name)
    chosen = [
        job
        for job in jobs
        if queue in (None, job.spec.queue)
        and type in (None, job.spec.type)
        and (name is None or is_named(job.id))
        and (status is None or status in (job.outcome, job.status))
    ]
    newest = nlargest(len(chosen) if limit is None else limit, chosen, key=attrgetter("life"))
    return _answer(state, len(chosen), [_job_row(state, job) for job in newest])


def node_summaries(
    state: State,
    *,
    id: str | None = None,
    name: str | None = None,
    status: str | None = None,
    pool: str | None = None,
    datacenter: str | None = None,
    limit: int | None = None,
) -> Json:
    """The nodes in order of name. `name` is a glob, and `id` one whole name."""
    _check_choice("status", status, [*NodeStatus, _DRAINING, _CORDONED])
    is_named = _matcher(name)
    chosen = sorted(
        node.name
        for node in state.nodes.values()
        if id in (None, node.name)
        and pool in (None, node.spec.pool)
        and datacenter in (None, node.spec.datacenter)
        and status in (None, node.status, _restriction(node))
        and is_named(node.name)
    )
    return _answer(state, len(chosen), [_node_row(state, each) for each in chosen[:limit]])


SUMMARIES: dict[str, Callable[..., Json]] = {"jobs": job_summaries, "nodes": node_summaries}


def _answer(state: State, total: int, rows: list[Json]) -> Json:
    return {"position": state.position, "total": total, "items": rows}


def _job_row(state: State, job: JobState) -> Json:
    spec, evaluation = job.spec, state.evaluations.get(job.evaluation or "")
    is_array = job.id in state.arrays  # which can be counted without a look at each run
    counts = Counter(tally(state, job) if is_array else map(_standing, state.allocations(job.id)))
    is_counted = not (runs_on_every_node(spec) or is_template(spec))
    return {
        "id": job.id,
        "type": spec.type.value,
        "queue": spec.queue,
        "priority": spec.priority,
        "version": job.version,
        "status": job.status.value,
        "outcome": spelt_out(job.outcome),
        "count": sum(each.count for each in spec.groups) if is_counted else None,
        **{name: counts[name] for name in ("pending", "running", "done", "failed")},
        "unplaced": dict(job.unplaced),
        "shortfalls": [shortfall_sentence(each) for each in job.shortfalls],
        "is_evaluating": bool(evaluation and evaluation.is_ready and not state.config.paused),
        "deployment": spelt_out(job.deployment),
    }


def _standing(allocation: Allocation) -> str | None:
    """A failure that another run is to make up for counts as nothing."""
    if allocation.is_active:
        return "pending" if allocation.status is AllocationStatus.PENDING else "running"
    if allocation.slot is Slot.DENIED:
        return "failed"
    is_done = allocation.slot is Slot.HELD and allocation.status is AllocationStatus.COMPLETE
    return "done" if is_done else None


def _node_row(state: State, name: str) -> Json:
    node, use = state.nodes[name], state.use(name)
    return {
        "name": name,
        "status": node.status.value,
        "restriction": _restriction(node),
        "pool": node.spec.pool,
        "datacenter": node.spec.datacenter,
        "allocations": len(use.holders),
        "used": spelt_out(use.held),
        "offered": spelt_out(offered(node.spec)),
    }


def _restriction(node: NodeState) -> str | None:
    return _DRAINING if node.drain else None if node.eligible else _CORDONED


def _matcher(glob: str | None) -> Callable[[str], object]:
    return re.compile(translate("*" if glob is None else glob)).match


def _check_choice(what: str, given: str | None, choices: Iterable[str]) -> None:
    if given is not None and given not in list(choices):
        raise InvalidInputError(f"a {what} is one of {', '.join(choices)}, not {shown(given)}")
