"""What a scheduler proposes. The applier trusts none of it."""

from datetime import datetime

from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.reasons import Misfit, Reason


class NodeScore(Value, frozen=True):
    """A node's score, which is the mean of its named terms."""

    node: str
    score: float
    terms: tuple[tuple[str, float], ...] = ()


class Placement(Value, frozen=True, kw_only=True):
    """Run `group[index]` on `node`.

    The applier finds the predecessor, hands its budgets on, and assigns ports and devices.
    `version` defaults to the job's current one. `evicts` lists the allocations whose room it
    needs. `device` is the instance that a share should come from if it can, counted through the
    node's devices model after model.
    """

    group: str
    index: int
    node: str
    version: int | None = None
    canary: bool = False
    evicts: tuple[str, ...] = ()
    device: int | None = None
    scores: tuple[NodeScore, ...] = ()


class Stop(Value, frozen=True):
    allocation: str
    reason: Reason = Reason.REQUESTED


class Rollout(Value, frozen=True):
    """How many allocations of a group a new deployment must see healthy."""

    group: str
    desired: int
    canaries: int = 0


class Hold(Value, frozen=True):
    """Nodes that are kept for a job. With a `start`, time limits free its room there by then."""

    nodes: tuple[str, ...]
    start: datetime | None = None


class Plan(Value, frozen=True, kw_only=True):
    """Changes to one job, decided on the state at `position`.

    `updates` move allocations to the current version in place. Anything `unplaced` blocks the
    evaluation. `more` asks to be run again at once, and `hold` to have room held for a job that
    has waited long enough: what `held` names, or else every node that it could use.
    """

    position: int
    placements: tuple[Placement, ...] = ()
    stops: tuple[Stop, ...] = ()
    updates: tuple[str, ...] = ()
    unplaced: tuple[Shortfall, ...] = ()
    rollouts: tuple[Rollout, ...] = ()
    deployment_done: bool = False
    more: bool = False
    hold: bool = False
    held: Hold | None = None


class Refusal(Value, frozen=True):
    """A part of a plan that the applier did not commit: an allocation's name or id, or the job."""

    subject: str
    misfit: Misfit
    node: str | None = None
