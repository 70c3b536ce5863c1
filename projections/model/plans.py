"""What a scheduler proposes. The applier trusts none of it."""

from datetime import datetime

from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.reasons import Misfit, Reason


class NodeScore(Value, frozen=True):
    """A node's score, which is the mean of its named terms."""

    node: str
    """The node's name."""
    score: float
    """The mean."""
    terms: tuple[tuple[str, float], ...] = ()
    """Each term's name and value."""


class Placement(Value, frozen=True, kw_only=True):
    """Run `group[index]` on `node`.

    The engine finds the predecessor, hands its budgets on, and assigns ports and devices.
    """

    group: str
    """The group's name."""
    index: int
    """Which copy of the group it is."""
    node: str
    """The node's name."""
    version: int | None = None
    """The version to run, if not the job's current one."""
    canary: bool = False
    """Whether it runs beside the old one, until it is promoted."""
    evicts: tuple[str, ...] = ()
    """The ids of the allocations whose room it needs."""
    device: int | None = None
    """The device that a share should come from if it can, counted through the node's devices model
    after model.
    """
    scores: tuple[NodeScore, ...] = ()
    """Those of the best nodes, for `why` to tell."""


class Stop(Value, frozen=True):
    """Tell an allocation to stop."""

    allocation: str
    """Its id."""
    reason: Reason = Reason.REQUESTED
    """Why."""


class Rollout(Value, frozen=True):
    """How many allocations of a group a new deployment must see healthy."""

    group: str
    """The group's name."""
    desired: int
    """How many must turn healthy."""
    canaries: int = 0
    """How many canaries come first."""


class Hold(Value, frozen=True):
    """Nodes that are kept for a job. With a `start`, time limits free its room there by then."""

    nodes: tuple[str, ...]
    """Their names."""
    start: datetime | None = None
    """When the job could start there. Other work that ends before then may use them."""


class Plan(Value, frozen=True, kw_only=True):
    """Changes to one job, which the engine checks before it commits them."""

    position: int
    """That of the state which it was decided on."""
    placements: tuple[Placement, ...] = ()
    """What to start."""
    stops: tuple[Stop, ...] = ()
    """What to stop."""
    updates: tuple[str, ...] = ()
    """The ids of allocations that move to the current version in place."""
    unplaced: tuple[Shortfall, ...] = ()
    """What found no node. Any of this blocks the evaluation."""
    rollouts: tuple[Rollout, ...] = ()
    """With these, a deployment starts."""
    deployment_done: bool = False
    """Whether the running deployment has succeeded."""
    more: bool = False
    """Asks to be run again at once."""
    hold: bool = False
    """Asks to have room held for a job that has waited long enough."""
    held: Hold | None = None
    """Where to hold it. With None, that is every node that the job could use."""


class Refusal(Value, frozen=True):
    """A part of a plan that was not committed."""

    subject: str
    """An allocation's name or id, or the job's id."""
    misfit: Misfit
    """The check that it failed."""
    node: str | None = None
    """The node concerned, if any."""
