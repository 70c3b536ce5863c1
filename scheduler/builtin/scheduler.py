"""Rota's own scheduler: reconcile the job, and then place what it lacks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rota.projections.errors import InvalidInputError
from rota.projections.model.allocations import Allocation
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Group, JobType
from rota.projections.model.plans import Hold, Plan
from rota.projections.model.reasons import Check
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.own import active_beside
from rota.scheduler.builtin.columns.specs import Floats
from rota.scheduler.builtin.columns.use import ColumnCache, UseColumns
from rota.scheduler.builtin.extensions import Extensions, Filter, Score
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.gangs import emptied, place_gang, without_predecessors
from rota.scheduler.builtin.placement.holding import hold_for_gang, hold_for_one
from rota.scheduler.builtin.placement.placer import Placed, Placer, may_take_room
from rota.scheduler.builtin.reconcile.changes import Changes, Gaps, Want, listed
from rota.scheduler.builtin.reconcile.job import reconcile
from rota.scheduler.builtin.reconcile.lineup import line_up
from rota.scheduler.builtin.single import as_single, place_single
from rota.scheduler.changes import ChangeLog
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.rules.feasibility import may_stay, requirements_of
from rota.scheduler.rules.holds import is_overdue, may_have_hold
from rota.scheduler.rules.versions import LATEST, VERSIONS, rules_in_force
from rota.scheduler.validation import arguments as check

NAME = "rota"
VERSION = "1"  # for good: what changes is `Rules`, whose version the log gives

PLAN_SIZE = VERSIONS[LATEST].plan_size  # a leader plans under the latest rules
# Reconciling costs time for each allocation that is listed, so very many of those make for larger
# plans, which keeps the whole job's cost linear.
_GROWTH = 8


class BuiltinScheduler:
    """Schedules every job type. `filters` and `scores` add to it, under names that plans record.

    They must be pure functions for `verify` to reach the same plans again.

    A score that is named `fit` replaces the algorithm's own term. Where it is NaN, that of
    `binpack` or `spread` applies. To choose the device too, a score returns `DeviceScores`.
    """

    def __init__(
        self, *, filters: Mapping[str, Filter] = EMPTY, scores: Mapping[str, Score] = EMPTY
    ) -> None:
        self.name = "+".join([NAME, *filters, *scores])
        """What plans record. It includes the names of the filters and the scores."""
        self.version = VERSION
        """What plans record."""
        self._extensions = Extensions(dict(filters), dict(scores))
        self._idle_caches: list[ColumnCache] = []

    async def plan(self, request: PlanRequest) -> Plan:
        """Decide what should change for the request's job."""
        cache = self._take_cache()
        load = cache.load(request.state, request.changes)
        try:
            return self._plan(request, load)
        finally:
            self._idle_caches.append(cache)

    def _take_cache(self) -> ColumnCache:
        """Each plan has a cache to itself, so that threads can share one scheduler."""
        try:
            return self._idle_caches.pop()
        except IndexError:
            return ColumnCache()

    def _plan(self, request: PlanRequest, load: UseColumns) -> Plan:
        single = as_single(request) if self.name == NAME else None
        if single is not None and (placement := place_single(request, single, load)):
            return Plan(position=request.state.position, placements=(placement,))
        state, job = request.state, request.job
        lineup = line_up(state, job, request.now, partial(_closed_nodes, request, load))
        unlisted = {
            name: active_beside(state, job, name, lineup.listed, load) for name in lineup.unlisted
        }
        open_nodes = partial(_open_nodes, request, load, unlisted)
        changes = reconcile(state, job, lineup, request.now, open_nodes)
        new_draft = partial(_draft, request, lineup.listed, unlisted, load, changes)
        placed, hold, held = Placed(), False, None
        if changes.wants and job.spec.gang:
            members = listed(changes.wants)
            avoid = request.evaluation.avoid
            placed = place_gang(new_draft, members, self._extensions, preempt=True, avoid=avoid)
            if _deserves_hold(request, placed.unplaced):
                hold, held = self._hold_for_gang(state, new_draft, members)
        elif changes.wants:
            by_open_work = rules_in_force(state).sizes_plans_by_open_work
            size = len(lineup.listed if by_open_work else state.allocations(job.id))
            placed = self._place_each(request, draft := new_draft(), changes.wants, size)
            if not placed.cut and _deserves_hold(request, placed.unplaced[:1]):
                held = hold_for_one(draft, placed.missed[0], self._extensions)
                hold = held is not None
        deployment = job.current_deployment
        return Plan(
            position=state.position,
            placements=tuple(placed.placements),
            stops=tuple(changes.stops),
            updates=tuple(changes.updates),
            unplaced=(*placed.unplaced, *changes.deferred),
            rollouts=tuple(changes.rollouts),
            deployment_done=bool(deployment and deployment.is_running and changes.rolled_out),
            more=placed.cut or changes.overshoots,
            hold=hold,
            held=held,
        )

    def _place_each(
        self, request: PlanRequest, draft: DraftCluster, wants: Sequence[Want | Gaps], size: int
    ) -> Placed:
        spec = request.job.spec
        limit = max(rules_in_force(request.state).plan_size, size // _GROWTH)
        placer = Placer(
            draft,
            self._extensions,
            preempt=may_take_room(draft),
            avoid=request.evaluation.avoid,
        )
        return placer.place(wants, None if spec.all_at_once else min(limit, request.limit or limit))

    def _hold_for_gang(
        self, state: State, new_draft: Callable[[], DraftCluster], wants: Sequence[Want]
    ) -> tuple[bool, Hold | None]:
        """It gets one only for room that the cluster could ever have."""
        if rules_in_force(state).holds_needed_nodes:
            emptier = partial(without_predecessors, new_draft, wants)
            held = hold_for_gang(emptier, wants, self._extensions)
            return held is not None, held
        trial = place_gang(lambda: emptied(new_draft()), wants, self._extensions, preempt=False)
        return not trial.unplaced, None


def _deserves_hold(request: PlanRequest, unplaced: Sequence[Shortfall]) -> bool:
    """Whether the job has waited long enough, for room and not for its queue's limits."""
    state, job = request.state, request.job
    if not unplaced or not is_overdue(state.config, job.spec, request.evaluation, request.now):
        return False
    if any(r.check is Check.QUEUE_LIMIT for each in unplaced for r in each.rejections):
        return False
    return not rules_in_force(state).holds_needed_nodes or may_have_hold(state, job)


def keep_up(scheduler: Scheduler, changes: ChangeLog) -> None:
    """Let a built-in scheduler read what has changed now, so that its next plan need not."""
    if type(scheduler) is BuiltinScheduler:
        (cache := scheduler._take_cache()).load(changes.state, changes)  # noqa: SLF001
        scheduler._idle_caches.append(cache)  # noqa: SLF001


def is_plain(scheduler: Scheduler) -> bool:
    """Whether it is the built-in one with nothing added, which plans equal jobs alike."""
    return type(scheduler) is BuiltinScheduler and scheduler.name == NAME


def schedulers_by_type(
    given: Scheduler | Mapping[str, Scheduler] | None,
) -> dict[JobType, Scheduler]:
    """One scheduler for each job type. The built-in one serves those that are not given."""
    if given is not None and not isinstance(given, Mapping):
        given = dict.fromkeys(JobType, given)
    chosen: dict[JobType, Scheduler] = dict.fromkeys(JobType, BuiltinScheduler())
    for kind, scheduler in (given or {}).items():
        if kind not in chosen:
            raise InvalidInputError(f"schedulers are for {', '.join(JobType)}, and not {kind!r}")
        for field in ("name", "version"):
            check.name(getattr(scheduler, field, None), f"a scheduler's {field}")
        if not callable(getattr(scheduler, "plan", None)):
            raise InvalidInputError(f"the scheduler {scheduler.name!r} has no `plan` method")
        chosen[JobType(kind)] = scheduler
    return chosen


def _draft(
    request: PlanRequest,
    allocations: Sequence[Allocation],
    unlisted: Mapping[str, Floats],
    load: UseColumns,
    changes: Changes,
) -> DraftCluster:
    """A plan may use the room of what it stops. A gang may use that of its own last run."""
    draft = DraftCluster(request.state, request.job, allocations, load, request.now)
    for group, counts in unlisted.items():
        draft.count_in(group, counts, active=True)
    for stop in changes.stops:
        if (allocation := request.state.allocations_by_id[stop.allocation]).is_active:
            draft.vacate(allocation)
    if request.job.spec.gang:
        for each in allocations:
            if not each.is_active:
                draft.vacate(each)
    return draft


def _open_nodes(
    request: PlanRequest, load: UseColumns, unlisted: Mapping[str, Floats], group: Group
) -> list[str]:
    suits = load.specs.suitability(requirements_of(request.job.spec, group)).mask
    return load.specs.names_of(suits & load.takes_work & (unlisted.get(group.name, 0) == 0))


def _closed_nodes(request: PlanRequest, load: UseColumns, group: Group, to_new: bool) -> list[str]:
    specs, needs = load.specs, requirements_of(request.job.spec, group)
    if to_new:
        return specs.names_of(~(specs.suitability(needs).mask & load.takes_work))
    return specs.names_of(specs.column((may_stay, needs), partial(may_stay, needs)) == 0)
