"""Every difference between the versions of the planning rules.

An audit decides old plans again, so this release must plan as each earlier one did. The log says
which version is in force. There is one for each release, and the newest is open until it is out.
Code asks for a field of `Rules`, and never compares versions.
"""

from msgspec import Struct
from msgspec.structs import replace

from rota.projections.errors import ConflictError
from rota.projections.model.state import State


class Rules(Struct, frozen=True, kw_only=True):
    """Each default is what version 1 does."""

    # A gang that does not fit largest member first is searched for in other arrangements.
    backtracks_gangs: bool = False
    # A gang that is updated can use the room of all its old members, and not of each in turn.
    updates_gangs_at_once: bool = False
    # A batch group that shrinks keeps the indexes below its count, and not whichever happen to run.
    keeps_low_shards: bool = False
    # A node that is back gets no more of a group while one of the group is still `unknown` there.
    awaits_returned_nodes: bool = False
    # While canaries wait, an allocation of a redacted version gets no replacement of that version.
    skips_erased_versions: bool = False
    # The plans of an array grow with what is under way, and not with what has finished too.
    sizes_plans_by_open_work: bool = False
    # The placements after which a plan is cut, so that the host's loop stays free.
    plan_size: int = 100
    # A hold names the nodes that its job needs, and is not on every node that the job could use.
    holds_needed_nodes: bool = False
    # A deployment waits for no more than the count, even while a reschedule overshoots that.
    caps_rollouts: bool = False


VERSIONS = {
    1: Rules(),
    2: Rules(
        backtracks_gangs=True,
        updates_gangs_at_once=True,
        keeps_low_shards=True,
        awaits_returned_nodes=True,
        skips_erased_versions=True,
        sizes_plans_by_open_work=True,
        plan_size=48,
        holds_needed_nodes=True,
        caps_rollouts=True,
    ),
}
LATEST = max(VERSIONS)


def rules_in_force(state: State) -> Rules:
    if cause := lacking(state.rules):
        raise ConflictError(cause)
    return VERSIONS[state.rules]


def lacking(version: int) -> str | None:
    """Why this release cannot plan under that version, if it cannot."""
    if version in VERSIONS:
        return None
    return (
        f"the store is under version {version} of the planning rules, and this release of Rota "
        f"has them up to {LATEST}; it needs a newer one"
    )


def stepped_up(state: State) -> State:
    """The state as a leader of this release would plan on it."""
    if cause := lacking(state.rules):
        raise ConflictError(cause)
    return replace(state, rules=LATEST)
