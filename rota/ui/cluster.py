"""The cluster at one point: its totals, a page of nodes, and a page of the jobs that wait."""

from collections.abc import Sequence

from rota.explain.views import Json
from rota.explain.wording.codes import TRIGGERS
from rota.explain.wording.sentences import shortfall_sentence
from rota.explain.wording.words import moment
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeState, NodeStatus
from rota.projections.model.reasons import Trigger
from rota.projections.model.resources import DIMENSIONS, Dimension, offered
from rota.projections.model.state import State
from rota.ui.paging import natural, page_of

_NODES, _WAITING, _PORTS_IN_A_ROW, _REASONS = 20, 3, 4, 3
_WAITS = ("blocked", "backoff", "due")


def cluster(
    state: State, job: str | None, node: str | None, node_page: int, waiting_page: int
) -> Json:
    nodes = _nodes(state, job, node)
    shown, paging = page_of(nodes, node_page, _NODES)
    waiting, waiting_paging = page_of(_waiting_jobs(state, job), waiting_page, _WAITING)
    return {
        "position": state.position,
        "totals": {
            "nodes": len(nodes),
            "allocations": sum(len(state.use(each.name).holders) for each in nodes),
            "resources": _resources(state, nodes),
        },
        "nodes": [node_row(state, each, _PORTS_IN_A_ROW) for each in shown],
        "paging": paging,
        "waiting": [_waiting_row(state, each) for each in waiting],
        "waiting_paging": waiting_paging,
    }


def node_row(state: State, node: NodeState, most_ports: int) -> Json:
    use = state.use(node.name)
    holders = {port: [hold.holder for hold in holds] for port, holds in use.ports.items()}
    for port in node.spec.reserved_ports:
        holders.setdefault(port, []).append(None)
    colliding = set(node.colliding_ports)
    ports = sorted(holders, key=lambda port: (port not in colliding, not holders[port][0], port))
    return {
        "name": node.name,
        "standing": _standing(node),
        "allocations": len(use.holders),
        "resources": _resources(state, [node]),
        "ports": [
            {"port": port, "holders": holders[port], "collides": port in colliding}
            for port in ports[:most_ports]
        ],
        "hidden_ports": max(0, len(ports) - most_ports),
    }


def _standing(node: NodeState) -> str:
    if node.status is not NodeStatus.READY:
        return node.status.value
    if node.colliding_ports:
        return "collision"
    if node.drain is not None:
        return "draining"
    return "ready" if node.eligible else "ineligible"


def _nodes(state: State, job: str | None, node: str | None) -> list[NodeState]:
    """Those that take no work come first."""
    if node is None and job is None:
        nodes = list(state.nodes.values())
    else:
        used = {each.node for each in state.allocations(job) if each.is_live} if job else set()
        names = used if node is None else {node}
        nodes = [state.nodes[name] for name in names if name in state.nodes]
    return sorted(nodes, key=lambda each: (_standing(each) == "ready", natural(each.name)))


def _resources(state: State, nodes: Sequence[NodeState]) -> list[Json]:
    """Each that is on offer, with what is used of it on the nodes that offer it."""
    pairs = [(state.use(e.name).held.amounts(), offered(e.spec).amounts()) for e in nodes]
    return [
        resource_json(each, used=sum(held[at] for held, has in pairs if has[at]), has=total)
        for at, each in enumerate(DIMENSIONS)
        if (total := sum(has[at] for _, has in pairs))
    ]


def resource_json(resource: Dimension, **amounts: int) -> Json:
    """The page knows no resource by name. `amounts` are given in its `unit`."""
    scaled = {key: number / resource.scale for key, number in amounts.items()}
    return {"name": resource.word, "unit": resource.unit, **scaled}


def _waiting_jobs(state: State, only: str | None) -> list[JobState]:
    jobs = state.jobs.values() if only is None else filter(None, [state.jobs.get(only)])
    waiting = [job for job in jobs if job.evaluation or job.follow_ups]
    return sorted(waiting, key=lambda job: (_WAITS.index(_wait(state, job)), natural(job.id)))


def _wait(state: State, job: JobState) -> str:
    if job.evaluation is None:
        return "backoff"
    is_blocked = state.evaluations[job.evaluation].status is EvaluationStatus.BLOCKED
    return "blocked" if is_blocked else "due"


def _waiting_row(state: State, job: JobState) -> Json:
    wait = _wait(state, job)
    reasons = [shortfall_sentence(each) for each in job.shortfalls] if wait == "blocked" else []
    if wait == "due":
        paused = " Scheduling is paused." if state.config.paused else ""
        reasons.append(_queued(state.evaluations[job.evaluation or ""]) + paused)
    follow_ups = [state.evaluations[id] for id in job.follow_ups]
    if timed := [(each.wait_until, each.trigger) for each in follow_ups if each.wait_until]:
        time, cause = min(timed)
        reasons.append(f"{_next(cause)} at {moment(time)}.")
    # A blocked job is not tried again while that is hopeless, so its reasons may be old.
    tried = state.evaluations[job.evaluation or ""].changed_position if wait == "blocked" else None
    return {"job": job.id, "wait": wait, "reasons": reasons[:_REASONS], "evaluated": tried}


def _queued(evaluation: Evaluation) -> str:
    """The trigger is that of its creation, which is not what woke a blocked one."""
    if evaluation.blocked_since is not None:
        return "It waits for the scheduler to try again."
    return f"It waits for the scheduler, as {TRIGGERS[evaluation.trigger]}."


def _next(trigger: Trigger) -> str:
    if trigger in (Trigger.ALLOC_FAILURE, Trigger.ALLOC_RESCHEDULE, Trigger.PREEMPTION):
        return "A replacement is due"
    return "It is evaluated again"
