"""All about a job, an allocation or a node at one point."""

from collections.abc import Sequence

from rota.explain.explainer import Explainer
from rota.explain.lookup.records import name_of, placement_of, position_of
from rota.explain.results import SubjectKind
from rota.explain.views import Json, spelt_out
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.ui.catalog import MARKS
from rota.ui.cluster import node_row

_STEPS, _ALLOCATIONS, _PORTS = 24, 24, 40


async def about_subject(history: Explainer, kind: SubjectKind, id: str, at: int) -> Json:
    """One that comes later in the log has only `begins`, the position at which it does."""
    await history.position_at(at)
    about = await _identity(history, kind, id)
    if about["begins"] > at:
        return about
    explanation = await history.why(f"{kind}:{id}", at=at, steps=_STEPS)
    about |= spelt_out(explanation)
    for step in about["steps"]:
        step["mark"] = MARKS.get(step["code"])
    return about | _holdings(await history.state_at(at), kind, id)


def standing(allocation: Allocation) -> str:
    """The timeline's word for it. Its status alone would call preempted work complete."""
    status, is_live = allocation.status, allocation.is_live
    if allocation.preempted_by is not None:
        return "evicting" if is_live else "preempted"
    is_told = allocation.desired is not DesiredStatus.RUN and allocation.reason != Reason.COMPLETED
    if status is AllocationStatus.COMPLETE:
        return "stopped" if is_told else "completed"
    return "stopping" if is_live and is_told else status.value


async def _identity(history: Explainer, kind: SubjectKind, id: str) -> Json:
    about = {"kind": kind, "id": id, "title": id, "subjects": []}
    if kind != "allocation":
        job, node = (id, None) if kind == "job" else (None, id)
        async for record in history.records(job=job, node=node):
            return about | {"begins": record.position}
    elif (placed := await placement_of(history, id, await history.position_at())) is not None:
        return about | {
            "title": name_of(placed),
            "subjects": [f"job:{placed.job}", f"node:{placed.node}"],
            "replaces": placed.replaces,
            "begins": position_of(id),
        }
    raise NotFoundError(f"there is no {kind} {id!r} in this log")


def _holdings(state: State, kind: SubjectKind, id: str) -> Json:
    if kind == "job":
        return _listed(
            [e for e in state.allocations(id) if e.slot is not Slot.RELEASED or e.is_live]
        )
    if kind == "node" and id in state.nodes:
        return {"node": node_row(state, state.nodes[id], _PORTS), **_listed(state.holders(id))}
    if kind == "allocation" and (allocation := state.allocations_by_id.get(id)) is not None:
        return {"claim": spelt_out(allocation.claim), "status": standing(allocation)}
    return {}


def _listed(allocations: Sequence[Allocation]) -> Json:
    """Those in trouble come first."""
    calm = ("running", "completed", "stopped")
    shown = sorted(allocations, key=lambda each: standing(each) in calm)[:_ALLOCATIONS]
    return {
        "allocations": [
            {"id": each.id, "name": each.name, "node": each.node, "status": standing(each)}
            for each in shown
        ],
        "hidden_allocations": len(allocations) - len(shown),
    }
